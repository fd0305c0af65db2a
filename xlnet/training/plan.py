"""What a run would take, worked out without taking a step or writing a file."""

import dataclasses
import logging
import math
from collections.abc import Iterable
from typing import Any

from xlnet.training.memory import Budget
from xlnet.training.task import Batches
from xlnet.training.train_step import TrainStep

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    parameters: int
    devices: str
    global_batch: int
    examples_per_host: int
    examples_per_replica: int
    examples_per_micro_batch: int
    recompute: bool
    first_step: int
    last_step: int
    passes_over_the_data: float
    estimated_gb_per_replica: float | None
    budget_in_gb: float | None
    compile_seconds: float

    def __str__(self) -> str:
        def shown(value: object) -> str:
            styles = {float: ",.2f", int: ","}
            return "unknown" if value is None else format(value, styles.get(type(value), ""))

        return "\n".join(f"{name.replace('_', ' '):<26}{shown(value)}" for name, value in vars(self).items())


def plan_training(train_step: TrainStep, first_step: int | None, batches: Batches, budget: Budget) -> Plan:
    """Checks what the run would start from, reads a first batch, and compiles one replica's step here."""
    engine, run, last_step = train_step.engine, train_step.run, train_step.optimizer.config.train_steps
    if first_step is None:
        with engine.loading():
            train_step.task.warm_start(for_training=True)
    replica_batch_size = engine.replica_batch_size(batches.batch_size)
    slots = range(replica_batch_size // train_step.split.grad_accum_steps)
    next(iter(batches.read(batch_size=batches.batch_size, slots=slots, start_step=0, seed=run.seed)))
    memory = budget.count(train_step, batches, train_step.split)
    return Plan(
        parameters=_parameters(train_step),
        devices=f"{engine.replicas} {engine.kind} on {engine.hosts} host{'s' if engine.hosts > 1 else ''}",
        global_batch=batches.batch_size,
        examples_per_host=batches.batch_size // engine.hosts,
        examples_per_replica=replica_batch_size,
        examples_per_micro_batch=len(slots),
        recompute=train_step.split.recompute,
        first_step=first_step or 0,
        last_step=last_step,
        passes_over_the_data=last_step * batches.batch_size / batches.size,
        estimated_gb_per_replica=memory and budget.needed(memory) / 1e9,
        budget_in_gb=budget.total / 1e9 if math.isfinite(budget.total) else None,
        compile_seconds=budget.compile_seconds,
    )


def log_plan(train_step: TrainStep, batches: Batches, steps: range) -> None:
    engine, micro_batches = train_step.engine, train_step.split.grad_accum_steps
    count, trained = _parameters(train_step), _size(train_step.optimizer.variables)
    frozen = f", and {count - trained:,} that are frozen" if trained < count else ""
    log.info(
        f"{trained:,} parameters{frozen}. Global batch {batches.batch_size}: "
        f"{engine.replica_batch_size(batches.batch_size)} examples a replica on {engine.replicas} {engine.kind}"
        + (f", in {micro_batches} micro-batches" if micro_batches > 1 else "")
        + (", with recomputation." if train_step.split.recompute else ".")
    )
    if not train_step.state.can_be_saved:
        log.info("The memory is too large for checkpoints, so it is emptied at each, and then refills.")
    log.info(
        f"{steps.stop} steps make {steps.stop * batches.batch_size / batches.size:.1f} passes over the data."
    )


def _parameters(train_step: TrainStep) -> int:
    return _size(weight.variable for weight in train_step.task.weights.values())


def _size(tensors: Iterable[Any]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors)
