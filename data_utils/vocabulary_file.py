"""The content of a spiece.model: its pieces, and the settings that it carries."""

from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from xlnet.errors import InputError
from xlnet.symbols import SYMBOLS, VOCABULARY_FILE

SETTINGS_MARK = "xlnet-tf2/1"  # with the version of the format


def load_processor(model_bytes: bytes) -> Any:
    processor = sentencepiece.SentencePieceProcessor()
    try:
        processor.LoadFromSerializedProto(model_bytes)
    except (RuntimeError, ValueError):
        raise InputError(
            f"not a SentencePiece model. Give a {VOCABULARY_FILE}, or train one with `xlnet tokenizer`."
        ) from None
    for index, symbol in enumerate(SYMBOLS):
        found = processor.IdToPiece(index) if index < len(processor) else None
        if found != symbol:
            raise InputError(
                f"id {index} of this vocabulary is {found!r}, where XLNet needs {symbol!r}. "
                "Train one with `xlnet tokenizer`, which reserves XLNet's symbols."
            )
    return processor


def pieces_of(model_bytes: bytes) -> list[tuple[str, float]]:
    """Returns a vocabulary's pieces and scores, which stay as they are when another program saves it again."""
    processor = load_processor(model_bytes)
    return [(processor.IdToPiece(index), processor.GetScore(index)) for index in range(len(processor))]


def with_settings(model_bytes: bytes, *, uncased: bool, keep_accents: bool) -> bytes:
    """Returns a vocabulary that carries its settings, in a field that SentencePiece uses only in training."""
    model = sentencepiece_model_pb2.ModelProto.FromString(model_bytes)
    words = [SETTINGS_MARK, *["uncased"] * uncased, *["keep_accents"] * keep_accents]
    model.trainer_spec.model_prefix = " ".join(words)
    return model.SerializeToString(deterministic=True)


def own_settings(model_bytes: bytes) -> list[str]:
    """Returns the words that `with_settings` has stored, which are none in any other vocabulary."""
    if SETTINGS_MARK.encode() not in model_bytes:
        return []
    words = sentencepiece_model_pb2.ModelProto.FromString(model_bytes).trainer_spec.model_prefix.split()
    return words if words[:1] == [SETTINGS_MARK] else []
