"""What happens to a text past max_seq_length."""

import random
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import xlnet
from tests.helpers.finetuning_runs import write_pretrained
from tests.helpers.trained_models import MOODS, tiny_setup, write_trained
from xlnet.data_utils.finetuning.graph_packing import pack_long_text_in_graph
from xlnet.data_utils.finetuning.packing import LONG_TEXT, pack_inputs, pack_long_text
from xlnet.tasks import classification
from xlnet.tasks.classification.labels import Example


@pytest.mark.parametrize(
    ("long_text", "kept"),
    [("head", range(10, 18)), ("tail", range(22, 30)), ("head_tail", [10, 11, *range(24, 30)])],
)
def test_which_tokens_are_kept(long_text, kept):
    assert pack_long_text([range(10, 30)], 10, long_text, 99) == (pack_inputs(kept), True)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=2), st.integers(5, 20))
def test_segments_are_whole_inputs_that_hold_all_of_the_longer_text(sizes, length):
    texts = [list(range(100 * number, 100 * number + size)) for number, size in enumerate(sizes, 1)]
    ids = pack_long_text(texts, length, "memory", 99)[0]["token_ids"]
    assert [i for i, token in enumerate(ids) if token == 3] == [
        *range(length - 1, len(ids) - 1, length),
        len(ids) - 1,
    ]
    longer = max(texts, key=len)
    assert [token for token in ids if token in longer] == longer
    if sum(sizes) + len(sizes) < length:
        assert all(
            pack_long_text(texts, length, way, 99) == (pack_inputs(*texts), False) for way in LONG_TEXT
        )


@pytest.mark.parametrize("summary_type", ["last", "mean"])
def test_all_segments_at_once_give_what_the_recurrence_gives(summary_type):
    setup = tiny_setup(n_layer=3, init_std=0.3, dropout=0, dropatt=0)
    task = classification.Task(
        setup=setup, labels=MOODS, max_seq_length=6, long_text="memory", summary_type=summary_type
    )
    task.build("float32")
    ids = np.random.default_rng(0).integers(9, 200, (3, 20))
    batch = {
        "token_ids": ids,
        "segment_ids": ids % 2,
        "padding_mask": np.arange(20) < np.array([[20], [5], [13]]),
    }
    in_turn = task.model(batch)
    np.testing.assert_allclose(task.model(batch, seed=tf.constant(0)), in_turn, atol=1e-5)
    np.testing.assert_allclose(
        task.model({name: x[1:2, :5] for name, x in batch.items()}), in_turn[1:2], atol=1e-5
    )


@pytest.mark.slow
def test_a_loaded_model_and_its_export_follow_the_choice(tmp_path):
    head, memory = (
        xlnet.load(write_trained("classification", tmp_path / way, long_text=way))
        for way in ("head", "memory")
    )
    short, long = "The cat sat.", "The cat sat. " * 30
    np.testing.assert_allclose(memory.predict(short).logits, head.predict(short).logits, atol=1e-5)
    assert head.predict(long + "dog").logits == head.predict(long + "river").logits
    assert memory.predict(long + "dog").logits != memory.predict(long + "river").logits
    memory.export(tmp_path / "export", raw_text=False)
    inputs = {
        name: tf.constant([ids])
        for name, ids in pack_long_text([memory.tokenizer.encode(long)], 32, "memory", 999)[0].items()
    }
    served = tf.saved_model.load(tmp_path / "export").signatures["ids"](
        **inputs, padding_mask=tf.ones_like(inputs["token_ids"])
    )
    np.testing.assert_allclose(served["logits"][0], memory.predict(long).logits, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("long_text", "lowest", "highest"), [("memory", 0.9, 1), ("head", 0, 0.7)])
def test_only_the_memory_finds_one_telling_word_in_five_windows(tmp_path, long_text, lowest, highest):
    rng, model = random.Random(0), write_pretrained(tmp_path / "pretrained", n_layer=2)
    tokens = xlnet.load(model).tokenizer.pieces(range(200))
    words = [token[1:] for token in tokens if token[0] == "▁" and token[1:].isalpha()][:12]

    def data(count):
        labels, texts = rng.choices(words[:2], k=count), [rng.choices(words[2:], k=70) for _ in range(count)]
        for label, text in zip(labels, texts, strict=True):
            text[rng.randrange(70)] = label
        return classification.Dataset(map(" ".join, texts), labels)

    train, dev = data(3000), data(400)
    task = classification.Task.from_pretrained(
        model, labels=train.labels, max_seq_length=16, long_text=long_text
    )
    estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=tmp_path / "model"))
    estimator.train(
        task.input(train, batch_size=16), xlnet.OptimizerConfig(learning_rate=0.003, train_steps=400)
    )
    assert lowest < estimator.evaluate(task.input(dev, batch_size=100))["eval_accuracy"] <= highest


@pytest.mark.parametrize("long_text", LONG_TEXT)
def test_a_graph_packs_a_batch_as_python_does(long_text):
    rng = np.random.default_rng(0)
    pairs = [
        [rng.integers(9, 99, size).tolist() for size in rng.choice([0, 1, 4, 7, 12, 40], 2)]
        for _ in range(80)
    ]
    first, second = (tf.ragged.constant(texts, tf.int32) for texts in zip(*pairs, strict=True))
    batch = {name: x.numpy() for name, x in pack_long_text_in_graph(first, second, 12, long_text, 30).items()}
    for row, (a, b) in enumerate(pairs):
        found = {
            name: batch[name][row][batch["padding_mask"][row]].tolist()
            for name in ("token_ids", "segment_ids")
        }
        assert found == pack_long_text([a, b] if b else [a], 12, long_text, 30)[0]


def test_a_huge_text_takes_little_more_memory_than_its_characters():
    task, text = (
        classification.Task(setup=tiny_setup(), labels=MOODS, max_seq_length=64),
        "The cat sat. " * 3_000_000,
    )
    tracemalloc.start()
    feature = task.features(Example(text, None, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert feature["token_ids"] == task.pack(text[:999])["token_ids"]
    assert peak < 2 * len(text)
