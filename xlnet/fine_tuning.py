"""`xlnet.finetune`, which every fine-tuning script is: read, train, evaluate and predict, whatever the task."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

from xlnet import files, json_files, runs, tf_checkpoints
from xlnet.errors import InputError
from xlnet.estimator import Estimator
from xlnet.fine_tuning_choices import FineTuningChoices
from xlnet.inference.trained_model import TrainedModel, load
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.settings import PATH_NAME, check_names, expanded, field_names, fields_in
from xlnet.tasks.base import check_compatible
from xlnet.tasks.entry import Entry, entry_of
from xlnet.tasks.finetuning import FineTuningTask, setting_names
from xlnet.tasks.finetuning_config import Role
from xlnet.tasks.inputs import InputOptions
from xlnet.tasks.reports import format_details
from xlnet.tasks.setup import opened
from xlnet.tasks.splits import ListDataset
from xlnet.training.best_model import find_metric
from xlnet.training.config import RunConfig
from xlnet.training.hooks import Evaluate
from xlnet.training.optimizer import OptimizerConfig
from xlnet.training.reporting import RESULTS_FILE
from xlnet.training.task import Input

log = logging.getLogger(__name__)

_LISTS = {"labels": str, "ensemble": str, "bucket_lengths": int, "profile_steps": int}


def finetune(
    model: str | os.PathLike[str] | None,
    train_data: Any = None,
    *,
    task: str | type[FineTuningTask] = "classification",
    **settings: Any,
) -> TrainedModel | Any:
    """Fine-tunes a model as the task's script does, and returns it. The same call resumes an unfinished run.

        model = xlnet.finetune("my_model", "train.csv", model_dir="spam", num_train_epochs=3, validation_split=0.2)

    Args:
        model: `init_checkpoint`: the pretrained model, in any form that `xlnet.load` takes.
        train_data: `train_file`: a path, a DataFrame or the task's Dataset. The other files may be those too.
        task: The name of a folder of `xlnet.tasks`, or your subclass of `xlnet.FineTuningTask`.
        **settings: The script's other flags, `model_dir` among them.

    Returns:
        The model, with its `metrics` and `history`. None after a `dry_run`, which prints its plan, after
        preprocessing alone, and for an `ensemble`.
    """
    if isinstance(task, FineTuningTask):
        raise InputError(
            "`task` takes a class, whose settings are keywords here. An Estimator takes a task itself."
        )
    if train_data is not None and (settings.get("do_eval") or settings.get("do_predict")):
        settings.setdefault("do_train", True)
    job = FineTuning(entry_of(task), {"init_checkpoint": model, "train_file": train_data} | settings)
    if not (path := job.run(show=print if settings.get("dry_run") else log.info)):
        return None
    del job.task.model, job.task.weights  # the result has its own, for one device
    trained = load(path, task=job.task)
    trained.metrics = job.metrics or trained.metrics
    return trained


class FineTuning:
    """One call of a fine-tuning script. `given` are its flags, of which None and "" count as left out."""

    def __init__(self, entry: Entry, given: Mapping[str, Any]) -> None:
        known = field_names(entry.config, InputOptions, RunConfig, OptimizerConfig) - {"settings"}
        known |= setting_names(entry.task)
        check_names(given, known)
        stated = {name: value for name, value in given.items() if not isinstance(value, str | None) or value}
        self.entry = entry
        self.settings: dict[str, Any] = dict(entry.defaults) | stated
        for name in filter(PATH_NAME.fullmatch, stated):
            self.settings[name] = expanded(stated[name])
        for name, kind in _LISTS.items():
            if isinstance(stated.get(name), str | int):  # as the flag has it
                self.settings[name] = [*map(kind, str(stated[name]).split(","))]
        self.config = entry.config(**fields_in(entry.config, self.settings), settings=self.settings)
        runs.check_optimizer(self.settings)
        self.steps = self.config.steps()
        given = {name: self.settings[name] for name in stated}
        self.choices = FineTuningChoices(self.config, given, known)
        self.metrics: dict[str, Any] = {}
        self._inputs: dict[tuple[int, int], Input] = {}

    def run(self, show: Callable[[str], None]) -> str | None:
        """Takes the steps, shows each one's result, and returns the path of the model that it ends with."""
        config, steps = self.config, self.steps
        if prepared := config.preprocess():
            show(prepared)
            if not any(steps):
                return None
        self._check_steps()
        run = runs.run_config(self.settings, steps, self.entry.output_files)
        model = self._starting_model()
        train = config.read("train", None) if steps.train else None
        task = self._task(model, train)
        dev, new = config.read_held_out(steps, train or task)
        if config.validation_split is not None:
            train, dev = self._split(train or config.read("train", task), run.seed)
        if steps.train:
            train = self.choices.without_held_out(train, dev, task)
            run = self.choices.choose_all(task, functools.partial(self._task, model, train), train, run)
            task = self._task(model, train)
            optimizer = runs.optimizer_config(self.choices.settings)
        self.task = task
        self._check_before_training(task, dev)

        self.estimator = estimator = Estimator(task, run)
        if steps.train:
            if run.dry_run:
                show(str(estimator.plan(self._input(train, "train"), optimizer)))
                return None
            estimator.train(self._input(train, "train"), optimizer, hooks=self._hooks(dev))
            if dev is None:
                log.warning(
                    "Nothing was scored, since no data was held out. Give `eval_file` or `validation_split`."
                )
        predicting = config.predict_ckpt or config.ensemble
        if dev is not None and (dev is new or not config.eval_all_ckpt):
            if config.scores_predictions:
                self.metrics = estimator.evaluate(self._input(dev, "predict"), checkpoint=predicting)
            else:
                self.metrics = estimator.evaluate(self._input(dev, "eval"), checkpoint=config.ensemble)
        if self.metrics and not config.eval_all_ckpt:
            show(_report(self.metrics))
            self.metrics["global_step"] = estimator.step or 0
        if new is not None:
            predictions = estimator.predict(self._input(new, "predict"), checkpoint=predicting)
            if run.connect().is_chief:
                show("\n".join(self.entry.write_predictions(task, self._predict_dir(), new, predictions)))
        if config.eval_all_ckpt:
            self.metrics = self._best_checkpoint(dev)
            show(f"best_checkpoint {self.metrics['path']}\n{_report(self.metrics)}")
            return self.metrics["path"]
        if config.ensemble:
            return None
        if config.predict_ckpt and config.scores_predictions:
            return config.predict_ckpt
        return model.path if model and not steps.train else run.model_dir

    def _check_steps(self) -> None:
        config, steps, folder = self.config, self.steps, self.settings.get("model_dir")
        if not any(steps):
            raise InputError("there is nothing to do; pass `do_train`, `do_eval` or `do_predict`.")
        if config.eval_all_ckpt and not (steps.train or (folder and tf_checkpoints.numbered(folder))):
            raise InputError(f"`eval_all_ckpt` needs a `model_dir` with checkpoints, and {folder} has none.")
        if steps.predict:
            files.check_writable(self._predict_dir())
        others = [
            name for name in ("predict_ckpt", "eval_all_ckpt", "init_checkpoint") if getattr(config, name)
        ]
        if config.ensemble and (steps.train or others):
            other = "do_train" if steps.train else others[0]
            raise InputError(f"`ensemble` uses the finished models that it names; leave out `{other}`.")
        if not all(config.ensemble):
            raise InputError(f"`ensemble={','.join(config.ensemble)}` has an empty name; remove that comma.")

    def _starting_model(self) -> StoredModel | None:
        """Returns the model that describes the task."""
        config, steps = self.config, self.steps
        if config.ensemble:
            return opened(config.ensemble[0])
        if config.predict_ckpt and not (steps.train or steps.evaluate):
            return opened(config.predict_ckpt)
        return runs.starting_model(self.settings, steps, has_sizes="model_config_path" in self.settings)

    def _task(self, model: StoredModel | None, train: Any, **others: Any) -> FineTuningTask:
        """A trained model's own settings stand in for flags. Training keeps only those that its weights depend on."""
        task_type, known = self.entry.task, self.choices.chosen | self.settings
        stored = model.description.task if model else {}
        if model and self.steps.train:
            afresh = ("max_seq_length", "reading", *task_type.input_fields)
            stored = {name: value for name, value in stored.items() if name not in afresh}
            model = dataclasses.replace(
                model, description=dataclasses.replace(model.description, task=stored)
            )
        settings = {name: known[name] for name in setting_names(task_type) & known.keys()} | others
        own = self.config.task_settings(train, stored if stored.get("kind") == task_type.kind else {})
        return task_type.from_pretrained(model, **settings | own)

    def _split(self, data: Any, seed: int) -> tuple[Any, Any]:
        data = data if hasattr(data, "split") else ListDataset(data)
        train, held_out = data.split(self.config.validation_split, seed=seed)
        log.info(f"Holding out {len(held_out):,} of {len(data):,} examples.")
        return train, held_out

    def _check_before_training(self, task: FineTuningTask, dev: Any) -> None:
        config = self.config
        if config.ends_with_best or config.eval_all_ckpt:
            find_metric(task, config.metric_for_best_model)
        if dev and self.steps.train:
            task.examples(dev, "eval")
        for member in config.ensemble:
            check_compatible(task, opened(member))
        if self.steps.predict and config.predict_ckpt:
            name = os.path.relpath(config.predict_ckpt, self.settings.get("model_dir", "."))
            is_best = name == "best" and (config.eval_steps or config.ends_with_best)
            is_to_come = is_best or name in (".", "latest") or name.startswith("model.ckpt-")
            if not (self.steps.train and is_to_come):
                check_compatible(task, opened(config.predict_ckpt))

    def _input(self, data: Any, role: Role) -> Input:
        """Returns the same input for the same data, so that it is tokenized once."""
        batch_size = self.choices.batch_size(role, self.task, self.estimator.run)
        if (id(data), batch_size) not in self._inputs:
            options = fields_in(InputOptions, self.settings)
            self._inputs[id(data), batch_size] = self.task.input(data, batch_size=batch_size, **options)
        return self._inputs[id(data), batch_size]

    def _hooks(self, dev: Any) -> list[Evaluate]:
        config = self.config
        if not (config.eval_steps or config.ends_with_best):
            return []
        evaluate = Evaluate(
            self._input(dev, "eval"),
            every=config.eval_steps,
            metric_for_best_model=config.metric_for_best_model
            or next(iter(self.task.metric_directions), None),
            early_stopping_patience=config.early_stopping_patience,
            restore_best=config.ends_with_best,
        )
        return [evaluate]

    def _best_checkpoint(self, data: Any) -> dict[str, Any]:
        estimator, folder = self.estimator, self.settings["model_dir"]
        dev = self._input(data, "eval")
        scored: list[dict[str, Any]] = [
            estimator.evaluate(dev, checkpoint=prefix) | {"global_step": step, "path": prefix}
            for step, prefix in tf_checkpoints.numbered(folder).items()
        ]
        metric, sign = find_metric(estimator.task, self.config.metric_for_best_model)
        best = max(scored, key=lambda each: sign * each[metric])
        if estimator.run.connect().is_chief:
            json_files.write(os.path.join(folder, RESULTS_FILE), best | {"checkpoints": scored})
        return best

    def _predict_dir(self) -> str:
        if not (self.config.predict_dir or "model_dir" in self.settings):
            raise InputError("prediction needs `predict_dir`, the folder for its output files.")
        return self.config.predict_dir or os.path.join(self.settings["model_dir"], "predictions")


def _report(metrics: dict[str, Any]) -> str:
    return "\n\n".join(filter(None, [runs.format_metrics(metrics), format_details(metrics)]))
