"""Doc spans, the records that hold them, and their batches."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.squad_files import write_squad
from tests.helpers.trained_models import tiny_setup
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.tasks import squad
from xlnet.tasks.inputs import write_features
from xlnet.tasks.squad.data import Answer, Question
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question
from xlnet.tasks.squad.records import RecordFolder
from xlnet.training.task import InputContext

STORED = Path(__file__).parents[2] / "stored"
CONFIG = DocSpanConfig(max_seq_length=16, max_query_length=4, doc_stride=3)


@pytest.fixture
def questions(tmp_path):
    return squad.read(str(write_squad(tmp_path / "train.json")))


@pytest.fixture
def records(tmp_path):
    return RecordFolder(str(tmp_path / "out"), Tokenizer(small_vocabulary()), CONFIG)


def cached(folder, questions):
    task, data = squad.Task(setup=tiny_setup(), **vars(CONFIG)), squad.Dataset()
    data += questions
    source, context = task.input(data, batch_size=1, output_dir=folder), InputContext("train")
    task.batches(source, context)
    return write_features(task, data, source.options, context)


def examples_in(*paths):
    """Whatever their order and their numbers."""
    records = tf.data.TFRecordDataset(list(map(str, paths))).as_numpy_iterator()
    examples = [tf.train.Example.FromString(record) for record in records]
    for example in examples:
        example.features.feature["unique_ids"].int64_list.value[:] = [0]
    return Counter(example.SerializeToString(deterministic=True) for example in examples)


def rows_of(features):
    batch = features.layout.decode(tf.constant(list(examples_in(*features.paths).elements())), [16])
    columns = (values.numpy().tolist() for name, values in sorted(batch.items()) if name != "index")
    return sorted(zip(*columns, strict=True))


@given(pieces=st.integers(0, 60), query=st.integers(0, 12), stride=st.integers(1, 20))
def test_windows_are_those_of_the_releases_loop(pieces, query, stride):
    expected = [range(min(pieces, 13 - query))]
    while expected[-1].stop < pieces:
        start = expected[-1].start + min(len(expected[-1]), stride)
        expected.append(range(start, min(pieces, start + 13 - query)))
    assert DocSpanConfig(max_seq_length=16, doc_stride=stride).doc_spans(pieces, query) == expected


@given(
    words=st.lists(st.sampled_from(["cat", "Café", "한국어", "½", "1999,", "''dog''"]), min_size=1),
    data=st.data(),
)
def test_the_tokens_of_any_words_give_back_that_slice_of_the_context(words, data):
    first = data.draw(st.integers(0, len(words) - 1))
    last = data.draw(st.integers(first, len(words) - 1))
    answer = Answer(" \n".join(words[first : last + 1]), sum(len(word) + 2 for word in words[:first]))
    question = Question("x", "Who?", " \n".join(words), (answer,))
    item = tokenize_question(question, Tokenizer(small_vocabulary()), CONFIG)
    assert item.paragraph.text_of(*item.paragraph.tokens_of(answer)) == answer.text
    assert all(piece in item.doc_spans[best] for piece, best in enumerate(item.max_context_spans()))


def test_an_answer_that_no_window_holds_is_counted(tmp_path, caplog):
    context = "The cat watches the dog. " * 5
    question = Question("x", "the dog " * 9, context, (Answer(context.strip(), 0),))
    cached(tmp_path, [question])
    assert "are too long, and were cut" in caplog.text
    assert "no doc span holds the whole answer of 1 questions" in caplog.text


def test_shards_hold_the_same_rows_as_the_cache_once_all_are_there(records, questions, tmp_path):
    records.write(questions, 0, 2)
    assert records.made_from(questions) is None
    with pytest.raises(InputError, match=r"`num_proc=2`.*`proc_id` \[0\]"):
        records.find()
    records.write(questions, 1, 2)
    features = cached(tmp_path, questions)
    assert records.made_from(questions) == records.find()
    assert records.find().count == features.count > len(questions)
    assert rows_of(records.find()) == rows_of(features)


def test_stale_records_are_never_used(records, questions):
    for proc_id in range(2):
        records.write(questions, proc_id, 2)
    assert records.made_from(questions[1:]) is None
    path = records.write(questions[1:])
    assert records.made_from(questions[1:]).paths == (path,)
    with pytest.raises(InputError, match="different runs"):
        records.find()


def test_records_that_are_cut_short_are_refused(records, questions):
    path = Path(records.write(questions))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="but was written with"):
        records.find()
    Path(f"{path}.json").unlink()
    with pytest.raises(InputError, match="is damaged"):
        records.find()


def test_stored_records_of_version_1_are_read_and_a_newer_version_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "squad-records-v1", tmp_path / "records")
    tokenizer = Tokenizer.from_file(STORED / "records-v1/tfrecords/spiece.model")
    records = RecordFolder(str(folder), tokenizer, CONFIG)
    assert len(rows_of(records.find())) == records.find().count > 0
    [note] = folder.glob("*.json")
    note.write_text(json.dumps(json.loads(note.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        records.find()


def test_do_prepro_writes_the_records_of_the_release(xlnet_command, shared, tmp_path):
    recorded, vocabulary = shared / "reference/commands", shared / "data/released/xlnet_cased_L-12_H-768_A-12"
    flags = {"max_seq_length": 128, "doc_stride": 48, "max_query_length": 32, "output_dir": tmp_path}
    flags |= {"spiece_model_file": vocabulary / "spiece.model", "train_file": recorded / "squad-train.json"}
    xlnet_command("squad", "--do_prepro", **flags)
    [theirs] = (recorded / "squad-records").iterdir()
    assert examples_in(tmp_path / theirs.name) == examples_in(theirs)
