"""GLUE as in appendix A.3: joint training, QNLI as ranking, WNLI's loss, and ensembles."""

import json
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xlnet
from tests.helpers.classification_files import made_up_rows, write_task
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.glue_files import write_qnli, write_wnli
from tests.helpers.jobs import results_of
from tests.helpers.models import tiny_config
from tests.helpers.pretraining_runs import as_arguments, weights_of
from tests.helpers.trained_models import write_trained
from xlnet import main
from xlnet.modeling.checkpoints import safetensors_file
from xlnet.modeling.weights import named_weights
from xlnet.tasks import classification
from xlnet.tasks.classification.builtin import find_task
from xlnet.tasks.classification.pairwise import margins
from xlnet.tasks.classification.pronouns import find_substitution
from xlnet.tasks.setup import ModelSetup

UNCUT = QUICK | {"max_seq_length": 48, "bucket_lengths": 48}  # 32 pieces lose the word that gives the label
LEARNS = QUICK | {
    "train_steps": 250,
    "learning_rate": 0.01,
    "train_batch_size": 16,
    "do_train": True,
    "do_eval": True,
}


def task_of(task_name, **settings):
    return classification.Task.from_setup(
        ModelSetup(tiny_config(n_layer=1)), {}, task_name=task_name, **settings
    )


def with_biases_alone(task, biases):
    task.build("float32")
    for name, variable in named_weights(task.model).items():
        variable.assign(np.broadcast_to(biases.get(name, 0), variable.shape))
    return task


def predictions_in(path):
    return [line.split("\t")[1] for line in path.read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glue")
    write_pretrained(folder / "pretrained")
    for task in ("mnli_matched", "mnli_mismatched", "sst-2", "qqp", "qnli", "rte"):
        write_task(task, folder, rows=12)
    return folder


@pytest.fixture(scope="module")
def joint(place):
    flags = {
        "task_name": "mnli_matched,sst-2,qnli,qqp",
        "data_dir": place,
        "init_checkpoint": place / "pretrained",
    }
    flags = LEARNS | UNCUT | flags | {"model_dir": place / "joint"}
    assert main.run(["classifier", "--do_predict", *as_arguments(flags)]) == 0
    return place / "joint"


def test_a_row_of_joint_training_has_the_loss_of_its_own_head():
    biases = {
        "classification_sst-2/bias": np.log([1, 3]),
        "classification_mnli_matched/bias": np.log([2, 3, 5]),
    }
    task = with_biases_alone(task_of("sst-2,mnli_matched"), biases)
    ids = tf.fill([2, 3], 9)
    batch = {
        "token_ids": ids,
        "segment_ids": 0 * ids,
        "padding_mask": ids > 0,
        "label": tf.constant([1.0, 2.0]),
    }
    assert float(task.loss(batch, None).total) == pytest.approx(-math.log(3 / 4) - math.log(2 / 10))


@pytest.mark.slow
def test_joint_training_overfits_four_tasks_and_writes_each_ones_predictions(joint):
    results = results_of(joint)
    assert [results[f"eval_{task}_accuracy"] for task in ("mnli_matched", "sst-2", "qnli", "qqp")] == [1] * 4
    assert results["eval_mean"] == 1
    for task in map(find_task, ("mnli_matched", "qnli")):
        expected = [task.labels.names[label] for _, label in made_up_rows(task.name, 12)]
        assert predictions_in(joint / "predictions" / "submission" / task.submission) == expected


@pytest.mark.slow
@pytest.mark.eager
def test_a_joint_model_serves_each_task_alone_and_goes_on_to_another(xlnet_command, place, joint, tmp_path):
    flags = UNCUT | {"init_checkpoint": joint, "data_dir": place}
    alone = xlnet_command("classifier", "--do_eval", task_name="mnli_mismatched", **flags)
    assert "eval_accuracy 1.000000" in alone.out
    assert alone.err.count("warning") == alone.err.count("were cut") == 1
    log = xlnet_command(
        "classifier", "--do_train", task_name="rte", train_steps=1, model_dir=tmp_path, **flags
    ).err
    assert "New: classification_rte." in log

    texts, label = next(made_up_rows("qnli"))
    assert xlnet.load(joint, head="qnli").predict([texts])[0].label == find_task("qnli").labels.names[label]
    with pytest.raises(xlnet.InputError, match="several heads"):
        xlnet.load(joint).predict([texts])


def test_the_ranking_loss_is_a_softmax_over_the_two_sentences():
    task, ids = task_of("qnli", formulation="ranking"), tf.ones([2, 2, 3], tf.int32)
    task.model = lambda inputs, seed: tf.math.log([[6.0, 2], [1, 1], [1, 1], [9, 1]])  # odds of 3, 1, 1 and 9
    assert_allclose(task.loss({"token_ids": ids}, None).total, -math.log(3 / 4) - math.log(1 / 10), rtol=1e-6)


def test_the_kocijan_loss_is_the_one_worked_out_by_hand():
    """Pieces 10, 11 and 12 have the probabilities 1/2, 1/4 and 1/8 wherever they stand."""
    probabilities = np.full(40, 1 / 8 / 37)
    probabilities[10:13] = 1 / 2, 1 / 4, 1 / 8
    task = task_of("wnli", formulation="kocijan", kocijan_alpha=5, kocijan_beta=0.2)
    with_biases_alone(task, {"lm/bias": np.log(probabilities)})

    def loss(right, wrong):
        ids = np.int32(
            [[[20, *each, *[0] * (2 - len(each))] if each else [0] * 3 for each in (right, wrong)]]
        )
        batch = {
            "token_ids": ids,
            "order": np.where(ids > 0, np.int32([0, 1, 2]), 0),
            "padding_mask": ids > 0,
        }
        return float(task.loss({name: tf.constant(rows) for name, rows in batch.items()}, None).total)

    bit = math.log(2)
    assert loss([11, 12], [10]) == pytest.approx(2.5 * bit + 5 * (1.5 * bit + 0.2))
    assert loss([10], [12]) == pytest.approx(bit)  # it leads by more than the margin
    assert loss([11], []) == pytest.approx(2 * bit)


def test_the_best_candidate_wins_and_a_lone_one_meets_the_median():
    scores, groups = np.array([1.0, 9, 4, 0, 2, 7, 3]), np.array([0, 1, 0, 2, 0, -1, 3])
    assert margins(scores, groups).tolist() == [-3, 6.5, 2, -2.5, -2, -1, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formulation", "task", "write"), [("ranking", "qnli", write_qnli), ("kocijan", "wnli", write_wnli)]
)
def test_each_formulation_overfits_and_its_model_remembers_it(
    xlnet_command, place, tmp_path, formulation, task, write
):
    rows, flags = write(tmp_path), {"task_name": task, "data_dir": tmp_path, "model_dir": tmp_path / "model"}
    xlnet_command(
        "classifier", formulation=formulation, init_checkpoint=place / "pretrained", **LEARNS | flags
    )
    assert results_of(tmp_path / "model")["eval_accuracy"] == 1
    assert (
        "are the only candidate"
        in xlnet_command("classifier", "--do_predict", eval_split="test", **QUICK | flags).err
    )
    assert predictions_in(tmp_path / f"model/predictions/{task}.tsv") == [row[-1] for row in rows]


@pytest.mark.parametrize(
    ("premise", "hypothesis", "expected"),
    [
        (
            "When it fell, the jar hit the tile and it cracked.",
            "The tile cracked.",
            ("When it fell, the jar hit the tile and ", "the tile", " cracked."),
        ),
        (
            "Ann paid Bea, since she owed her money.",
            "Ann paid Bea, since she owed Bea money.",
            ("Ann paid Bea, since she owed ", "Bea", " money."),
        ),
        ("Bo met Al. His coat was wet.", "Al's coat was wet.", ("Bo met Al. ", "Al's", " coat was wet.")),
        (
            "The cat saw the dog and chased it.",
            "chased the dog",
            ("The cat saw the dog and chased ", "the dog", "."),
        ),
        (
            "He fed the hens. They grew fat.",
            "The hens grew fat.",
            ("He fed the hens. ", "The hens", " grew fat."),
        ),
        ("Nothing stands in here.", "Something does.", None),
    ],
)
def test_the_pronoun_and_its_candidate_are_found(premise, hypothesis, expected):
    assert find_substitution(premise, hypothesis) == expected


@given(*[st.lists(st.sampled_from(["it", "He", "the", "cat", ",", "é"]), max_size=8).map(" ".join)] * 2)
def test_a_substitution_replaces_one_pronoun_by_part_of_the_hypothesis(premise, hypothesis):
    if found := find_substitution(premise, hypothesis):
        assert premise.removeprefix(found.before).removesuffix(found.after) in ("it", "He")
        assert found.candidate in hypothesis
        assert found.candidate


def test_most_of_the_real_wnli_can_be_put_in_that_form(shared):
    examples = find_task("wnli").read(str(shared / "data/glue_data"), "train")
    found = [(each.text.lower(), find_substitution(each.text, each.text_b)) for each in examples]
    candidates = [
        (premise, each.candidate.lower().removesuffix("'s").split()) for premise, each in found if each
    ]
    assert sum(len(words) <= 4 and words[-1] in premise for premise, words in candidates) > 0.9 * len(
        examples
    )


@pytest.mark.eager
def test_an_ensemble_predicts_and_is_scored_by_its_mean_logits(xlnet_command, tmp_path):
    first, second = (write_trained("classification", tmp_path / name) for name in "ab")
    changed = {
        name: -array if name.startswith("projection") else array for name, array in weights_of(first).items()
    }
    safetensors_file.write(
        str(second / "weights.safetensors"), changed | {"classification_custom/bias": np.float32([1, 0, 3])}
    )
    (path := tmp_path / "rows.tsv").write_text("text\tlabel\nThe cat finds it.\tgood\nA dog again.\tbad\n")
    flags = {
        "ensemble": f"{first},{second}",
        "eval_file": path,
        "predict_file": path,
        "model_dir": tmp_path / "out",
    }
    xlnet_command("classifier", **QUICK | flags)
    # The second model's head gives the negative of the first's, and its own bias.
    assert_allclose(
        json.loads((tmp_path / "out/predictions/predictions.logits.json").read_text()),
        [[0.5, 0, 1.5]] * 2,
        atol=1e-5,
    )
    results = results_of(tmp_path / "out")
    assert results["eval_accuracy"] == 0.5
    assert results["eval_loss"] == pytest.approx(math.log(math.exp(0.5) + 1 + math.exp(1.5)) - 1, abs=1e-5)

    write_trained("classification", tmp_path / "c", n_layer=2)
    flags["ensemble"] += f",{tmp_path / 'c'}"
    assert "differs from this task's model in n_layer" in xlnet_command("classifier", expect=2, **flags).err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"task_name": "sst-2,sts-b"}, "sts-b has no classes"),
        ({"task_name": "mnli_matched,mnli_mismatched"}, "one training set twice"),
        ({"task_name": "qnli,qqp", "formulation": "ranking"}, "--formulation is for a single task"),
        ({"task_name": "rte", "formulation": "ranking"}, "is for --task_name=qnli"),
        ({"task_name": "rte", "kocijan_beta": 1}, "needs --formulation=kocijan"),
        ({"task_name": "rte", "ensemble": "a,b"}, "leave out --do_train"),
    ],
)
def test_flags_that_dont_go_together_are_refused(xlnet_command, place, tmp_path, flags, complaint):
    flags = flags | {
        "init_checkpoint": place / "pretrained",
        "data_dir": place,
        "model_dir": tmp_path / "model",
    }
    assert complaint in xlnet_command("classifier", "--do_train", expect=2, **flags).err
    assert not (tmp_path / "model").exists()
