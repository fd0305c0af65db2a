"""Holds the JAX engine, on its first device, against the 2019 release's losses, gradients and optimizer steps."""

import dataclasses
import json
from typing import Any

import numpy as np
from bare_environment import ROOT

import xlnet
from xlnet.modeling.checkpoints.release import to_release
from xlnet.modeling.weights import load_weights, weight_arrays
from xlnet.settings import fields_in
from xlnet.tasks import classification, pretraining
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.setup import ModelSetup
from xlnet.training.train_step import TrainStep

OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-5, 1e-4
RUN = xlnet.RunConfig(num_core_per_host=1, tf32=False)  # an accelerator rounds a matmul's factors by default


class Case:
    def __init__(self, name: str) -> None:
        self.folder = ROOT / "tests/reference/model" / name
        self.arrays = np.load(self.folder / "arrays.npz")
        self.settings = json.loads((self.folder / "settings.json").read_text())
        config = xlnet.XLNetConfig.from_dict(
            json.loads((self.folder / "xlnet_config.json").read_text()), name
        )
        options = xlnet.XLNetOptions(**fields_in(xlnet.XLNetOptions, self.settings), dropout=0, dropatt=0)
        self.setup = ModelSetup(dataclasses.replace(config, **fields_in(config, self.settings)), options)

    def integers(self, **names: str) -> dict[str, np.ndarray]:
        return {ours: self.arrays[f"in/{theirs}"].astype("int32") for ours, theirs in names.items()}

    def load_into(self, task: Any) -> None:
        """The release's checkpoint needs TensorFlow, so its weights lie beside it in NumPy's format too."""
        xlnet.Estimator(task, RUN)
        load_weights(task.model, dict(np.load(self.folder / "weights.npz")), source=str(self.folder))

    def gap(self, ours: dict[str, Any], prefix: str) -> float:
        ours = to_release({name: np.asarray(value) for name, value in ours.items()})
        names = [name for name in self.arrays if name.startswith(prefix)]
        return np.max([np.abs(ours[name.removeprefix(prefix)] - self.arrays[name]).max() for name in names])


def pretraining_gaps() -> list[tuple[str, float, float]]:
    case = Case("pretrain")
    task = pretraining.Task(case.setup.config, None)
    task.setup = case.setup
    case.load_into(task)
    is_target, memory = case.arrays["in/target_mask"] > 0, case.arrays["in/mems"]
    batch = case.integers(token_ids="input_ids", segment_ids="segment_ids", order="order")
    batch["targets"] = np.where(is_target, case.arrays["in/target_mapping"].argmax(axis=-1), -1).astype(
        "int32"
    )
    batch["follows_last_step"] = np.ones(len(is_target), bool)
    state = {f"memory_{index}": layer for index, layer in enumerate(memory)}
    state["memory_mask"] = np.ones(memory.shape[1:3], "float32")

    step = TrainStep(task, xlnet.OptimizerConfig(learning_rate=0, train_steps=1), RUN, len(is_target))
    losses = step.engine.compile(task.forward, task.model.weights)(batch | state)[0]["losses"]
    sums, _ = step.engine.compile(step.compute_gradients, task.model.weights)(batch, state, np.uint32(0), 0)
    gradients = {
        name: each / sums.size for name, each in zip(task.weights, sums.gradients.dense, strict=True)
    }
    return [
        (
            "each target's loss",
            np.abs(losses - case.arrays["out/token_loss"])[is_target].max(),
            OUTPUT_TOLERANCE,
        ),
        ("pretraining's gradients", case.gap(gradients, "grad/"), GRADIENT_TOLERANCE),
    ]


def optimizer_gaps() -> list[tuple[str, float, float]]:
    case = Case("optimizer_adam_weight_decay")
    labels = Labels("classes", tuple(map(str, range(case.settings["n_class"]))))
    task = classification.Task(
        setup=case.setup, labels=labels, **fields_in(classification.Task, case.settings)
    )
    case.load_into(task)
    batch = case.integers(token_ids="input_ids", segment_ids="segment_ids", label="label_ids")
    batch["padding_mask"] = case.arrays["in/input_mask"] == 0
    optimizer = xlnet.OptimizerConfig(**fields_in(xlnet.OptimizerConfig, case.settings))
    step = TrainStep(task, optimizer, RUN, len(batch["label"]))
    losses, norms = np.transpose(
        [step(iter([batch]), n)[0][:2] for n in range(len(case.arrays["steps/loss"]))]
    )
    return [
        ("a classifier's losses", np.abs(losses - case.arrays["steps/loss"]).max(), OUTPUT_TOLERANCE),
        ("its clipping norms", np.abs(norms - case.arrays["steps/grad_norm"]).max(), GRADIENT_TOLERANCE),
        ("its weights after six steps", case.gap(weight_arrays(task.model), "final/"), OUTPUT_TOLERANCE),
    ]


if __name__ == "__main__":
    gaps = pretraining_gaps() + optimizer_gaps()
    print(f"The largest gaps from the 2019 release, on JAX's {RUN.connect().kind}:")
    for name, gap, tolerance in gaps:
        print(f"  {name}: {gap:.1e}, {'within' if gap <= tolerance else 'OVER'} {tolerance:.0e}")
    raise SystemExit(not all(gap <= tolerance for _, gap, tolerance in gaps))
