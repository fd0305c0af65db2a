"""A Hugging Face folder as a whole: its weights files, config and tokenizer."""

import io
import logging
import os
from collections.abc import Callable, Mapping

import numpy as np

from xlnet import files, schemas
from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.huggingface import config as hf_config
from xlnet.modeling.checkpoints.huggingface import names as hf_names
from xlnet.modeling.checkpoints.huggingface import tokenizer as hf_tokenizer
from xlnet.modeling.checkpoints.native import CONFIG_FILE, ModelDescription

log = logging.getLogger(__name__)

WEIGHTS_FILES = ("model.safetensors", "model.safetensors.index.json", "tf_model.h5", "tf_model.h5.index.json")
OTHER_HEADS_FILE = "other_heads.safetensors"  # native names, for what transformers has no place for
PICKLES = (".bin", ".pt", ".pth")
PICKLE_ADVICE = (
    "We don't read PyTorch's pickles, which can run code. If you trust it, load it with transformers and "
    "call save_pretrained(FOLDER), which writes model.safetensors."
)

_TORCH_NAMES = {"kernel": "weight", "gamma": "weight", "beta": "bias"}


def find_weights(folder: str) -> str | None:
    """Returns the path of the first of the WEIGHTS_FILES in a folder, if it has any."""
    names = files.listdir(folder)
    if found := [name for name in WEIGHTS_FILES if name in names]:
        return os.path.join(folder, found[0])
    if pickles := sorted(name for name in names if name.startswith("pytorch_model")):
        raise InputError(f"{folder} has its weights only in {pickles[0]}. {PICKLE_ADVICE}")
    return None


def open_weights(path: str) -> tuple[ModelDescription, Callable[[], Arrays]]:
    """Returns the description beside one of the WEIGHTS_FILES, and a function that reads native weights."""
    folder = os.path.dirname(path)
    config_path, others_path = os.path.join(folder, CONFIG_FILE), os.path.join(folder, OTHER_HEADS_FILE)
    description, head, has_metadata = ModelDescription(), None, False
    if files.exists(config_path):
        content = schemas.read(config_path, dict)
        description, head = hf_config.parse(content, config_path)
        has_metadata = hf_config.native_metadata(content) is not None

    def read_weights() -> Arrays:
        weights = hf_names.from_huggingface(_read(path), head, path)
        if description.config and not description.config.untie_r:
            weights = hf_names.tied(weights, description.config)
        if files.exists(others_path):
            if has_metadata:
                return weights | native.read_safetensors(others_path)
            log.warning("Leaving out %s, as the model beside it has been saved anew.", others_path)
        return weights

    return hf_tokenizer.with_tokenizer(description, folder), read_weights


def write_model(folder: str, description: ModelDescription, weights: Mapping[str, np.ndarray]) -> None:
    """Writes a folder that transformers loads, and warns of what it can't express."""
    assert description.config is not None
    head = hf_config.choose_head(description.task, weights)
    content = hf_config.compose(description, weights, head)
    arrays, others = hf_names.to_huggingface(weights, description.config, head)
    log.info("transformers loads it as %s.", content["architectures"][0])
    if others:
        heads = ", ".join(sorted({name.partition("/")[0] for name in others}))
        log.warning(
            "That class has no place for %s. They go to %s, which only we read.", heads, OTHER_HEADS_FILE
        )
        native.write_safetensors(os.path.join(folder, OTHER_HEADS_FILE), others)
    hf_tokenizer.write_tokenizer(folder, description)
    files.write_json(os.path.join(folder, CONFIG_FILE), content)
    native.write_safetensors(os.path.join(folder, WEIGHTS_FILES[0]), arrays, format="pt")


def _read(path: str) -> Arrays:
    read = _read_h5 if path.removesuffix(".index.json").endswith(".h5") else native.read_safetensors
    paths = _shards(path) if path.endswith(".index.json") else [path]
    return {name: array for shard in paths for name, array in read(shard).items()}


def _shards(index_path: str) -> list[str]:
    shards = schemas.read(index_path, dict).get("weight_map")
    if not isinstance(shards, dict) or any(os.path.basename(str(name)) != name for name in shards.values()):
        raise InputError(
            f"{index_path}: weight_map must give each weight a file in this folder. Copy it again."
        )
    return [os.path.join(os.path.dirname(index_path), name) for name in sorted(set(shards.values()))]


def _read_h5(path: str) -> Arrays:
    """Reads a tf_model.h5 into PyTorch's names and shapes."""
    import h5py

    content, arrays = files.read_bytes(path), {}

    def take(name: str, node: h5py.HLObject) -> None:
        if not isinstance(node, h5py.Dataset):
            return
        if node.external or node.is_virtual or node.nbytes > len(content):
            raise ValueError(f"{name} is not stored in full")
        *scopes, last = name.removesuffix(":0").replace("_._", "/").split("/")
        array = np.asarray(node, np.float32)
        arrays[".".join([*scopes, _TORCH_NAMES.get(last, last)])] = array.T if last == "kernel" else array

    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            file.visititems(take)
    except (KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    return arrays
