"""What a fine-tuning script does with its Estimator, whatever the task."""

import os
from typing import Any

from xlnet import Estimator, files, tf_checkpoints
from xlnet.cli import model_flags, run_flags
from xlnet.cli.command import Finished
from xlnet.cli.flags import Flags, from_flags
from xlnet.cli.run_flags import Steps, print_metrics
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.storage import StoredModel, open_model
from xlnet.tasks.classification.metrics import format_details
from xlnet.tasks.inputs import InputOptions
from xlnet.training.best_model import sign_of
from xlnet.training.reporting import RESULTS_FILE
from xlnet.training.task import Input
from xlnet.validation import Validation


def starting_model(flags: Flags, steps: Steps) -> StoredModel | None:
    """Checks that the steps can be taken, and opens the model that describes the task."""
    _check_steps(flags, steps)
    if members := _ensemble(flags, steps):
        return open_model(members[0])
    if flags.predict_ckpt and not (steps.train or steps.evaluate):
        return open_model(flags.predict_ckpt)
    return model_flags.starting_model(flags, steps)


class FineTuningScript:
    """Calls an Estimator as the shared flags say, and prints the results."""

    def __init__(self, estimator: Estimator[Any], flags: Flags, steps: Steps) -> None:
        self.estimator, self.task, self.flags, self.steps = estimator, estimator.task, flags, steps
        self.ensemble = _ensemble(flags, steps)
        self.validation = from_flags(Validation, flags)
        self.validation.metric(self.task)  # refuses an unknown one now
        self.engine = estimator.run.connect()
        self._inputs: dict[tuple[int, int], Input] = {}
        predicts_with_another = (
            steps.predict and flags.predict_ckpt and not (steps.train and _is_written_by_training(flags))
        )
        for other in [flags.predict_ckpt] if predicts_with_another else self.ensemble:
            self.task.check_compatible(open_model(other))

    def take_steps(self, train: Any, dev: Any, new: Any) -> None:
        """Trains, evaluates and predicts, as far as the flags ask for each."""
        if self.steps.train:
            self.train(train, dev)
        if self.steps.evaluate:
            self.evaluate(dev)
        if self.steps.predict:
            self.predict(new)

    def input(self, data: Any, batch_size: int) -> Input:
        """Returns the same input for the same data, so that it is tokenized once."""
        if (id(data), batch_size) not in self._inputs:
            options = vars(from_flags(InputOptions, self.flags))
            self._inputs[id(data), batch_size] = self.task.input(data, batch_size=batch_size, **options)
        return self._inputs[id(data), batch_size]

    def train(self, data: Any, dev: Any) -> None:
        """Trains, and evaluates on `dev` on the way if the flags ask for that."""
        flags, batch_size = self.flags, self.flags.train_batch_size
        if flags.num_core_per_host and not flags.use_tpu:
            batch_size *= self.engine.replicas  # here the release counts the examples of one device
        train, optimizer = self.input(data, batch_size), run_flags.optimizer(flags)
        if flags.dry_run:
            print(self.estimator.plan(train, optimizer))
            raise Finished
        held_out = self.input(dev, flags.eval_batch_size) if dev else None
        self.estimator.train(train, optimizer, hooks=self.validation.hooks(self.task, held_out))

    def evaluate(self, data: Any) -> None:
        """Prints the metrics: with --eval_all_ckpt, those of the best checkpoint."""
        dev, folder = self.input(data, self.flags.eval_batch_size), self.flags.model_dir
        if self.flags.eval_all_ckpt:
            scored: list[dict[str, Any]] = [
                self.estimator.evaluate(dev, checkpoint=prefix) | {"global_step": step, "path": prefix}
                for step, prefix in tf_checkpoints.numbered(folder).items()
            ]
            best_by = self.validation.metric(self.task)
            metrics = max(scored, key=lambda each: sign_of(best_by) * each[best_by])
            if self.engine.is_chief:
                files.write_json(os.path.join(folder, RESULTS_FILE), metrics | {"checkpoints": scored})
            print("best_checkpoint", metrics["path"])
        else:
            metrics = self.estimator.evaluate(dev, checkpoint=self.ensemble)
        print_metrics(metrics)
        if details := format_details(metrics):
            print(f"\n{details}")

    def predict(self, data: Any) -> None:
        """Writes the predictions, and prints the paths of their files."""
        examples = self.input(data, self.flags.predict_batch_size)
        predictions = self.estimator.predict(examples, checkpoint=self.flags.predict_ckpt or self.ensemble)
        if self.engine.is_chief:
            print(*self.task.write_predictions(_predict_dir(self.flags), data, predictions), sep="\n")


def _check_steps(flags: Flags, steps: Steps) -> None:
    if not any(steps):
        raise InputError("there is nothing to do; pass --do_train, --do_eval or --do_predict.")
    if flags.eval_all_ckpt and not (
        steps.train or (flags.model_dir and tf_checkpoints.numbered(flags.model_dir))
    ):
        raise InputError(
            f"--eval_all_ckpt needs a --model_dir with checkpoints, and {flags.model_dir} has none."
        )
    if steps.predict:
        files.check_writable(_predict_dir(flags))


def _predict_dir(flags: Flags) -> str:
    if not (flags.predict_dir or flags.model_dir):
        raise InputError("prediction needs --predict_dir, the folder for its output files.")
    return flags.predict_dir or os.path.join(flags.model_dir, "predictions")


def _ensemble(flags: Flags, steps: Steps) -> list[str]:
    members = flags.get("ensemble") or []
    others = (
        ["do_train"]
        if steps.train
        else [name for name in ("predict_ckpt", "eval_all_ckpt", "init_checkpoint") if flags[name]]
    )
    if members and others:
        raise InputError(f"--ensemble uses the finished models that it names; leave out --{others[0]}.")
    if not all(members):
        raise InputError(f"--ensemble={','.join(members)} has an empty name; remove that comma.")
    return members


def _is_written_by_training(flags: Flags) -> bool:
    """Returns whether this command's training will write --predict_ckpt."""
    name = os.path.relpath(flags.predict_ckpt, flags.model_dir)
    return (
        name in (".", "latest")
        or name.startswith("model.ckpt-")
        or (name == "best" and bool(flags.eval_steps or from_flags(Validation, flags).ends_with_best))
    )
