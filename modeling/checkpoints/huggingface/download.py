"""Fetches from the Hugging Face hub the few files that a model needs."""

import logging
import os
import re
from typing import Any

from xlnet import files, schemas, tf_checkpoints
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.huggingface import adapter, sentence_modules
from xlnet.modeling.checkpoints.huggingface import config as hf_config
from xlnet.modeling.checkpoints.huggingface import folder as hf_folder
from xlnet.modeling.checkpoints.huggingface import tokenizer as hf_tokenizer
from xlnet.symbols import VOCABULARY_FILE

log = logging.getLogger(__name__)

SCHEME = "hf://"

_OWNER_AND_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_OFFICIAL_NAME = re.compile(r"(xlnet/)?xlnet-[\w.-]+", re.ASCII)
_LOCAL_ENDING = re.compile(r".*(/latest|\.ckpt[\w.-]*|\.safetensors|\.h5|\.bin|\.json)")
_LOCAL_FOLDER = re.compile(
    r"(my|saved|trained|pretrained)?[_-]?(run|model|output|out|checkpoint|ckpt|result|experiment|exp|log|export|data|"
    r"tmp|temp|work|weight|artifact|train|build|cache)s?([_-]?(dir|\d+))?",
    re.IGNORECASE,
)
WEIGHTS_BY_PREFERENCE = (
    ["model.safetensors*", "model-*-of-*.safetensors", hf_folder.OTHER_HEADS_FILE],
    ["tf_model.h5*", "tf_model-*-of-*.h5"],
    ["pytorch_model.bin*", "pytorch_model-*-of-*.bin"],
)
_SMALL_FILES = (
    native.CONFIG_FILE,
    hf_tokenizer.SETTINGS_FILE,
    hf_tokenizer.ADDED_TOKENS_FILE,
    VOCABULARY_FILE,
    adapter.CONFIG_FILE,
    *sentence_modules.FILES,
)


def is_hub_name(path: str) -> bool:
    """Returns whether `path` names a hub model. The test is narrow, so that most typos fail offline."""
    if path.startswith(SCHEME):
        return True
    if _LOCAL_ENDING.fullmatch(path):
        return False
    name = path.partition("@")[0]
    if _OFFICIAL_NAME.fullmatch(name):  # their owner is also the name of a folder in our checkout
        return not (files.exists(path) or tf_checkpoints.exists(path))
    match = _OWNER_AND_NAME.fullmatch(name)
    return match is not None and not (_LOCAL_FOLDER.fullmatch(match[1]) or files.is_folder(match[1]))


def download(name: str) -> str:
    """Returns the path of the weights in the hub client's cache, with the other files beside them."""
    folder = fetch(name, list(_SMALL_FILES))
    config_path = os.path.join(folder, native.CONFIG_FILE)
    if not files.exists(config_path):
        adapter.check_has_base(folder, name)
        raise InputError(f"{name} on the Hugging Face hub has no config.json. Name a model of transformers.")
    hf_config.check(schemas.read(config_path, dict), f"the config.json of {name}")
    if not files.exists(os.path.join(folder, VOCABULARY_FILE)):
        fetch(name, [hf_tokenizer.TOKENIZER_FILE])
    if files.exists(os.path.join(folder, adapter.CONFIG_FILE)):
        fetch(name, list(adapter.WEIGHTS_FILES))
    log.info("Taking %s from the Hugging Face hub, by way of %s.", name, folder)
    for patterns in WEIGHTS_BY_PREFERENCE:
        folder = fetch(name, patterns)
        for file in hf_folder.WEIGHTS_FILES:
            if files.exists(path := os.path.join(folder, file)):
                return path
    adapter.check_has_base(folder, name)
    raise InputError(
        f"{name} on the Hugging Face hub has no model.safetensors, tf_model.h5 or pytorch_model.bin. "
        "Name a model of transformers."
    )


def fetch(name: str, patterns: list[str]) -> str:
    import huggingface_hub  # slow to import, and seldom needed

    repository, _, revision = name.removeprefix(SCHEME).partition("@")
    options: dict[str, Any] = {"revision": revision} if revision else {}
    if "/" not in repository:
        repository = f"xlnet/{repository}"
    try:
        return huggingface_hub.snapshot_download(repository, allow_patterns=patterns, **options)
    except Exception as error:  # its HTTP library, and with it the errors, change from version to version
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        local = "" if name.startswith(SCHEME) else f"{name} is no folder or checkpoint here, and "
        raise InputError(
            f"{local}{repository}{revision and '@'}{revision} can't be fetched from the Hugging Face hub ({reason}). "
            "Check the spelling and the connection; a private model needs `hf auth login`."
        ) from None
