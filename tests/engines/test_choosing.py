"""Which engine a command takes, on made-up machines, and what it says when an accelerator stays idle."""

import json
import os
import subprocess
import sys

import pytest

import xlnet
from tests.helpers.jobs import job_flags
from tests.helpers.linear_task import LinearTask
from tests.helpers.pretraining_runs import as_arguments
from xlnet import backends, run_classifier

pytest.importorskip("jax")

PCI_IDS = {"tpu": ("0x1ae0", "0x0063"), "network card": ("0x1ae0", "0x0042")}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes up a machine with this hardware and these packages, in a process that hasn't imported Keras yet."""

    def make(*parts, **environment):
        for part in parts:
            if part in PCI_IDS:
                (device := tmp_path / "pci" / part).mkdir(parents=True)
                for name, number in zip(("vendor", "device"), PCI_IDS[part], strict=True):
                    (device / name).write_text(f"{number}\n")
            elif part == "gpu":
                monkeypatch.setattr(backends, "NVIDIA_DRIVER_FILES", [tmp_path])
            else:
                (package := tmp_path / f"{part.replace('-', '_')}-1.dist-info").mkdir()
                (package / "METADATA").write_text(f"Name: {part}\nVersion: 1\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(backends, "PCI_DEVICES", tmp_path / "pci")
        monkeypatch.setattr(os, "environ", {"KERAS_HOME": str(tmp_path), **environment})
        monkeypatch.delitem(sys.modules, "keras")

    return make


@pytest.mark.parametrize(
    ("parts", "environment", "flags", "expected"),
    [
        ((), {}, "", "tensorflow"),
        ((), {}, "--model_dir=x --backend JAX", "jax"),
        ((), {"KERAS_BACKEND": "jax"}, "", "jax"),
        ((), {"KERAS_BACKEND": "jax"}, "--backend=tensorflow", "tensorflow"),
        ((), {"KERAS_BACKEND": "torch"}, "", "tensorflow"),
        (("tpu", "libtpu"), {"KERAS_BACKEND": "tensorflow", "TPU_NAME": "mine"}, "--use_tpu", "jax"),
        (("tpu", "libtpu"), {}, "--use_tpu --nouse_tpu", "tensorflow"),
        (("tpu", "libtpu"), {}, "--use_tpu --backend=tensorflow", "tensorflow"),
        (("tpu", "libtpu", "tensorflow-tpu"), {}, "--use_tpu", "tensorflow"),
        (("network card", "libtpu"), {}, "--use_tpu --tpu=far-away", "tensorflow"),
    ],
)
def test_the_flag_comes_first_then_a_tpu_that_only_jax_has_then_keras(
    machine, parts, environment, flags, expected
):
    machine(*parts, **environment)
    run_classifier.COMMAND.parse(flags.split())
    assert os.environ["KERAS_BACKEND"] == expected


def test_keras_settings_file_and_a_flagfile_count(machine, tmp_path):
    machine()
    (tmp_path / "keras.json").write_text(json.dumps({"backend": "jax"}))
    assert backends.keras_backend() == "jax"
    (tmp_path / "my.flags").write_text("--train_steps=3\n--backend=tensorflow\n")
    run_classifier.COMMAND.parse([f"--flagfile={tmp_path}/my.flags"])
    assert backends.keras_backend() == "tensorflow"


def test_without_jax_the_install_command_is_given(machine, monkeypatch, capsys):
    machine(KERAS_BACKEND="jax")
    monkeypatch.setitem(sys.modules, "jax", None)
    assert run_classifier.COMMAND.run([]) == 2
    assert "pip install 'xlnet-tf2[jax]'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parts", "environment", "advice"),
    [
        (("gpu", "jax-cuda12-plugin"), {}, "`backend=jax` would use the GPU"),
        (("gpu",), {"KERAS_BACKEND": "jax"}, "`backend=tensorflow` would use the GPU"),
        (("tpu", "libtpu"), {}, "`backend=jax` and, to train, `use_tpu`."),
        (("tpu",), {}, "pip install 'jax[tpu]'"),
        (("tpu", "libtpu", "tensorflow-tpu"), {"KERAS_BACKEND": "jax"}, "`backend=tensorflow`"),
        (("gpu",), {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}, None),
        (("network card",), {}, None),
    ],
)
def test_work_on_the_cpu_names_the_engine_that_could_use_the_accelerator(
    machine, caplog, parts, environment, advice
):
    machine(*parts, **environment)
    backends.warn_of_idle_accelerators(tensorflow_gpus=lambda: ["GPU:0"])
    assert advice in caplog.text if advice else not caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"backend": "jax"}, "KERAS_BACKEND=jax before"), ({"shard_state": True}, "`backend=jax`")],
)
def test_what_tensorflow_can_not_do_is_refused(settings, message):
    with pytest.raises(xlnet.InputError, match=message):
        xlnet.Estimator(LinearTask(), xlnet.RunConfig(**settings))


@pytest.mark.jax
@pytest.mark.slow
def test_a_script_takes_jax_by_its_flag_and_keeps_its_programs_in_the_users_cache(tmp_path):
    flags = job_flags("pretrain", tmp_path) | {
        "model_dir": tmp_path / "model",
        "do_eval": False,
        "backend": "jax",
    }
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("JAX_COMPILATION_CACHE_DIR", "XLA_FLAGS")
    }
    environment |= {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "JAX_NUM_CPU_DEVICES": "2",
        "KERAS_BACKEND": "tensorflow",
    }
    environment |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command = [sys.executable, "run_pretrain.py", *as_arguments(flags)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2 examples a replica on 2 CPU" in done.stderr
    assert (cache := tmp_path / "cache/xlnet-tf2/jax").stat().st_mode & 0o077 == 0
    assert list(cache.glob("jit__pure-*"))


@pytest.mark.jax
@pytest.mark.slow
def test_steps_need_no_tensorflow_and_give_the_releases_numbers():
    """This is the check of `make bench-gpu`, without the packages that a GPU machine may lack."""
    lacking = ["tensorflow", "msgspec", "sentencepiece", "sklearn", "pyarrow"]
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({lacking}))\n"
    code += "runpy.run_module('reference_check', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd="benchmarks/steps", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("within") == 5
