import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import xlnet
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.reference_cases import STORED
from tests.helpers.trained_models import MOODS, write_trained
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.inference.batching import as_batch
from xlnet.tasks.classification.labels import Labels

AWKWARD = [
    "Café déjà vu",
    "In 1999, 12,000 cats, 7, dogs",
    "The cat 😀 ``again''",
    "",
    " \t",
    "the river " * 40,
]
PAIRS = list(zip(AWKWARD, reversed(AWKWARD), strict=True))
PASSAGE = "The quiet cat watches the river. The golden dog finds the garden. The teacher paints the harbour."
QUESTIONS = [{"question": "Who paints?", "context": PASSAGE}, {"question": "Who?", "context": "The cat."}]
QUIZ = [
    {"passage": PASSAGE, "question": "The _ paints.", "options": ["cat", "golden dog", "teacher"]},
    {"passage": "A cat.", "question": "Who?", "options": ["cat", "dog"]},
]

# Answers each request [folder, signature, inputs] with no more than TensorFlow, and then tensorflow-text.
SERVER = """
import json, sys
sys.modules["xlnet"] = None
import tensorflow as tf

answers = {}
for name, (folder, signature, inputs) in json.load(sys.stdin).items():
    if "text" in inputs:
        import tensorflow_text
    else:
        assert "tensorflow_text" not in sys.modules
    outputs = tf.saved_model.load(folder).signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
    answers[name] = {key: value.numpy().tolist() for key, value in outputs.items()}
json.dump(answers, sys.stdout, default=bytes.decode)
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    regression = {"labels": Labels("regression"), "is_pair": True, "summary_type": "attn"}
    return {
        "encoder": write_trained("pretraining", root / "encoder"),
        "classes": write_trained("classification", root / "classes"),
        "pairs": write_trained("classification", root / "pairs", **regression),
        "squad": write_trained("squad", root / "squad"),
        "race": write_trained("race", root / "race"),
    }


@pytest.fixture(scope="module")
def models(folders):
    return {name: xlnet.load(folder) for name, folder in folders.items()}


def run_script(xlnet_command, command, folder, rows, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    xlnet_command(command, init_checkpoint=folder, predict_file=path, predict_dir=tmp_path, **QUICK)


def test_a_classifier_predicts_from_strings_as_its_script_does(xlnet_command, folders, models, tmp_path):
    run_script(
        xlnet_command, "classifier", folders["classes"], [{"text": text} for text in AWKWARD], tmp_path
    )
    logits, predictions = (
        json.loads((tmp_path / "predictions.logits.json").read_text()),
        models["classes"].predict(AWKWARD),
    )
    assert_allclose([each.logits for each in predictions], logits, atol=1e-5)
    assert [each.label for each in predictions] == [MOODS.names[best] for best in np.argmax(logits, axis=1)]
    assert sum(models["classes"].predict("One text.").probabilities.values()) == pytest.approx(1)


def test_a_reader_answers_as_its_script_does(xlnet_command, folders, models, tmp_path):
    rows = [{"id": str(number), **question} for number, question in enumerate(QUESTIONS)]
    run_script(xlnet_command, "squad", folders["squad"], rows, tmp_path)
    answers, best = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("answers", "nbest_predictions")
    )
    for number, prediction in enumerate(models["squad"].predict(QUESTIONS)):
        assert prediction.label == answers[str(number)]
        expected = {each["text"]: each["probability"] for each in best[str(number)]}
        assert prediction.probabilities == pytest.approx(expected, abs=1e-5)


def test_options_are_chosen_as_the_script_does(xlnet_command, folders, models, tmp_path):
    run_script(xlnet_command, "race", folders["race"], QUIZ, tmp_path)
    lines = (tmp_path / "predictions.tsv").read_text().splitlines()[1:]
    for line, question, prediction in zip(lines, QUIZ, models["race"].predict(QUIZ), strict=True):
        _, letter, *probabilities = line.split()
        assert prediction.label == question["options"]["ABC".index(letter)]
        assert_allclose(list(prediction.probabilities.values()), np.float64(probabilities), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "inputs", "complaint"),
    [
        ("encoder", "A text.", "no fine-tuned head"),
        ("classes", [("A", "pair")], "trained on single texts"),
        ("classes", ["A text.", None], "input 1 is None"),
        ("pairs", ("Not", "a list of pairs"), "trained on pairs"),
        ("squad", "Who?", "a dict with question and context"),
        ("race", QUIZ[0] | {"options": ["one"]}, "two strings or more"),
    ],
)
def test_input_of_the_wrong_kind_is_refused(models, name, inputs, complaint):
    with pytest.raises(xlnet.InputError, match=complaint):
        models[name].predict(inputs)


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    """The inputs and the outputs of each request."""
    root, tokenizer = tmp_path_factory.mktemp("exports"), models["encoder"].tokenizer
    for name, model in models.items():
        model.export(root / name, raw_text=name not in ("squad", "race"))
    models["classes"].export(root / "plain", raw_text=False)

    def ids(rows):
        return {name: values.astype(int).tolist() for name, values in as_batch(rows).items()}

    texts = ids([pack_inputs(tokenizer.encode(text)) for text in AWKWARD[:5]])
    pairs = [
        pack_inputs(tokenizer.encode(first), tokenizer.encode("Who?"))
        for first in ("The cat.", "A golden dog.")
    ]
    options = [
        pack_inputs(tokenizer.encode("A cat."), tokenizer.encode(f"Who? {option}"))
        for option in ("cat", "dog")
    ]
    both = dict(zip(("text", "text_b"), zip(*PAIRS, strict=True), strict=True))
    requests = {
        "plain": ("plain", "serving_default", texts),
        "squad": ("squad", "ids", ids(pairs)),
        "race": (
            "race",
            "serving_default",
            ids([{key: [each[key] for each in options] for key in options[0]}]),
        ),
        "encoder": ("encoder", "serving_default", {"text": AWKWARD}),
        "classes": ("classes", "serving_default", {"text": AWKWARD}),
        "pairs": ("pairs", "serving_default", both),
    }
    asked = json.dumps({name: (str(root / folder), *rest) for name, (folder, *rest) in requests.items()})
    server = subprocess.run(
        [sys.executable, "-c", SERVER], input=asked, capture_output=True, text=True, cwd=root
    )
    assert server.returncode == 0, server.stderr
    assert "custom gradient" not in server.stderr
    return root, {name: (requests[name][2], outputs) for name, outputs in json.loads(server.stdout).items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("request_name", "name", "inputs"),
    [
        ("plain", "classes", AWKWARD[:5]),
        ("classes", "classes", AWKWARD),
        ("pairs", "pairs", PAIRS),
        ("race", "race", QUIZ[1:]),
    ],
)
def test_an_export_gives_the_logits_of_predict_without_our_package(
    served, models, request_name, name, inputs
):
    outputs, predictions = served[1][request_name][1], models[name].predict(inputs)
    assert_allclose(outputs["logits"], [each.logits for each in predictions], atol=1e-5, rtol=0)
    if name == "classes":
        assert outputs["label"] == [each.label for each in predictions]
        assert_allclose(
            outputs["probabilities"], [[*each.probabilities.values()] for each in predictions], atol=1e-5
        )


@pytest.mark.slow
def test_an_exported_encoder_gives_the_vectors_of_embed(served, models):
    outputs = served[1]["encoder"][1]
    for row, expected in enumerate(models["encoder"].embed(AWKWARD, pieces=True)):
        assert sum(outputs["padding_mask"][row]) == len(expected.pieces)
        assert_allclose(outputs["hidden"][row][: len(expected.pieces)], expected.vectors, atol=1e-5, rtol=0)
        assert_allclose(outputs["vector"][row], expected.vector, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_an_exported_reader_gives_the_beam_of_predict(served, models):
    inputs, outputs = served[1]["squad"]
    batch = {name: tf.constant(value) for name, value in inputs.items()}
    expected = models["squad"]._runner.task.infer(batch)
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(outputs[name], value, atol=1e-5, rtol=1e-7, err_msg=name)


@pytest.mark.slow
def test_an_export_holds_only_the_weights_that_it_serves_with(served, folders):
    stored = tf.train.list_variables(str(served[0] / "encoder/variables/variables"))
    backbone = xlnet.XLNet.from_pretrained(folders["encoder"])
    assert (
        sum(np.prod(shape) for name, shape in stored if "OBJECT_GRAPH" not in name) == backbone.count_params()
    )
    assert {path.name for path in (served[0] / "squad/assets.extra").iterdir()} == {
        "config.json",
        "spiece.model",
    }


@pytest.mark.slow
def test_a_classifier_of_the_release_exports_although_it_names_no_task(xlnet_command, tmp_path):
    case = STORED / "model/classifier_last"
    xlnet_command("export", "--noraw_text", model=case, output=tmp_path / "1")
    arrays = np.load(case / "arrays.npz")
    inputs = {
        "token_ids": arrays["in/input_ids"],
        "segment_ids": arrays["in/segment_ids"],
        "padding_mask": 1 - arrays["in/input_mask"],
    }
    serve = tf.saved_model.load(str(tmp_path / "1")).signatures["serving_default"]
    outputs = serve(**{name: tf.constant(value.astype("int32")) for name, value in inputs.items()})
    assert_allclose(outputs["logits"], arrays["out/logits"], atol=1e-5)

    assert "isn't an empty folder" in xlnet_command("export", model=case, output=tmp_path / "1", expect=2).err
    assert "no spiece.model" in xlnet_command("export", model=case, output=tmp_path / "2", expect=2).err
    assert (
        "no head 'rte'"
        in xlnet_command("export", model=case, output=tmp_path / "2", head="rte", expect=2).err
    )
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
