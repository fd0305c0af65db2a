"""`xlnet.warmstart`, which `xlnet warmstart` is too: from a teacher and a corpus to an XLNet."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from xlnet import runs
from xlnet.choices import Choices
from xlnet.data_utils.io.corpus import find_files, read_corpus
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.vocabulary import VocabularyConfig, normalized_parts, sample_of
from xlnet.errors import InputError
from xlnet.estimator import Estimator
from xlnet.inference.trained_model import TrainedModel, load
from xlnet.modeling.config import XLNetOptions
from xlnet.progress import progress_bar
from xlnet.settings import Settings, check_names, expanded, field_names, fields_in, same_as, setting
from xlnet.symbols import EOP_ID
from xlnet.tasks.finetuning_config import FineTuningConfig, Steps
from xlnet.tasks.unknown_text import check_known
from xlnet.tasks.warm_start import packing, vocabulary
from xlnet.tasks.warm_start.task import WarmStartTask
from xlnet.tasks.warm_start.teacher import Teacher
from xlnet.training.config import RunConfig
from xlnet.training.hooks import Evaluate
from xlnet.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

TRAIN_STEPS = 500
PASSAGE_SENTENCES = 32
HELD_OUT_PASSAGES = 24  # or a tenth of a small corpus
READING = ("text_column", "header", "quoted", "encoding")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WarmStartConfig(Settings):
    teacher: str = setting(
        dataclasses.MISSING, "The encoder: a Hugging Face folder or hf://owner/name.", essential=True
    )
    input_glob: str = same_as(PrepareConfig, "input_glob")
    corpus_format: str = same_as(PrepareConfig, "corpus_format")
    sample_characters: int = setting(
        20_000_000, "Learn from a random sample of the corpus of this size.", 10_000, 10**8
    )
    vocab_size: int = setting(
        64_000,
        "The most tokens to keep: every character, the corpus's pieces, and then the commonest.",
        1,
        essential=True,
    )
    train_batch_size: int | None = setting(
        None, "Sequences of 512 tokens a step. Default: 2, or one a device.", 1
    )
    eval_steps: int | None = same_as(FineTuningConfig, "eval_steps")
    dropout: float = setting(
        0.1, "Dropout on the relative positions R, as fine-tuning will apply it.", 0, 0.9
    )
    recompute: bool | None = same_as(XLNetOptions, "recompute")


def warmstart(
    teacher: str | os.PathLike[str], input_glob: str | os.PathLike[str], **settings: Any
) -> TrainedModel | Any:
    """Makes an XLNet of an encoder that exists, as `xlnet warmstart` does. The same call resumes an unfinished run.

        model = xlnet.warmstart("hf://FacebookAI/xlm-roberta-base", "corpus/*.txt", model_dir="my_model")

    Args:
        teacher: A BERT-shaped encoder with a SentencePiece vocabulary: a Hugging Face folder or hub name.
        input_glob: The corpus, in the languages that the model is for.
        **settings: The command's other flags, `model_dir` among them.

    Returns:
        The model, with its `metrics` and `history`. None after a `dry_run`, which prints its plan.
    """
    given = {"teacher": teacher, "input_glob": input_glob, **settings}
    folder = run_warm_start(given, show=print if settings.get("dry_run") else log.info)
    return load(folder) if folder else None


def run_warm_start(given: Mapping[str, Any], show: Callable[[str], None]) -> str | None:
    """Trains and evaluates, and returns the model's folder."""
    known = field_names(WarmStartConfig, RunConfig, OptimizerConfig) | {*READING}
    check_names(given, known)
    given = {name: expanded(value) for name, value in given.items() if value is not None}
    config, steps = WarmStartConfig(**fields_in(WarmStartConfig, given)), Steps(True, True, False)
    runs.check_optimizer(given)
    run = runs.run_config(given, steps)
    runs.starting_model(given, steps, has_sizes=True)  # refuses a folder that holds another model
    paths = find_files(config.input_glob, given.get("encoding"))
    teacher = Teacher.open(config.teacher)

    passages = _sample(paths, config, ReadOptions(**fields_in(ReadOptions, given)))
    tokenizer, teacher_ids = vocabulary.shrink(teacher.vocabulary, passages, config.vocab_size)
    check_known(tokenizer, passages)
    counts = np.zeros(tokenizer.vocab_size)

    def sentences(passages: list[str]) -> Iterator[list[int]]:
        for passage in passages:
            for ids in tokenizer.encode_batch(passage.split("\n"), threads=1):
                np.add.at(counts, ids, 1)
                yield [each for each in ids if each != EOP_ID]

    border = min(HELD_OUT_PASSAGES, -(-len(passages) // 10))
    train = packing.pack(sentences(passages[border:]), teacher.max_length)
    training_counts, held_out = counts.copy(), packing.pack(sentences(passages[:border]), teacher.max_length)
    if not (train and held_out):
        raise InputError(
            f"the corpus {config.input_glob!r} is too small. Give one of a thousand sentences or more."
        )
    log.info(
        f"Packed {len(train['token_ids']):,} sequences, with {tokenizer.vocab_size:,} of the teacher's tokens."
    )

    choices, replicas = Choices(given, known, trains=True), run.connect().replicas
    choices.choose(train_steps=TRAIN_STEPS, train_batch_size=max(2, replicas))
    if choices.lacks("learning_rate"):
        choices.choose(
            learning_rate=float(f"{2e-4 * 384 / teacher.config.hidden_size:.0e}"), warmup_ratio=0.03
        )
    choices.show()
    weights = teacher.read_weights(teacher_ids)
    task = WarmStartTask(
        teacher, weights, tokenizer, training_counts, dropout=config.dropout, recompute=config.recompute
    )
    estimator = Estimator(task, run.on_same_devices(chosen=choices.chosen))
    optimizer, batch_size = runs.optimizer_config(choices.settings), choices.settings["train_batch_size"]
    train_input, eval_input = (task.input(each, batch_size=batch_size) for each in (train, held_out))
    if run.dry_run:
        show(str(estimator.plan(train_input, optimizer)))
        return None
    hooks = [Evaluate(eval_input, every=config.eval_steps)] if config.eval_steps else []
    estimator.train(train_input, optimizer, hooks=hooks)
    show(runs.format_metrics(estimator.evaluate(eval_input)))
    return run.model_dir


def _sample(paths: list[str], config: WarmStartConfig, options: ReadOptions) -> list[str]:
    """Returns passages of a sentence a line, in random order. It holds no more of the corpus than those."""
    sampling = VocabularyConfig(sample_characters=config.sample_characters)
    lines = itertools.chain.from_iterable(read_corpus(path, config.corpus_format, options) for path in paths)
    with progress_bar("Reading", iterable=lines, total=None, unit=" lines", unit_scale=True) as bar:
        sentences = normalized_parts(bar, sampling)
        return sample_of(
            iter(lambda: "\n".join(itertools.islice(sentences, PASSAGE_SENTENCES)), ""), sampling
        )
