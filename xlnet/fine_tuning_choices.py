"""What fine-tuning chooses for the settings that were left out."""

import logging
import operator
from collections.abc import Callable, Mapping
from typing import Any

from xlnet import defaults
from xlnet.choices import Choices
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig, Role
from xlnet.tasks.inputs import longest_input
from xlnet.training.config import RunConfig

log = logging.getLogger(__name__)


class FineTuningChoices(Choices):
    def __init__(self, config: FineTuningConfig, given: Mapping[str, Any], known: set[str]) -> None:
        super().__init__(given, known, trains=config.steps().train)
        self.config = config

    def choose_all(
        self, task: FineTuningTask, new_task: Callable[..., FineTuningTask], train: Any, run: RunConfig
    ) -> RunConfig:
        """Returns the run with what was chosen. `new_task` makes the task from the choices so far, and its keywords."""
        architecture, engine = task.setup.config, run.connect()
        examples = task.examples(train, "train") if self.config.has_examples else None
        size = len(examples) if examples else defaults.FEWEST_STEPS * max(defaults.BATCH_SIZES)
        if examples and self.lacks("max_seq_length") and task.length_follows_data:
            widest = new_task(max_seq_length=defaults.LONGEST_LENGTH)
            self.choose(max_seq_length=defaults.sequence_length(longest_input(widest, examples)))
            self.choose(**{name: getattr(task, name) for name in task.length_fields})
            task = new_task()
        if self.lacks("learning_rate"):
            if "train_steps" not in self.given:
                self.choose(train_batch_size=defaults.batch_size(size, engine.replicas))
            self.choose(learning_rate=defaults.trained_model_rate(architecture, self.given), warmup_ratio=0.1)
        batch_size = self.batch_size("train", task, run)
        self.choose(**defaults.duration(size / batch_size, task.epochs_factor))
        self.show()
        return run.on_same_devices(chosen=self.chosen)

    def batch_size(self, role: Role, task: FineTuningTask, run: RunConfig) -> int:
        """Returns it over all devices. That of evaluation or prediction, if left out, is smaller for long inputs."""
        size = getattr(self.config, name := f"{role}_batch_size")
        if role == "train":
            is_per_device = run.num_core_per_host and not run.use_tpu  # as the release counts it
            return self.chosen.get(name) or size * (run.connect().replicas if is_per_device else 1)
        if name in self.given:
            return size
        return min(size, max(defaults.TOKENS_TO_SCORE // task.max_seq_length, 1))

    def without_held_out(self, train: Any, dev: Any, task: FineTuningTask) -> Any:
        """Returns the training data without the examples of `eval_file`, unless the one is all in the other."""
        has_two_files = self.config.eval_file is not None and self.config.train_file is not None
        if not (dev and has_two_files and task.text_fields):
            return train
        texts_of = operator.attrgetter(*task.text_fields)
        trained = [*map(texts_of, task.examples(train, "eval"))]
        held_out = {*map(texts_of, task.examples(dev, "eval"))}
        kept = [index for index, texts in enumerate(trained) if texts not in held_out]
        if 0 < len(kept) < len(trained) and not self.resumed:
            self.choose(drop_overlap=True)
        if not self.settings.get("drop_overlap"):
            return train
        log.warning(
            f"Leaving out {len(trained) - len(kept):,} training examples, since `eval_file` has them too."
        )
        return train.subset(kept) if hasattr(train, "subset") else [train[index] for index in kept]
