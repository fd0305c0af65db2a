"""Reading questions as people save them."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.squad_files import squad_rows, write_json_lines, write_squad
from tests.helpers.table_files import WRITERS, write_table
from xlnet.errors import InputError
from xlnet.tasks import squad
from xlnet.tasks.squad.data import Answer
from xlnet.tasks.squad.data import read as read_questions
from xlnet.tasks.squad.entry import SquadConfig

ROW = {
    "id": "x",
    "context": "The cat sat.",
    "question": "Who?",
    "answers": [{"text": "cat", "answer_start": 4}],
}
FORMS = {
    "JSON Lines": lambda _: "\r\n\r\n".join(map(json.dumps, squad_rows())).encode("utf-8-sig"),
    "a list of rows": lambda _: json.dumps(squad_rows()).encode(),
    "rows under data": lambda _: json.dumps({"data": squad_rows()}).encode(),
    "indented UTF-16": lambda content: json.dumps(json.loads(content), indent=2).encode("utf-16"),
    "gzip": gzip.compress,
}


def read(tmp_path, *rows, **options):
    return read_questions(str(write_json_lines(tmp_path / "file", rows)), **options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_questions(tmp_path, form):
    clean = write_squad(tmp_path / "clean.json")
    (tmp_path / "other").write_bytes(FORMS[form](clean.read_bytes()))
    questions = read_questions(str(clean))
    assert [question.answers for question in questions[:2]] == [(Answer("cat", 4),), ()]
    assert read_questions(str(tmp_path / "other")) == questions


@pytest.mark.parametrize(
    "label", [{"answers": None}, {"answers": []}, {"answers": [], "is_impossible": False}]
)
def test_a_file_without_answers_is_unlabelled_and_no_use_for_training(tmp_path, label):
    assert read(tmp_path, ROW | label)[0].answers is None
    with pytest.raises(InputError, match="question 'x'"):
        read(tmp_path, ROW | label, for_training=True)


@pytest.mark.parametrize("start", [4.0, "4"])
def test_an_offset_may_be_written_as_a_table_exports_it(tmp_path, start):
    [question] = read(tmp_path, ROW | {"answers": [{"text": "cat", "answer_start": start}]})
    assert question.answers == (Answer("cat", 4),)


def test_spaces_around_an_answer_are_taken_off(tmp_path):
    rows = [ROW | {"id": start, "answers": [{"text": " cat ", "answer_start": start}]} for start in (3, 4)]
    assert [question.answers for question in read(tmp_path, *rows)] == [(Answer("cat", 4),)] * 2


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"answers": {"text": ["cat"], "answer_start": [4, 4]}}, "'y': its answers are"),
        ({"is_impossible": True}, "'y': .*is_impossible"),
        ({"is_impossible": "maybe"}, "'y': is_impossible is 'maybe'"),
        ({"answers": "{'text': ['cat"}, "'y': its answers are"),
        ({"context": " "}, "'y': the \"context\" is blank"),
        ({"question": "\ud83d?"}, "'y': .*ud83d"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_question(tmp_path, change, complaint):
    with pytest.raises(InputError, match=f"file:2: question {complaint}"):
        read(tmp_path, ROW, ROW | {"id": "y"} | change, for_training=True)


@pytest.mark.parametrize(
    "answers", [[{"text": "cat", "answer_start": "here"}], [{"text": "cat"}], ["cat"], "cat"]
)
def test_an_answer_without_an_offset_is_found_as_a_word_of_its_context(tmp_path, answers):
    [question] = read(tmp_path, ROW | {"context": "Scat, cat! A cat.", "answers": answers}, for_training=True)
    assert question.answers == (Answer("cat", 6),)


def test_a_table_of_questions_needs_no_offsets(tmp_path):
    (path := tmp_path / "questions.csv").write_text(
        "Context,Question,Answer\nThe cat sat on the mat.,Who sat?,The cat\n"
        "Ann fed the dog at noon.,When did Ann feed it?,At  noon\nSee [1] here.,What?,[1]\n"
    )
    assert [each.answers for each in squad.read(path, for_training=True)] == [
        (Answer("The cat", 0),),
        (Answer("at noon", 16),),
        (Answer("[1]", 4),),
    ]
    path.write_text(path.read_text() + "It rains.,Why?,\n")
    with pytest.raises(InputError, match=r"question '4' has no answer.*is_impossible"):
        squad.read(path, for_training=True)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"data": [\n{"title": ', "file:2: broken JSON"),
        ("", "holds no question"),
        ("[" * 10**5, "too deeply"),
    ],
    ids=["cut short", "empty", "deep"],
)
def test_a_broken_file_is_refused(tmp_path, content, complaint):
    (tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=complaint):
        read_questions(str(tmp_path / "file"))


_KEYS = st.sampled_from([*ROW, "data", "paragraphs", "qas", "text", "answer_start", "is_impossible"])
_VALUES = st.recursive(
    st.sampled_from([None, True, 4, 1.5, "cat", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
)


@given(change=st.dictionaries(_KEYS, _VALUES, max_size=2))
def test_any_json_gives_valid_questions_or_a_message(tmp_path_factory, change):
    try:
        questions = read(tmp_path_factory.mktemp("any"), ROW | change)
    except InputError as error:
        assert "file" in str(error)  # noqa: PT017
        return
    for question in questions:
        for text, start in question.answers or ():
            assert start is None or question.context.startswith(text, start)


def test_an_answer_off_its_offset_is_moved_to_the_nearest_place_or_skipped(tmp_path, caplog):
    asked = {"context": "a cat and a cat", "question": "Who?"}
    rows = [
        asked | {"answers": [{"text": text, "answer_start": at}]}
        for text, at in [("cat", 3), ("cat", 11), ("dog", 2)]
    ]
    path = write_json_lines(tmp_path / "a.jsonl", rows)
    assert [each.answers[0].start for each in squad.read(path, for_training=True)] == [2, 12]
    assert (
        "3 questions have an answer that is off its offset, and is moved if it is elsewhere: '1', '2', '3'"
        in caplog.text
    )
    assert "1 questions are skipped, as their answer isn't in their context: '3'" in caplog.text
    assert [each.answers[0].text for each in squad.read(path)] == ["cat", "cat", "dog"]


def test_a_step_asks_only_for_the_fields_that_it_uses(tmp_path):
    asked = {"context": "The cat sat.", "question": "Who sat?"}
    path = write_json_lines(tmp_path / "a.jsonl", [asked, asked | {"answers": "?"}])
    assert [each.id for each in squad.read(path, labelled=False)] == ["1", "2"]
    path = write_json_lines(path, [squad_rows()[0]] * 2)
    assert len(squad.read(path, for_training=True)) == 2
    with pytest.raises(InputError, match=r":2: question 'q0': its id was used before"):
        squad.read(path)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_a_data_frame_are_read_like_json_lines(tmp_path, name):
    pd.DataFrame(squad_rows()).to_parquet(path := tmp_path / "first.parquet")
    frame, expected = pd.read_parquet(path), squad.Dataset(squad_rows())  # its lists are now NumPy's
    assert squad.read(write_table(frame, tmp_path, name)) == squad.Dataset(frame) == expected
    flat = [
        {"id": each.id, "context": each.context, "question": each.text, "is_impossible": not each.answers}
        | dict(zip(("answer_text", "answer_start"), (*each.answers, (None, None))[0], strict=True))
        for each in expected
    ]
    assert squad.read(write_table(pd.DataFrame(flat), tmp_path, name)) == [
        each._replace(answers=each.answers[:1]) for each in expected
    ]


def test_a_file_may_be_one_very_long_line(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"version": "x" * (1 << 26), "data": squad_rows()}))
    assert len(squad.read(path)) == 16


def test_a_data_frame_is_read_for_its_step_as_a_file_is():
    assert len(SquadConfig(train_file=pd.DataFrame([ROW, ROW])).read("train", None)) == 2
    unreadable = pd.DataFrame([ROW | {"answers": {"span": 4}}])
    assert SquadConfig(predict_file=unreadable).read("predict", None)[0].answers is None
