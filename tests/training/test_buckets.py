"""Stores that fail for a while, grant permissions one by one, and rename by copying."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.jobs import job_flags, results_of
from tests.helpers.models import tiny_config
from tests.helpers.record_folders import write_records
from tests.helpers.trained_models import write_trained
from xlnet import files, json_files, tf_checkpoints
from xlnet.data_utils.finetuning.cache import cached_features
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.pretraining import batches
from xlnet.data_utils.pretraining.batches import evaluation_batches
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.pretraining.record_writer import RecordWriter
from xlnet.errors import AccessError, InputError
from xlnet.inference import staging
from xlnet.modeling.checkpoints.native import WEIGHTS_FILE, ModelDescription, write_model
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.training import guards
from xlnet.training.best_model import SCORE_FILE, BestModel
from xlnet.training.checkpoints import Checkpoints
from xlnet.training.config import RunConfig

gfile = tf.io.gfile
DENIED = tf.errors.PermissionDeniedError(None, None, "403 Forbidden")
UNAVAILABLE = tf.errors.UnavailableError(None, None, "503 Service Unavailable")
# What TensorFlow's checkpoint reader makes of a failed read, and of a failed listing.
BLURRED = [
    tf.errors.OpError(None, None, "503 Service Unavailable", tf.errors.UNKNOWN),
    tf.errors.NotFoundError(None, None, "Failed to find any matching files for it"),
    tf.errors.DataLossError(None, None, "Unable to open table file: 503. Perhaps the file is corrupt"),
]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(files, "RETRY_SECONDS", (0,) * len(files.RETRY_SECONDS))


@pytest.fixture
def bucket(tmp_path):
    return f"ram://buckets{tmp_path}/folder"


@pytest.fixture
def fail(monkeypatch):
    """Makes a function raise `error`, `times` times, when its first argument holds `at`."""

    def inject(owner, name, error, *, at="", times=float("inf")):
        real, calls = getattr(owner, name), itertools.count()

        def failing(first, *arguments, **options):
            if at in str(getattr(first, "name", first)) and next(calls) < times:
                raise error
            return real(first, *arguments, **options)

        monkeypatch.setattr(owner, name, failing)

    return inject


def contents(folder):
    return {name: files.read_bytes(f"{folder}/{name}") for name in files.listdir(folder)}


def two_checkpoints(folder):
    variable = tf.Variable(np.zeros(100))
    state = types.SimpleNamespace(gather=dict, scatter=len, can_be_saved=True)
    checkpoints = Checkpoints(RunConfig(model_dir=str(folder)), {"weights/w": variable}, state, {})
    for step in (1, 2):
        variable.assign_add(np.ones(100))
        checkpoints.save(step, {})
    return checkpoints


@pytest.mark.parametrize("error", BLURRED, ids=lambda error: type(error).__name__)
def test_a_read_error_never_costs_a_checkpoint(bucket, fail, error):
    checkpoints = two_checkpoints(bucket)
    before = contents(bucket)
    fail(tf.compat.v1.train, "NewCheckpointReader", error, at="ckpt-2", times=3)
    assert checkpoints.restore() == (2, {})
    fail(tf.compat.v1.train, "NewCheckpointReader", error, at="ckpt-2")
    with pytest.raises(InputError, match=f"ckpt-2 can't be read: {error.message}"):
        checkpoints.restore()
    assert contents(bucket) == before


def test_a_listing_that_fails_in_silence_is_read_again(bucket, monkeypatch):
    checkpoints, reader = two_checkpoints(bucket), tf.compat.v1.train.NewCheckpointReader
    failed = [types.SimpleNamespace(get_variable_to_shape_map=dict)]
    monkeypatch.setattr(
        tf.compat.v1.train, "NewCheckpointReader", lambda prefix: failed.pop() if failed else reader(prefix)
    )
    assert checkpoints.restore() == (2, {})


@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_failed_checksum_or_a_short_file_is_damage(bucket, part, damage):
    checkpoints = two_checkpoints(bucket)
    content = files.read_bytes(path := f"{bucket}/model.ckpt-2.{part}")
    changed = {"cut": content[:-9], "flipped": content[:60] + b"?!" + content[62:], "empty": b""}
    files.write_bytes(path, changed[damage])
    assert checkpoints.restore() == (1, {})
    assert list(tf_checkpoints.numbered(bucket)) == [1]


@pytest.mark.parametrize(
    ("part", "complaint"), [("index", "index is a folder"), ("data-00000-of-00001", r"data-\* is missing")]
)
def test_an_unreadable_index_or_a_missing_data_file_is_no_damage(tmp_path, part, complaint):
    checkpoints = two_checkpoints(tmp_path)
    (path := tmp_path / f"model.ckpt-2.{part}").unlink()
    if part == "index":
        path.mkdir()
    before = sorted(tmp_path.iterdir())
    with pytest.raises(InputError, match=complaint):
        checkpoints.restore()
    assert sorted(tmp_path.iterdir()) == before


def test_a_checkpoint_that_may_not_be_read_names_the_permission(bucket, fail):
    checkpoints = two_checkpoints(bucket)
    fail(tf.compat.v1.train, "NewCheckpointReader", BLURRED[0], at="ckpt-2")
    fail(gfile.GFile, "read", DENIED, at="ckpt-2.data")
    with pytest.raises(InputError, match=r"ckpt-2\.data-\S+ can't be read: 403.*permission to read"):
        checkpoints.restore()


@pytest.mark.parametrize("name", [".tfrecord", ".json"])
def test_features_are_not_made_again_for_a_read_error(bucket, fail, name):
    def cached(features):
        return cached_features(f"{bucket}/train.tfrecord", features, {}, is_shuffled=True, overwrite=False)

    made, unread = cached([{"token_ids": [1]}]), iter(pytest.fail, None)
    fail(gfile.GFile, "read", UNAVAILABLE, at=name, times=2)
    assert cached(unread) == made
    fail(gfile.GFile, "read", UNAVAILABLE, at=name)
    with pytest.raises(InputError, match="can't be read: 503"):
        cached(unread)


def test_a_disk_s_transient_error_is_retried(tmp_path, fail):
    files.write_bytes(path := f"{tmp_path}/file", b"a")
    fail(files, "open_file", OSError(errno.EIO, "Input/output error"), times=3)
    assert files.read_bytes(path) == b"a"
    fail(files, "open_file", PermissionError(errno.EACCES, "Permission denied"), times=1)
    with pytest.raises(AccessError, match="permission to read"):
        files.read_bytes(path)


def test_text_that_may_not_be_read_is_not_called_damaged(bucket, fail):
    files.write_bytes(path := f"{bucket}/text", b"a")
    fail(gfile.GFile, "read", DENIED)
    with pytest.raises(AccessError, match="permission to read"):
        list(read_lines(path))


def test_prepare_does_not_start_again_for_a_read_error(bucket, fail):
    fail(gfile, "exists", UNAVAILABLE)
    with pytest.raises(InputError, match="can't be read: 503"):
        RecordWriter(bucket, "train").recover()


def test_records_that_may_not_be_read_are_not_called_corrupt(tmp_path):
    write_records(tmp_path, [2, 2])
    records = open_records([str(tmp_path)])
    os.remove(records.shards[0].name)
    os.mkdir(records.shards[0].name)
    with pytest.raises(InputError, match=r"tfrecords can't be read: .*Is a directory"):
        list(records.examples())


@pytest.mark.parametrize(
    ("owner", "name", "action"),
    [
        (gfile, "exists", "read"),
        (gfile, "stat", "read"),
        (gfile, "listdir", "list"),
        (gfile, "makedirs", "write"),
        (gfile.GFile, "write", "write"),
        (gfile.GFile, "read", "read"),
        (gfile, "remove", "delete"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_permission_is_named_before_training(
    xlnet_command, tmp_path, bucket, fail, owner, name, action
):
    write_records(tmp_path, [4, 4])
    fail(owner, name, DENIED, at=bucket)
    sizes = {"n_layer": 1, "d_model": 4, "n_head": 1, "d_head": 4, "d_inner": 4, "train_batch_size": 2}
    log = xlnet_command("pretrain", record_info_dir=tmp_path, model_dir=bucket, expect=2, **sizes).err
    assert f"error: {bucket}" in log
    assert f"403 Forbidden. Give this account permission to {action} there." in log
    assert "Global batch" not in log


@pytest.mark.parametrize("name", ["exists", "stat", "listdir"])
@pytest.mark.parametrize(
    "arguments",
    [
        "embed --text=a --model={}",
        "convert --input={0} --output={0}",
        "inspect {}",
        "tokenizer --input_glob={0} --output={0}/out",
    ],
)
def test_other_commands_name_a_missing_permission(xlnet_command, bucket, fail, arguments, name):
    files.write_bytes(f"{bucket}/file", b"a")
    fail(gfile, name, DENIED, at=bucket)
    log = xlnet_command(*arguments.format(bucket).split(), expect=2).err
    assert f"error: {bucket}" in log
    assert "Give this account permission to" in log


def test_a_folder_in_cloud_storage_is_made_without_a_look_at_the_bucket(monkeypatch):
    store = mock.Mock(spec=["mkdir", "exists", "stat"])
    monkeypatch.setattr(files, "gfile", store)
    files.make_folder("gs://bucket/run")
    store.mkdir.assert_called_once_with("gs://bucket/run")
    assert {call.args for call in store.mock_calls} == {("gs://bucket/run",)}


@pytest.mark.parametrize(("stated", "used"), [({}, "4"), ({"GCS_READ_CACHE_BLOCK_SIZE_MB": "16"}, "16")])
def test_a_command_asks_for_small_blocks_before_tensorflow_loads(stated, used):
    program = (
        "import os, sys; from xlnet.cli import process; process.prepare({}); "
        "print(os.environ['GCS_READ_CACHE_BLOCK_SIZE_MB'], 'tensorflow' in sys.modules)"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GCS_")} | stated
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == [used, "False"]


def test_a_program_that_loaded_tensorflow_first_is_told_of_the_block_size(monkeypatch, caplog):
    monkeypatch.delenv("GCS_READ_CACHE_BLOCK_SIZE_MB", raising=False)
    monkeypatch.setattr(batches, "_Streams", mock.Mock(side_effect=Killed))  # so nothing is opened
    records = types.SimpleNamespace(shards=[types.SimpleNamespace(name="gs://bucket/shard")])
    with pytest.raises(Killed):
        batches.training_batches(records, batch_size=2, slots=range(2), start_step=0, seed=0)
    assert "Set GCS_READ_CACHE_BLOCK_SIZE_MB=4" in caplog.text


def test_a_local_folder_that_may_not_be_entered_is_not_taken_for_empty(tmp_path, fail):
    fail(os, "stat", PermissionError(13, "Permission denied"), at=WEIGHTS_FILE)
    with pytest.raises(InputError, match=r"weights\.safetensors can't be read: Permission denied"):
        open_model(str(tmp_path))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut", "is cut short: it has 2 of its 4 records"),
        ("flipped", "is damaged .corrupted record at 0"),
        ("missing", "does not exist"),
        ("unreadable", "can't be read: .*Is a directory"),
        ("passing", "failed, but the file is whole"),
    ],
)
def test_a_failed_shard_is_named_with_its_cause(tmp_path, fault, cause):
    write_records(folder := tmp_path / "José's", [4], bi_data=False)
    records = open_records([str(folder)])
    content = (path := Path(records.shards[0].name)).read_bytes()
    path.unlink()
    if fault in ("cut", "flipped"):
        path.write_bytes(content[: len(content) // 2] if fault == "cut" else b"?" + content[1:])
    elif fault == "unreadable":
        path.mkdir()

    def read():
        try:
            list(evaluation_batches(records, batch_size=1, slots=range(1)))
        finally:
            if fault == "passing":
                path.write_bytes(content)

    with pytest.raises(InputError, match=f"{path} {cause}"), guards.explained_failures():
        read()


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(moment):
    """Renames copy and delete, as in a bucket. From the `moment`th change on none happens, not even tidying."""
    changes, kills = itertools.count(), []

    def mortal(change):
        def call(*arguments, **options):
            if next(changes) >= moment:
                kills.append(change)
                raise Killed
            return change(*arguments, **options)

        return call

    def rename(old, new, overwrite):
        assert not gfile.isdir(old)
        gfile.copy(old, new, overwrite)
        gfile.remove(old)

    def rmtree(folder, remove_empty=gfile.rmtree):
        for name in gfile.listdir(folder):
            gfile.remove(f"{folder}/{name}")
        remove_empty(folder)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for owner, name in [(gfile, "copy"), (gfile, "remove"), (gfile, "makedirs"), (gfile.GFile, "write")]:
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        patch.setattr(files, "is_remote", lambda path: True)  # a folder on disk then goes through gfile too
        patch.setattr(gfile, "rename", rename)
        patch.setattr(gfile, "rmtree", rmtree)
        yield kills


def save_model(folder, step):
    description = ModelDescription(tiny_config(), vocabulary=bytes([step]), step=step)
    write_model(folder, description, {"w": np.full(100, step, "float32")})


def step_of_whole_model(folder):
    stored = open_model(folder)
    assert stored.read_weights()["w"][0] == stored.step == stored.description.vocabulary[0]
    return stored.step


def test_a_kill_never_mixes_the_files_of_two_models(tmp_path):
    seen = []
    for moment in itertools.count():
        save_model(folder := str(tmp_path / str(moment)), 1)
        with killed_at(moment) as kills:
            save_model(folder, 2)
        try:
            seen.append(step_of_whole_model(folder))
        except InputError as error:
            seen.append("holds no model" in str(error) and "none")
        save_model(folder, 2)
        assert step_of_whole_model(folder) == 2
        if not kills:
            break
    assert [outcome for outcome, _ in itertools.groupby(seen)] == [1, "none", 2]


def test_a_kill_never_mixes_or_loses_the_best_model(tmp_path):
    def consider(folder, step):
        BestModel(
            types.SimpleNamespace(save=save_model, weights={}), str(folder), RunConfig().connect()
        ).offer(step, {"score": step}, "score", 1)

    def whole_best(folder):
        step = step_of_whole_model(str(folder))
        assert json.loads((folder / SCORE_FILE).read_text()) == results_of(folder) | {"data": {}}
        assert results_of(folder) == {"score": step, "global_step": step}
        return step

    seen = []
    for moment in itertools.count():
        folder = tmp_path / str(moment)
        consider(folder, 2)
        with killed_at(moment) as kills:
            consider(folder, 3)
        try:
            seen.append(whole_best(folder / "best"))
        except InputError as error:
            seen.append("holds no model" in str(error) and "none")
        consider(folder, 1)  # the rerun may begin at an earlier checkpoint
        assert whole_best(folder / "best") >= (2 if seen[-1] == 2 else 3)
        consider(folder, 3)
        assert whole_best(folder / "best") == 3
        assert os.listdir(folder) == ["best"]
        assert len(os.listdir(folder / "best")) == 5
        if not kills:
            break
    assert [outcome for outcome, _ in itertools.groupby(seen)] == [2, "none", 3]


@pytest.mark.eager
def test_the_rerun_keeps_the_best_model_of_a_run_killed_in_its_last_evaluation(xlnet_command, tmp_path, fail):
    flags = job_flags("classifier", tmp_path) | {
        "train_steps": 1,
        "eval_steps": 5,
        "model_dir": tmp_path / "m",
    }
    fail(BestModel, "offer", KeyboardInterrupt, times=1)
    xlnet_command("classifier", expect=130, **flags)
    assert "Resuming from step 1" in xlnet_command("classifier", **flags).err
    assert open_model(str(tmp_path / "m/best")).step == 1


def test_an_export_reaches_a_bucket(tmp_path, bucket):
    xlnet.load(write_trained("pretraining", tmp_path)).export(bucket, raw_text=False)
    assert "ids" in tf.saved_model.load(bucket).signatures
    assert json_files.read(f"{bucket}/assets.extra/config.json")["step"] == 1
    with pytest.raises(InputError, match="isn't an empty folder"):
        staging.check_destination(bucket)


def test_a_killed_export_is_whole_or_does_not_load_and_the_rerun_repairs_it(tmp_path, bucket):
    def export(folder):
        staging.check_destination(folder)
        with staging.staged_export(folder) as partial:
            shutil.copytree(tmp_path, partial, dirs_exist_ok=True)

    def loads(folder):
        try:
            assert tf.saved_model.load(folder).weight.numpy() == 7
        except OSError as error:
            return "SavedModel file does not exist" in str(error) and "none"
        return json_files.read(f"{folder}/assets.extra/config.json")

    tf.saved_model.save(tf.train.Checkpoint(weight=tf.Variable(7)), str(tmp_path))
    json_files.write(f"{tmp_path}/assets.extra/config.json", "whole")
    seen = []
    for moment in itertools.count():
        with killed_at(moment) as kills:
            export(folder := f"{bucket}/{moment:03}")
        seen.append(loads(folder))
        if not kills:
            break
        export(folder)
        assert loads(folder) == "whole"
        assert staging.UNFINISHED_FILE not in files.listdir(folder)
    assert [outcome for outcome, _ in itertools.groupby(seen)] == ["none", "whole"]
