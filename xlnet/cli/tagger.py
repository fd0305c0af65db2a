"""`xlnet tagger`: fine-tunes, scores and uses a model that gives each word a tag."""

from collections.abc import Sequence

from xlnet import Estimator
from xlnet.cli import finetuning, finetuning_flags, run_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.errors import InputError
from xlnet.tasks import tagging

DESCRIPTION = """
Fine-tune XLNet to give each word a tag: named entities, chunks or parts of speech.

  xlnet tagger --init_checkpoint=my_model --model_dir=my_tagger --train_file=train.conll --eval_file=dev.conll
  xlnet tagger --model_dir=my_tagger --predict_file=new.txt
"""
FILE_FLAGS = (
    Flag(
        "train_file",
        str,
        None,
        "Tagged words: CoNLL's columns, or JSON Lines with tags or spans.",
        essential=True,
    ),
    Flag("eval_file", str, None, "Tagged words to score the model on.", essential=True),
    Flag("predict_file", str, None, "Words to tag, or a text a line.", essential=True),
    Flag(
        "word_column", int, None, "Counted from 1. Default: the first, or the second after word numbers.", 1
    ),
    Flag("tag_column", int, None, "Counted from 1. Default: found, where it is obvious.", 1, essential=True),
    Flag(
        "labels",
        list,
        None,
        "The tags' names in order, if a file numbers them. Default: the model's or the file's.",
    ),
    *flags_of(ReadOptions, "encoding"),
)


def main(flags: Flags) -> None:
    steps = finetuning_flags.steps(flags)
    run = run_flags.run_config(flags, steps)
    model = finetuning.starting_model(flags, steps)
    stored = model.description.task.get("labels") if model and not steps.train else None
    train, dev = finetuning_flags.read_labelled(
        flags, steps, lambda file: _read(flags, file, flags.labels or stored)
    )
    new = _read(flags, "predict_file", None) if steps.predict else None
    settings = finetuning_flags.task_settings(flags, steps, tagging.Task)
    task = tagging.Task.from_pretrained(
        model, **settings | {"labels": train.labels if train else flags.labels}
    )
    if dev:
        task.check_examples(dev, "eval")  # before training

    finetuning.FineTuningScript(Estimator(task, run), flags, steps).take_steps(train, dev, new)


def _read(flags: Flags, file_flag: str, labels: Sequence[str] | None) -> tagging.Dataset:
    if not flags[file_flag]:
        raise InputError(f"the steps that were asked for need --{file_flag}.")
    options = {name: flags[name] for name in ("word_column", "tag_column", "encoding")}
    return tagging.read(flags[file_flag], labelled=file_flag != "predict_file", labels=labels, **options)


COMMAND = Command(
    DESCRIPTION,
    {"Files": FILE_FLAGS, **finetuning_flags.shared_groups(tagging.Task)},
    main,
    defaults={
        "train_batch_size": 16,
        "train_steps": 1000,
        "learning_rate": 3e-5,
        **tagging.Task.optimizer_defaults,
    },
)
