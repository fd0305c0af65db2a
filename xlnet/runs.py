"""What pretraining and fine-tuning make of the settings that they share: the run, and the model to start from."""

import logging
from collections.abc import Mapping
from typing import Any

from xlnet import files, tf_checkpoints
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.storage import StoredModel, open_model
from xlnet.settings import fields_in
from xlnet.tasks.base import check_model_dir
from xlnet.tasks.finetuning_config import Steps
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

Settings = Mapping[str, Any]  # those that the user gave


def optimizer_config(given: Settings, defaults: Settings) -> OptimizerConfig:
    if {"warmup_steps", "warmup_ratio"} <= given.keys():
        raise InputError("`warmup_steps` and `warmup_ratio` don't go together; leave one out.")
    by_epochs = {"train_steps": 0} if "num_train_epochs" in given else {}
    return OptimizerConfig(**fields_in(OptimizerConfig, {**defaults, **by_epochs, **given}))


def run_config(given: Settings, steps: Steps) -> RunConfig:
    """Returns the run, with its devices set up: that must come before the engine runs an op."""
    settings = fields_in(RunConfig, given)
    if given.get("use_bfloat16") and settings.setdefault("precision", "bfloat16") != "bfloat16":
        raise InputError(f"`use_bfloat16` contradicts `precision={settings['precision']}`; leave one out.")
    run = RunConfig(**settings)
    if not run.use_tpu and (run.tpu or run.master):
        log.warning("A TPU is named, but is used only with `use_tpu`.")
    if run.dry_run and not (steps.train and run.model_dir):
        raise InputError("`dry_run` plans a training run; give it `do_train` and `model_dir`.")
    if steps.train and not run.model_dir:
        raise InputError("training needs `model_dir`, the folder for its checkpoints and the final model.")
    engine = run.connect()
    if engine.kind == "TPU" and engine.hosts > 1:
        for name in ("model_dir", "output_dir", "record_info_dir", "eval_record_info_dir"):
            if given.get(name) and "://" not in str(given[name]):
                log.warning("Every host of a pod must reach `%s`, so it should lie in a bucket.", name)
    return run


def starting_model(given: Settings, steps: Steps, *, has_sizes: bool) -> StoredModel | None:
    """Training starts from `init_checkpoint`. Without training, the model in `model_dir` comes first.

    `has_sizes` says whether the settings describe a model without either.
    """
    folder = given.get("model_dir", "")
    is_resumed = steps.train and bool(tf_checkpoints.numbered(folder))
    if steps.train and not is_resumed:
        check_model_dir(folder)  # before a download
    if not steps.train and folder and tf_checkpoints.holds_model(folder):
        return open_model(folder)
    if given.get("init_checkpoint"):
        try:
            return open_model(given["init_checkpoint"])
        except InputError as error:
            if not is_resumed:
                raise
            log.warning("Resuming without `init_checkpoint`: %s", error)
            return open_model(folder)
    if steps.train:
        return open_model(folder) if is_resumed and not has_sizes else None
    if folder and files.is_folder(folder):
        return open_model(folder)
    place = f"`model_dir={folder}` does not exist" if folder else "no model was named"
    raise InputError(f"{place}. Train one with `do_train`, or name one with `init_checkpoint`.")


def format_metrics(metrics: Mapping[str, Any]) -> str:
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return "\n".join(
        f"{name} {value:{'.6f' if isinstance(value, float) else ''}}" for name, value in numbers.items()
    )
