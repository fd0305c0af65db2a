"""An old result never passes for a new one."""

import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import xlnet
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.pretraining_runs import weights_of
from tests.helpers.trained_models import write_trained
from xlnet import files
from xlnet.inference import staging
from xlnet.modeling.checkpoints import native, safetensors_file
from xlnet.modeling.checkpoints.storage import open_model, read_model
from xlnet.tasks.classification.labels import Labels

pytestmark = pytest.mark.eager


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def negate(folder):
    weights = weights_of(folder)
    safetensors_file.write(
        str(folder / "weights.safetensors"), {name: -each for name, each in weights.items()}
    )
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    for name, labels in (("a", "xy"), ("b", "yx")):
        (folder / f"{name}.csv").write_text("text,label\n" + "The cat.,{}\nA dog.,{}\n".format(*labels) * 2)
    shutil.copytree(write_pretrained(folder / "start"), folder / "moved")
    negate(shutil.copytree(folder / "start", folder / "other"))
    flags = QUICK | {"init_checkpoint": folder / "start", "train_steps": 2, "learning_rate": 0.01}
    flags |= dict.fromkeys(("train_file", "eval_file", "predict_file"), folder / "a.csv")
    xlnet.finetune(None, model_dir=folder / "model", eval_steps=1, **flags)
    return folder, flags


@pytest.fixture
def again(finished, xlnet_command, tmp_path, monkeypatch):
    folder, flags = finished
    monkeypatch.chdir(folder)
    shutil.copytree(folder / "model", tmp_path / "model")
    return lambda **changes: (
        xlnet_command("classifier", **flags | {"model_dir": tmp_path / "model"} | changes).err
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"init_checkpoint": "other"}, "the starting model was "),
        ({"init_checkpoint": "./misspelt"}, "neither a folder nor a checkpoint"),
        ({"train_steps": 1}, "it has taken 2 steps, and 1 are asked for"),
        ({"learning_rate": 0.1, "allow_changed_settings": True}, "learning_rate was 0.01 and is now 0.1"),
        (
            {"train_file": "b.csv", "eval_file": "", "allow_changed_settings": True},
            "the training data has changed",
        ),
        ({"metric_for_best_model": "loss"}, "wasn't chosen by eval_loss"),
    ],
)
def test_a_finished_run_that_is_asked_for_something_else_refuses(again, tmp_path, change, words):
    before = contents(tmp_path / "model")
    assert words in again(**change, expect=2)
    assert contents(tmp_path / "model").items() >= before.items()


def test_a_starting_model_that_has_moved_is_the_same_one(again):
    assert "Resuming from step 2" in again(init_checkpoint="moved")


def test_overwriting_starts_afresh_and_deletes_only_what_a_run_wrote(again, tmp_path):
    model = tmp_path / "model"
    own = [model / name for name in ("notes.txt", "best/notes.txt", "predictions/mine.tsv")]
    for path in own:
        path.write_text("mine")
    change = {"init_checkpoint": "other", "train_steps": 1, "eval_file": "", "predict_file": ""}
    again(overwrite_model_dir=True, **change)
    again(model_dir=tmp_path / "fresh", **change)
    np.testing.assert_equal(weights_of(model), weights_of(tmp_path / "fresh"))
    left = {
        name
        for name in contents(model).keys() - contents(tmp_path / "fresh")
        if not name.startswith(("features", "events"))
    }
    assert left == {str(path.relative_to(model)) for path in own}


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("init_checkpoint", ""),
        ("init_checkpoint", "best"),
        ("init_checkpoint", "model.ckpt-2"),
        ("predict_file", "mistakes.tsv"),
        ("spiece_model_file", "spiece.model"),
    ],
)
def test_overwriting_never_touches_its_own_inputs(again, tmp_path, flag, name):
    before = contents(tmp_path / "model")
    assert "which this run reads" in again(
        overwrite_model_dir=True, expect=2, **{flag: tmp_path / "model" / name}
    )
    assert contents(tmp_path / "model").items() >= before.items()


def test_overwriting_spares_a_model_that_no_run_wrote(again, tmp_path):
    assert "no run of ours" in again(
        overwrite_model_dir=True, model_dir=write_pretrained(tmp_path / "m"), expect=2
    )


def test_a_loaded_model_is_the_one_that_was_there(tmp_path):
    folder = write_trained("classification", tmp_path / "model")
    expected, model, opened = (
        xlnet.load(folder).predict("The cat."),
        xlnet.load(folder),
        open_model(str(folder)),
    )
    shutil.rmtree(folder)
    negate(write_trained("classification", folder, labels=Labels("classes", ("x", "y", "z"))))
    assert model.embed("The cat.").vector.any()
    assert model.predict("The cat.") == expected
    with pytest.raises(xlnet.InputError, match="has been replaced"):
        opened.read_weights()


def test_a_model_that_is_being_replaced_loads_as_the_old_one_or_the_new(tmp_path):
    description = open_model(str(write_pretrained(tmp_path / "best"))).description

    def publish(step):
        described = native.ModelDescription(**vars(description) | {"step": step})
        native.write_model(str(tmp_path / "next"), described, {"step": np.float32([step])})
        files.publish(str(tmp_path / "next"), str(tmp_path / "best"), last="weights.safetensors")

    publish(0)
    rng = np.random.default_rng(0)
    for step in range(1, 31):  # as in a run, no load meets more than one replacement
        (writer := threading.Timer(rng.uniform(0, 0.01), publish, [step])).start()
        try:
            while (stored := read_model(str(tmp_path / "best"))).step < step and writer.is_alive():
                assert stored.read_weights()["step"] == stored.step == step - 1
            assert stored.read_weights()["step"] == stored.step
        finally:
            writer.join()


def test_what_a_killed_export_left_goes_with_the_next_but_a_running_one_stays(tmp_path):
    script = "import os, sys; from xlnet.inference import staging\nwith staging.staged_export(sys.argv[1]): os._exit(9)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "1"])
    assert len([*tmp_path.glob("*.partial")]) == 1
    with staging.staged_export(str(tmp_path / "2")), staging.staged_export(str(tmp_path / "3")):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "3"]
