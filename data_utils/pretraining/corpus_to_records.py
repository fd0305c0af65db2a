"""`prepare`: divides a corpus into tasks, checks the text of all of them, writes their shards, and publishes those."""

import dataclasses
import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from xlnet import files
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.io.text_files import FilePart
from xlnet.data_utils.pretraining.beam_pipeline import run_on_beam
from xlnet.data_utils.pretraining.chunks import CorpusReader
from xlnet.data_utils.pretraining.corpus_tasks import divide_corpus
from xlnet.data_utils.pretraining.manifest import RECORDS_FOLDER, RecordSettings, is_manifest, read_manifest
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import check_folder, publish
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig, shorter_part, usual_num_predict
from xlnet.data_utils.pretraining.task_records import check_task, earlier_sets, write_task
from xlnet.data_utils.pretraining.workers import OrderedMap, worker_pool, workers_for
from xlnet.data_utils.scripts import warn_of_long_words
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.lazy import required
from xlnet.progress import progress_bar
from xlnet.settings import fields_in
from xlnet.symbols import UNK_ID, VOCABULARY_FILE

log = logging.getLogger(__name__)

Path = str | os.PathLike[str]

SETTINGS = """
    corpus_format text_column header quoted encoding uncased keep_accents from_raw_text use_eod
    split pass_id seed
    seq_len reuse_len bi_data num_predict mask_alpha mask_beta span_unit perm_size
    workers num_task task cut_files runner beam_options
""".split()
UNKNOWN_FRACTION_TO_WARN = 0.01
_LINES_TO_JUDGE = 200


def prepare(input_glob: Path, *, sp_path: Path | None = None, save_dir: Path, **settings: Any) -> int:
    """Turns a corpus into pretraining records, or does what an interrupted call left undone.

    Workers are new processes, so a script must make this call under `if __name__ == "__main__":`.

    Args:
        input_glob: The corpus: files, folders or patterns, separated by commas.
        sp_path: The SentencePiece vocabulary. By default, that of the records in `save_dir`.
        save_dir: The records go into its tfrecords/ folder.
        **settings: The other flags of `xlnet prepare`. One that is None is as in those records, or the default.

    Returns:
        The number of records.
    """
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise InputError(f"`{unknown[0]}` is no setting of `prepare`; use one of {', '.join(SETTINGS)}.")
    given = {name: value for name, value in settings.items() if value is not None}
    given.setdefault("cut_files", bool(given.get("runner")) and "num_task" not in given)
    folder = os.path.join(os.path.expanduser(save_dir), RECORDS_FOLDER)
    if manifest := next(filter(is_manifest, files.listdir(folder)), None):
        stored = vars(read_manifest(os.path.join(folder, manifest)).settings)
        if all(given.get(name, value) == value for name, value in stored.items()):  # else `run` refuses
            given = stored | given
        sp_path = sp_path or os.path.join(folder, VOCABULARY_FILE)
    if not sp_path:
        raise InputError("`sp_path` is required: the SentencePiece vocabulary. `xlnet tokenizer` trains one.")
    tokenizer = Tokenizer.from_file(sp_path, given.get("uncased"), given.get("keep_accents"))
    config = PrepareConfig(
        os.fspath(input_glob),
        os.path.expanduser(save_dir),
        _record_settings(given, tokenizer),
        reading=ReadOptions(**fields_in(ReadOptions, given)),
        **fields_in(PrepareConfig, given),
    )
    return run(config, tokenizer)


def run(config: PrepareConfig, tokenizer: Tokenizer) -> int:
    """Runs the tasks that `config` names, and returns their number of records."""
    if config.runner:
        required("apache_beam", extra="beam")
    tasks = divide_corpus(config)
    config = dataclasses.replace(config, num_task=len(tasks))
    if config.task is not None:
        tasks = [tasks[config.task]]
    elif len(tasks) > 1 and not (config.cut_files or config.runner):
        log.info(f"This is `task=0` of {len(tasks)}. With `cut_files`, one command runs them all.")
        tasks = tasks[:1]
    earlier = check_folder(config.folder, config.settings, tokenizer.model_bytes)
    reader = CorpusReader(config, tokenizer, earlier_sets(config, earlier))
    _warn_of_text(reader, tasks[0].parts[0])

    if config.runner:
        counts = run_on_beam(reader, tasks)
    else:
        workers = config.workers or workers_for(part.path for task in tasks for part in task.parts)
        with worker_pool(reader, workers if len(tasks) == 1 else min(workers, len(tasks))) as pool:
            checked = _run_step(check_task, reader, tasks, pool, "Checking the corpus")
            written = _run_step(write_task, reader, checked, pool, "Writing records")
        counts = publish(config.folder, written, tokenizer.model_bytes)
    _log_summary(config, counts)
    return counts["records"]


def _record_settings(given: dict[str, Any], tokenizer: Tokenizer) -> RecordSettings:
    values = {name: getattr(SamplerConfig, name) for name in ("mask_alpha", "mask_beta", "span_unit")}
    values |= {"seq_len": RecordSettings.seq_len, **fields_in(RecordSettings, given)}
    seq_len = values["seq_len"]
    values.setdefault("perm_size", shorter_part(seq_len, values.setdefault("reuse_len", seq_len // 2)))
    values.setdefault("num_predict", usual_num_predict(seq_len, values["mask_alpha"], values["mask_beta"]))
    values |= {"uncased": tokenizer.uncased, "keep_accents": tokenizer.keep_accents}
    values |= {"vocab_size": tokenizer.vocab_size, "vocab_sha256": tokenizer.sha256}
    return RecordSettings(**values)


def _run_step(
    step: Callable[..., Any], reader: CorpusReader, tasks: Sequence[Any], pool: OrderedMap, description: str
) -> list[Any]:
    """Gives each task to a worker, which reads its own text. A single task is read here, and all workers help."""
    if len(tasks) == 1:
        return [step(reader, tasks[0], pool)]
    return list(progress_bar(description, iterable=pool(step, tasks), total=len(tasks), unit=" tasks"))


def _warn_of_text(reader: CorpusReader, part: FilePart) -> None:
    """Tokenizes the first lines here, since a worker's warnings would go unseen."""
    if not reader.config.from_raw_text:
        return
    lines = list(itertools.islice(reader.read(part), _LINES_TO_JUDGE))
    if ids := list(itertools.chain.from_iterable(reader.tokenizer.encode_batch(lines))):
        _warn_of_unknown_tokens(ids.count(UNK_ID) / len(ids), f"the first lines of {part.path}")
    if reader.config.settings.span_unit == "word":
        warn_of_long_words(lines)


def _warn_of_unknown_tokens(fraction: float, place: str) -> None:
    if fraction >= UNKNOWN_FRACTION_TO_WARN:
        log.warning(
            f"{fraction:.1%} of the tokens are <unk> in {place}: the vocabulary doesn't cover this text. "
            "`xlnet tokenizer` trains one that does."
        )


def _log_summary(config: PrepareConfig, counts: Counter[str]) -> None:
    if not counts["tokens"]:
        log.info("%s already holds these records.", config.folder)
        return
    unknown = counts["unknown_tokens"] / counts["tokens"]
    _warn_of_unknown_tokens(unknown, "the corpus")
    log.info(
        f"Read {counts['tokens']:,} tokens, {unknown:.2%} of them unknown, in {counts['documents']:,} documents. "
        f"Left over at the end, too few for another example: {counts['left_over_tokens']}."
    )
