"""Finds a model in any of the forms that a path may name."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import time
from collections.abc import Callable

from xlnet import files, schemas, tf_checkpoints
from xlnet.arrays import Arrays
from xlnet.errors import InputError, MissingError
from xlnet.modeling.checkpoints import lora, native, release, safetensors_file
from xlnet.modeling.checkpoints.huggingface import adapter
from xlnet.modeling.checkpoints.huggingface import config as hf_config
from xlnet.modeling.checkpoints.huggingface import download as hf_download
from xlnet.modeling.checkpoints.huggingface import folder as hf_folder
from xlnet.modeling.checkpoints.native import ModelDescription
from xlnet.modeling.config import XLNetConfig
from xlnet.settings import as_path
from xlnet.symbols import ONNX_FILE, VOCABULARY_FILE

_WAITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # in seconds, for a folder that is between two models
_SAMPLES, _SAMPLE_BYTES = 32, 1 << 16


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A model on disk, whose weights are read on demand."""

    path: str  # of the weights
    description: ModelDescription
    read_weights: Callable[[], Arrays]  # under native names
    step: int | None = None
    read_factors: Callable[[], Arrays] = dict  # those of LoRA, which the weights already include

    @property
    def is_onnx(self) -> bool:
        return os.path.basename(self.path) == ONNX_FILE

    def fingerprint(self) -> str:
        """Returns a hash of parts from all over the weights' files, which tells this model from another."""
        folder, paths = os.path.dirname(self.path), [self.path]
        if tf_checkpoints.exists(self.path):
            paths = [f"{self.path}.index"]  # it has a checksum of each tensor
        elif self.path.endswith(".json"):  # the list of a model's shards
            paths = [os.path.join(folder, name) for name in files.listdir(folder) if "-of-" in name]
        paths += [
            os.path.join(folder, name)
            for name in files.listdir(folder or ".")
            if name in adapter.WEIGHTS_FILES
        ]
        digest = hashlib.sha256()
        for path in paths:
            size = files.size_of(path)
            with files.reading(path), files.open_file(path, "rb") as file:
                for start in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                    file.seek(start)
                    digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()[:12]

    def base(self) -> "StoredModel":
        """Returns the model that LoRA has adapted, or this one if there was no LoRA."""
        if not (about := self.description.lora):
            return self
        with contextlib.suppress(InputError):
            if (base := open_model(about.base)).fingerprint() == about.fingerprint:
                return base
        raise InputError(
            f"{self.path} is from a run with LoRA, whose checkpoints need the base model {about.base}. That is gone "
            "or has changed. Put it back, or name a copy with `init_checkpoint` and let the run finish. A finished "
            "run's model needs no base: to use it as it is, don't ask for training."
        )

    def require_config(self) -> XLNetConfig:
        """Returns the architecture, or raises InputError if no config file came with the weights."""
        if self.description.config is None:
            raise InputError(
                f"there is no {release.CONFIG_FILE} or config.json beside {self.path}. "
                "Put one there, or name it with `model_config_path`."
            )
        return self.description.config


def open_model(path: str) -> StoredModel:
    """Finds a model and reads its description.

    Args:
        path: A folder (native, the release's or Hugging Face's), DIR/latest, a checkpoint or a hub name.

    Returns:
        The model, with its weights not yet read.
    """
    path = as_path(path, "model")
    if hf_download.is_hub_name(path):
        return _open_huggingface(hf_download.download(path))
    prefix = path.removesuffix(".index").removesuffix(".meta").partition(".data-0")[0]
    if tf_checkpoints.exists(prefix):
        return _open_checkpoint(prefix)
    folder, name = os.path.split(path)
    if name == "latest" and not files.is_folder(path):
        return _open_checkpoint(_newest_checkpoint(folder or "."))
    if (name in hf_folder.WEIGHTS_FILES or name.endswith(hf_folder.PICKLES)) and files.exists(path):
        return _open_huggingface(path)
    if name == native.WEIGHTS_FILE:
        path = folder or "."
    if not files.is_folder(path):
        raise InputError(f"{path} is neither a folder nor a checkpoint prefix (there is no {prefix}.index).")
    return _open_folder(path)


def read_model(path: str | os.PathLike[str]) -> StoredModel:
    """Opens a model and reads its weights now. If a run is replacing it, this waits for the new one."""
    path = as_path(path, "model")

    def attempt() -> StoredModel:
        stored = open_model(path)
        return (
            stored if stored.is_onnx else dataclasses.replace(stored, read_weights=stored.read_weights().copy)
        )

    for seconds in _WAITS:
        try:
            return attempt()
        except MissingError:
            if not native.has_own_config(path):
                raise
        time.sleep(seconds * (10 if files.is_remote(path) else 1))
    return attempt()


def read_description(config_path: str) -> ModelDescription:
    """Reads a config file: native, the release's or Hugging Face's."""
    content = schemas.read(config_path, dict)
    if content.get("format") == native.FORMAT:
        return native.parse_description(content, config_path)
    if hf_config.is_hf_config(content):
        return hf_config.parse(content, config_path)[0]
    return native.parse_foreign(content, content.get(native.NOTES_KEY), config_path)


def _open_folder(folder: str) -> StoredModel:
    weights = os.path.join(folder, native.WEIGHTS_FILE)
    if files.exists(weights):
        read = _unless_replaced(weights, functools.partial(safetensors_file.read, weights))
        description = _describe(folder)
        # A run that was continued and then stopped has checkpoints newer than its weights file.
        newest = max(tf_checkpoints.numbered(folder), default=0)
        if newest <= (description.last_step or description.step or 0):
            factors = functools.partial(safetensors_file.read, os.path.join(folder, lora.FACTORS_FILE))
            read_factors = _unless_replaced(weights, factors) if description.lora else dict
            return StoredModel(weights, description, read, description.step, read_factors)
    if files.exists(graph := os.path.join(folder, ONNX_FILE)) and native.has_own_config(folder):
        description = _describe(folder)
        return StoredModel(graph, description, functools.partial(_refuse_export, folder), description.step)
    has_checkpoint = any(name.endswith(".index") for name in files.listdir(folder))
    if not has_checkpoint and (hf_weights := hf_folder.find_weights(folder)):
        return _open_huggingface(hf_weights)
    return _open_checkpoint(_newest_checkpoint(folder))


def _refuse_export(folder: str) -> Arrays:
    raise InputError(
        f"{folder} is an ONNX export, which can only predict, evaluate and embed. "
        "Use the model that it was made from."
    )


def _open_huggingface(weights: str) -> StoredModel:
    description, read_weights = hf_folder.open_weights(weights)
    return StoredModel(weights, description, _unless_replaced(weights, read_weights), description.step)


def _newest_checkpoint(folder: str) -> str:
    if numbered := tf_checkpoints.numbered(folder):
        return numbered[max(numbered)]
    names = files.listdir(folder)
    prefixes = [name.removesuffix(".index") for name in names if name.endswith(".index")]
    if len(prefixes) > 1:
        raise InputError(f"{folder} holds several checkpoints ({', '.join(prefixes)}); name one of them.")
    if not prefixes:
        raise MissingError(
            f"{folder} holds no model: no {native.WEIGHTS_FILE}, model.safetensors, pytorch_model.bin or "
            f"checkpoint's .index file. It has: {', '.join(names[:8]) or 'nothing'}. "
            "Train one there first, or check the path."
        )
    return os.path.join(folder, prefixes[0])


def _open_checkpoint(prefix: str) -> StoredModel:
    def read_own() -> Arrays:
        if not tf_checkpoints.is_native(prefix):
            return release.from_release(tf_checkpoints.read(prefix, release.is_weight))
        arrays = tf_checkpoints.read(prefix, lambda name: name.startswith(tf_checkpoints.WEIGHTS_SCOPE))
        return {name.removeprefix(tf_checkpoints.WEIGHTS_SCOPE): array for name, array in arrays.items()}

    number = prefix.rpartition(".ckpt-")[2]
    read, description = _unless_replaced(f"{prefix}.index", read_own), _describe(os.path.dirname(prefix))
    stored = StoredModel(prefix, description, read, int(number) if number.isdecimal() else description.step)
    if not (about := description.lora):
        return stored

    def read_merged() -> Arrays:
        backbone = {
            name: each for name, each in stored.base().read_weights().items() if name.startswith("backbone/")
        }
        return lora.merged(backbone | read(), about.alpha)

    return dataclasses.replace(stored, read_weights=read_merged, read_factors=lambda: lora.factors_in(read()))


def _unless_replaced(path: str, read: Callable[[], Arrays]) -> Callable[[], Arrays]:
    """Call it before the description is read. Writers remove the weights before they change that."""
    stamp = files.stamp_of(path)

    def checked() -> Arrays:
        weights = read()
        check_unchanged(path, stamp)
        return weights

    return checked


def check_unchanged(path: str, stamp: tuple[int, ...]) -> None:
    if files.stamp_of(path) != stamp:
        raise MissingError(f"{path} has been replaced since this model was opened. Open it again.")


def _describe(folder: str) -> ModelDescription:
    paths = (os.path.join(folder, name) for name in (native.CONFIG_FILE, release.CONFIG_FILE))
    configs = [path for path in paths if files.exists(path)]
    if len(configs) > 1 and schemas.read(configs[0], dict).get("format") != native.FORMAT:
        del configs[0]  # such as the one that transformers' converter leaves in a released folder
    description = read_description(configs[0]) if configs else ModelDescription()
    if files.exists(vocabulary := os.path.join(folder, VOCABULARY_FILE)):
        return dataclasses.replace(description, vocabulary=files.read_bytes(vocabulary))
    return description
