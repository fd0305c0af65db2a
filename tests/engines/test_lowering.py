"""What JAX would hand to a TPU's compiler, and what XLA's partitioner makes of it. That compiler itself isn't here."""

import collections
import re

import keras
import pytest

from tests.helpers.engines import run
from tests.helpers.jobs import TASKS, job_flags

jax = pytest.importorskip("jax")

pytestmark = [pytest.mark.jax, pytest.mark.slow]

COLLECTIVE = r" (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("


class Caught(Exception):
    pass


def first_step(monkeypatch, folder, task, devices=8, **flags):
    """Returns the jitted training step that the command would call, and its arguments."""

    def catch(program, *arguments):
        raise Caught(program.jitted, (*program.values(), *arguments))

    monkeypatch.setattr("xlnet.engines.jax.program.Program.__call__", catch)
    folder.mkdir(exist_ok=True)
    command, own_flags = TASKS[task]
    flags = job_flags(command, folder) | own_flags(folder) | {"dropout": 0.1, "dropatt": 0.1} | flags
    with pytest.raises(Caught) as caught:
        run(command, flags, folder / "model", devices)
    return caught.value.args


def collectives(step, arguments):
    return collections.Counter(re.findall(COLLECTIVE, step.lower(*arguments).compile().as_text()))


@pytest.fixture
def _as_on_a_tpu(monkeypatch):
    monkeypatch.setattr(keras.distribution, "list_devices", lambda: ["tpu:0"])  # the model's kernels ask


@pytest.mark.usefixtures("_as_on_a_tpu")
@pytest.mark.parametrize("task", TASKS)
def test_a_step_in_bfloat16_lowers_for_eight_tpu_devices_and_sums_its_gradients_once(
    monkeypatch, tmp_path, task
):
    step, arguments = first_step(
        monkeypatch, tmp_path, task, precision="bfloat16", **{"n_layer": 2} if task == "fast" else {}
    )
    exported = jax.export.export(step, platforms=["tpu"])(*arguments)
    assert (exported.platforms, exported.nr_devices) == (("tpu",), 8)
    module = exported.mlir_module()
    assert re.search(r"dot_general.*xbf16>", module)
    assert not re.search(r"tensor<[0-9x]*\?", module)
    assert not exported.ordered_effects + exported.unordered_effects
    assert set(re.findall(r"custom_call @([\w.]+)", module)) <= {"Sharding"}  # so no callback to the host
    # A segment's memory is the row before it, which the compiler must suppose to lie on another device.
    shifts = {"collective-permute": 2} if task == "long_text" else {}
    assert collectives(step, arguments) == {"all-reduce": 1} | shifts


@pytest.mark.usefixtures("_as_on_a_tpu")
def test_micro_batches_stay_on_their_devices(monkeypatch, tmp_path):
    step, arguments = first_step(monkeypatch, tmp_path, "permutation", 4, grad_accum_steps=2, recompute=True)
    assert collectives(step, arguments) == {
        "all-reduce": 2
    }  # the gradients in the loop, and the stop requests


@pytest.mark.usefixtures("_as_on_a_tpu")
def test_sharded_weights_are_gathered_once_and_their_moments_never(monkeypatch, tmp_path):
    step, arguments = first_step(monkeypatch, tmp_path, "squad", shard_state=True)
    state = arguments[0]
    sharded = [array for array in state if not array.is_fully_replicated]
    assert (
        sum(array.addressable_shards[0].data.size for array in state) < sum(array.size for array in state) / 5
    )
    counts = collectives(step, arguments)
    assert counts.keys() == {"all-gather", "all-reduce"}
    assert counts["all-gather"] == len(sharded) / 3  # each weight has two moments
    assert jax.export.export(step, platforms=["tpu"])(*arguments).nr_devices == 8


def test_a_deep_model_traces_two_blocks_and_recomputing_saves_memory_on_a_cpu(monkeypatch, tmp_path):
    """XLA's CPU scheduler would undo the saving, if it could."""
    from xlnet.modeling.block import TwoStreamBlock

    traced, residual = set(), TwoStreamBlock._residual
    monkeypatch.setattr(
        TwoStreamBlock, "_residual", lambda self, *rest: traced.add(self.name) or residual(self, *rest)
    )

    def working_bytes(recompute):
        folder = tmp_path / str(recompute)
        step, arguments = first_step(monkeypatch, folder, "permutation", 1, n_layer=5, recompute=recompute)
        return step.lower(*arguments).compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(recompute=True) < 0.6 * working_bytes(recompute=False)
    assert traced == {"layer_0", "layer_4"}
