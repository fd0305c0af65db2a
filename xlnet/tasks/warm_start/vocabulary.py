"""The student's vocabulary: XLNet's symbols, and then those of the teacher's pieces that the corpus needs most."""

import itertools
from collections.abc import Sequence

import numpy as np
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.data_utils.vocabulary_file import with_settings
from xlnet.errors import InputError
from xlnet.symbols import SYMBOLS

_KINDS = ModelProto.SentencePiece
_OUR_KINDS = {"<unk>": _KINDS.UNKNOWN, "<eop>": _KINDS.USER_DEFINED}
# XLM-R's tokenizer numbers these four itself. Each piece follows at its index plus 1, and <mask> comes last.
_START, _PAD, _END, _UNKNOWN = range(4)
_STANDS_FOR = {"<unk>": _UNKNOWN, "<s>": _START, "<cls>": _START, "<pad>": _PAD}


def shrink(vocabulary: ModelProto, texts: Sequence[str], vocab_size: int) -> tuple[Tokenizer, np.ndarray]:
    """Returns a tokenizer of at most `vocab_size` tokens, and the teacher's id for each of them."""
    pieces = vocabulary.pieces
    processor = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.SerializeToString())
    used = np.fromiter(itertools.chain.from_iterable(map(processor.Encode, texts)), int)
    counts = np.bincount(used, minlength=len(pieces))
    ordinary = {index: each for index, each in enumerate(pieces) if each.piece not in SYMBOLS}
    characters = {each.piece for each in pieces if len(each.piece) == 1}
    # With these, a text that the teacher can read never becomes <unk>.
    needed = [
        index
        for index, each in ordinary.items()
        if len(each.piece) == 1 or each.type != _KINDS.NORMAL or not characters.issuperset(each.piece)
    ]
    if (spare := vocab_size - len(SYMBOLS) - len(needed)) < 0:
        raise InputError(
            f"`vocab_size={vocab_size}` can't hold all of the teacher's characters. Give {vocab_size - spare} or more."
        )
    by_use = sorted(ordinary.keys() - needed, key=lambda index: (-counts[index], -pieces[index].score, index))
    kept = sorted([*needed, *by_use[:spare]])

    ours = ModelProto(trainer_spec=vocabulary.trainer_spec, normalizer_spec=vocabulary.normalizer_spec)
    for symbol in SYMBOLS:
        ours.pieces.add(piece=symbol, type=_OUR_KINDS.get(symbol, _KINDS.CONTROL))
    ours.pieces.extend(pieces[index] for index in kept)
    ours.trainer_spec.vocab_size = len(ours.pieces)
    stands_for = _STANDS_FOR | {"<mask>": len(pieces) + 1}
    teacher_ids = [stands_for.get(symbol, _END) for symbol in SYMBOLS] + [index + 1 for index in kept]
    tokenizer = Tokenizer(with_settings(ours.SerializeToString(), uncased=False, keep_accents=True))
    return tokenizer, np.array(teacher_ids)
