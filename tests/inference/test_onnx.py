"""An ONNX export gives the model's results, without TensorFlow."""

import dataclasses
import json
import subprocess
import sys

import keras
import numpy as np
import onnx
import pandas as pd
import pytest

import xlnet
from tests.helpers.trained_models import MOODS, tiny_setup, write_trained
from xlnet.inference import onnx_export
from xlnet.tasks import classification, race, squad, tagging

LONG = "The dog finds the river, and a cat watches the garden. " * 5
INPUTS = {
    "classification": ["The cat sat.", LONG],
    "squad": [{"question": "Who finds it?", "context": LONG}, {"question": "Who?", "context": "A cat."}],
    "race": [
        {"passage": LONG, "question": "It finds the _.", "options": ["river", "a cat", "dog"]},
        {"passage": "A cat.", "question": "Who?", "options": ["cat", "dog"]},
    ],
    "tagging": ["The cat's 1,5 café sat.", LONG],
}
CASES = {
    "last": (classification.Task, {"labels": MOODS}, {}),
    "first": (
        classification.Task,
        {"labels": MOODS, "summary_type": "first"},
        {"attn_type": "uni", "ff_activation": "relu"},
    ),
    "mean": (
        classification.Task,
        {"labels": MOODS, "summary_type": "mean", "use_summ_proj": False},
        {"attn_type": "uni", "untie_r": False},
    ),
    "attn": (
        classification.Task,
        {"labels": MOODS, "summary_type": "attn"},
        {"clamp_len": 5, "ff_activation": "gelu_exact"},
    ),
    "memory": (classification.Task, {"labels": MOODS, "long_text": "memory", "max_seq_length": 12}, {}),
    "squad": (squad.Task, {}, {}),
    "simple": (squad.Task, {"head": "simple_span"}, {}),
    "race": (race.Task, {}, {}),
    "tagging": (tagging.Task, {"labels": "abc"}, {}),
}


@pytest.mark.parametrize(
    "case", [each if each == "last" else pytest.param(each, marks=pytest.mark.slow) for each in CASES]
)
def test_each_head_gives_the_models_outputs_at_any_shape(tmp_path, case):
    kind, settings, architecture = CASES[case]
    setup = tiny_setup(n_layer=2, init_std=0.3)
    task = kind(
        setup=dataclasses.replace(setup, config=dataclasses.replace(setup.config, **architecture)), **settings
    )
    keras.utils.set_random_seed(0)
    task.build("float32")
    task.save(str(tmp_path / "model"), 1)
    model = xlnet.load(tmp_path / "model")
    model.export(tmp_path / "export", format="onnx")
    onnx.checker.check_model(tmp_path / "export/model.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "export/model.onnx").graph.node} == {""}
    ours, theirs = (
        each.predictor(each.task) for each in (model._runner, xlnet.load(tmp_path / "export")._runner)
    )
    rng = np.random.default_rng(0)
    for length in (*rng.integers(10, 50, 6), 512, 530):
        shape = (rng.integers(1, 4), *[2] * (case == "race"), length)
        ends, at = rng.integers(9, length + 1, (*shape[:-1], 1)), np.arange(length)
        segments = (at >= ends - 3).astype("int32") + (at >= ends - 1)
        batch = {
            "token_ids": rng.integers(9, 200, shape, "int32"),
            "segment_ids": segments,
            "padding_mask": at < ends,
        }
        found = theirs(batch)
        for name, expected in ours(batch).items():
            is_used = batch["padding_mask"] if case == "tagging" else ...
            if name == "end_top_index":  # masked positions tie
                is_used = found["end_top_log_probs"] > -1e9
            np.testing.assert_allclose(
                found[name][is_used], expected[is_used], atol=1e-4, rtol=1e-6, err_msg=name
            )


WITHOUT_TENSORFLOW = """
import json, sys
sys.modules.update(dict.fromkeys("keras h5py scipy sklearn matplotlib ml_dtypes psutil pyarrow onnx".split()))
import xlnet, xlnet.main
for folder, inputs in json.loads(sys.argv[1]).items():
    print(json.dumps(xlnet.load(folder).predict(inputs), default=vars))
status = xlnet.main.run(["embed", "--model", folder, "--max_seq_length=16", "--mem_len=20", "--input=" + sys.argv[2]])
status |= xlnet.main.run(["predict", "--model", folder, "--input", sys.argv[2], "--output", sys.argv[2] + ".jsonl"])
evaluate = ["evaluate", "--model", next(iter(json.loads(sys.argv[1]))), "--input", sys.argv[2]]
assert xlnet.main.run(evaluate) == 2
assert xlnet.main.run(["embed", "--model", folder, "--input", sys.argv[2].replace(".csv", ".parquet")]) == 2
del sys.modules["scipy"], sys.modules["sklearn"], sys.modules["pyarrow"]  # a classifier's scores need these
status |= xlnet.main.run(evaluate)
sys.exit(status or "tensorflow" in sys.modules)
"""


def assert_close(found, expected):
    assert json.loads(found, parse_float=lambda _: 0) == json.loads(expected, parse_float=lambda _: 0)
    numbers = [], []
    for text, own in zip((found, expected), numbers, strict=True):
        json.loads(text, parse_float=lambda number, own=own: own.append(float(number)))
    np.testing.assert_allclose(*numbers, atol=1e-4)


@pytest.mark.slow
def test_a_process_without_tensorflow_predicts_and_embeds_the_same(xlnet_command, tmp_path):
    expected = []
    for kind, inputs in INPUTS.items():
        xlnet_command(
            "export",
            model=write_trained(kind, tmp_path / kind, n_layer=2),
            output=tmp_path / f"{kind}.onnx",
            format="onnx",
        )
        expected.append(json.dumps(xlnet.load(tmp_path / kind).predict(inputs), default=vars))
    (texts := tmp_path / "texts.csv").write_text(f'text,label\nA cat.,good\n"{LONG}",bad\n')
    pd.read_csv(texts).to_parquet(texts.with_suffix(".parquet"))
    expected += xlnet_command(
        "embed", model=tmp_path / kind, input=texts, max_seq_length=16, mem_len=20
    ).out.splitlines()
    expected += [json.dumps(xlnet.load(tmp_path / "classification").evaluate(texts))]
    jobs = json.dumps({f"{tmp_path}/{kind}.onnx": inputs for kind, inputs in INPUTS.items()})
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TENSORFLOW, jobs, texts], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "pip install scikit-learn\n" in done.stderr
    assert "pip install pyarrow\n" in done.stderr
    for found, wanted in zip(done.stdout.replace(f"{texts}.jsonl\n", "").splitlines(), expected, strict=True):
        assert_close(found, wanted)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return xlnet.load(write_trained("classification", tmp_path_factory.mktemp("model")))


def test_int8_is_near_the_model_and_does_only_what_it_was_written_for(model, tmp_path, caplog):
    model.export(tmp_path / "a", format="onnx", quantize="int8")
    assert "at most" in caplog.text
    exported = xlnet.load(tmp_path / "a")
    assert 0 < np.abs(np.subtract(exported.predict(LONG).logits, model.predict(LONG).logits)).max() < 0.1
    for call in (
        lambda: exported.fill("<mask>"),
        lambda: exported.embed("a", layer=0),
        lambda: xlnet.XLNet.from_pretrained(tmp_path / "a"),
    ):
        with pytest.raises(xlnet.InputError, match="ONNX export"):
            call()
    (tmp_path / "a/weights.bin").write_bytes(b"")
    with pytest.raises(xlnet.InputError, match="Copy the whole folder"):
        xlnet.load(tmp_path / "a").predict("a")


def test_an_export_that_differs_from_its_model_leaves_nothing(model, tmp_path, monkeypatch):
    arrays = onnx_export.weight_arrays
    monkeypatch.setattr(
        onnx_export, "weight_arrays", lambda *a: {name: 1.1 * x for name, x in arrays(*a).items()}
    )
    with pytest.raises(xlnet.InputError, match="off the model's"):
        model.export(tmp_path / "a", format="onnx")
    assert not list(tmp_path.iterdir())
