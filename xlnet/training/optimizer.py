"""The optimizer: the 2019 release's two variants of Adam or else Muon, and the schedules of its learning rate."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from xlnet.arrays import Tensor
from xlnet.engines.base import Engine, Variable
from xlnet.errors import InputError
from xlnet.lazy import ops
from xlnet.settings import MAX_INT32, Settings, setting
from xlnet.training import update_rules

ADAM_BETAS = {"adam": (0.9, 0.999), "muon": (0.9, 0.98)}  # by `optimizer`
MUON_MOMENTUM = 0.95


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Settings):
    """The optimizer, and the schedule of its learning rate. Each field is the flag of the same name.

    A field that is None takes the task's default, which is that of its script.
    """

    learning_rate: float = setting(
        dataclasses.MISSING, "The peak rate. A script chooses one that suits the model.", 0, essential=True
    )
    train_steps: int = setting(
        0, "The step at which training ends. A script chooses it from the data.", 0, MAX_INT32, essential=True
    )
    num_train_epochs: float | None = setting(
        None, "Passes over the data, in place of `train_steps`.", 0, essential=True
    )
    warmup_steps: int = setting(0, "Steps over which the rate rises from 0.", 0, essential=True)
    warmup_ratio: float | None = setting(None, "The same, as a fraction of all steps.", 0, 1, essential=True)
    decay_method: str = setting(
        "poly", "The rate then falls in a line, or on a half cosine.", choices=("poly", "cos")
    )
    min_lr_ratio: float | None = setting(None, "The last rate, as a fraction of the peak.", 0, 1)
    clip: float = setting(1.0, "The largest global norm of the gradient; 0 turns clipping off.", 0)
    weight_decay: float = setting(0.0, "If above 0, adam also drops its bias correction, as BERT's does.", 0)
    adam_epsilon: float | None = setting(None, "Added to the root of Adam's second moment.", 0)
    optimizer: str = setting(
        "adam",
        "The release's, or Muon for the layers' matrices and Adam for the rest.",
        choices=[*ADAM_BETAS],
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adam_epsilon == 0:
            raise InputError(f"`adam_epsilon` is {self.adam_epsilon}, but must be above 0.")
        if bool(self.train_steps) == bool(self.num_train_epochs):
            raise InputError("give either `train_steps` or `num_train_epochs`, above 0.")
        if self.warmup_steps and self.warmup_ratio is not None:
            raise InputError("`warmup_steps` and `warmup_ratio` don't go together; leave one out.")

    def in_steps(self, steps_per_epoch: float) -> "OptimizerConfig":
        """Returns the same schedule, with epochs and fractions turned into steps."""
        steps = self.train_steps or max(
            1, math.ceil(round((self.num_train_epochs or 0) * steps_per_epoch, 6))
        )
        warmup = self.warmup_steps or math.ceil(round((self.warmup_ratio or 0) * steps, 6))
        return dataclasses.replace(
            self, train_steps=steps, warmup_steps=warmup, num_train_epochs=None, warmup_ratio=None
        )

    def learning_rate_at(self, step: int | Tensor) -> Tensor:
        """Returns the rate of the update that follows `step` finished ones: up from 0, then down to the floor."""
        step = ops.cast(ops.convert_to_tensor(step), "float32")
        progress = ops.minimum((step - self.warmup_steps) / max(self.train_steps - self.warmup_steps, 1), 1.0)
        left = 1 - progress if self.decay_method == "poly" else (1 + ops.cos(math.pi * progress)) / 2
        floor = self.min_lr_ratio or 0.0
        decayed = floor + (1 - floor) * left
        return self.learning_rate * ops.where(
            step < self.warmup_steps, step / max(self.warmup_steps, 1), decayed
        )


@dataclasses.dataclass(frozen=True)
class Weight:
    """A variable, and how the optimizer is to treat it."""

    variable: Variable
    decays: bool = True
    gradient_scale: float = 1.0
    rate_scale: float = 1.0
    frozen: bool = False
    is_saved: bool = True  # if not, a resumed run takes it from the starting model again
    is_lookup_table: bool = False  # used only through lookups, which `Task.measuring_lookups` covers
    is_hidden_matrix: bool = False  # maps one hidden state to another, so Muon may update it


class Gradients(NamedTuple):
    """Both parts add up over examples, so they add up over replicas."""

    dense: list[Tensor]
    # The release's norm takes each lookup of a token as a gradient of its own, before they are summed.
    lookup_squares: Tensor


class Optimizer:
    """`adam` is TensorFlow 1's Adam or, with weight decay, BERT's, which has no bias correction."""

    def __init__(
        self, config: OptimizerConfig, weights: Mapping[str, Weight], engine: Engine, precision: str
    ) -> None:
        self.config = config
        self.weights = {name: weight for name, weight in weights.items() if not weight.frozen}
        if config.optimizer == "muon" and not any(map(self._takes_muon, self.weights.values())):
            raise InputError(
                "`optimizer=muon` updates the matrices of XLNet's layers, and this run trains none. Use adam."
            )
        self.slots = {
            f"{slot}/{name}": engine.variable(tuple(weight.variable.shape))
            for name, weight in self.weights.items()
            for slot in self._slot_names(weight)
        }
        assert config.adam_epsilon is not None  # the task has given its default
        compiled, betas = engine.compile_update, ADAM_BETAS[config.optimizer]
        self._adam = compiled(functools.partial(update_rules.adam, betas=betas, epsilon=config.adam_epsilon))
        dtype = "bfloat16" if precision == "bfloat16" else "float32"
        self._muon = compiled(
            functools.partial(update_rules.muon, momentum=MUON_MOMENTUM, dtype=dtype, whole=engine.whole)
        )
        self._sum_of_squares = engine.compile_part(update_rules.sum_of_squares)

    @property
    def variables(self) -> list[Variable]:
        return [weight.variable for weight in self.weights.values()]

    @property
    def has_lookups(self) -> bool:
        return any(weight.is_lookup_table for weight in self.weights.values())

    def update(self, gradients: Gradients, divisor: Tensor, step: Tensor) -> Tensor:
        """Applies `gradients / divisor`, and returns its norm. If that isn't finite, nothing changes."""
        config, named = self.config, list(zip(self.weights.items(), gradients.dense, strict=True))
        squares = [self._sum_of_squares(each) for (_, weight), each in named if not weight.is_lookup_table]
        norm = ops.sqrt(ops.sum(ops.stack([*squares, gradients.lookup_squares]))) / divisor
        clipping = config.clip / ops.maximum(norm, config.clip) if config.clip else 1.0
        is_finite, scale = ops.isfinite(norm), clipping / divisor
        rate, correction = config.learning_rate_at(step), self._bias_correction(step)

        @functools.cache
        def coefficients(gradient_scale: float, rate_scale: float, decays: bool) -> update_rules.Coefficients:
            decay = ops.convert_to_tensor(config.weight_decay * decays, "float32")
            return update_rules.Coefficients(
                is_finite, scale * gradient_scale, rate * rate_scale, decay, correction
            )

        for (name, weight), gradient in named:
            slots = [self.slots[f"{slot}/{name}"] for slot in self._slot_names(weight)]
            rule = self._muon if self._takes_muon(weight) else self._adam
            own = coefficients(weight.gradient_scale, weight.rate_scale, weight.decays)
            rule([weight.variable, *slots], gradient, own)
        return norm

    def _takes_muon(self, weight: Weight) -> bool:
        return self.config.optimizer == "muon" and weight.is_hidden_matrix

    def _slot_names(self, weight: Weight) -> tuple[str, ...]:
        return ("muon_m",) if self._takes_muon(weight) else ("adam_m", "adam_v")

    def _bias_correction(self, step: Tensor) -> Tensor:
        if self.config.optimizer == "adam" and self.config.weight_decay:
            return ops.ones((), "float32")
        (beta_1, beta_2), updates = ADAM_BETAS[self.config.optimizer], ops.cast(step + 1, "float32")
        return ops.sqrt(-ops.expm1(updates * math.log(beta_2))) / (1 - beta_1**updates)
