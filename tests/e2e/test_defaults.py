"""One run of each script as users get it: compiled by XLA, with dropout and with several length buckets."""

import json

import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.jobs import COMMANDS, job_flags, results_of
from tests.helpers.pretraining_runs import as_arguments, metrics_of, weights_of
from xlnet import main
from xlnet.tasks import classification, race, squad, tagging
from xlnet.tasks.inputs import model_inputs

READERS = {
    "classifier": lambda flags: classification.read(flags["data_dir"], task_name="rte", split="dev"),
    "squad": lambda flags: squad.read(flags["predict_file"]),
    "tagger": lambda flags: tagging.read(flags["eval_file"]),
    "race": lambda flags: race.read(flags["data_dir"], split="dev"),
}


IN_MAKE_TEST = ("pretrain", "classifier")


@pytest.fixture(
    scope="module",
    params=[
        name if name in IN_MAKE_TEST else pytest.param(name, marks=pytest.mark.slow) for name in COMMANDS
    ],
)
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(command := request.param)
    flags = {name: value for name, value in job_flags(command, folder).items() if name not in QUICK}
    flags |= {"model_dir": folder / "model", "train_steps": 60, "iterations": 20, "learning_rate": 0.01}
    if command != "pretrain":
        flags |= {"max_seq_length": 64, "do_predict": True, "train_batch_size": 4}
    assert main.run([command, *as_arguments(flags)]) == 0
    return command, flags


def test_it_learns_and_is_scored(run):
    model_dir = run[1]["model_dir"]
    first, *_, last = metrics_of(model_dir)
    assert last["loss"] < first["loss"]
    assert results_of(model_dir)["global_step"] == last["step"] == 60
    assert all(np.isfinite(array).all() for array in weights_of(model_dir).values())
    assert json.loads((model_dir / "config.json").read_text())["step"] == 60


def test_the_folder_and_its_export_give_the_same_results_from_python(run, tmp_path):
    command, flags = run
    estimator = xlnet.Estimator.from_model_dir(flags["model_dir"])
    estimator.export(tmp_path / "export", raw_text=False)
    serve = tf.saved_model.load(tmp_path / "export").signatures["ids"]
    if command == "pretrain":
        ids = tf.constant([[*estimator.task.setup.tokenizer.encode("The cat sat."), 4, 3]])
        served = serve(token_ids=ids, segment_ids=0 * ids, padding_mask=tf.ones_like(ids))["hidden"]
        expected = xlnet.XLNet.from_pretrained(flags["model_dir"])({"token_ids": ids})["hidden"]
        np.testing.assert_allclose(served, expected, atol=1e-5)
        return
    from_flags, task = results_of(flags["model_dir"]), estimator.task
    data = task.input(READERS[command](flags), batch_size=128)
    scores = {name: value for name, value in estimator.evaluate(data).items() if isinstance(value, float)}
    expected = {name: value for name, value in from_flags.items() if isinstance(value, float)}
    assert expected
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    feature = model_inputs(task, task.examples(data.data, "predict"))[0]
    if command == "race":  # the first option alone, which needs no padding
        feature = {name: options[:1] for name, options in feature.items()}
    ids, segments = (tf.constant([feature[name]]) for name in ("token_ids", "segment_ids"))
    served = serve(token_ids=ids, segment_ids=segments, padding_mask=tf.ones_like(ids))
    if command == "tagger":
        assert float(tf.nn.softmax(served["logits"][0, 0]).numpy().max()) == pytest.approx(
            estimator.predict(data)[0].probabilities[0], abs=1e-4
        )
        return
    logit = np.ravel(served["cls_logits" if command == "squad" else "logits"])[0]
    assert logit == pytest.approx(estimator.predict(data)[0].logits[0], abs=1e-4)
