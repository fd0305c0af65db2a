"""The package as editors, installers and importing programs meet it."""

import os
import subprocess
import sys
import zipfile

import jedi
import pytest

from tests.helpers.corpora import corpus
from tests.helpers.docs import ROOT

# The text that a reader clicks at the end of, and the definition at which they arrive.
STEPS = [
    ("pretraining.Task", "PretrainingTask"),
    ("outputs = self.model", "LanguageModel"),
    ("outputs = self.backbone", "XLNet"),
    ("streams = block", "TwoStreamBlock"),
    ("attended = self.attention", "RelativeAttention"),
    ("self.attend", "attend"),
]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_go_to_definition_leads_from_the_script_to_the_attention_score():
    path, project = ROOT / "run_pretrain.py", jedi.Project(ROOT)
    for text, expected in STEPS:
        source = path.read_text()
        before = source[: source.index(text) + len(text)].split("\n")
        script = jedi.Script(source, path=path, project=project, environment=jedi.InterpreterEnvironment())
        (found,) = script.infer(len(before), len(before[-1]))
        assert found.name == expected
        path = found.module_path
    assert path.resolve() == ROOT / "modeling/attention.py"


@pytest.mark.slow
def test_importing_any_module_changes_nothing_in_the_process():
    code = """if True:
        import gc, importlib, logging, os, pkgutil, signal, sys, warnings
        import keras, tensorflow as tf

        def state():
            loggers = [(log.level, log.handlers[:]) for log in map(logging.getLogger, ("", "xlnet", "tensorflow"))]
            signals = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
            return dict(os.environ), gc.get_threshold(), loggers, signals, list(sys.path), sys.stderr, os.fstat(2)[:3]

        before = state()
        import xlnet
        for module in pkgutil.walk_packages(xlnet.__path__, "xlnet."):
            if "jax" not in module.name or importlib.util.find_spec("jax"):
                importlib.import_module(module.name)
        assert state() == before
        cpu = tf.config.list_physical_devices("CPU")[0]  # this fails once TensorFlow has run an op
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    """
    clean = {
        name: value for name, value in os.environ.items() if not name.startswith(("TF_", "XLA_", "KERAS"))
    }
    python("-c", code, env=clean)


def test_the_installed_project_exposes_nothing_but_xlnet(tmp_path):
    names = ["xlnet", "modeling", "data_utils", "benchmarks", "run_pretrain", "docs"]
    code = f"import importlib.util; print(*filter(importlib.util.find_spec, {names}))"
    assert python("-I", "-c", code, cwd=tmp_path).split() == ["xlnet"]


@pytest.mark.slow
def test_the_quickstart_runs_outside_the_checkout_from_a_wheel_built_from_the_sdist(tmp_path):
    python("-m", "build", "--no-isolation", f"--outdir={tmp_path}", ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["xlnet", "xlnet_tf2"]
    assert (site / "xlnet/py.typed").exists()
    assert (site / "xlnet/recipes/paper/race.flags").exists()
    (tmp_path / "text.txt").write_text(corpus(80, seed=0))
    code = f"import xlnet.main; assert xlnet.__path__ == [{str(site / 'xlnet')!r}]; xlnet.main.main()"
    flags = ["--corpus=*.txt", "--train_steps=4"]
    shown = python("-c", code, "quickstart", *flags, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    commands = [line.split()[2] for line in shown.splitlines() if line.startswith("$ xlnet")]
    assert commands == ["tokenizer", "prepare", "prepare", "inspect", "pretrain", "fill"]
    assert "unigram baseline" in shown
    assert "\tprobability\t" in shown
