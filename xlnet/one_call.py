"""`xlnet.finetune`: from a table to a classifier in one call."""

import dataclasses
import os
from typing import Any

from xlnet.data_utils.io.tables import ReadOptions
from xlnet.errors import InputError
from xlnet.estimator import Estimator
from xlnet.inference.trained_model import TrainedModel, load
from xlnet.settings import fields_in
from xlnet.tasks import classification
from xlnet.tasks.classification.builtin import OWN_TASK
from xlnet.tasks.inputs import InputOptions
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig
from xlnet.validation import Validation

CLASSIFIER_DEFAULTS = {
    "train_batch_size": 8,
    "eval_batch_size": 128,
    "train_steps": 1000,
    "learning_rate": 1e-5,
}


def finetune(
    model: str | os.PathLike[str], train_data: Any, *, model_dir: str | os.PathLike[str], **settings: Any
) -> TrainedModel:
    """Trains a classifier as run_classifier.py does, and returns it. The same call resumes an unfinished run.

        model = xlnet.finetune("my_model", "train.csv", model_dir="spam", num_train_epochs=3, validation_split=0.2)

    Args:
        model: The pretrained model, in any form that `xlnet.load` takes.
        train_data: The path of a table, or a DataFrame.
        model_dir: Gets the checkpoints, the model and, with held-out data, eval_results.json and mistakes.tsv.
        **settings: The script's flags for reading, the model, training and evaluation. `eval_file` may be a DataFrame.

    Returns:
        What `xlnet.load(model_dir)` returns.
    """
    defaults = CLASSIFIER_DEFAULTS | ({"train_steps": 0} if settings.get("num_train_epochs") else {})
    settings = defaults | {name: value for name, value in settings.items() if value is not None}

    def take(config_type: Any) -> dict[str, Any]:
        return {name: settings.pop(name) for name in fields_in(config_type, settings)}

    run = RunConfig(model_dir=os.fspath(model_dir), **take(RunConfig))
    optimizer, validation = OptimizerConfig(**take(OptimizerConfig)), Validation(**take(Validation))
    reading, features, eval_file = take(ReadOptions), take(InputOptions), settings.pop("eval_file", None)
    train_batch_size, eval_batch_size = settings.pop("train_batch_size"), settings.pop("eval_batch_size")
    kinds = {name: settings.pop(name, None) for name in ("labels", "is_regression", "multi_label")}
    if eval_file is not None and validation.validation_split is not None:
        raise InputError("`validation_split` stands in for `eval_file`; leave one out.")
    run.connect()  # before the engine first runs an op

    train = classification.read(train_data, **reading, **kinds)
    held_out = None if eval_file is None else classification.read(eval_file, like=train, **reading)
    if validation.validation_split is not None:
        train, held_out = validation.split(train, run.seed)
    fresh = {
        field.name: field.default
        for field in dataclasses.fields(classification.Task)
        if field.name in ("max_seq_length", "long_text", "max_text_length")
    }
    fresh |= {
        "task_name": OWN_TASK,
        "cls_scope": OWN_TASK,
    }  # a new run takes none of these from its starting model
    task = classification.Task.from_pretrained(model, labels=train.labels, **fresh | settings)
    dev = task.input(held_out, batch_size=eval_batch_size, **features) if held_out else None
    estimator = Estimator(task, run)
    estimator.train(
        task.input(train, batch_size=train_batch_size, **features),
        optimizer,
        hooks=validation.hooks(task, dev),
    )
    if dev:
        estimator.evaluate(dev)
    return load(model_dir)
