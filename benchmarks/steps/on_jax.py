"""Runs modeling/ on Keras's JAX backend, with no TensorFlow: a check against the release, and then the workloads.

    make bench-jax BENCH='pretrain-small --precision=bfloat16'

A training step here is the forward and the backward pass, without the optimizer, which is written in TensorFlow.
JAX takes a GPU or TPU if its own build for one is installed.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
os.environ["KERAS_BACKEND"] = "jax"
sys.path.append(str(ROOT))

import jax  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402
from workloads import DROPOUT, VOCABULARY, WORKLOADS, Workload  # noqa: E402

from xlnet import PermutationLanguageModel, XLNet, XLNetConfig, XLNetOptions  # noqa: E402
from xlnet.modeling.checkpoints.release import to_release  # noqa: E402
from xlnet.modeling.checkpoints.storage import open_model  # noqa: E402
from xlnet.modeling.language_model import log_probabilities  # noqa: E402
from xlnet.modeling.masks import partial_prediction_order  # noqa: E402
from xlnet.modeling.weights import load_weights, named_weights  # noqa: E402

REFERENCE = ROOT / "tests/reference"
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-5, 1e-4


def as_function(model: keras.Model, compute: Callable[..., Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Returns `compute` with the model's weights as a first argument, and those weights."""
    variables = named_weights(model)

    def function(weights: dict[str, Any], *arguments: Any) -> Any:
        with keras.StatelessScope([(variables[name], value) for name, value in weights.items()]):
            return compute(*arguments)

    return function, {name: variable.value for name, variable in variables.items()}


def target_losses(model: keras.Model, batch: dict[str, Any], seed: Any = None) -> Any:
    """Returns -log p [B, P], which is 0 in empty slots."""
    ids, targets = batch["token_ids"], batch["targets"]
    inputs = {name: batch[name] for name in ("token_ids", "segment_ids", "memory")}
    inputs |= {"order": partial_prediction_order(ids, batch["order"], targets), "positions": targets.clip(0)}
    labels = jax.numpy.take_along_axis(ids, inputs["positions"], axis=1)
    return -log_probabilities(model(inputs, seed=seed)["logits"], labels) * (targets >= 0)


def check_against_the_release() -> None:
    """The weights of the recorded case are read in Hugging Face's form, since the release's needs TensorFlow."""
    case, stored = (
        np.load(REFERENCE / "model/pretrain/arrays.npz"),
        open_model(str(REFERENCE / "huggingface")),
    )
    reuse_len = json.loads((REFERENCE / "model/pretrain/settings.json").read_text())["reuse_len"]
    config = XLNetConfig.from_dict(
        json.loads((path := REFERENCE / "model/pretrain/xlnet_config.json").read_text()), str(path)
    )
    model = PermutationLanguageModel(XLNet(config, XLNetOptions(reuse_len=reuse_len)))
    load_weights(model, stored.read_weights(), source=stored.path)
    is_real = case["in/target_mask"] > 0
    batch = {
        "token_ids": case["in/input_ids"],
        "segment_ids": case["in/segment_ids"],
        "order": case["in/order"],
        "targets": np.where(is_real, case["in/target_mapping"].argmax(axis=-1), -1),
    }
    batch = {name: array.astype("int32") for name, array in batch.items()} | {"memory": list(case["in/mems"])}

    def mean_loss(batch: dict[str, Any]) -> tuple[Any, Any]:
        return (losses := target_losses(model, batch)).sum() / is_real.sum(), losses

    function, weights = as_function(model, mean_loss)
    with jax.default_matmul_precision("highest"):  # an accelerator rounds the factors by default
        gradients, losses = jax.jit(jax.grad(function, has_aux=True))(weights, batch)
    gradients = to_release(jax.device_get(gradients))
    loss_gap = np.abs(losses - case["out/token_loss"])[is_real].max()
    gradient_gap = np.max(
        [np.abs(gradients[name[5:]] - case[name]).max() for name in case if name.startswith("grad/")]
    )
    print(
        f"From the release: each target's loss by at most {loss_gap:.1e}, and each gradient by {gradient_gap:.1e}."
    )
    if not (loss_gap <= OUTPUT_TOLERANCE and gradient_gap <= GRADIENT_TOLERANCE):
        raise SystemExit(f"That is over the limits of {OUTPUT_TOLERANCE} and {GRADIENT_TOLERANCE}.")


def make_step(workload: Workload) -> Callable[[], object]:
    backbone = XLNet(
        XLNetConfig(n_token=VOCABULARY, **workload.sizes), XLNetOptions(dropatt=DROPOUT, **workload.options)
    )
    batch = workload.example_batch()
    text = {name: batch[name] for name in ("token_ids", "segment_ids")}
    if workload.kind == "pretrain":
        memory = [np.zeros((workload.batch, workload.mem_len, workload.width), "float32")] * workload.layers
        model, batch = PermutationLanguageModel(backbone), batch | {"memory": memory}
        function, weights = as_function(model, lambda batch, seed: target_losses(model, batch, seed).mean())
    elif workload.kind == "finetune":  # of the last position's vector, in place of a head
        batch = text | {"positions": np.full((workload.batch, 1), workload.seq_len - 1, "int32")}
        function, weights = as_function(
            backbone, lambda batch, seed: backbone(batch, seed=seed)["hidden"][..., 0].mean()
        )
    else:
        batch, (function, weights) = (
            text,
            as_function(backbone, lambda batch, seed: backbone(batch)["hidden"]),
        )
    step, batch = jax.jit(function if workload.kind == "infer" else jax.grad(function)), jax.device_put(batch)
    return lambda: jax.block_until_ready(step(weights, batch, 1))


def seconds_of(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    names = [name for name, workload in WORKLOADS.items() if workload.kind != "generate"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {min(unknown)}")
    check_against_the_release()
    keras.config.set_dtype_policy("float32" if options.precision == "float32" else "mixed_bfloat16")
    for name in options.workloads or names:
        step = make_step(WORKLOADS[name])
        first, *times = (seconds_of(step) for _ in range(1 + options.steps))
        device = jax.devices()[0].device_kind
        print(
            f"{name}, {options.precision}, {device}: {statistics.median(times):.3f} s a step, first {first:.0f} s"
        )
    assert "tensorflow" not in sys.modules


if __name__ == "__main__":
    main()
