"""Packs texts and pairs of every length into sequences of one length, in which each text sees only itself."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from xlnet.arrays import Arrays
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.symbols import CLS_ID, PAD_ID, SEP_ID

Sentence = Sequence[int]

SHORTEST = 6  # tokens of a text, with its special symbols
SHORTEST_PAIR, LONGEST_QUESTION = 16, 32
PAIRS = 0.5  # of the texts that are long enough
WITH_TARGETS = 0.3  # of the texts whose targets the sequence has room for
K = 6  # such a text has 1 / K of its tokens as targets
TOKENS_A_TARGET = 16  # in a whole sequence


def pack(sentences: Iterable[Sentence], length: int) -> Arrays:
    """Returns as many sequences as the sentences fill, as arrays [sequences, length] unless noted.

    token_ids, segment_ids  Each text is laid out as in fine-tuning.
    text                    Which text of the sequence a token belongs to.
    positions               The teacher's. Its <s> comes first, and stands for our <cls>.
    order, targets          Ranks, and positions [sequences, P] with -1 for none, as in pretraining.
    is_matched              Whether the teacher's hidden state is to be learnt. It isn't under a left-to-right order.
    """
    rng, stream, sequences = np.random.default_rng(0), filter(None, sentences), []
    while sequence := _sequence(stream, length, rng):
        sequences.append(sequence)
    names = sequences[0] if sequences else ()
    return {name: np.array([each[name] for each in sequences], np.int32) for name in names}


def _sequence(sentences: Iterator[Sentence], length: int, rng: np.random.Generator) -> Arrays | None:
    # Its texts are of about one size, so that each doubling of the size gets as many tokens.
    size = round(math.exp(rng.uniform(math.log(SHORTEST), math.log(length))))
    texts, targets, start, slots = list[Arrays](), list[int](), 0, length // TOKENS_A_TARGET
    while (room := length - start) >= SHORTEST:
        if not (inputs := _inputs(sentences, size, min(2 * size, room), rng)):
            return None
        ids = np.array(inputs["token_ids"])
        order, own, is_matched = _order(ids, slots - len(targets), rng)
        columns = {
            "text": len(texts),
            "positions": np.roll(np.arange(len(ids)), -1),
            "is_matched": is_matched,
        }
        texts.append({name: x + 0 * ids for name, x in (inputs | columns | {"order": order}).items()})
        targets += [start + each for each in own]
        start += len(ids)
    padding = {"token_ids": PAD_ID, "text": len(texts)}
    sequence = {
        name: np.concatenate([*(text[name] for text in texts), [padding.get(name, 0)] * room])
        for name in texts[0]
    }
    return sequence | {"targets": np.array(targets + [-1] * (slots - len(targets)))}


def _inputs(sentences: Iterator[Sentence], size: int, most: int, rng: np.random.Generator) -> dict | None:
    """Returns a text or pair of whole sentences that have `size` tokens, cut to `most`, or None if none are left."""
    taken, count = list[Sentence](), 0
    while count < min(size, most - 3):
        if not (sentence := next(sentences, None)):
            return None
        taken.append(sentence[: most - 3 - count])
        count += len(taken[-1])
    text = [*itertools.chain(*taken)]
    if len(text) < SHORTEST_PAIR or rng.random() >= PAIRS:
        return pack_inputs(text)
    border = int(rng.integers(4, min(len(text) // 2, LONGEST_QUESTION)))
    short, long = text[:border], text[border:]
    for _ in range(rng.integers(border // 2)):  # as a question takes words from the text that answers it
        span = rng.integers(1, 4)
        to, source = (rng.integers(len(each) - span + 1) for each in (short, long))
        short[to : to + span] = long[source : source + span]
    return pack_inputs(short, long) if rng.random() < 0.5 else pack_inputs(long, short)


def _order(token_ids: np.ndarray, slots: int, rng: np.random.Generator) -> tuple[np.ndarray, list[int], bool]:
    """Returns a text's ranks, its targets, and `is_matched`."""
    order, is_special = np.zeros_like(token_ids), np.isin(token_ids, (SEP_ID, CLS_ID))
    if rng.random() >= WITH_TARGETS or (count := len(token_ids) // K) > slots:
        return order, [], True
    targets = rng.choice(np.flatnonzero(~is_special), count, replace=False)
    use = rng.choice(["fill", "pretrain", "score"])
    if use == "score":
        return np.arange(len(token_ids)), [*targets], False
    order[targets] = 1 + np.arange(count)
    if use == "pretrain":  # it hides the special symbols, on which many of the teacher's heads rest
        order[is_special] = count + 1
    return order, [*targets], True
