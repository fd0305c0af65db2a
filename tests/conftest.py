import contextlib
import dataclasses
import gc
import logging
import os
from pathlib import Path

import hypothesis
import pytest
import xdist

from tests.helpers import shortcuts
from xlnet import backends, main
from xlnet.cli import process

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_COMPILATION_CACHE_DIR"] = ""  # no test reads or fills the user's own

hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

SLOWEST = (
    "agreement",
    "lowering",
    "tpu",
    "replicas",
    "docs",
    "notebooks",
    "new_york",
    "defaults",
    "recipes",
    "run_classifier",
    "python_api",
    "long_runs",
    "long_text",
    "warmstart",
    "kills",
    "onnx",
    "reference",
    "run_pretrain",
)


def pytest_sessionstart(session):
    if xdist.is_xdist_controller(session):
        return  # it runs no test, so it needn't wait for TensorFlow
    process.prepare({"backend": None})
    import tensorflow as tf

    shortcuts.trace_without_stacks()
    shortcuts.end_iterators_at_once()
    # Virtual devices must be made before TensorFlow first runs anything. Tests ask for them by count.
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
    )


def pytest_collection_modifyitems(items):
    """Keeps the tests of Keras's backend. Slow files go first, so that no process is left alone with one at the end."""
    if backends.keras_backend() == "jax":
        items[:] = [
            item for item in items if {"jax", "both_engines"} & {mark.name for mark in item.iter_markers()}
        ]
    else:
        items[:] = [item for item in items if not item.get_closest_marker("jax")]
    places = {f"test_{name}": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))
    gc.freeze()  # the modules stay to the end, so no collection needs to walk them


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which can't be part of the repository."""
    folder = Path(os.environ.get("XLNET_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"needs the third-party data in {folder} (or set XLNET_SHARED)")
    return folder


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    from tests.helpers.finetuning_runs import write_pretrained  # loads TensorFlow

    return write_pretrained(tmp_path_factory.mktemp("pretrained"))


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def xlnet_command(capsys):
    """Runs `xlnet COMMAND ...` in this process: xlnet_command("prepare", seq_len=32, expect=2)."""

    def run(*arguments, expect=0, **flags):
        capsys.readouterr()
        status = main.run([*map(str, arguments), *(f"--{name}={value}" for name, value in flags.items())])
        outcome = Outcome(status, *capsys.readouterr())
        assert status == expect, outcome.err
        return outcome

    return run


@pytest.fixture(autouse=True)
def _logs_reach_caplog():
    """A command takes over the package's logger, so each test starts by handing it back."""
    logger = logging.getLogger("xlnet")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)


@pytest.fixture(autouse=True)
def _eager_if_marked(request):
    """A module's own fixtures are set up before this one, so they still run as graphs."""
    with shortcuts.eagerly() if request.node.get_closest_marker("eager") else contextlib.nullcontext():
        yield
