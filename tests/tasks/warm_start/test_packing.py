import hypothesis
import numpy as np
from hypothesis import strategies as st

from xlnet.symbols import CLS_ID, PAD_ID, SEP_ID
from xlnet.tasks.warm_start.packing import SHORTEST, pack


def numbered_sentences(lengths):
    """Each token is there once, so that it shows where it came from."""
    return [part.tolist() for part in np.split(np.arange(sum(lengths)) + 100, np.cumsum(lengths)[:-1])]


@hypothesis.given(st.lists(st.integers(0, 80), min_size=30, max_size=90), st.integers(30, 128))
def test_each_text_is_laid_out_as_in_fine_tuning_with_the_teachers_positions(lengths, length):
    packed = pack(numbered_sentences(lengths), length)
    hypothesis.assume(packed)
    last = 0
    for index, token_ids in enumerate(packed["token_ids"]):
        assert (token_ids == PAD_ID).sum() < SHORTEST
        assert not packed["is_matched"][index, token_ids == PAD_ID].any()
        for text in np.unique(packed["text"][index, token_ids != PAD_ID]):
            own = packed["text"][index] == text
            ids = token_ids[own]
            assert ids[ids >= 100].min() > last  # no token is in two texts
            last = ids.max()
            assert (ids == SEP_ID).sum() == 2 or (np.diff(ids[:-2]) > 0).all()
            assert ids[-2:].tolist() == [SEP_ID, CLS_ID]
            assert packed["segment_ids"][index, own].tolist() == [0, *np.cumsum(ids[:-2] == SEP_ID), 2]
            assert packed["positions"][index, own].tolist() == [*range(1, len(ids)), 0]
        targets = [each for each in packed["targets"][index] if each >= 0]
        assert len(set(targets)) == len(targets)
        assert (token_ids[targets] >= 100).all()


def test_there_are_short_texts_whole_sequences_pairs_and_targets():
    packed = pack(numbered_sentences([9] * 6000), 128)
    sizes = packed["positions"].max(axis=1) + 1
    assert sizes.min() < 16
    assert sizes.max() == 128
    assert (packed["segment_ids"] == 1).any()
    assert 0.02 < (packed["targets"] >= 0).sum() / packed["token_ids"].size < 1 / 16
