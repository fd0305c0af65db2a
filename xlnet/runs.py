"""What pretraining and fine-tuning make of the settings that they share: the run, and the model to start from."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from xlnet import files, tf_checkpoints
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.storage import StoredModel, open_model
from xlnet.settings import fields_in
from xlnet.tasks.base import check_model_dir
from xlnet.tasks.finetuning_config import Steps
from xlnet.training import run_folder
from xlnet.training.checkpoints import newest_metadata
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

Settings = Mapping[str, Any]  # those that the user gave


def optimizer_config(given: Settings) -> OptimizerConfig:
    if {"warmup_steps", "warmup_ratio"} <= given.keys():
        raise InputError("`warmup_steps` and `warmup_ratio` don't go together; leave one out.")
    return OptimizerConfig(**fields_in(OptimizerConfig, given))


def check_optimizer(given: Settings) -> None:
    """Refuses wrong values now, since those that are left out can be chosen only once the data is read."""
    duration = {} if "num_train_epochs" in given else {"train_steps": 1}
    optimizer_config({"learning_rate": 0.0, **duration, **given})


def run_config(given: Settings, steps: Steps, predictions: str = "") -> RunConfig:
    """Returns the run, with its devices set up: that must come before the engine runs an op.

    `predictions` is a pattern for the names of the task's output files.
    """
    settings = fields_in(RunConfig, given)
    if given.get("use_bfloat16") and settings.setdefault("precision", "bfloat16") != "bfloat16":
        raise InputError(f"`use_bfloat16` contradicts `precision={settings['precision']}`; leave one out.")
    run = RunConfig(**settings)
    if run.dry_run and not (steps.train and run.model_dir):
        raise InputError("`dry_run` plans a training run; give it `do_train` and `model_dir`.")
    if steps.train and not run.model_dir:
        raise InputError("training needs `model_dir`, the folder for its checkpoints and the final model.")
    if run.overwrite_model_dir and not steps.train:
        raise InputError("`overwrite_model_dir` starts a new run; ask for training, or leave it out.")
    if run.overwrite_model_dir:
        inputs = [
            path
            for name, path in given.items()
            if name.endswith(("_file", "_path")) and isinstance(path, str)
        ]
        run_folder.check_spared(run_folder.written_files(str(run.model_dir), predictions), inputs)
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
    is_afresh = bool(given.get("overwrite_model_dir"))
    is_resumed = steps.train and not is_afresh and bool(tf_checkpoints.numbered(folder))
    if steps.train and not (is_resumed or is_afresh):
        check_model_dir(folder)  # before a download
    if not steps.train and folder and tf_checkpoints.holds_model(folder):
        return open_model(folder)
    if given.get("init_checkpoint"):
        try:
            return open_model(given["init_checkpoint"])
        except InputError as error:
            if not (is_resumed and _began_from(folder, given["init_checkpoint"])):
                raise
            log.info("Resuming without `init_checkpoint`: %s", error)
            return open_model(folder).base()
    if steps.train:
        return open_model(folder).base() if is_resumed and not has_sizes else None
    if folder and files.is_folder(folder):
        return open_model(folder)
    place = f"`model_dir={folder}` does not exist" if folder else "no model was named"
    raise InputError(f"{place}. Train one with `do_train`, or name one with `init_checkpoint`.")


def _began_from(folder: str, model: str) -> bool:
    """Returns whether the run in a folder began from this path or hub name, which can no longer be opened."""
    start = (newest_metadata(folder) or {}).get("settings", {}).get("init_checkpoint") or ""
    model = model.removeprefix("hf://").removesuffix("/latest").rstrip("/")
    return model in (start, os.path.dirname(start)) or f"--{model.replace('/', '--')}/" in start


def format_metrics(metrics: Mapping[str, Any]) -> str:
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return "\n".join(
        f"{name} {value:{'.6f' if isinstance(value, float) else ''}}" for name, value in numbers.items()
    )
