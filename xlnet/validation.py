"""How a fine-tuning run is validated: on which examples, how often, and what follows from the scores."""

import dataclasses
import logging
from typing import Any

from xlnet.errors import InputError
from xlnet.settings import check_settings, setting
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.training.hooks import Evaluate, find_metric
from xlnet.training.task import Input

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Validation:
    eval_steps: int | None = setting(None, "Also evaluate during training, every so many steps.", 1)
    validation_split: float | None = setting(
        None, "Hold out this share of the training data to evaluate on.", 0, 1, essential=True
    )
    metric_for_best_model: str | None = setting(
        None,
        "End with the model that is best by this one of the scores that evaluation prints.",
        essential=True,
    )
    early_stopping_patience: int | None = setting(
        None,
        "Stop after so many evaluations without a better score, and end with the best model.",
        1,
        essential=True,
    )

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def ends_with_best(self) -> bool:
        return bool(self.metric_for_best_model or self.early_stopping_patience)

    def split(self, data: Any, seed: int) -> tuple[Any, Any]:
        if not hasattr(data, "split"):
            raise InputError(
                "`validation_split` needs one `train_file` or one task, whose examples it can split."
            )
        train, held_out = data.split(self.validation_split, seed=seed)
        log.info(f"Holding out {len(held_out):,} of {len(data):,} examples.")
        return train, held_out

    def metric(self, task: FineTuningTask) -> str:
        """Returns the metric that says which model is best."""
        known = task.score_names()
        return find_metric("metric_for_best_model", self.metric_for_best_model or known[0], known)

    def hooks(self, task: FineTuningTask, held_out: Input | None) -> list[Evaluate]:
        if not (self.eval_steps or self.ends_with_best):
            return []
        if held_out is None:
            raise InputError("evaluation during training needs `eval_file` or `validation_split`.")
        options: dict[str, Any] = {
            "metric_for_best_model": self.metric(task),
            "early_stopping_patience": self.early_stopping_patience,
            "restore_best": self.ends_with_best,
        }
        return [Evaluate(held_out, every=self.eval_steps, **options)]
