"""How texts become one input: `A <sep> <cls>` or `A <sep> B <sep> <cls>` (section 2.5)."""

from collections.abc import Sequence

import numpy as np

from xlnet.symbols import CLS_ID, PAD_ID, SEGMENT_CLS, SEP_ID

LONG_TEXT = ("head", "tail", "head_tail", "memory")


def pack_inputs(*texts: Sequence[int]) -> dict[str, list[int]]:
    token_ids = [token for text in texts for token in (*text, SEP_ID)]
    segment_ids = [segment for segment, text in enumerate(texts) for _ in range(len(text) + 1)]
    return {"token_ids": [*token_ids, CLS_ID], "segment_ids": [*segment_ids, SEGMENT_CLS]}


def padded_left(inputs: Sequence[dict[str, list[int]]]) -> dict[str, np.ndarray]:
    lengths = np.array([len(each["token_ids"]) for each in inputs], int)
    is_real = np.arange(lengths.max(initial=0))[::-1] < lengths[:, None]
    batch = {
        "token_ids": np.full(is_real.shape, PAD_ID, "int32"),
        "segment_ids": np.zeros(is_real.shape, "int32"),
    }
    for name, array in batch.items():
        array[is_real] = [value for each in inputs for value in each[name]]
    return batch | {"padding_mask": is_real}


def truncate_pair(texts: Sequence[Sequence[int]], max_length: int) -> list[Sequence[int]]:
    """A text loses its end. Of a pair, the longer text loses tokens until both fit, and B on a tie."""
    room = max_length - len(texts) - 1
    if len(texts) == 1:
        return [texts[0][:room]]
    first, second = texts
    first = first[: max(room - len(second), (room + 1) // 2)]
    return [first, second[: room - len(first)]]


def pack_long_text(
    texts: Sequence[Sequence[int]], length: int, long_text: str, limit: int
) -> tuple[dict[str, list[int]], bool]:
    """Returns the input for a text or pair, and whether tokens were lost.

    With "memory", that is one whole input after another, each of `length` tokens but the last. They go through the
    longer text, up to `limit` tokens, and each has the shorter text of a pair.
    """
    kept = truncate_pair(texts, length)
    if long_text == "memory" and sum(map(len, kept)) < sum(map(len, texts)):
        longer = int(len(texts[-1]) > len(texts[0]))
        text, size = texts[longer][:limit], len(kept[longer])
        parts = (text[start : start + size] for start in range(0, len(text), size))
        segments = [pack_inputs(*kept[:longer], part, *kept[longer + 1 :]) for part in parts]
        joined = {name: [value for segment in segments for value in segment[name]] for name in segments[0]}
        return joined, sum(map(len, kept)) - size + len(text) < sum(map(len, texts))
    if long_text in ("tail", "head_tail"):  # a quarter from the start works best (Sun et al. 2019)
        heads = [len(part) // 4 * (long_text == "head_tail") for part in kept]
        kept = [
            [*text[:head], *text[len(text) - len(part) + head :]]
            for text, part, head in zip(texts, kept, heads, strict=True)
        ]
    return pack_inputs(*kept), sum(map(len, kept)) < sum(map(len, texts))
