"""A Hugging Face folder as a whole: its weights files, config and tokenizer."""

import dataclasses
import io
import logging
import os
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from xlnet import files, json_files, schemas
from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import heads, native, safetensors_file
from xlnet.modeling.checkpoints.huggingface import adapter, pytorch_file, sentence_modules, tokenizer_json
from xlnet.modeling.checkpoints.huggingface import config as hf_config
from xlnet.modeling.checkpoints.huggingface import names as hf_names
from xlnet.modeling.checkpoints.huggingface import tokenizer as hf_tokenizer
from xlnet.modeling.checkpoints.native import CONFIG_FILE, ModelDescription

log = logging.getLogger(__name__)

WEIGHTS_FILES = tuple(
    name + ending
    for name in ("model.safetensors", "tf_model.h5", "pytorch_model.bin")
    for ending in ("", ".index.json")
)
OTHER_HEADS_FILE = "other_heads.safetensors"  # native names, for what transformers has no place for
PICKLES = (".bin", ".pt", ".pth")

_TORCH_NAMES = {"kernel": "weight", "gamma": "weight", "beta": "bias"}


def find_weights(folder: str) -> str | None:
    """Returns the path of the first of the WEIGHTS_FILES in a folder, if it has any."""
    names = files.listdir(folder)
    if found := [name for name in WEIGHTS_FILES if name in names]:
        return os.path.join(folder, found[0])
    adapter.check_has_base(folder, folder)
    return None


def open_weights(path: str) -> tuple[ModelDescription, Callable[[], Arrays]]:
    """Returns the description beside one of the WEIGHTS_FILES, and a function that reads native weights."""
    folder = os.path.dirname(path)
    config_path, others_path = os.path.join(folder, CONFIG_FILE), os.path.join(folder, OTHER_HEADS_FILE)
    content = schemas.read(config_path, dict) if files.exists(config_path) else None
    description, head = ModelDescription(), None
    has_metadata = content is not None and hf_config.native_metadata(content) is not None

    def read_merged() -> Arrays:
        return adapter.merged(read_arrays(path), folder, read_arrays)

    if content is not None:
        description, head = hf_config.parse(
            content, config_path, lambda: hf_names.outside_backbone(read_merged())
        )
    description = hf_tokenizer.with_tokenizer(description, folder)
    truncation = hf_tokenizer.truncation(folder)
    additions, settings = sentence_modules.read(folder, truncation.get("max_seq_length"))
    if content and not has_metadata and (reading := hf_config.reading(content, description.task, truncation)):
        additions["reading"] = reading
    description = dataclasses.replace(
        description, task={**description.task, **additions}, tokenizer={**description.tokenizer, **settings}
    )

    def read_weights() -> Arrays:
        weights = hf_names.from_huggingface(read_merged(), head, path)
        if description.config and not description.config.untie_r:
            weights = hf_names.tied(weights, description.config)
        if files.exists(others_path):
            if has_metadata:
                return weights | safetensors_file.read(others_path)
            log.warning("Leaving out %s, as the model beside it has been saved anew.", others_path)
        return weights

    return description, read_weights


def obstacles(description: ModelDescription, weights: Mapping[str, np.ndarray]) -> list[str]:
    """Returns what would make transformers' outputs differ from ours, or lose the head, on any text."""
    task, fine_tuned, found = description.task, heads.fine_tuned_heads(weights), []
    if fine_tuned and hf_config.choose_head(task, weights) in (None, heads.LANGUAGE_MODEL):
        if hf_config.has_attention_summary(task, weights):
            found.append("transformers has no attn summary, and would get only the backbone")
        elif heads.head_of(task) is not heads.LANGUAGE_MODEL:
            found.append(
                f"transformers takes one head a model, and `head` chooses among {', '.join(fine_tuned)}"
            )
    if task.get("class"):
        found.append(f"transformers has no class like {task['class']}")
    if "embedding" in task:
        found.append("the modules of sentence-transformers would be left out")
    if description.vocabulary and not tokenizer_json.can_express(description.vocabulary):
        found.append("only a plain unigram vocabulary can be written as tokenizer.json")
    return found


def write_model(folder: str, description: ModelDescription, weights: Mapping[str, np.ndarray]) -> None:
    """Writes a folder that transformers loads, and says on which texts its outputs differ."""
    assert description.config is not None
    head = hf_config.choose_head(description.task, weights)
    content = hf_config.compose(description, weights, head)
    arrays, others = hf_names.to_huggingface(weights, description.config, head)
    log.info("transformers loads it as %s.", content["architectures"][0])
    if others:
        names = ", ".join(sorted({name.partition("/")[0] for name in others}))
        log.info(
            "That class has no place for %s. They go to %s, which only we read.", names, OTHER_HEADS_FILE
        )
        safetensors_file.write(os.path.join(folder, OTHER_HEADS_FILE), others)
    hf_tokenizer.write_tokenizer(folder, description, head)
    for difference in _differences(description, content["architectures"][0]):
        log.warning(difference)
    json_files.write(os.path.join(folder, CONFIG_FILE), content)
    safetensors_file.write(os.path.join(folder, WEIGHTS_FILES[0]), arrays, format="pt")


def _differences(description: ModelDescription, hf_class: str) -> Iterator[str]:
    """Yields the inputs on which no folder could make transformers do as we do."""
    task = native.with_reading(description.task)
    length = task.get("max_seq_length")
    if length and (task.get("long_text") in ("memory", "head_tail") or task.get("kind") != "classification"):
        yield (
            f"transformers agrees on inputs of up to {length} tokens. Of a longer one, it reads the first {length} "
            "with truncation=True, or else all at once, and neither is how this model reads it."
        )
    elif length:
        yield f"This model reads {length} tokens of a text. Call transformers with truncation=True to do the same."
        if length % 2 == 0 and task.get("is_pair"):
            yield (
                "If both texts of a pair are cut and the first isn't the longer, transformers keeps a token less "
                "of the first and one more of the second."
            )
    if hf_class == "XLNetForQuestionAnswering":
        yield (
            f"Load it as {hf_class}, and give the paragraph first. AutoModelForQuestionAnswering and the pipeline "
            "take another class, whose head would be random."
        )
    if description.vocabulary and tokenizer_json.cuts_commas(description.vocabulary):
        yield "transformers can't cut a comma off a piece, and splits a rare number such as 21,682 otherwise."


def read_arrays(path: str) -> Arrays:
    name = path.removesuffix(".index.json")
    read = pytorch_file.read if name.endswith(PICKLES) else safetensors_file.read
    read = _read_h5 if name.endswith(".h5") else read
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
