import dataclasses
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import shortcuts
from tests.helpers.corpora import corpus
from tests.helpers.prepared import contents, plain_parse, read_examples, read_spans, record_settings
from tests.helpers.vocabularies import small_vocabulary
from xlnet import files
from xlnet.data_utils.pretraining import chunks, corpus_to_records
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.symbols import CLS_ID, EOD_ID, SEP_ID

TEXTS = [corpus(documents=2, seed=seed) for seed in range(8)]


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer(small_vocabulary())


@pytest.fixture
def config(tmp_path, tokenizer, monkeypatch):
    """Eight files, with line batches, chunks and shards so short that each has many boundaries."""
    monkeypatch.setattr(chunks, "LINE_BATCH_CHARACTERS", 700)
    for number, text in enumerate(TEXTS):
        (tmp_path / f"{number}.txt").write_text(text)
    settings = record_settings(vocab_sha256=tokenizer.sha256)
    return PrepareConfig(
        f"{tmp_path}/*.txt", f"{tmp_path}/out", settings, examples_per_chunk=10, chunks_per_shard=4
    )


@pytest.fixture
def run(config, tokenizer, tmp_path):
    def run(name="out", **changes):
        corpus_to_records.run(
            dataclasses.replace(config, save_dir=str(tmp_path / name), **changes), tokenizer
        )
        return tmp_path / name

    return run


def stream_of(texts, tokenizer):
    lines = "".join(texts).splitlines()
    return [index for line in lines for index in (tokenizer.encode(line) if line else [EOD_ID])]


def reused(examples):
    return [index for example in examples for index in example["token_ids"][:16]]


def assert_holds(folder, texts, tokenizer):
    stream = stream_of(texts, tokenizer)
    forward = reused(e for span, examples in read_spans(folder) if not span.is_reversed for e in examples)
    assert forward == stream[: len(forward)]
    assert len(stream) - len(forward) < 29  # what one more example would need


def test_every_file_is_used_once_and_the_log_counts_the_tail(run, tokenizer, caplog):
    folder = run()
    assert_holds(folder, TEXTS, tokenizer)
    tokens, examples = len(stream_of(TEXTS, tokenizer)), len(read_examples(folder)) // 2
    assert f"Read {tokens:,} tokens" in caplog.text
    assert f"another example: {tokens - (examples - 1) * 16 - 29}." in caplog.text


@pytest.mark.slow
def test_four_workers_write_the_bytes_of_one(run, monkeypatch):
    processes = shortcuts.preloaded_processes()  # the test of a killed run starts its workers afresh
    monkeypatch.setattr("multiprocessing.get_context", lambda method: processes)
    assert contents(run("four", workers=4)) == contents(run("one", workers=1))


def test_a_reversed_span_is_its_forward_span_backwards(run, tokenizer):
    _, (backward, examples), *_ = read_spans(run())
    assert backward.is_reversed
    assert reused(examples) == stream_of(TEXTS, tokenizer)[: 9 * 16 + 29][::-1][:160]


def test_without_bi_data_no_span_is_reversed(run, config):
    folder = run(settings=dataclasses.replace(config.settings, bi_data=False))
    assert {span.is_reversed for span, _ in read_spans(folder)} == {False}


def test_a_plain_parse_shows_each_example_s_own_order_and_targets(run):
    examples = read_examples(run())
    for example in examples:
        targets = example["targets"].tolist()
        assert sorted(example["order"][:16]) == sorted(example["order"][16:]) == list(range(16))
        assert targets == sorted(set(targets))
        assert 3 <= len(targets) <= 6
        assert not {SEP_ID, CLS_ID} & set(example["token_ids"][targets])
    assert len({tuple(example["order"]) for example in examples}) == len(examples)


@pytest.mark.parametrize("change", [{"pass_id": 1}, {"seed": 1}])
def test_passes_and_seeds_draw_afresh_on_the_same_text(run, change):
    first, second = read_examples(run("first")), read_examples(run("second", **change))
    assert reused(first) == reused(second)
    for name in ("token_ids", "order", "targets"):
        assert np.mean([np.array_equal(a[name], b[name]) for a, b in zip(first, second, strict=True)]) < 0.5


def test_tasks_divide_the_files(run, tokenizer):
    for task in range(3):
        assert_holds(run(f"task{task}", task=task, num_task=3), TEXTS[task::3], tokenizer)


def test_a_folder_takes_more_passes_and_splits_but_no_other_text_and_a_rerun_adds_nothing(run, tmp_path):
    one = {"input_glob": f"{tmp_path}/0.txt"}
    counts = [
        len(read_examples(run(**one | change)))
        for change in ({}, {"pass_id": 1, "seed": 5}, {"split": "dev"})
    ]
    assert counts[0] == counts[1] / 2 == counts[2] / 3
    for change in ({}, {"pass_id": 2}, one | {"seed": 9}):
        with pytest.raises(InputError, match=r"To replace them, delete \S+/train-\*"):
            run(**change)

    before = contents(tmp_path / "out")
    (tmp_path / "0.txt").rename(tmp_path / "moved")
    assert contents(run(input_glob=f"{tmp_path}/moved")) == before


def test_the_names_of_records_stay_as_released(tmp_path):
    """With another name, a rerun would add a second copy of the corpus."""
    tokenizer = Tokenizer.from_file(Path(__file__).parents[2] / "stored/records-v1/tfrecords/spiece.model")
    (tmp_path / "corpus").write_text("The cat follows the dog.\n" * 20)
    settings = record_settings(vocab_sha256=tokenizer.sha256)
    corpus_to_records.run(PrepareConfig(f"{tmp_path}/corpus", str(tmp_path), settings), tokenizer)
    [shard] = tmp_path.rglob("*.tfrecords")
    assert shard.name == "train-0-0-bfbecb31c89e-00000.tfrecords"


def test_a_rerun_restores_lost_files(run):
    whole = contents(folder := run())
    next(folder.rglob("*00001.tfrecords")).write_bytes(b"cut short")
    assert contents(run()) == whole
    (folder / "tfrecords/spiece.model").unlink()
    assert contents(run()) == whole


@pytest.mark.slow
def test_an_interruption_before_any_file_appears_changes_no_byte(run, monkeypatch, caplog):
    whole, rename = contents(run("whole", chunks_per_shard=6)), files.rename
    for moment in itertools.count():
        calls = itertools.count()

        def interrupted(*arguments, moment=moment, calls=calls):
            if next(calls) == moment:
                raise KeyboardInterrupt
            rename(*arguments)

        monkeypatch.setattr(files, "rename", interrupted)
        try:
            run(f"out{moment}", chunks_per_shard=6)
            break
        except KeyboardInterrupt:
            assert contents(run(f"out{moment}", chunks_per_shard=6)) == whole
    assert moment > 6
    assert "Continuing after the 2 shards" in caplog.text


KILLED_IN_THE_THIRD_SHARD = """
import os, pickle, signal, sys
import xlnet.cli.prepare
from xlnet import files
from xlnet.data_utils.pretraining.corpus_to_records import run

rename = files.rename
def rename_or_die(partial, path):
    if path.endswith("00002.tfrecords"):
        assert "tensorflow" not in sys.modules  # only the workers wait for it
        os.kill(os.getpid(), signal.SIGKILL)
    rename(partial, path)
files.rename = rename_or_die
run(*pickle.load(sys.stdin.buffer))
"""


@pytest.mark.slow
def test_a_killed_run_leaves_no_workers_and_continues_byte_for_byte(run, config, tokenizer, tmp_path):
    job = pickle.dumps((dataclasses.replace(config, workers=2), tokenizer))
    # The workers share the pipes, so this returns only when they have ended too.
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_SHARD]
    killed = subprocess.run(command, input=job, capture_output=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert list(tmp_path.rglob("*.partial"))
    assert not list(tmp_path.rglob("*.manifest.json"))

    done = next(tmp_path.rglob("*00001.tfrecords"))
    written_at = done.stat().st_mtime_ns
    assert contents(run()) == contents(run("unbroken"))
    assert done.stat().st_mtime_ns == written_at


def test_a_file_that_grows_meanwhile_is_noticed(run, tmp_path, monkeypatch):
    lines_from = chunks.CorpusReader.lines_from

    def after_a_change(*arguments):
        (tmp_path / "0.txt").write_text(TEXTS[0] * 2)
        return lines_from(*arguments)

    monkeypatch.setattr(chunks.CorpusReader, "lines_from", after_a_change)
    with pytest.raises(InputError, match=r"0\.txt"):
        run()


def test_every_path_may_be_remote(run, config, tokenizer):
    for number, text in enumerate(TEXTS):
        files.write_bytes(f"ram://prepare/corpus/{number}.txt", text.encode())
    remote = dataclasses.replace(config, input_glob="ram://prepare/corpus/*", save_dir="ram://prepare/out")
    corpus_to_records.run(remote, tokenizer)
    names = map(os.path.basename, files.gfile.listdir(remote.folder))
    assert {name: files.read_bytes(f"{remote.folder}/{name}") for name in names} == contents(run())
    files.gfile.rmtree("ram://prepare")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_corpus(run, tmp_path):
    """The chunks are long, as real ones are: the manifest does grow, by an entry a span."""

    def peak(copies):
        (tmp_path / "large").write_text(corpus(documents=16) * copies)
        tracemalloc.start()
        run(f"out{copies}", input_glob=f"{tmp_path}/large", corpus_format="sentences", examples_per_chunk=400)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    run()  # traces the sampler
    assert peak(80) < 1.3 * peak(8)


def fractions(examples):
    """Of targets among positions, of each length among spans, and of continued B segments."""
    is_target, is_next = (np.array(column) for column in zip(*examples, strict=True))
    edges = np.diff(np.pad(is_target.astype(int), [(0, 0), (1, 1)])).ravel()
    lengths = np.minimum(np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0), 6)
    spans = {f"spans of {n}": np.mean(lengths == n) for n in range(1, 7)}
    return {"targets": is_target.mean(), "continued": is_next.mean(), **spans}


@pytest.mark.slow
def test_records_agree_with_the_release_s_of_the_same_text(shared, tmp_path):
    with open(shared / "data/corpus/enwiki/train-00.txt", "rb") as file:
        (tmp_path / "corpus").write_bytes(b"".join(itertools.islice(file, 1500)))
    tokenizer = Tokenizer.from_file(str(next((shared / "data").rglob("spiece.model"))))
    vocabulary = {"vocab_size": tokenizer.vocab_size, "vocab_sha256": tokenizer.sha256}
    settings = record_settings(seq_len=64, reuse_len=32, perm_size=32, num_predict=10, **vocabulary)
    corpus_to_records.run(PrepareConfig(f"{tmp_path}/corpus", str(tmp_path), settings), tokenizer)
    native = [(np.isin(np.arange(64), e["targets"]), e["is_next"]) for e in read_examples(tmp_path)]

    [shard] = (shared / "reference/records/tfrecords").glob("*.tfrecords")
    recorded = map(plain_parse, tf.data.TFRecordDataset(str(shard)).as_numpy_iterator())
    release = [(e["is_masked"] & ~np.isin(e["input"], [SEP_ID, CLS_ID]), e["label"]) for e in recorded]
    assert len(native) == pytest.approx(len(release), rel=0.01)
    assert fractions(native) == pytest.approx(fractions(release), abs=0.03)
