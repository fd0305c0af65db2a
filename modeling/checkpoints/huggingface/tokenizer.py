"""The tokenizer files of a Hugging Face folder."""

import dataclasses
import logging
import os
from typing import Annotated, Any

import msgspec

from xlnet import files, json_files, schemas
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.heads import LANGUAGE_MODEL, StoredHead
from xlnet.modeling.checkpoints.huggingface import tokenizer_json
from xlnet.modeling.checkpoints.native import ModelDescription
from xlnet.symbols import SYMBOLS, VOCABULARY_FILE

log = logging.getLogger(__name__)

SETTINGS_FILE = "tokenizer_config.json"
TOKENIZER_FILE = "tokenizer.json"  # the only vocabulary that transformers 5 saves
ADDED_TOKENS_FILE = "added_tokens.json"

_SETTINGS = {"uncased": "do_lower_case", "keep_accents": "keep_accents"}
_CLASSES = ("XLNetTokenizer", "XLNetTokenizerFast", "PreTrainedTokenizerFast", "TokenizersBackend")
_ROLES = {
    "unk": "<unk>",
    "bos": "<s>",
    "eos": "</s>",
    "cls": "<cls>",
    "sep": "<sep>",
    "pad": "<pad>",
    "mask": "<mask>",
}
_LENGTHS = range(5, 16_385)  # any other stands for no limit
_Digits = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}$")]


class _Settings(msgspec.Struct):
    do_lower_case: bool | None = None
    keep_accents: bool | None = None
    model_max_length: int | float | None = None
    truncation_side: str = "right"
    tokenizer_class: str | None = None
    auto_map: Any = None
    sp_model_kwargs: dict | None = None
    sep_token: str | dict | None = None
    cls_token: str | dict | None = None


class _AddedToken(msgspec.Struct):
    content: str
    id: int = 0
    single_word: bool = False


class _Added(msgspec.Struct):
    added_tokens: list[_AddedToken] = []  # in tokenizer.json
    added_tokens_decoder: dict[_Digits, _AddedToken] = {}  # in tokenizer_config.json


def with_tokenizer(description: ModelDescription, folder: str) -> ModelDescription:
    """Returns `description` with the vocabulary and the tokenizer's settings that `folder` holds."""
    stated, vocabulary = _read_settings(folder), None
    settings = dict(description.tokenizer)
    settings |= {
        ours: value for ours, key in _SETTINGS.items() if (value := getattr(stated, key)) is not None
    }
    if files.exists(path := os.path.join(folder, VOCABULARY_FILE)):
        vocabulary = files.read_bytes(path)
    elif files.exists(path := os.path.join(folder, TOKENIZER_FILE)):
        vocabulary, implied = _rebuild(path)
        settings |= implied  # transformers 5's XLNetTokenizer drops accents, whatever its settings say
    if added := _read_added_tokens(folder):
        settings["added_tokens"] = added
    return dataclasses.replace(description, vocabulary=vocabulary, tokenizer=settings)


def truncation(folder: str) -> dict[str, Any]:
    """Returns the `max_seq_length` and `long_text` with which the folder's tokenizer cuts a text, if it does."""
    stated = _read_settings(folder)
    if type(stated.model_max_length) is not int or stated.model_max_length not in _LENGTHS:
        return {}
    return {
        "max_seq_length": stated.model_max_length,
        "long_text": "tail" if stated.truncation_side == "left" else "head",
    }


def write_tokenizer(folder: str, description: ModelDescription, head: StoredHead | None) -> None:
    """Writes the files from which AutoTokenizer gives our ids."""
    native.write_vocabulary(folder, description)
    own, vocabulary = description.tokenizer, description.vocabulary
    task = native.with_reading(description.task)
    # A language model is asked about <mask>.
    reads_symbols = bool(own.get("parse_symbols")) or head in (None, LANGUAGE_MODEL)
    settings = {
        "tokenizer_class": "XLNetTokenizer",
        **{key: own[name] for name, key in _SETTINGS.items() if name in own},
        **{f"{role}_token": symbol for role, symbol in _ROLES.items()},
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
        "split_special_tokens": not reads_symbols,
        "clean_up_tokenization_spaces": False,
        # Its summaries take the first or last position, be that padding or not.
        "padding_side": "right" if task.get("summary_type") == "first" else "left",
        "truncation_side": "left" if task.get("long_text") == "tail" else "right",
    }
    if "max_seq_length" in task:
        settings["model_max_length"] = task["max_seq_length"]
    if task.get("summary_type") == "mean":
        log.info(
            "transformers' mean would take in padding, so the tokenizer gets no pad_token. Run texts singly."
        )
        settings["pad_token"] = None
    if vocabulary and tokenizer_json.can_express(vocabulary):
        # Only this class follows the file. XLNetTokenizer of version 5 has steps of its own, and drops accents.
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
        content = tokenizer_json.compose(
            vocabulary, own, reads_symbols=reads_symbols, word_pattern=head.word_pattern if head else ""
        )
        files.write_bytes(os.path.join(folder, TOKENIZER_FILE), msgspec.json.encode(content))
    elif added := own.get("added_tokens"):
        json_files.write(os.path.join(folder, ADDED_TOKENS_FILE), added)
    json_files.write(os.path.join(folder, SETTINGS_FILE), settings)


def _read_added_tokens(folder: str) -> dict[str, int]:
    """Each version of transformers keeps them in another file."""
    added: dict[str, int] = {}
    for name in (ADDED_TOKENS_FILE, TOKENIZER_FILE, SETTINGS_FILE):
        if files.exists(path := os.path.join(folder, name)):
            content = json_files.read(path)
            if name != ADDED_TOKENS_FILE:
                found = schemas.validated(content, _Added, path)
                for token in (*found.added_tokens, *found.added_tokens_decoder.values()):
                    if token.single_word:
                        raise InputError(
                            f"{path}: {token.content!r} has single_word, and we find added tokens inside words too. "
                            "Set it to false if that will do."
                        )
                content = {token.content: token.id for token in found.added_tokens}
                content |= {token.content: int(index) for index, token in found.added_tokens_decoder.items()}
            added |= schemas.validated(content, native.AddedTokens, path)
    return {
        token: index
        for token, index in added.items()
        if index >= len(SYMBOLS) and token != tokenizer_json.UNUSED_TOKEN.format(index)
    }


def _read_settings(folder: str) -> _Settings:
    if not files.exists(path := os.path.join(folder, SETTINGS_FILE)):
        return _Settings()
    stated = schemas.read(path, _Settings)
    usual = {"tokenizer_class": _CLASSES, "auto_map": (), "sp_model_kwargs": ()}
    for key, values in (usual | {"sep_token": ("<sep>",), "cls_token": ("<cls>",)}).items():
        value = getattr(stated, key)
        if value and (value.get("content") if isinstance(value, dict) else value) not in values:
            raise InputError(
                f"{path}: {key} is {value!r:.80}, which makes other ids than XLNet's tokenizer, the only one we have. "
                "Remove that key if the model doesn't need it."
            )
    return stated


def _rebuild(path: str) -> tuple[bytes | None, dict[str, bool]]:
    content = schemas.read(path, dict)
    try:
        return tokenizer_json.parse(content)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        log.warning(
            f"{path} is no tokenizer of XLNet's ({error}). Put the model's {VOCABULARY_FILE} beside it, or name "
            "that with `spiece_model_file`."
        )
        return None, {}
