import itertools

import keras
import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from xlnet import engines
from xlnet.data_utils.finetuning.graph_packing import pack_inputs_in_graph
from xlnet.data_utils.finetuning.packing import pack_inputs, truncate_pair
from xlnet.inference import batching
from xlnet.inference.keras_runner import CompiledFunction

ids = st.lists(st.integers(9, 99), max_size=40)


@given(st.lists(ids), st.integers(1, 5))
def test_examples_come_back_in_their_order_from_batches_with_little_padding(texts, batch_size):
    def echo(batch):
        size, length = batch["token_ids"].shape
        assert size <= batch_size
        assert length - batch["padding_mask"].sum(axis=1).min() <= 8
        return batch

    outputs = batching.run_examples(echo, [{"token_ids": text} for text in texts], batch_size)
    assert [each["token_ids"][each["padding_mask"]].tolist() for each in outputs] == texts


def test_an_endless_stream_is_read_only_a_little_ahead():
    def first_chunk(num_tokens, batch_size):
        return next(batching.in_chunks(itertools.count(), lambda _: num_tokens, batch_size))

    assert first_chunk(10, batch_size=1) == [0]
    assert len(first_chunk(10, batch_size=8)) == 8 * batching.BATCHES_READ_AHEAD
    assert first_chunk(10**6, batch_size=8) == [0]


def test_a_shape_is_compiled_only_once_it_keeps_coming():
    shapes = []

    def double(batch):
        shapes.append(batch["token_ids"].shape.as_list())
        return {"doubled": 2 * batch["token_ids"]}

    compiled = CompiledFunction(engines.local(), keras.Model(), double, lambda runs: runs > 16)
    for length in [*range(1, 6), *[8] * 16]:
        compiled({"token_ids": np.ones((2, length), "int32")})
    assert shapes == [[None, None]]
    assert compiled({"token_ids": np.ones((2, 8), "int32")})["doubled"].sum() == 32
    assert shapes == [[None, None], [2, 8]]
    for _ in range(40):  # as the remainders of a long file come
        compiled({"token_ids": np.ones((1, 8), "int32")})
    assert shapes == [[None, None], [2, 8]]


@given(st.lists(st.tuples(ids, ids), min_size=1, max_size=4), st.integers(5, 60))
def test_the_layout_in_the_graph_is_that_of_fine_tuning(pairs, max_length):
    firsts, seconds = (tf.ragged.constant(side, tf.int32, ragged_rank=1) for side in zip(*pairs, strict=True))
    batch = {name: value.numpy() for name, value in pack_inputs_in_graph(firsts, seconds, max_length).items()}
    for i, (first, second) in enumerate(pairs):
        expected = pack_inputs(*truncate_pair([first, second] if second else [first], max_length))
        assert {name: batch[name][i][batch["padding_mask"][i]].tolist() for name in expected} == expected
