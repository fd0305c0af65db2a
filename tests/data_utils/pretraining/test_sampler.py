import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xlnet
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.pretraining.sampler import (
    sample_targets_and_order,
    shorter_part,
)
from xlnet.data_utils.pretraining.sampler_config import SPAN_UNITS, SamplerConfig
from xlnet.errors import InputError
from xlnet.symbols import CLS_ID, PAD_ID, SEP_ID

WORD, SUFFIX = 10, 11
WORD_STARTS = np.arange(12) != SUFFIX


def sample(ids, config, seeds=None, is_reversed=False, word_starts=WORD_STARTS):
    seeds = np.arange(len(ids)) if seeds is None else seeds
    pairs = np.stack([np.full_like(seeds, 7), seeds], axis=1)
    is_reversed = np.broadcast_to(is_reversed, len(ids))
    drawn = sample_targets_and_order(np.asarray(ids, np.int32), word_starts, config, pairs, is_reversed)
    return [values.numpy() for values in drawn]


def marks(targets, length):
    return (np.asarray(targets)[..., None] == np.arange(length)).any(axis=-2)


def span_shares(is_target):
    edges = np.flatnonzero(np.diff(np.pad(is_target, [(0, 0), (1, 1)]).ravel()))
    lengths = np.minimum(edges[1::2] - edges[::2], 6)
    return np.bincount(lengths, minlength=7)[1:] / len(lengths)


@st.composite
def cases(draw):
    length = draw(st.integers(1, 40))
    reuse_len = draw(st.integers(0, length - 1))
    config = SamplerConfig(
        reuse_len,
        num_predict=draw(st.integers(1, length)),
        perm_size=draw(st.integers(1, shorter_part(length, reuse_len))),
        mask_alpha=draw(st.integers(2, 8)),
        mask_beta=draw(st.integers(1, 2)),
        span_unit=draw(st.sampled_from(SPAN_UNITS)),
    )
    return np.random.default_rng(draw(st.integers(0, 99))).choice([WORD, SUFFIX], [4, length]), config


def assert_valid_draws(ids, config):
    """Each example gets all its targets and a blockwise order, whatever else is in its batch."""
    targets, order = sample(ids, config, is_reversed=[False, True] * 2)
    for together, alone in zip((targets, order), sample(ids[2:3], config, np.array([2])), strict=True):
        assert_array_equal(together[2:3], alone)
    assert (marks(targets, ids.shape[1]).sum(axis=1) == config.num_predict).all()
    assert (np.diff(targets) > 0).all()
    for part in np.split(order, [config.reuse_len], axis=1):
        positions = np.arange(part.shape[1])
        assert (np.sort(part) == positions).all()
        assert (part // config.perm_size == positions // config.perm_size).all()
        for start in positions[:: config.perm_size]:
            block = part[:, start : start + config.perm_size]
            assert_array_equal(np.argsort(block), np.argsort(part[:, : block.shape[1]]))


@pytest.mark.parametrize("span_unit", SPAN_UNITS)
def test_draws_are_valid_with_uneven_parts_and_blocks(span_unit):
    ids = np.random.default_rng(0).choice([WORD, SUFFIX], [4, 29])
    assert_valid_draws(ids, SamplerConfig(11, 7, 4, span_unit=span_unit))


@pytest.mark.slow
@given(cases())
def test_draws_are_valid_with_any_settings(case):
    assert_valid_draws(*case)


def test_the_reused_half_gets_the_odd_target():
    targets, _ = sample(np.full([50, 32], WORD), SamplerConfig(16, 5, 16))
    assert ((targets < 16).sum(axis=1) == 3).all()


def test_all_orders_are_equally_likely_and_the_parts_independent():
    _, order = sample(np.full([18_000, 6], WORD), SamplerConfig(3, 1, 3))
    _, counts = np.unique(order, axis=0, return_counts=True)
    assert_allclose(counts, [500] * 36, atol=90)  # four standard deviations


def test_a_span_of_n_is_drawn_in_proportion_to_one_over_n():
    targets, _ = sample(np.full([4000, 100], WORD), SamplerConfig(0, 6, 100))
    first_lengths = (targets - targets[:, :1] == np.arange(6)).sum(axis=1)
    weights = 1 / np.arange(1, 6)
    assert_allclose(np.bincount(first_lengths)[1:6] / 4000, weights / weights.sum(), atol=0.025)


@pytest.mark.parametrize(("span_unit", "whole_words"), [("piece", False), ("word", True)])
def test_spans_start_at_words_and_may_count_them(span_unit, whole_words):
    ids = np.tile([WORD, SUFFIX], [200, 200])
    is_target = marks(sample(ids, SamplerConfig(0, 20, 400, span_unit=span_unit))[0], 400)
    assert not (is_target[:, 1::2] & ~is_target[:, :-1:2] & ~np.roll(is_target, 2, axis=1)[:, 1::2]).any()
    assert (is_target[:, ::2] == is_target[:, 1::2]).all() == whole_words


def test_reversed_examples_are_sampled_in_reading_order():
    ids, config = np.random.default_rng(0).choice([WORD, SUFFIX], [20, 48]), SamplerConfig(0, 8, 48)
    forward, backward = sample(ids, config)[0], sample(ids[:, ::-1], config, is_reversed=True)[0]
    assert_array_equal(marks(backward, 48), marks(forward, 48)[:, ::-1])


def test_symbols_are_never_targets():
    ids = [[PAD_ID, WORD, WORD, SEP_ID, WORD, WORD, SEP_ID, CLS_ID]]
    assert sample(ids, SamplerConfig(0, 8, 8))[0].tolist() == [[1, 2, 4, 5, -1, -1, -1, -1]]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"num_predict": 0}, "num_predict=0"),
        ({"num_predict": 17}, "num_predict=17"),
        ({"reuse_len": 16}, "reuse_len=16"),
        ({"perm_size": 9}, "perm_size=9.* 8"),
        ({"mask_beta": 7}, "mask_beta=7"),
        ({"span_unit": "letter"}, "letter"),
    ],
)
def test_settings_that_cannot_fit_are_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        sample([[WORD] * 16], SamplerConfig(**{"reuse_len": 8, "num_predict": 2, "perm_size": 8} | settings))


def test_users_sample_their_own_ids_inside_tf_data():
    tokenizer = xlnet.Tokenizer(small_vocabulary())
    texts = np.random.default_rng(0).integers(9, 200, [5, 24])
    dataset = tf.data.Dataset.from_tensor_slices(texts)

    def draw(ids, seed=3):
        return xlnet.sample_permutation(ids, tokenizer, seed=seed)

    singles = dataset.map(draw)
    shapes = {name: spec.shape for name, spec in singles.element_spec.items()}
    assert shapes == {"token_ids": [24], "order": [24], "targets": [4]}
    orders = [example["order"].tolist() for example in singles.as_numpy_iterator()]
    assert len(set(map(tuple, orders))) == 5
    assert draw(texts[0])["order"].numpy().tolist() == orders[0]
    assert draw(texts[0], seed=[3, 1])["order"].numpy().tolist() != orders[0]
    assert [batch["targets"].shape for batch in dataset.batch(3).map(draw)] == [[3, 4], [2, 4]]
    with pytest.raises(InputError, match=r"\(None,\)"):
        tf.function(draw, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.int32))


@pytest.mark.slow
def test_targets_are_distributed_as_in_the_releases_records(shared):
    tokenizer = xlnet.Tokenizer.from_file(next((shared / "data").rglob("spiece.model")))

    def target_marks(**options):
        examples = open_records([str(shared / "reference" / "records")], **options).examples()
        return np.array([marks(example["targets"], 64) for example in examples])

    release, resampled = target_marks(), target_marks(resample=True, tokenizer=tokenizer)
    assert (resampled != release).any()
    assert_allclose(resampled.mean(), release.mean(), atol=0.003)
    assert_allclose(resampled.mean(axis=0), release.mean(axis=0), atol=0.03)
    assert_allclose(span_shares(resampled), span_shares(release), atol=0.03)
