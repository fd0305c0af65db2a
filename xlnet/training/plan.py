"""What a run would take, worked out without taking a step or writing a file."""

import dataclasses
import logging
import time

import tensorflow as tf

from xlnet.training import execution
from xlnet.training.checkpoints import Checkpoints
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
    first_step: int
    last_step: int
    passes_over_the_data: float
    estimated_gb_per_replica: float | None
    compile_seconds: float

    def __str__(self) -> str:
        def shown(value: object) -> str:
            styles = {float: ",.2f", int: ","}
            return "unknown" if value is None else format(value, styles.get(type(value), ""))

        return "\n".join(f"{name.replace('_', ' '):<26}{shown(value)}" for name, value in vars(self).items())


def plan_training(train_step: TrainStep, checkpoints: Checkpoints, batches: Batches) -> Plan:
    """Checks what the run would start from, reads a first batch, and compiles one replica's step here."""
    devices, run, last_step = train_step.devices, train_step.run, train_step.optimizer.config.train_steps
    first_step = checkpoints.resumable_step()
    if first_step is None:
        train_step.task.warm_start(for_training=True)
    replica_batch_size = devices.replica_batch_size(batches.batch_size)
    slots = range(replica_batch_size // run.grad_accum_steps)
    batch = next(iter(batches.read(batch_size=batches.batch_size, slots=slots, start_step=0, seed=run.seed)))
    log.info("Compiling the training step.")
    start = time.monotonic()
    memory = _compile(train_step, batch, len(slots))
    return Plan(
        parameters=_parameters(train_step),
        devices=f"{devices.replicas} {devices.kind} on {devices.hosts} host{'s' if devices.hosts > 1 else ''}",
        global_batch=batches.batch_size,
        examples_per_host=batches.batch_size // devices.hosts,
        examples_per_replica=replica_batch_size,
        examples_per_micro_batch=len(slots),
        first_step=first_step or 0,
        last_step=last_step,
        passes_over_the_data=last_step * batches.batch_size / batches.size,
        estimated_gb_per_replica=memory and memory / 1e9,
        compile_seconds=time.monotonic() - start,
    )


def log_plan(train_step: TrainStep, batches: Batches, steps: range) -> None:
    devices, micro_batches = train_step.devices, train_step.run.grad_accum_steps
    log.info(
        f"{_parameters(train_step):,} parameters. Global batch {batches.batch_size}: "
        f"{devices.replica_batch_size(batches.batch_size)} examples a replica on {devices.replicas} {devices.kind}"
        + (f", in {micro_batches} micro-batches." if micro_batches > 1 else ".")
    )
    log.info(
        f"{steps.stop} steps make {steps.stop * batches.batch_size / batches.size:.1f} passes over the data."
    )


def _parameters(train_step: TrainStep) -> int:
    return sum(weight.variable.shape.num_elements() for weight in train_step.task.weights.values())


def _compile(train_step: TrainStep, batch: dict[str, tf.Tensor], batch_size: int) -> int | None:
    """Returns the bytes of the buffers that XLA plans for this machine, and of all that lives on between steps."""
    from tensorflow.compiler.xla.service import hlo_pb2  # private, so only a plan depends on it

    task, parts = train_step.task, train_step.run.grad_accum_steps
    state = task.initial_state(batch_size)
    compute_gradients = tf.function(
        train_step.compute_gradients.python_function, jit_compile=True, autograph=False
    )
    if not execution.xla_works_on_cpu():
        compute_gradients.get_concrete_function(batch, state, tf.constant(0))
        return None
    lowered = compute_gradients.experimental_get_compiler_ir(batch, state, tf.constant(0))
    program = hlo_pb2.HloProto.FromString(lowered(stage="optimized_hlo_proto_serialized"))
    buffers = sum(allocation.size for allocation in program.buffer_assignment.buffer_allocations)

    def size(tensors: object) -> int:
        return sum(4 * tensor.shape.num_elements() for tensor in tf.nest.flatten(tensors))

    summed_gradients = size(train_step.optimizer.variables) if parts > 1 else 0
    return buffers + size(dict(train_step.variables)) + summed_gradients + size(state) * (parts - 1)
