"""The kernels, the loss and the metrics, against values worked out by hand and against ir-measures."""

import math
import random
import shutil

import ir_measures
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from xlnet.tasks.ranking.metrics import ranking_metrics
from xlnet.tasks.ranking.model import fit_ranker, hinge_loss, kernel_features


def test_the_kernels_count_cosines_near_their_means():
    query, document = np.array([[2.0, 0], [0, -1]]), np.array([[5.0, 0], [1, math.sqrt(3)]])
    features = kernel_features(query, document)  # the cosines are 1 and 1/2, then 0 and -0.866
    floor = math.log(1e-10)
    assert features.shape == (11,)
    assert features[0] == pytest.approx(0.01 * (0 + floor))
    assert features[1] == pytest.approx(0.01 * (math.log(math.exp(-0.5) + math.exp(-8)) + floor))  # at 0.9
    assert features[3] == pytest.approx(0.01 * (math.log(math.exp(-12.5) + 1) - 12.5), abs=1e-6)  # at 0.5
    assert_allclose(kernel_features(query, document[:0]), [0.02 * floor] * 11)


def test_the_hinge_loss_and_its_gradient():
    logits, pairs = np.arctanh([0.8, -0.6, 0.5]), np.array([[0, 1], [0, 2], [1, 2]])
    loss, gradient = hinge_loss(logits, pairs)
    assert loss == pytest.approx((0 + 0.7 + 2.1) / 3)
    assert_allclose(gradient, optimize.approx_fprime(logits, lambda x: hinge_loss(x, pairs)[0]), atol=1e-6)


def test_the_ranker_overfits_pairs_whatever_the_scale_of_its_features():
    features = np.random.default_rng(0).normal(size=(12, 11)) * np.logspace(-3, 2, 11) + 50
    pairs = np.arange(12).reshape(6, 2)
    weights, bias = fit_ranker(features, pairs, weight_decay=1e-4)
    assert hinge_loss(features @ weights + bias, pairs)[0] < 0.01


def test_the_metrics_are_those_worked_out_by_hand():
    qrels = {"q": {"a": 1, "b": 2, "missed": 1, "spam": -2}, "nothing relevant": {"a": 0}}
    metrics = ranking_metrics(
        {"q": ["spam", "a", "unjudged", "b"], "nothing relevant": ["a"], "new": ["a"]}, qrels
    )
    assert metrics == pytest.approx(
        {
            "eval_ndcg@20": (1 / math.log2(3) + 3 / math.log2(5)) / (3 + 1 / math.log2(3) + 1 / 2),
            "eval_err@20": 1 / 16 / 2 + 15 / 16 * 3 / 16 / 4,
            "eval_map": (1 / 2 + 2 / 4) / 3,
            "eval_mrr": 1 / 2,
            "eval_queries": 1,
        }
    )


@pytest.mark.parametrize(
    ("name", "measure"),
    [("map", "AP"), ("mrr", "RR"), ("ndcg@20", "nDCG(dcg='exp-log2')@20"), ("err@20", "ERR@20")],
)
def test_the_metrics_are_those_of_trec_eval_and_gdeval(name, measure):
    if "@" in name and not shutil.which("perl"):
        pytest.skip("gdeval needs perl")
    rng, documents = random.Random(0), [f"d{number}" for number in range(60)]
    run = {str(query): rng.sample(documents, rng.randint(1, 50)) for query in range(1, 31)}
    qrels = {
        query: {each: rng.choice([0, 0, 0, 1, 2, 4]) for each in rng.sample(documents, 40)} for query in run
    }
    scored = {query: {each: -float(rank) for rank, each in enumerate(run[query])} for query in run}
    (expected,) = ir_measures.calc_aggregate([ir_measures.parse_measure(measure)], qrels, scored).values()
    assert ranking_metrics(run, qrels)[f"eval_{name}"] == pytest.approx(
        expected, abs=1e-5
    )  # gdeval prints 5 digits
