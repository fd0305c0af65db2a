"""Names that users' files hold, which a rename must not break.

Commit 104780d wrote these files, all but the run with Muon.
Each folder of stored/runs-v1 has a command, its checkpoint after two of four steps, and its weights at the end.
"""

import hashlib
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import xlnet
from tests.helpers.pretraining_runs import weights_of
from tests.helpers.reference_cases import assert_close
from xlnet import tf_checkpoints

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored"
EXPECTED = json.loads((STORED / "python-v1/expected.json").read_text())


def settings_of(prefix):
    return json.loads(bytes(tf_checkpoints.read(str(prefix))["notes"]))["settings"]


@pytest.mark.slow
@pytest.mark.eager
@pytest.mark.parametrize("name", sorted(path.parent.name for path in STORED.glob("runs-v1/*/command.txt")))
def test_a_stopped_run_opens_and_goes_on(xlnet_command, monkeypatch, tmp_path, name):
    monkeypatch.chdir(ROOT)
    stored = STORED / "runs-v1" / name
    run = shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns("weights.*"))
    log = xlnet_command(*(stored / "command.txt").read_text().split(), model_dir=run).err
    assert "Resuming from step 2" in log
    before, resumed, expected = weights_of(stored / "model.ckpt-2"), weights_of(run), weights_of(stored)
    # It may draw other dropout masks, but takes the same data with the same moments.
    steps = [
        np.concatenate([(end[name] - before[name]).ravel() for name in expected])
        for end in (resumed, expected)
    ]
    assert np.corrcoef(steps)[0, 1] > 0.9
    # A resume skips a setting that the checkpoint lacks, so a renamed one would go unchecked.
    settings = settings_of(stored / "model.ckpt-2")
    settings.pop("the features' fingerprint", None)
    assert settings_of(run / "model.ckpt-4").items() >= settings.items()
    config, stored_config = (json.loads((each / "config.json").read_text()) for each in (run, stored))
    assert config == {"layer_norm_eps": 1e-12} | stored_config  # a later field, at its default


@pytest.mark.parametrize("name", ["tied", "untied"])
def test_a_keras_file_gives_the_outputs_that_it_gave(name):
    with zipfile.ZipFile(STORED / f"python-v1/{name}.keras") as file:
        # Keras can't read its own layers from a later version's file.
        pytest.importorskip("keras", json.loads(file.read("metadata.json"))["keras_version"])
    model = keras.saving.load_model(STORED / f"python-v1/{name}.keras", custom_objects={"XLNet": xlnet.XLNet})
    assert_close(model(np.array(EXPECTED["token_ids"])), EXPECTED[name])
    assert xlnet.XLNet.__module__ == "xlnet.modeling.backbone"  # where Keras looks without custom_objects


def test_a_pickled_tokenizer_gives_the_ids_that_it_gave():
    tokenizer = pickle.loads((STORED / "python-v1/tokenizer.pickle").read_bytes())
    assert tokenizer.encode(EXPECTED["text"]) == EXPECTED["ids"]


def test_prepare_gives_a_corpus_the_same_names_and_bytes_so_a_rerun_adds_no_copy(xlnet_command, tmp_path):
    corpus, vocabulary = STORED / "runs-v1/data/corpus.txt", STORED / "model-v1/spiece.model"
    xlnet_command("prepare", input_glob=corpus, sp_path=vocabulary, save_dir=tmp_path, seq_len=32)
    assert {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in tmp_path.rglob("train*")
    } == {
        "train-0-0-c8cee92fb7d2-00000.tfrecords": "9b7165496f7b30a7",
        "train-0-0-c8cee92fb7d2.manifest.json": "ad496711e11b5f16",
    }
