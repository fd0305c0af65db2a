"""A SavedModel answers strings as `predict` does."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import xlnet
from tests.helpers.corpora import corpus
from tests.helpers.trained_models import write_trained
from tests.helpers.vocabularies import small_vocabulary

TEXTS = [
    " ".join(line.split()[:length]).replace("<eop>", "")
    for line, length in zip(filter(None, corpus(3).splitlines()), [1, 3, 9, 30] * 2, strict=False)
]
TEXTS += ["  The ``café''  has ½ of 1999, Ann's  渡轮 don't http://a.b/c.", " ".join(TEXTS)]
TEXTS.insert(0, "The cat\0 finds the\0river.")


def served(kind, folder, **inputs):
    model = xlnet.load(write_trained(kind, folder / "model"))
    model.export(folder / "export")
    outputs = tf.saved_model.load(folder / "export").signatures["text"](
        **{name: tf.constant(x) for name, x in inputs.items()}
    )
    return model, {
        name: np.frompyfunc(bytes.decode, 1, 1)(x.numpy()) if x.dtype == tf.string else x.numpy()
        for name, x in outputs.items()
    }


@pytest.mark.slow
def test_squad(tmp_path):
    questions = ["Who finds the river?"[:length] for length in range(3, 3 + len(TEXTS))]
    folder = write_trained("squad", tmp_path / "model")
    config = (folder / "config.json").read_text()
    (folder / "config.json").write_text(config.replace('"abstains": true', '"abstains": false'))
    (model := xlnet.load(folder)).export(tmp_path / "export")
    found = tf.saved_model.load(tmp_path / "export").signatures["text"](
        question=tf.constant(questions), context=tf.constant(TEXTS)
    )
    expected = model.predict(
        [{"question": question, "context": text} for question, text in zip(questions, TEXTS, strict=True)]
    )
    assert [each.decode() for each in found["answer"].numpy()] == [each.label for each in expected]
    assert sum(bool(each.label) for each in expected) > 5
    np.testing.assert_allclose(found["null_odds"], [each.logits[0] for each in expected], atol=1e-5)


@pytest.mark.slow
def test_race(tmp_path):
    questions, options = (
        ["It finds the ___ and _.", "Who?"],
        [["river", "a cat", TEXTS[-1]], ["cat", "dog", ""]],
    )
    model, found = served("race", tmp_path, passage=TEXTS[-2:], question=questions, options=options)
    for i, passage in enumerate(TEXTS[-2:]):
        expected = model.predict(
            {"passage": passage, "question": questions[i], "options": [*filter(None, options[i])]}
        )
        np.testing.assert_allclose(found["logits"][i][: len(expected.logits)], expected.logits, atol=1e-5)
        assert found["label"][i] == expected.label


@pytest.mark.slow
def test_tagger(tmp_path):
    model, found = served("tagging", tmp_path, text=[*TEXTS, ""])
    for i, expected in enumerate(model.predict([*TEXTS, ""])):
        assert ([*filter(None, found["words"][i])], [*filter(None, found["tags"][i])]) == (
            expected.words,
            expected.tags,
        )
        np.testing.assert_allclose(
            found["probabilities"][i][: len(expected.tags)], expected.probabilities, atol=1e-5
        )


@pytest.mark.slow
def test_offsets_in_the_graph_cover_the_same_text():
    tokenizer = xlnet.Tokenizer(small_vocabulary(), uncased=True, added_tokens={"[ORG]": 200})
    encode = tf.function(
        tokenizer.in_graph().encode_with_offsets, [tf.TensorSpec([], tf.string)], autograph=False
    )

    @given(
        st.lists(
            st.sampled_from(["The", " ", "\n", "``", "é", "e\u0301", "1999,", "[ORG]", "渡", "."]), max_size=8
        ).map("".join)
    )
    def check(text):
        (ids, offsets), (found, starts, ends) = (
            tokenizer.encode_with_offsets(text),
            (x.numpy().tolist() for x in encode(text)),
        )
        assert found == ids
        assert [text[a:b].strip() for a, b in zip(starts, ends, strict=True)] == [
            text[a:b].strip() for a, b in offsets
        ]

    check()


def test_threads_share_a_model_and_only_a_warm_up_compiles(tmp_path):
    model = xlnet.load(write_trained("classification", tmp_path))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, TEXTS[:2] * 20))
    assert results == [model.predict(text) for text in TEXTS[:2]] * 20
    compiled = model._runner.predictor(model._runner.task)._compiled
    assert compiled.experimental_get_tracing_count() == 0
    model.warm_up(TEXTS[0])
    np.testing.assert_allclose(model.predict(TEXTS[0]).logits, results[0].logits, atol=1e-5)
    assert compiled.experimental_get_tracing_count() == 1


@pytest.mark.slow
def test_a_classifier_that_reads_texts_whole_serves_long_texts_and_an_empty_batch(tmp_path):
    model = xlnet.load(write_trained("classification", tmp_path / "model", long_text="memory"))
    model.export(tmp_path / "export")
    serve = tf.saved_model.load(tmp_path / "export").signatures["serving_default"]
    for texts in (TEXTS, TEXTS[:2]):
        expected = [each.logits for each in model.predict(texts)]
        np.testing.assert_allclose(serve(text=tf.constant(texts))["logits"], expected, atol=1e-5)
    assert serve(text=tf.constant([], tf.string))["logits"].shape == (0, 3)
