"""What a folder of sentence-transformers says of how a text becomes one vector."""

import os
from typing import Any

import msgspec

from xlnet import files, schemas

MODULES_FILE = "modules.json"
SETTINGS_FILE = "sentence_bert_config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
FILES = (MODULES_FILE, SETTINGS_FILE, "sentence_xlnet_config.json", PROMPTS_FILE, "*_Pooling/config.json")

# Under its old and its new names. Its "cls" is the first token, and XLNet's <cls> is the last.
_POOLINGS = {"mean_tokens": "mean", "max_tokens": "max", "lasttoken": "cls", "cls_token": "first"}
_POOLINGS |= {"mean": "mean", "max": "max", "cls": "first"}


class _Module(msgspec.Struct):
    type: str
    path: str = ""

    @property
    def name(self) -> str:
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type


class _Settings(msgspec.Struct):
    max_seq_length: int | None = None
    do_lower_case: bool = False


def read(folder: str, max_length: int | None) -> tuple[dict[str, Any], dict[str, bool]]:
    """Returns an `embedding` entry for the task, if the folder has modules, and the tokenizer's settings.

    What we can't follow is named under `unread`, since only a text's vector depends on it.
    """
    if not files.exists(path := os.path.join(folder, MODULES_FILE)):
        return {}, {}
    modules = schemas.read(path, list[_Module])
    settings = _Settings()
    for name in FILES[1:3]:
        if files.exists(path := os.path.join(folder, name)):
            settings = schemas.read(path, _Settings)
    embedding = _pooling(folder, modules) | {"max_seq_length": settings.max_seq_length or max_length}
    prompts = schemas.read(path, dict) if files.exists(path := os.path.join(folder, PROMPTS_FILE)) else {}
    if keys := [key for key in ("default_prompt_name", "truncate_dim") if prompts.get(key)]:
        embedding["unread"] = f"the {keys[0]} in {PROMPTS_FILE}"
    return {"embedding": embedding}, {"uncased": True} if settings.do_lower_case else {}


def _pooling(folder: str, modules: list[_Module]) -> dict[str, Any]:
    names = [module.name for module in modules]
    if names not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return {"unread": f"the modules {', '.join(names)} in {MODULES_FILE}"}
    path = os.path.join(os.path.basename(modules[1].path), "config.json")
    content = schemas.read(os.path.join(folder, path), dict)
    flags = [key.removeprefix("pooling_mode_") for key in content if "mode_" in key and content[key]]
    stated = content.get("pooling_mode") or flags or "mean"
    mode = "+".join(map(str, stated)) if isinstance(stated, list) else str(stated)
    if mode not in _POOLINGS:
        return {"unread": f"the Pooling module's mode {mode} in {path}"}
    return {"pooling": _POOLINGS[mode], "normalize": "Normalize" in names}
