"""A made-up card and driver, under TensorFlow's own settings."""

import os

import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import xlnet
from tests.helpers.finetuning_runs import write_pretrained
from xlnet import backends, engines
from xlnet.engines.config import DeviceConfig
from xlnet.engines.tensorflow import devices

CARDS = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(2)]
ADVICE = "pip install 'xlnet-tf2[cuda]'"


@pytest.fixture(autouse=True)
def _nothing_chosen(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH"):
        monkeypatch.delenv(name, raising=False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives this machine a driver, and TensorFlow's settings a fresh start with these cards."""

    def install(cards):
        (tmp_path / "driver").touch()
        monkeypatch.setattr(backends, "NVIDIA_DRIVER_FILES", [tmp_path / "driver"])
        fresh = context.Context()
        fresh._physical_devices = [*tf.config.list_physical_devices("CPU"), *cards]
        fresh._visible_device_list = list(fresh._physical_devices)
        fresh._memory_growth_map = dict.fromkeys(cards)
        for name in (
            "list_physical_devices",
            "get_visible_devices",
            "set_visible_devices",
            "get_memory_growth",
            "set_memory_growth",
            "get_logical_device_configuration",
            "set_logical_device_configuration",
        ):
            monkeypatch.setattr(context.context(), name, getattr(fresh, name))
        return fresh

    return install


def growth():
    return [tf.config.experimental.get_memory_growth(card) for card in CARDS]


@pytest.mark.parametrize(("visible", "warns"), [("0,1", True), ("GPU-8f", True), ("", False), ("-1", False)])
def test_an_unseen_gpu_is_reported_unless_it_was_hidden(machine, monkeypatch, caplog, visible, warns):
    machine([])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    engines.connect_one()
    assert (ADVICE in caplog.text) == warns


def test_no_warning_comes_with_a_gpu_or_without_a_driver(machine, monkeypatch, caplog):
    machine(CARDS)
    engines.connect_one()
    machine([])
    monkeypatch.setattr(backends, "NVIDIA_DRIVER_FILES", [])
    engines.connect_one()
    assert not caplog.text


@pytest.mark.parametrize("command", ["pretrain", "classifier", "embed"])
def test_commands_warn_and_take_the_flag_for_tf32(machine, xlnet_command, tmp_path, command):
    """The devices are set up before the missing model is noticed."""
    machine([])
    missing = tmp_path / "missing"
    flags = {"model": missing, "text": "a"} if command == "embed" else {"do_eval": True, "model_dir": missing}
    flags |= {"task_name": "rte", "data_dir": tmp_path} if command == "classifier" else {}
    assert xlnet_command(command, expect=2, **flags).err.count(ADVICE) == 1
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    xlnet_command(command, "--notf32", expect=2, **flags)
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_load_warns_and_leaves_tf32_as_the_program_set_it(machine, tmp_path, caplog):
    folder = write_pretrained(tmp_path / "model")
    machine([])
    tf.config.experimental.enable_tensor_float_32_execution(False)
    xlnet.load(folder)
    assert ADVICE in caplog.text
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_memory_grows_on_every_card(machine):
    machine(CARDS)
    engines.connect(DeviceConfig(dry_run=True))
    assert growth() == [True, True]


def test_memory_grows_under_a_command_without_a_model(machine, xlnet_command, tmp_path):
    machine(CARDS)
    xlnet_command("inspect", tmp_path, expect=2)
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


@pytest.mark.parametrize("choice", ["variable", "no growth", "limit", "started"])
def test_the_users_choice_of_memory_stands(machine, monkeypatch, choice):
    settings = machine(CARDS)
    if choice == "variable":
        monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    elif choice == "no growth":
        tf.config.experimental.set_memory_growth(CARDS[1], False)
    elif choice == "limit":
        tf.config.set_logical_device_configuration(CARDS[1], [tf.config.LogicalDeviceConfiguration(1024)])
    else:
        monkeypatch.setattr(settings, "_context_handle", object())
    engines.connect_one()
    assert not any(growth())


@pytest.fixture
def worker(monkeypatch):
    """Returns the options that a worker's strategy is made with. No cluster is joined."""
    monkeypatch.setenv("TF_CONFIG", "{}")
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda **options: options)
    return lambda kind, **options: devices._strategy(DeviceConfig(**options), kind)["communication_options"]


@pytest.mark.parametrize(("count", "cards"), [(None, CARDS), (1, CARDS[:1])])
def test_a_worker_reduces_with_nccl_on_the_gpus_that_it_is_told_to_use(machine, worker, count, cards):
    machine(CARDS)
    assert worker("GPU", num_core_per_host=count).implementation.name == "NCCL"
    assert tf.config.get_visible_devices("GPU") == cards


@pytest.mark.parametrize(("kind", "started"), [("GPU", False), ("CPU", False), ("GPU", True)])
def test_a_worker_refuses_a_number_of_devices_that_it_cannot_have(
    machine, worker, monkeypatch, kind, started
):
    monkeypatch.setattr(machine(CARDS), "_context_handle", object() if started else None)
    with pytest.raises(xlnet.InputError, match="`num_core_per_host"):
        worker(kind, num_core_per_host=1 if started else 3)
