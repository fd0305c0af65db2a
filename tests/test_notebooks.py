"""Each notebook runs from top to bottom in a Jupyter kernel, on a tiny model and without its install cell."""

import os
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.helpers import teachers
from tests.helpers.corpora import corpus
from tests.helpers.docs import ROOT
from tests.helpers.tagged_files import write_conll

pytestmark = pytest.mark.slow

BRIEF = {"train_steps": 2, "jit_compile": False}


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")

    def run_notebook(name, **parameters):
        """Returns all that it printed."""
        notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
        [own] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
        assert all(name in own.source for name in parameters)
        own.source += f"\nglobals().update({parameters!r})"
        own.source += "\nget_ipython().system_raise_on_error = True"
        nbclient.execute(notebook, cwd=str(tmp_path), skip_cells_with_tag="install", timeout=300)
        return str([cell.get("outputs") for cell in notebook.cells])

    return run_notebook


def test_classify(run, pretrained, tmp_path):
    for name in ("train", "dev"):
        rows = (f"The {name} cat sat {i}.,{'ab'[i % 2]}\n" for i in range(8))
        (tmp_path / f"{name}.csv").write_text("text,label\n" + "".join(rows))
    assert "<XLNet from my_classifier" in run("classify", MODEL=str(pretrained), SETTINGS=BRIEF)
    assert (tmp_path / "labelled.csv").read_text().startswith("text,label,predicted_label,")


def test_pretrain_on_tpu_goes_on_when_it_is_run_again(run, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "train.txt").write_text(corpus(100))
    (tmp_path / "dev.txt").write_text(corpus(4, seed=1))
    data = {"CORPUS": "train*.txt", "HELD_OUT": "dev.txt", "VOCAB_SIZE": 200, "SEQ_LEN": 32}
    data["FLAGS"] = (
        "--d_model=16 --n_layer=1 --learning_rate=0.01 --train_batch_size=4 --train_steps=2 --nodo_eval"
    )
    run("pretrain_on_tpu", **data)
    (tmp_path / "my_model/weights.safetensors").unlink()
    assert "Resuming from step 2" in run("pretrain_on_tpu", **data)
    assert (tmp_path / "my_model/weights.safetensors").exists()


def test_new_language(run, tmp_path):
    teacher = teachers.write_teacher(tmp_path / "teacher", num_hidden_layers=1)
    (tmp_path / "corpus").mkdir()
    teachers.write_corpus(tmp_path / "corpus/a.txt")
    write_conll(tmp_path / "train.conll")
    run("new_language", TEACHER=str(teacher), DEV="train.conll", TEXT="the cat", SETTINGS=BRIEF)
    assert (tmp_path / "my_tagger/eval_results.json").exists()
