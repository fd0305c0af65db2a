"""The tokenizer files of a Hugging Face folder."""

import base64
import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from sentencepiece import sentencepiece_model_pb2

from xlnet import files, schemas
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.native import ModelDescription
from xlnet.symbols import SYMBOLS, VOCABULARY_FILE

log = logging.getLogger(__name__)

SETTINGS_FILE = "tokenizer_config.json"
TOKENIZER_FILE = "tokenizer.json"  # the only vocabulary that transformers 5 saves
ADDED_TOKENS_FILE = "added_tokens.json"

_SETTINGS = {"uncased": "do_lower_case", "keep_accents": "keep_accents"}
# transformers imitates the release's cutting of "1999," by lowering such pieces' scores. We do the cutting.
_COMMA_PENALTY = 100


class _Settings(msgspec.Struct, rename=_SETTINGS):
    uncased: bool | None = None
    keep_accents: bool | None = None


class _AddedToken(msgspec.Struct):
    content: str
    id: int = 0


class _Added(msgspec.Struct):
    added_tokens: list[_AddedToken] = []  # in tokenizer.json
    added_tokens_decoder: dict[
        Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,9}$")], _AddedToken
    ] = {}  # in tokenizer_config.json


def with_tokenizer(description: ModelDescription, folder: str) -> ModelDescription:
    """Returns `description` with the vocabulary and the tokenizer's settings that `folder` holds."""
    vocabulary_path = os.path.join(folder, VOCABULARY_FILE)
    tokenizer_path = os.path.join(folder, TOKENIZER_FILE)
    settings_path = os.path.join(folder, SETTINGS_FILE)
    vocabulary, settings = None, dict(description.tokenizer)
    if files.exists(vocabulary_path):
        vocabulary = files.read_bytes(vocabulary_path)
    elif files.exists(tokenizer_path):
        vocabulary, implied = _rebuild(tokenizer_path)
        settings |= implied
    if files.exists(settings_path):
        settings |= _read_settings(settings_path)
    if added := _read_added_tokens(folder):
        settings["added_tokens"] = added
    return dataclasses.replace(description, vocabulary=vocabulary, tokenizer=settings)


def write_tokenizer(folder: str, description: ModelDescription) -> None:
    native.write_vocabulary(folder, description)
    if description.tokenizer.get("keep_accents"):
        log.warning("The tokenizer of transformers 5 drops accents, whatever keep_accents says.")
    settings = {_SETTINGS[name]: value for name, value in description.tokenizer.items() if name in _SETTINGS}
    if added := description.tokenizer.get("added_tokens"):
        files.write_json(os.path.join(folder, ADDED_TOKENS_FILE), added)
    files.write_json(os.path.join(folder, SETTINGS_FILE), {"tokenizer_class": "XLNetTokenizer", **settings})


def _read_added_tokens(folder: str) -> dict[str, int]:
    """Each version of transformers keeps them in another file."""
    added: dict[str, int] = {}
    for name in (ADDED_TOKENS_FILE, TOKENIZER_FILE, SETTINGS_FILE):
        if files.exists(path := os.path.join(folder, name)):
            content = files.read_json(path)
            if name != ADDED_TOKENS_FILE:
                found = schemas.validated(content, _Added, path)
                content = {token.content: token.id for token in found.added_tokens}
                content |= {token.content: int(index) for index, token in found.added_tokens_decoder.items()}
            added |= schemas.validated(content, native.AddedTokens, path)
    return {token: index for token, index in added.items() if index >= len(SYMBOLS)}


def _read_settings(path: str) -> dict[str, bool]:
    settings = schemas.read(path, _Settings)
    return {name: value for name, value in msgspec.structs.asdict(settings).items() if value is not None}


def _rebuild(path: str) -> tuple[bytes | None, dict[str, bool]]:
    """Returns the SentencePiece model that a tokenizer.json was made from, and the settings that it implies."""
    content = schemas.read(path, dict)
    try:
        normalizer = content.get("normalizer") or {}
        steps = {step.get("type"): step for step in normalizer.get("normalizers", [normalizer])}
        vocabulary = _sentencepiece_model(content["model"]["vocab"], steps.get("Precompiled", {}))
    except (AttributeError, KeyError, TypeError, ValueError):
        log.warning(
            "%s is no unigram vocabulary of XLNet's. Put the model's %s beside it, or name that with "
            "`spiece_model_file`.",
            path,
            VOCABULARY_FILE,
        )
        return None, {}
    return vocabulary, {"uncased": True} if "Lowercase" in steps else {}


def _sentencepiece_model(pieces: list[tuple[str, float]], precompiled: Mapping[str, Any]) -> bytes:
    if [piece for piece, _ in pieces[: len(SYMBOLS)]] != list(SYMBOLS):
        raise ValueError("XLNet's symbols are missing")
    model = sentencepiece_model_pb2.ModelProto()
    kinds = model.SentencePiece
    reserved = dict.fromkeys(SYMBOLS, kinds.CONTROL) | {"<unk>": kinds.UNKNOWN, "<eop>": kinds.USER_DEFINED}
    for piece, score in pieces:
        if score < -_COMMA_PENALTY and piece.endswith(",") and piece[-2:-1].isdigit():
            score += _COMMA_PENALTY
        # A learnt piece has a log-probability below 0.
        kind = reserved.get(piece, kinds.NORMAL if score else kinds.USER_DEFINED)
        model.pieces.add(piece=piece, score=score, type=kind)
    model.trainer_spec.vocab_size = len(pieces)
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(
        precompiled.get("precompiled_charsmap") or ""
    )
    return model.SerializeToString()
