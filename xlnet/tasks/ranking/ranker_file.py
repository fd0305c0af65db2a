"""ranker.json: a trained ranker, and the model and settings that its features come from."""

import dataclasses
import os
from typing import Any

import numpy as np

from xlnet import files, json_files, schemas
from xlnet.errors import InputError
from xlnet.settings import field_names
from xlnet.tasks.ranking.model import MEANS, FeatureConfig

FILE = "ranker.json"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class StoredRanker:
    model: str
    fingerprint: str
    settings: FeatureConfig
    bias: float
    weights: list[float]

    def __post_init__(self) -> None:
        if not len(self.weights) == len(MEANS) * len(self.settings.layers) > 0:
            raise ValueError(f"it needs {len(MEANS)} weights for each layer")
        if not np.isfinite([self.bias, *self.weights]).all():
            raise ValueError("a weight is not finite")


def check_free(folder: str) -> None:
    if files.exists(os.path.join(folder, FILE)):
        raise InputError(f"{folder} holds a ranker. Leave out `train_file` to use it, or choose another.")


def write(folder: str, stored: StoredRanker) -> None:
    json_files.write(
        os.path.join(folder, FILE), {"format_version": FORMAT_VERSION, **dataclasses.asdict(stored)}
    )


def read(folder: str, **expected: Any) -> StoredRanker:
    """Returns the ranker in `folder`, unless its settings differ from those in `expected`."""
    path = os.path.join(folder, FILE)
    if not files.exists(path):
        raise InputError(f"{folder} holds no {FILE}. Train a ranker with `train_file`, or check `model_dir`.")
    remedy = "Restore it from a copy, or train the ranker again."
    stored = schemas.read(path, StoredRanker, remedy, version=FORMAT_VERSION)
    # Today's default need not be what it was trained with.
    if missing := field_names(FeatureConfig) - json_files.read(path)["settings"].keys():
        raise InputError(f"{path} is damaged: {min(missing)} is missing. {remedy}")
    for name, value in expected.items():
        if value != (trained := getattr(stored.settings, name)):
            raise InputError(f"`{name}` is {value}, but the ranker was trained with {trained}. Leave it out.")
    return stored
