"""Trains, evaluates, predicts and exports any Task on any devices, in the manner of the former tf.estimator."""

import contextlib
import dataclasses
import gc
import logging
import os
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from xlnet import engines, files, tf_checkpoints
from xlnet.data_utils.io.tsv import write_tsv
from xlnet.errors import InputError
from xlnet.inference.runner import ExportConfig
from xlnet.lazy import keras
from xlnet.settings import check_range
from xlnet.symbols import WEIGHTS_FILE
from xlnet.tasks.base import XLNetTask, check_model_dir
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.stored import stored_task
from xlnet.training import guards, reporting, run_folder
from xlnet.training.best_model import BestModel
from xlnet.training.checkpoints import Checkpoints, newest_metadata
from xlnet.training.config import DTYPE_POLICIES, RunConfig
from xlnet.training.hooks import Hook, HookContext
from xlnet.training.loop import TrainingLoop
from xlnet.training.memory import Budget
from xlnet.training.optimizer import OptimizerConfig, Weight
from xlnet.training.passes import Pass, Passes
from xlnet.training.plan import Plan, log_plan, plan_training
from xlnet.training.resuming import finished_otherwise
from xlnet.training.task import Batches, Input, InputContext, Mode, Task
from xlnet.training.train_step import Split, TrainStep, possible_splits

log = logging.getLogger(__name__)

AnyTask = TypeVar("AnyTask", bound=Task)
Path = str | os.PathLike[str]


class Estimator(Generic[AnyTask]):
    """Trains and uses a task's model. All state lives in `model_dir`, so the same calls resume a run.

    Args:
        task: The model, its loss and its metrics.
        run: The folder, the devices and the other settings of the run.

    Attributes:
        step: The training step of the weights in use, or None before any are.
    """

    step: int | None
    _leaner_splits: list[Split]  # than the one that training uses
    _newest_step: int | None  # of model_dir, while the weights in use are the default ones

    def __init__(self, task: AnyTask, run: RunConfig | None = None) -> None:
        self.task, self.run = task, run or RunConfig()
        self._engine = self.run.connect()
        self._passes = Passes(task, self.run, self._batches)
        self._has_trained, self._is_to_overwrite = False, self.run.overwrite_model_dir
        if self._has_run_to_resume() and (metadata := newest_metadata(str(self.run.model_dir))):
            task.resume(metadata["settings"])
        engines.warn_if_slow(self.run.precision, self._engine)
        self._build()

    @classmethod
    def from_model_dir(cls, model_dir: Path, run: RunConfig | None = None) -> "Estimator[Any]":
        """Returns an Estimator for a trained model, with the task that its config.json describes."""
        run = dataclasses.replace(run or RunConfig(), model_dir=os.fspath(model_dir))
        run.connect()  # before the engine first runs an op
        task: Any = stored_task(str(run.model_dir))
        return cls(task, run)

    def train(self, data: Input, optimizer: OptimizerConfig, *, hooks: Sequence[Hook] = ()) -> None:
        """Trains up to `optimizer.train_steps`, from the newest checkpoint if there is one, and saves the model.

        Args:
            data: What `task.input` returns for the training data.
            optimizer: The learning rate, its schedule and the number of steps.
            hooks: Code to run between steps, such as `xlnet.hooks.Evaluate`.

        Raises:
            xlnet.InputError: If the data or a setting is wrong. Its subclasses in `xlnet.errors` stand for a
                loss that diverged, and for too little memory or disk space.
            xlnet.errors.Preempted: After SIGTERM or Ctrl-C, once a checkpoint is saved.
        """
        if self.run.dry_run:
            raise InputError("a `dry_run` takes no step; call `plan` in place of `train`.")
        self._leaner_splits = []
        while True:
            splits, self._leaner_splits = self._leaner_splits, []
            with guards.explained_failures():
                try:
                    return self._train(data, optimizer, hooks, splits)
                except guards.out_of_memory_errors():
                    is_alone = self._engine.processes == 1  # other hosts would wait for this one
                    if not (self._leaner_splits and is_alone):
                        raise
            log.warning(
                "The device ran out of memory, so the run goes back to its last checkpoint, and splits further."
            )
            gc.collect()
            self._build()

    def plan(self, data: Input, optimizer: OptimizerConfig) -> Plan:
        """Makes every check that `train` would and compiles a step, but takes none. Print the result.

        With `dry_run` in the RunConfig, it plans for devices that aren't there, and writes nothing.
        """
        with guards.explained_failures():
            batches, train_step, checkpoints = self._prepare_training(data, optimizer)
            files.check_writable(checkpoints.folder)
            self._is_as_drawn = False
            first_step = None if self._is_to_overwrite else checkpoints.resumable_step()
            return plan_training(train_step, first_step, batches, self._budget)

    def evaluate(self, data: Input, *, checkpoint: Path | Sequence[Path] | None = None) -> dict[str, Any]:
        """Returns the task's metrics by name, and writes eval_results.json and mistakes.tsv into `model_dir`.

        Args:
            data: What `task.input` returns for labelled data.
            checkpoint: A model folder or checkpoint, or several whose logits are averaged. By default, the newest
                weights in `model_dir` or, if it has none, those that the task starts from.
        """
        self._passes.last_evaluation = done = self._run(data, "eval", _paths(checkpoint))
        metrics = self.task.metrics(done.examples, done.outputs)
        mistakes = []
        if isinstance(self.task, FineTuningTask):
            mistakes = entry_of(self.task).mistakes(self.task, done.examples, done.outputs)
        self._record(metrics, self.step or 0, mistakes)
        may_change = self._engine.is_chief and not checkpoint
        self.task.after_evaluation(metrics, self.run.model_dir if may_change else None, self.step or 0)
        return metrics

    def predict(self, data: Input, *, checkpoint: Path | Sequence[Path] | None = None) -> Sequence[Any]:
        """Returns the task's prediction for each example, in input order.

        It takes the arguments of `evaluate`. Straight after that call with the same ones, it reuses its outputs.
        """
        done, self._passes.last_evaluation = self._run(data, "predict", _paths(checkpoint)), None
        return self.task.predictions(done.examples, done.outputs)

    def export(
        self,
        folder: Path,
        *,
        checkpoint: Path | None = None,
        raw_text: bool = True,
        format: str = "saved_model",
        quantize: str | None = None,
    ) -> None:
        """Writes the model for serving, as `xlnet export` does.

        Args:
            folder: A new or empty folder.
            checkpoint: The weights to export, by default the newest.
            raw_text: Whether a SavedModel also takes strings, which needs tensorflow-text to load.
            format: "saved_model" or "onnx".
            quantize: "int8", for ONNX.
        """
        if not isinstance(self.task, XLNetTask):
            raise InputError("only a task that is built on XLNet can be exported.")
        from xlnet.inference.exporting import export_task

        config = ExportConfig(raw_text=raw_text, format=format, quantize=quantize)
        self._load(*_paths(checkpoint))
        self._gather_weights()
        if self._engine.is_chief:
            export_task(self.task, os.path.expanduser(folder), self.step, config)
        self._engine.wait_for_all()

    def _train(
        self, data: Input, optimizer: OptimizerConfig, hooks: Sequence[Hook], splits: list[Split]
    ) -> None:
        with contextlib.ExitStack() as stack:
            batches, train_step, checkpoints = self._prepare_training(data, optimizer, splits)
            folder = checkpoints.folder if self._engine.is_chief else None
            if folder:
                stack.enter_context(guards.exclusive_use(folder))
            with self._engine.loading():
                self.step, interval = self._resume_or_start(checkpoints)
            steps = range(self.step, train_step.optimizer.config.train_steps)
            training_data = [batches.settings, checkpoints.settings.get("labels")]
            best = BestModel(self.task, checkpoints.folder, self._engine)
            best.require(is_new_run=not self.step, training_data=training_data)
            epoch = -(-batches.size // batches.batch_size)
            context = HookContext(best, steps, epoch, self._prepare_evaluation, self._evaluate_in_training)
            context._is_finished = not steps and files.exists(os.path.join(checkpoints.folder, WEIGHTS_FILE))
            for hook in hooks:
                hook.before_training(context)
                check_range("every", hook.every, 1, None)
            if context._should_stop and checkpoints.changes:
                raise finished_otherwise(checkpoints.folder, checkpoints.changes)
            if steps and not context._should_stop:
                log_plan(train_step, batches, steps)
                dataset = self._engine.distribute(
                    batches.read, batches.batch_size, start_step=self.step, seed=self.run.seed
                )
                reporter = reporting.Reporter(
                    folder, steps, interval, self.run.iterations, train_step.optimizer.config
                )
                stack.callback(reporter.close)
                loop = TrainingLoop(train_step, checkpoints, reporter, hooks, context)
                self.step = loop.run_steps(iter(dataset), steps)
            self._newest_step = last_step = self.step
            if context._should_restore_best and best.step not in (None, last_step):
                self._engine.wait_for_all()
                with self._engine.loading():
                    self.step, self._passes.last_evaluation = self.task.load(best.folder), None
            self._gather_weights()
            if folder:
                self.task.save(folder, self.step, last_step=last_step if self.step != last_step else None)
            self._engine.wait_for_all()  # other workers may go on to read what the chief has written
        log.info("The model of step %d is in %s.", self.step, checkpoints.folder)

    def _build(self) -> None:
        from xlnet.modeling.initializers import to_be_loaded  # loads Keras

        self.step = self._newest_step = None
        keras.utils.set_random_seed(self.run.seed)
        self._is_as_drawn = not self._has_run_to_resume()
        drawing = contextlib.nullcontext() if self._is_as_drawn else to_be_loaded()
        with guards.explained_failures(), self._engine.scope(), drawing:
            weights = self.task.build(DTYPE_POLICIES[self.run.precision])
        self._weights = {
            name: each if isinstance(each, Weight) else Weight(each) for name, each in weights.items()
        }
        self.task.weights = self._weights
        self._budget = Budget(self.task, self.run)
        self._passes.start_over(self._budget)

    def _has_run_to_resume(self) -> bool:
        folder = self.run.model_dir
        return bool(folder and not self._is_to_overwrite and tf_checkpoints.numbered(folder))

    def _files_to_overwrite(self) -> list[str]:
        if not (self._is_to_overwrite and self.run.model_dir):
            return []
        predictions = entry_of(self.task).output_files if isinstance(self.task, FineTuningTask) else ""
        written = run_folder.written_files(self.run.model_dir, predictions)
        if isinstance(self.task, XLNetTask) and self.task.setup.start:
            run_folder.check_spared(written, [self.task.setup.start.path])
        return written

    def _gather_weights(self) -> None:
        self._engine.gather(weight.variable for weight in self._weights.values())

    def _check_task_is_ours(self) -> None:
        """A task holds one model. If another Estimator has built the task since, this one builds it anew."""
        if self.task.weights is not self._weights:
            self._build()

    def _prepare_training(
        self, data: Input, optimizer: OptimizerConfig, splits: list[Split] | None = None
    ) -> tuple[Batches, TrainStep, Checkpoints]:
        if not (folder := self.run.model_dir):
            raise InputError(
                "training needs `model_dir`, the folder for its checkpoints and the final model."
            )
        self._check_task_is_ours()
        if not self._has_run_to_resume():
            if not self._files_to_overwrite():
                check_model_dir(folder)
            if self.step is not None or not self._is_as_drawn:
                self._build()  # a new run must not start from weights that were loaded before
        self._has_trained, self._newest_step, self._passes.last_evaluation = True, None, None
        batches = self._batches(_checked(data), "train")
        if optimizer != (optimizer := optimizer.in_steps(batches.size / batches.batch_size)):
            log.info(
                "That comes to `train_steps=%d` and `warmup_steps=%d`.",
                optimizer.train_steps,
                optimizer.warmup_steps,
            )
        if (warmup := optimizer.warmup_steps) >= optimizer.train_steps > 1:
            log.warning(
                f"`warmup_steps={warmup}` outlasts `train_steps={optimizer.train_steps}`, so the rate reaches only "
                f"{(optimizer.train_steps - 1) / warmup:.0%} of `learning_rate`. A tenth of the steps is usual."
            )
        splits = splits or possible_splits(self.task, self.run, batches.batch_size)
        self._budget.check_weights_fit()
        train_step = TrainStep(self.task, optimizer, self.run, batches.batch_size)
        if self._is_to_overwrite or max(tf_checkpoints.numbered(folder), default=0) < optimizer.train_steps:
            train_step.split = self._budget.split(train_step, batches, splits)
            self._leaner_splits = splits[splits.index(train_step.split) + 1 :]
        return batches, train_step, Checkpoints.of(train_step, batches)

    def _resume_or_start(self, checkpoints: Checkpoints) -> tuple[int, reporting.Interval]:
        self._is_as_drawn = False
        if self._has_run_to_resume() and not all(weight.is_saved for weight in self._weights.values()):
            self.task.warm_start(for_training=True)
        if not self._is_to_overwrite and (restored := checkpoints.restore()):
            step, metadata = restored
            log.info("Resuming from step %d.", step)
            return step, reporting.Interval(**metadata["interval"])
        self.task.warm_start(for_training=True)
        self._engine.wait_for_all()  # every host has made its checks of the folder
        if self._engine.is_chief:
            run_folder.delete(self._files_to_overwrite(), checkpoints.folder)
            self.task.save(checkpoints.folder, step=None)
        self._is_to_overwrite = False
        return 0, reporting.Interval()

    def _batches(self, data: Input, mode: Mode) -> Batches:
        engine, is_tpu = self._engine, self._engine.kind == "TPU"
        # A TPU's hosts read the features, so they can't lie in this machine's temporary folder.
        model_dir = self.run.model_dir if self._has_trained or is_tpu else None
        may_write = engine.is_chief and not self.run.dry_run
        return self.task.batches(data, InputContext(mode, engine.replicas, is_tpu, may_write, model_dir))

    def _prepare_evaluation(self, data: Input) -> tuple[Batches, object]:
        return self._passes.prepare(_checked(data))

    def _evaluate_in_training(self, data: Input, step: int) -> dict[str, Any]:
        done = self._passes.in_training(_checked(data), step)
        metrics = self.task.metrics(done.examples, done.outputs)
        scores = (f"{name} {value:.4f}" for name, value in metrics.items() if isinstance(value, float))
        log.info("step %d: %s", step, ", ".join(scores))
        self._record(metrics, step)
        self.task.after_evaluation(metrics, None, step)
        return metrics

    def _record(self, metrics: dict[str, Any], step: int, mistakes: Sequence[Sequence[Any]] = ()) -> None:
        if self.run.model_dir and self._engine.is_chief:
            try:
                reporting.write_results(self.run.model_dir, step, metrics)
                if mistakes:
                    header, *rows = mistakes
                    write_tsv(os.path.join(self.run.model_dir, reporting.MISTAKES_FILE), header, rows)
            except InputError as error:  # the model may lie in a read-only folder
                log.warning("%s", error)

    def _run(self, data: Input, mode: Mode, checkpoints: list[str]) -> Pass:
        with guards.explained_failures():
            if not checkpoints:
                self._load()  # forgets the last evaluation if the weights change
            done = self._passes.done_before(_checked(data), mode, checkpoints, self.step)
            return done or self._passes.run(data, mode, checkpoints, self._load)

    def _load(self, checkpoint: str = "") -> None:
        self._check_task_is_ours()
        folder = self.run.model_dir
        newest = max(tf_checkpoints.numbered(folder), default=0) if folder else 0
        if not checkpoint and self._newest_step is not None and newest <= self._newest_step:
            return
        self._newest_step = self._passes.last_evaluation = None
        with self._engine.loading():
            if checkpoint:
                self.step = self.task.load(checkpoint)
            elif folder and tf_checkpoints.holds_model(folder):
                self.step = self.task.load(folder)
            else:
                self.step = self.task.warm_start(for_training=False)
        self._newest_step = None if checkpoint else newest


def _checked(data: Input) -> Input:
    if not isinstance(data, Input):
        raise InputError(
            f"the Estimator takes what task.input(data, batch_size=...) returns, not {data!r:.80}."
        )
    return data


def _paths(checkpoint: Path | Sequence[Path] | None) -> list[str]:
    several = [checkpoint] if isinstance(checkpoint, str | os.PathLike) else checkpoint
    return [os.path.expanduser(path) for path in several or ()]
