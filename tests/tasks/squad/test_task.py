"""The span head's steps, the decoding of answers, and their scores."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.models import random_ids, tiny_config
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.tasks import squad
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.squad.data import Answer, Dataset, Question
from xlnet.tasks.squad.decoding import Candidate, QuestionPrediction, decode_answers
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question
from xlnet.tasks.squad.entry import SquadConfig
from xlnet.tasks.squad.metrics import best_scores, names_for, official_scores, score_answer


def question_with(*answers, context=""):
    return Question("x", "cat", context, tuple(Answer(text, context.find(text)) for text in answers))


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_both_steps_give_finite_float32_outputs(policy):
    task = squad.Task(
        setup=ModelSetup(tiny_config(n_layer=1)), start_n_top=9, end_n_top=2
    )  # more than it has
    variables = {name: weight.variable.value for name, weight in task.build(policy).items()}
    batch = {"token_ids": random_ids(2, 8), "segment_ids": np.int32([[0, 0, 0, 0, 1, 1, 1, 2]] * 2)}
    batch |= {"padding_mask": np.ones((2, 8), bool)}
    batch |= dict.fromkeys(("start", "end", "index"), np.int32([1, 3]))
    batch = {name: tf.constant(array) for name, array in batch.items()} | {"is_impossible": tf.ones(2)}

    @tf.function(autograph=False)
    def step(batch):
        with tf.GradientTape() as tape:
            loss = task.loss(batch, tf.constant(1)).total
        return loss, tape.gradient(loss, variables), task.infer(batch)

    loss, gradients, outputs = step(batch)
    assert loss.dtype == outputs["cls_logits"].dtype == outputs["end_top_log_probs"].dtype == tf.float32
    assert np.isfinite(loss)
    assert 0 < np.abs(gradients["span/no_answer_hidden/kernel"]).max() < np.inf
    assert outputs["end_top_index"].shape == (2, 9, 2)


def read_one(starts, ends, context="16 19  17\n19 20 19", max_answer_length=64):
    """Two windows, of pieces 0 to 3 and 2 to 5. Each start has one end, and is likelier than the next."""
    question = question_with(context=context)
    config = DocSpanConfig(max_seq_length=8, max_query_length=1, doc_stride=2)
    item = tokenize_question(question, Tokenizer(small_vocabulary()), config)
    assert item.doc_spans == [range(4), range(2, 6)]
    log_probs = -np.arange(np.size(starts), dtype=float).reshape(2, -1)
    outputs = {"start_top_index": np.array(starts), "start_top_log_probs": log_probs}
    outputs |= {"end_top_index": np.array(ends)[..., None], "end_top_log_probs": 0 * log_probs[..., None]}
    [reading] = decode_answers([item], outputs | {"cls_logits": np.array([2.0, -1.0])}, max_answer_length, 5)
    assert reading.null_odds == -1
    return {candidate.text: candidate.probability for candidate in reading.candidates}


def test_an_answer_is_a_slice_of_the_context_and_may_touch_a_windows_last_piece():
    assert read_one([[1], [3]], [[3], [3]]) == pytest.approx(
        {"19  17\n19": 0.731059, "19": 0.268941}, abs=1e-6
    )


def test_equal_texts_count_once():
    assert read_one([[1], [3]], [[1], [3]]) == {"19": 1}


def test_a_piece_that_is_only_a_space_is_no_answer():
    assert read_one([[1], [3]], [[1], [3]], context="16 ☃ 19 20 17") == {"17": 1}


def test_spans_that_are_backward_too_long_outside_or_better_seen_elsewhere_are_no_answers():
    assert read_one([[2, 0, 3], [0, 3, 7]], [[1, 2, 3], [0, 4, 7]], max_answer_length=2) == {"": 1}


@pytest.mark.parametrize(
    ("answer", "truths", "exact", "f1"),
    [
        ("The  Cat!", ["dog", "a cat"], 1, 1),
        ("cat cat dog", ["cat river"], 0, 0.4),
        ("", ["cat", "the"], 0, 0),
        ("", [], 1, 1),
        ("cat", [], 0, 0),
    ],
)
def test_exact_match_and_f1(answer, truths, exact, f1):
    assert score_answer(answer, question_with(*truths)) == {"exact": exact, "f1": f1}


@given(st.lists(st.tuples(st.sampled_from([(), ("cat",), ("cat dog",)]), st.integers(-2, 2)), min_size=1))
def test_the_best_threshold_gives_its_score_and_no_other_gives_more(cases):
    readings = [
        QuestionPrediction(question_with(*truths), [Candidate("cat", 1, 0, 0)], odds)
        for truths, odds in cases
    ]
    best = best_scores(readings)
    for name in ("exact", "f1"):
        highest = max(official_scores(readings, threshold)[name] for threshold in range(-3, 3))
        assert best[f"best_{name}"] == pytest.approx(highest)
        assert official_scores(readings, best[f"best_{name}_thresh"])[name] == pytest.approx(highest)


def test_a_script_without_spaces_is_scored_by_character_too():
    context = "渡轮早上九点从北码头出发"
    question = Question("0", "?", context, (Answer(context[1:] + "。", 1),))
    predictions = [QuestionPrediction(question, [Candidate(context, 1, 0, 0)], 0.0)]
    scores = official_scores(predictions, 1.0, names_for(predictions, "best_f1"))
    assert (scores["f1"], scores["mlqa_f1"]) == (0, pytest.approx(95.65, abs=0.01))
    (train := Dataset()).append(question)
    assert SquadConfig().task_settings(train, {})["target_eval_key"] == "best_mlqa_f1"
