"""Our tokenizer in the terms of the tokenizers library, and the SentencePiece model that such a file was made from."""

import base64
import collections
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from xlnet.symbols import CLS_ID, EOP_ID, SEGMENT_CLS, SEP_ID, SYMBOLS, UNK_ID

UNUSED_TOKEN = "<unused {}>"  # that library numbers added tokens without gaps

# It can't cut a piece such as "1999," in two, as the release does, and so lowers the scores of those.
_COMMA_PENALTY = 100
_EXACT_DIGITS = 4
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
_KNOWN_STEPS = {"Replace", "NFKD", "NFC", "NFKC", "StripAccents", "Lowercase", "Precompiled", "Strip"}
_KNOWN_STEPS |= {"WhitespaceSplit", "Metaspace", "Split"}


def can_express(vocabulary: bytes) -> bool:
    model = sentencepiece_model_pb2.ModelProto.FromString(vocabulary)
    trained = model.trainer_spec
    is_plain = trained.split_by_whitespace and not (
        trained.byte_fallback or trained.treat_whitespace_as_suffix
    )
    return is_plain and trained.model_type == trained.UNIGRAM and model.normalizer_spec.add_dummy_prefix


def cuts_commas(vocabulary: bytes) -> bool:
    return any(
        _is_cut(each.piece) for each in sentencepiece_model_pb2.ModelProto.FromString(vocabulary).pieces
    )


def compose(
    vocabulary: bytes, settings: Mapping[str, Any], *, reads_symbols: bool, word_pattern: str = ""
) -> dict[str, Any]:
    """Returns the content of tokenizer.json. `reads_symbols` says whether <sep> in a text is that symbol."""
    model = sentencepiece_model_pb2.ModelProto.FromString(vocabulary)
    pieces = [(each.piece, each.score - _COMMA_PENALTY * _is_cut(each.piece)) for each in model.pieces]
    borders = _borders_in_numbers(model) if cuts_commas(vocabulary) else []
    if not reads_symbols:  # its unigram model has no control symbols, and would match them like any piece
        borders.append(f"(?=>)(?<={'|'.join(symbol[:-1] for symbol in SYMBOLS[:EOP_ID])}).")
    splits = [{"type": "WhitespaceSplit"}, _METASPACE]
    if word_pattern:  # in its dialect, \x85 is a byte
        pattern = {"Regex": re.sub(r"\\x(\w\w)", r"\\x{\1}", word_pattern)}
        splits.insert(1, {"type": "Split", "pattern": pattern, "behavior": "Removed", "invert": True})
    if borders:
        pattern = {"Regex": "|".join(borders)}
        splits.append({"type": "Split", "pattern": pattern, "behavior": "MergedWithNext", "invert": False})
    return {
        "version": "1.0",
        "added_tokens": _added_tokens(settings, len(pieces)),
        "normalizer": {
            "type": "Sequence",
            "normalizers": _normalizers(model, settings, joins_quotes=not word_pattern),
        },
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "post_processor": _template(),
        "decoder": _METASPACE,
        "model": {"type": "Unigram", "unk_id": UNK_ID, "vocab": pieces, "byte_fallback": False},
    }


def parse(content: Mapping[str, Any]) -> tuple[bytes, dict[str, bool]]:
    """Returns the SentencePiece model and our tokenizer's settings. Raises ValueError unless it is XLNet's."""
    stages = _steps(content.get("normalizer"), "normalizers")
    stages = stages + _steps(content.get("pre_tokenizer"), "pretokenizers")
    pieces, template = content["model"]["vocab"], content.get("post_processor") or _template()
    has_our_symbols = [piece for piece, _ in pieces[: len(SYMBOLS)]] == list(SYMBOLS)
    if not has_our_symbols or content["model"].get("byte_fallback"):
        raise ValueError("its pieces are of another kind")
    steps = {step["type"]: step for step in stages}
    if unknown := steps.keys() - _KNOWN_STEPS:
        raise ValueError(f"it has the step {min(unknown)}")
    if template.get("single") != _template()["single"]:
        raise ValueError("its post_processor doesn't end a text with <sep> <cls>")
    model = sentencepiece_model_pb2.ModelProto()
    kinds = model.SentencePiece
    reserved = dict.fromkeys(SYMBOLS, kinds.CONTROL) | {"<unk>": kinds.UNKNOWN, "<eop>": kinds.USER_DEFINED}
    for piece, score in pieces:
        if score <= -_COMMA_PENALTY and _is_cut(piece):
            score += _COMMA_PENALTY
        # A learnt piece has a log-probability below 0.
        kind = reserved.get(piece, kinds.NORMAL if score else kinds.USER_DEFINED)
        model.pieces.add(piece=piece, score=score, type=kind)
    model.trainer_spec.vocab_size = len(pieces)
    charsmap = steps.get("Precompiled", {}).get("precompiled_charsmap")
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(charsmap or "")
    return model.SerializeToString(), {"uncased": "Lowercase" in steps, "keep_accents": "NFKD" not in steps}


def _steps(part: Mapping[str, Any] | None, key: str) -> list[Any]:
    return part.get(key, [part]) if part else []


def _is_cut(piece: str) -> bool:
    return piece.endswith(",") and piece[-2:-1].isdigit()


def _borders_in_numbers(model: Any) -> list[str]:
    """Returns patterns for where a piece that we cut begins, in numbers that the penalty would split elsewhere."""
    penalized = type(model).FromString(model.SerializeToString())
    for each in penalized.pieces:
        each.score -= _COMMA_PENALTY * _is_cut(each.piece)
    ours, theirs = (
        sentencepiece.SentencePieceProcessor(model_proto=each.SerializeToString())
        for each in (model, penalized)
    )
    numbers = [f"{n:0{digits}}," for digits in range(2, _EXACT_DIGITS + 1) for n in range(10**digits)]
    beginnings = collections.defaultdict(list)
    for before, pattern in (("", "▁"), (SYMBOLS[EOP_ID], "[^▁0-9]")):  # at a word's start, and inside one
        for number in numbers:
            *pieces, last = ours.EncodeAsPieces(before + number)
            if (
                _is_cut(last)
                and number.endswith(last)
                and theirs.EncodeAsPieces(before + number)[: len(pieces)] != pieces
            ):
                beginnings[last].append(pattern + number.removesuffix(last))
    return [f"(?={last})(?<={'|'.join(patterns)})." for last, patterns in beginnings.items()]


def _replace(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _without_marks() -> dict[str, Any]:
    """Its StripAccents would also drop the vowels of Hindi and Thai, which the release keeps."""
    marks = "".join(filter(unicodedata.combining, map(chr, range(0x20000))))
    return _replace(f"[{marks}]", "")


def _normalizers(model: Any, settings: Mapping[str, Any], *, joins_quotes: bool) -> list[dict[str, Any]]:
    steps = [_replace(r"[\s\x1c-\x1f]", " "), *[_replace("``|''", '"')] * joins_quotes]
    if not settings.get("keep_accents"):
        steps += [{"type": "NFKD"}, _without_marks()]
    if settings.get("uncased"):  # Python knows of the final sigma
        steps += [_replace(r"(?<=\p{Cased})Σ(?!\p{Cased})", "ς"), {"type": "Lowercase"}]
    if charsmap := model.normalizer_spec.precompiled_charsmap:
        # SentencePiece's map composes letters with their marks, which that library's reading of it fails to.
        precompiled = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(charsmap).decode()}
        steps += [{"type": "NFC"}, precompiled, {"type": "NFC"}]
    return steps


def _added_tokens(settings: Mapping[str, Any], vocab_size: int) -> list[dict[str, Any]]:
    tokens = dict(enumerate(SYMBOLS))
    if not settings.get("parse_symbols"):
        del tokens[EOP_ID]  # a piece like any other, after which no word begins
    added = {index: token for token, index in settings.get("added_tokens", {}).items()}
    tokens |= {
        index: UNUSED_TOKEN.format(index) for index in range(vocab_size, max(added, default=0))
    } | added
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip"), False)
    return [
        {
            "id": index,
            "content": token,
            "special": index < len(SYMBOLS),
            "normalized": bool(index in added and settings.get("uncased") and token.islower()),
            **plain,
        }
        for index, token in sorted(tokens.items())
    ]


def _template() -> dict[str, Any]:
    def item(name: str, segment: int) -> dict[str, Any]:
        return {"SpecialToken" if name in SYMBOLS else "Sequence": {"id": name, "type_id": segment}}

    first, last = [item("A", 0), item("<sep>", 0)], item("<cls>", SEGMENT_CLS)
    symbols = {SYMBOLS[index]: index for index in (SEP_ID, CLS_ID)}
    return {
        "type": "TemplateProcessing",
        "single": [*first, last],
        "pair": [*first, item("B", 1), item("<sep>", 1), last],
        "special_tokens": {
            name: {"id": name, "ids": [index], "tokens": [name]} for name, index in symbols.items()
        },
    }
