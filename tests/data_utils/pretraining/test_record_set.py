import json
import shutil
from pathlib import Path

import pytest

from tests.helpers.corpora import corpus
from tests.helpers.record_folders import (
    STORED_ORDER,
    STORED_TARGETS,
    identify,
    write_records,
    write_release_records,
)
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.data_utils.vocabulary import VocabularyConfig, train_vocabulary
from xlnet.errors import InputError


def opened(*folders, **options):
    return open_records(folders, **options)


def examples(records):
    return [identify(example["token_ids"]).tolist() for example in records.examples()]


@pytest.fixture
def folder(tmp_path):
    write_records(tmp_path / "ours", [2, 2])
    return tmp_path / "ours"


def test_examples_come_in_stored_order_without_padding(folder):
    records = opened(folder)
    assert examples(records) == [[0, 0], [0, 1], [1, 0], [1, 1]]
    last = list(records.examples())[-1]
    assert (last["order"].tolist(), last["targets"].tolist()) == (STORED_ORDER, STORED_TARGETS)
    assert last["is_reversed"]
    assert examples(opened(folder, bi_data=False)) == [[0, 0], [0, 1]]


def test_one_folder_needs_no_list(folder):
    assert open_records(folder).example_count == open_records(str(folder)).example_count == 4


def test_an_unknown_setting_is_refused(folder):
    with pytest.raises(InputError, match="seq_length"):
        open_records(folder, seq_length=None)


def test_a_folder_named_twice_is_read_once(folder):
    assert opened(folder, folder / "tfrecords", f"{folder}/").example_count == 4


def test_the_hidden_files_of_a_copy_made_on_macos_are_skipped(folder):
    (folder / "tfrecords/._train.manifest.json").write_bytes(b"\0")
    assert opened(folder).example_count == opened(folder / "tfrecords").example_count == 4


def test_records_written_in_two_runs_are_both_read(folder, caplog):
    write_records(folder, [3, 3], pass_id=1, num_task=2)
    assert opened(folder, num_passes=1).example_count == 4
    assert "later passes" in caplog.text
    assert opened(folder, allow_missing_tasks=True).example_count == 10


def test_evaluation_prefers_held_out_splits(folder):
    assert opened(folder, split="eval").example_count == 4
    with pytest.raises(InputError, match=r"dev.*train"):
        opened(folder, split="dev")
    write_records(folder, [1, 1], split="dev")
    assert [opened(folder, split=split).example_count for split in ("train", "eval", None)] == [4, 2, 6]


def test_the_fingerprint_follows_the_data_and_not_its_path(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert opened(copy).fingerprint == opened(folder).fingerprint
    write_records(copy, [1, 3])
    assert opened(copy).fingerprint != opened(folder).fingerprint


def test_a_folder_without_records_says_what_was_sought_and_what_is_there(tmp_path):
    with pytest.raises(InputError, match=r"sought \*\.manifest\.json.* it is empty"):
        opened(tmp_path)
    with pytest.raises(InputError, match="it does not exist"):
        opened(tmp_path / "absent")
    (tmp_path / "corpus.txt").touch()
    with pytest.raises(InputError, match=r"it holds 'corpus\.txt'"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        ({"seq_len": 64}, "seq_len 64.* seq_len 16"),
        ({"uncased": True}, "uncased True.* uncased False"),
        ({"num_predict": 2}, "num_predict 2.* num_predict 4.*`resample`"),
        ({"perm_size": 9}, "perm_size=9.* 8"),
    ],
)
def test_a_contradiction_names_both_values(folder, wanted, complaint):
    with pytest.raises(InputError, match=complaint):
        opened(folder, **wanted)


def test_bi_data_needs_reversed_spans(tmp_path):
    write_records(tmp_path, [2], bi_data=False)
    with pytest.raises(InputError, match=r"bi_data True.* bi_data False"):
        opened(tmp_path, bi_data=True)


def test_another_perm_size_is_noted(folder, caplog):
    assert opened(folder, perm_size=2, seq_len=None).settings.perm_size == 2
    assert "perm_size 8, so new ones are drawn with perm_size 2" in caplog.text


def test_stated_settings_choose_among_a_folders_sets(folder):
    write_records(folder, [3, 3], mask_alpha=4)
    with pytest.raises(InputError, match=r"mask_alpha [46] and [46]"):
        opened(folder)
    assert opened(folder, mask_alpha=4).example_count == 6
    assert opened(folder, mask_alpha=6, resample=True).example_count == 4


def test_folders_must_agree(folder, tmp_path):
    write_records(tmp_path / "other", [1, 1], uncased=True)
    with pytest.raises(InputError, match="uncased False and True"):
        opened(folder, tmp_path / "other")


def test_shards_are_checked_up_front(folder):
    records = opened(folder)
    shard = Path(records.shards[0].name)
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{shard.name}.* 100 "):
        opened(folder)
    with pytest.raises(InputError, match=shard.name):
        examples(records)
    shard.unlink()
    with pytest.raises(InputError, match=shard.name):
        opened(folder)


def test_another_vocabulary_is_refused(folder):
    other = train_vocabulary(corpus(documents=100, seed=1).splitlines(), VocabularyConfig(vocab_size=200))
    with pytest.raises(InputError, match="given vocabulary"):
        opened(folder, tokenizer=Tokenizer(other))
    (folder / "tfrecords" / "spiece.model").write_bytes(other)
    with pytest.raises(InputError, match=r"spiece\.model"):
        opened(folder)


def test_the_releases_settings_come_from_its_names(tmp_path):
    write_release_records(tmp_path, batch_size=4, cores=1, batches=2)
    records = opened(tmp_path / "tfrecords", split="train")
    expected = {"seq_len": 16, "reuse_len": 8, "num_predict": 4, "bi_data": True, "vocab_size": 200}
    assert expected.items() <= vars(records.settings).items()
    assert examples(records) == [[slot, number] for number in range(2) for slot in range(4)]
    assert [example["is_reversed"] for example in records.examples()] == [False, False, True, True] * 2


def test_resampling_the_releases_records_needs_a_vocabulary(tmp_path):
    write_release_records(tmp_path)
    with pytest.raises(InputError, match=r"spiece\.model"):
        opened(tmp_path, resample=True)
    records = opened(tmp_path, resample=True, tokenizer=Tokenizer(small_vocabulary()))
    assert len({example["targets"].tobytes() for example in records.examples()}) > 10
    assert records.fingerprint == opened(tmp_path).fingerprint


@pytest.mark.parametrize(
    ("pattern", "content", "complaint"),
    [
        ("corpus_info.json", {}, "corpus_info.json.*num_core_per_host"),
        ("corpus_info.json", {"vocab_size": 200, "num_core_per_host": 3}, "num_core_per_host 3"),
        ("*/record_info-*", {"filenames": ["x"], "num_batch": "5"}, "num_batch is '5'"),
        ("*/record_info-*", [], r"record_info.*\[\]"),
        ("*/*.tfrecords", "", " 40 "),
        ("*/*.tfrecords", "text" * 1000, "tfrecords.*seq_len 16"),
    ],
    ids=range(6),
)
def test_damage_to_the_releases_files_is_named(tmp_path, pattern, content, complaint):
    write_release_records(tmp_path)
    next(tmp_path.glob(pattern)).write_text(json.dumps(content))
    with pytest.raises(InputError, match=complaint):
        opened(tmp_path)
