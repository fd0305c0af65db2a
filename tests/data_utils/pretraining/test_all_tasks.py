"""All tasks in one call, by this machine's processes or by Beam, leave the folder that tasks run by hand do."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from tests.helpers.corpora import corpus
from tests.helpers.prepared import contents, record_settings
from tests.helpers.pretraining_runs import as_arguments
from tests.helpers.vocabularies import small_vocabulary
from xlnet import InputError, Tokenizer, files
from xlnet.data_utils.pretraining import beam_pipeline
from xlnet.data_utils.pretraining.chunks import CorpusReader
from xlnet.data_utils.pretraining.corpus_tasks import divide_corpus
from xlnet.data_utils.pretraining.corpus_to_records import run
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import publish
from xlnet.data_utils.pretraining.task_records import check_task, write_task
from xlnet.tasks import pretraining

IN_THREADS = {"runner": "DirectRunner", "beam_options": "--direct_running_mode=multi_threading"}


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spiece.model").write_bytes(small_vocabulary())
    Path("corpus").mkdir()
    for seed, documents in enumerate((9, 2, 1)):
        Path(f"corpus/{seed}.txt").write_text(corpus(documents, seed))


def flags_for(save_dir, **flags):
    return {"input_glob": "corpus", "sp_path": "spiece.model", "save_dir": save_dir, "seq_len": 32} | flags


@pytest.fixture
def by_hand(xlnet_command):
    def run_each(num_task=3, **flags):
        for task in range(num_task):
            xlnet_command("prepare", **flags_for("by_hand", task=task, num_task=num_task, **flags))
        return contents(Path("by_hand"))

    return run_each


@pytest.fixture
def tokenizer():
    return Tokenizer(small_vocabulary())


@pytest.fixture
def config(tokenizer):
    settings, short = (
        record_settings(vocab_sha256=tokenizer.sha256),
        {"examples_per_chunk": 20, "chunks_per_shard": 1},
    )
    return PrepareConfig("corpus", "out", settings, num_task=3, cut_files=True, **short)


@pytest.fixture
def reader(config, tokenizer):
    return CorpusReader(config, tokenizer)


def checked_tasks(reader):
    return [check_task(reader, task) for task in divide_corpus(reader.config)]


def whole(config, tokenizer):
    for task in range(config.num_task):
        run(dataclasses.replace(config, save_dir="whole", task=task), tokenizer)
    return contents(Path("whole"))


def test_one_machine_runs_every_task_and_counts_all_of_the_text(xlnet_command, by_hand):
    log = xlnet_command("prepare", **flags_for("out", cut_files=True, num_task=3)).err
    assert contents(Path("out")) == by_hand(cut_files=True)
    in_one_task = xlnet_command("prepare", **flags_for("one")).err
    assert log[log.index("Read ") : log.index("Left over")] in in_one_task
    assert "in 12 documents" in log
    assert "already holds" in xlnet_command("prepare", **flags_for("out", cut_files=True, num_task=3)).err


def test_python_takes_the_flags_as_keywords(by_hand):
    count = pretraining.prepare(
        Path("corpus"), sp_path="spiece.model", save_dir="out", seq_len=32, num_task=2, cut_files=True
    )
    assert contents(Path("out")) == by_hand(2, cut_files=True)
    assert count == pretraining.read("out").example_count
    with pytest.raises(InputError, match="`length` is no setting"):
        pretraining.prepare("corpus", sp_path="spiece.model", save_dir="out", length=32)


def test_a_task_may_be_run_again_and_twice_at_once(config, tokenizer, reader):
    checked, write = checked_tasks(reader), functools.partial(write_task, reader)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        written = list(pool.map(write, [each for each in checked for _ in range(2)]))
    assert written[::2] == written[1::2] == list(map(write, checked))
    with pytest.raises(InputError, match="No records"):
        open_records("out")
    publish(config.folder, written[::2], small_vocabulary())
    assert write(checked[0]).manifest == written[0].manifest  # a straggler
    assert contents(Path("out")) == whole(config, tokenizer)


@pytest.mark.parametrize("ending", ["2-0-*.tfrecords", "1-0-*.manifest.json"])
def test_an_interrupted_run_is_never_read_and_its_rerun_does_what_is_missing(
    config, tokenizer, monkeypatch, ending
):
    rename = files.rename

    def interrupted(partial, path):
        if Path(path).match(f"*{ending}"):
            raise KeyboardInterrupt
        rename(partial, path)

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(files, "rename", interrupted)
        run(config, tokenizer)
    with pytest.raises(InputError, match="has not finished" if "manifest" in ending else "No records"):
        open_records("out")
    done = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/*.tfrecords")}
    run(config, tokenizer)
    assert contents(Path("out")) == whole(config, tokenizer)
    assert done == {path: path.stat().st_mtime_ns for path in done} != {}


def test_a_reader_that_looks_while_the_manifests_are_written_never_gets_only_some(
    config, reader, monkeypatch
):
    written, listdir = [write_task(reader, task) for task in checked_tasks(reader)], files.listdir
    publish(config.folder, written, small_vocabulary())
    midway = [f"{written[0].name}.manifest.json", f"{written[0].name}.unfinished"]
    first_listing = iter([midway])
    monkeypatch.setattr(
        files,
        "listdir",
        lambda folder: next(first_listing, listdir(folder)) if folder == config.folder else [],
    )
    with pytest.raises(InputError, match="has not finished"):
        open_records("out")


def test_a_run_that_is_refused_at_its_end_leaves_the_folder_readable(config, tokenizer):
    settings = dataclasses.replace(config.settings, bi_data=False)
    late = CorpusReader(dataclasses.replace(config, settings=settings), tokenizer)
    written = [write_task(late, task) for task in checked_tasks(late)]
    count = run(config, tokenizer)
    with pytest.raises(InputError, match="was prepared with bi_data"):
        publish(config.folder, written, small_vocabulary())
    assert open_records("out").example_count == count


def test_a_task_whose_duplicate_publishes_meanwhile_ends_well(config, tokenizer, reader, monkeypatch):
    rename = files.rename

    def after_the_duplicate(*paths):
        monkeypatch.setattr(files, "rename", rename)
        run(config, tokenizer)
        rename(*paths)

    monkeypatch.setattr(files, "rename", after_the_duplicate)
    assert write_task(reader, checked_tasks(reader)[0]).manifest.count
    assert contents(Path("out")) == whole(config, tokenizer)


def test_tasks_that_divided_the_corpus_differently_are_not_taken_for_a_whole(xlnet_command):
    assert "--task=0 of 2" in xlnet_command("prepare", **flags_for("out", num_task=2)).err
    log = xlnet_command("prepare", **flags_for("out", num_task=2, task=1, cut_files=True), expect=2).err
    assert "divided into other tasks" in log
    with pytest.raises(InputError, match="only 1 of the 2 tasks"):
        pretraining.read("out")
    assert pretraining.read("out", allow_missing_tasks=True).example_count


def test_an_edited_corpus_is_refused_before_it_is_written(xlnet_command):
    xlnet_command("prepare", **flags_for("out", num_task=3, cut_files=True))
    Path("corpus/3.txt").write_text(corpus(3, seed=3))
    log = xlnet_command("prepare", **flags_for("out", num_task=3, cut_files=True), expect=2).err
    assert "from other text" in log
    assert "Writing records" not in log


def test_python_reads_only_the_training_split_unless_another_is_named():
    counts = {
        split: pretraining.prepare(
            f"corpus/{number}.txt", sp_path="spiece.model", save_dir="out", seq_len=32, split=split
        )
        for number, split in enumerate(("train", "dev"))
    }
    assert pretraining.read("out").example_count == counts["train"]
    assert pretraining.read("out", split=None).example_count == sum(counts.values())


def test_a_pipe_is_refused(xlnet_command):
    os.mkfifo("pipe")
    flags = flags_for("out", input_glob="corpus,pipe", cut_files=True)
    assert "pipe is a pipe" in xlnet_command("prepare", **flags, expect=2).err


def test_a_file_s_name_need_not_be_utf_8(xlnet_command):
    xlnet_command("prepare", **flags_for("usual"))
    Path("corpus/2.txt").rename(os.fsdecode(b"corpus/caf\xe9.txt"))
    xlnet_command("prepare", **flags_for("out"))
    assert contents(Path("out")) == contents(Path("usual"))


def test_the_stored_records_of_a_cut_file_open_whole(caplog):
    records = open_records(Path(__file__).parents[2] / "stored/cut_files-v1")
    assert len(list(records.examples())) == records.example_count == 12
    assert not caplog.text


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"beam_options": "--a=1"}, "needs --runner"),
        ({"runner": "DirectRunner", "task": 0}, "leave out --task"),
        ({"cut_files": True, "task": 0}, "needs --num_task"),
        ({"runner": "DirectRunner"}, "pip install 'xlnet-tf2[beam]'"),
    ],
)
def test_a_conflict_or_a_missing_extra_is_named(xlnet_command, monkeypatch, flags, complaint):
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    assert complaint in xlnet_command("prepare", **flags_for("out", **flags), expect=2).err
    assert not Path("out").exists()


@pytest.mark.slow
class TestOnBeam:
    @pytest.fixture(autouse=True)
    def _needs_beam(self):
        pytest.importorskip("apache_beam")

    def test_the_bytes_are_those_of_the_tasks_by_hand_and_the_counts_are_metrics(
        self, xlnet_command, by_hand, monkeypatch
    ):
        results, run_pipeline = [], beam_pipeline.beam.Pipeline.run

        def run_and_keep(*arguments, **keywords):
            results.append(run_pipeline(*arguments, **keywords))
            return results[-1]

        monkeypatch.setattr(beam_pipeline.beam.Pipeline, "run", run_and_keep)
        Path("corpus/3.txt").write_text("天\n")
        log = xlnet_command("prepare", **flags_for("out", num_task=3, **IN_THREADS)).err
        assert contents(Path("out")) == by_hand()
        wanted = beam_pipeline.beam.metrics.MetricsFilter().with_namespace("xlnet")
        metrics = {
            each.key.metric.name: each.committed for each in results[-1].metrics().query(wanted)["counters"]
        }
        assert (metrics["documents"], metrics["unknown_tokens"]) == (13, 1)
        assert f"Read {metrics['tokens']:,} tokens" in log

    def test_a_bad_line_is_the_usual_error_and_nothing_is_written(self, xlnet_command):
        Path("corpus/9.txt").write_bytes(b"The cat sat.\n\n" * 9000 + b"caf\xe9\n")
        error = xlnet_command(
            "prepare", **flags_for("out", num_task=3, cut_files=True, **IN_THREADS), expect=2
        ).err
        assert error.startswith("error: corpus/9.txt:18001: ")
        assert not contents(Path("out"))

    def test_dataflow_is_not_started_on_local_paths(self, xlnet_command, monkeypatch):
        monkeypatch.setattr(beam_pipeline, "_new_pipeline", lambda *_: pytest.fail("it would be paid for"))
        assert (
            "can't reach out"
            in xlnet_command("prepare", **flags_for("out", runner="DataflowRunner"), expect=2).err
        )

    @pytest.mark.parametrize(
        ("error", "said"), [(None, "being cancelled"), (OSError(), "may still be running")]
    )
    def test_a_dataflow_job_is_named_and_ctrl_c_cancels_it(self, xlnet_command, monkeypatch, error, said):
        job = mock.Mock(spec=["job_id", "wait_until_finish", "cancel"])
        job.job_id.return_value, job.cancel.side_effect = "J7", error
        job.wait_until_finish.side_effect = KeyboardInterrupt
        monkeypatch.setattr("apache_beam.Pipeline.run", lambda _: job)
        flags = flags_for("out", runner="DirectRunner", beam_options="--project=p --region=r")
        log = xlnet_command("prepare", **flags, expect=130).err
        assert "https://console.cloud.google.com/dataflow/jobs/r/J7?project=p" in log
        assert said in log
        job.cancel.assert_called_once()

    def test_an_unknown_runner_is_refused(self, xlnet_command):
        assert "--runner=Rnner" in xlnet_command("prepare", **flags_for("out", runner="Rnner"), expect=2).err

    def test_after_a_worker_process_is_killed_a_rerun_ends_with_the_same_bytes(self, xlnet_command, by_hand):
        Path("corpus/0.txt").write_text(corpus(700))
        flags = flags_for("out", num_task=6, cut_files=True, runner="DirectRunner", workers=2)
        command = [sys.executable, "-m", "xlnet", "prepare", *as_arguments(flags)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                while not list(Path("out").glob("*/*.progress.json")):
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.02)
                workers = beam_workers_of(process.pid)
                assert len(workers) == 2
                os.kill(workers[0], signal.SIGKILL)
                error = process.communicate(timeout=120)[1]
            finally:
                process.kill()
        assert process.returncode == 2, error
        assert "the same command does what is missing" in error
        assert "INFO:apache_beam" not in error  # the workers got the options, and so the log level
        with pytest.raises(InputError, match="No records"):
            open_records("out")
        xlnet_command("prepare", **flags | IN_THREADS)
        assert contents(Path("out")) == by_hand(6, cut_files=True)


def beam_workers_of(pid):
    children = [
        int(child)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child in path.read_text().split()
    ]
    return [worker for child in children for worker in beam_workers_of(child) or [child]]
