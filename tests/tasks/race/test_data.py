import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.race_files import write_lines, write_race
from tests.helpers.table_files import WRITERS, write_table
from xlnet.errors import InputError
from xlnet.tasks import race
from xlnet.tasks.race.answers import LETTERS, Answer, resolve_answers
from xlnet.tasks.race.data import Question
from xlnet.tasks.race.entry import RaceConfig

PLAIN = {"id": "q", "passage": "P.", "question": "Q?", "options": ["x", "y", "z"], "answer": "B"}


def read(folder, *records, **options):
    return race.read(write_lines(folder / "file", records), **options)


def read_dev(data_dir):
    return race.read(data_dir, split="dev")


def test_an_option_fills_each_blank_or_follows_the_question():
    assert Question("", "", "_ is _.", ("a", "b")).completions() == ["a is a.", "b is b."]
    assert Question("", "", "Who?", ("a", "b")).completions() == ["Who? a", "Who? b"]


def test_a_long_blank_in_a_users_file_is_filled_once(tmp_path):
    assert read(tmp_path, PLAIN | {"question": "It is ____."})[0].completions()[0] == "It is x."


def test_the_folders_and_both_layouts_of_lines_give_the_same_questions(tmp_path):
    questions = read_dev(write_race(tmp_path))
    assert [(question.id, question.level) for question in questions[3:5]] == [
        ("middle2.txt-2", "middle"),
        ("high1.txt-1", "high"),
    ]
    passages = [json.loads(path.read_text()) for path in tmp_path.glob("dev/*/*")]
    passages.sort(key=lambda passage: (passage["id"].startswith("high"), passage["id"]))
    hugging_face = [
        {"example_id": passage["id"], "article": passage["article"], "answer": a, "question": q, "options": o}
        for passage in passages
        for q, o, a in zip(passage["questions"], passage["options"], passage["answers"], strict=True)
    ]
    assert read(tmp_path, *passages) == read(tmp_path, *hugging_face) == questions
    assert read(tmp_path, *hugging_face, level="high") == questions[4:]


@pytest.mark.parametrize(
    "record",
    [
        PLAIN | {"answer": " (b) "},
        PLAIN | {"answer": "y"},
        PLAIN | {"options": {"c": "z", "a": "x", "b": "y"}},
        {
            "QID": "q",
            "Context": "P.",
            "query": "Q?",
            "choices": ["x", "y", "z"],
            "answerKey": "B",
            "label": None,
        },
    ],
)
def test_other_spellings_give_the_same_question(tmp_path, record):
    assert read(tmp_path, record) == [Question("q", "P.", "Q?", ("x", "y", "z"), 1)]


@given(st.lists(st.integers(0, 29), min_size=1), st.sampled_from(["letter", "from_0", "from_1", "text"]))
def test_answers_are_read_rightly_or_refused_as_ambiguous(indices, answer_format):
    options = [f"option {i}" for i in range(30)]
    names = {"letter": LETTERS, "from_0": range(30), "from_1": range(1, 31), "text": options}[answer_format]
    answers = [Answer("here", str(names[index]), options) for index in indices]
    assert resolve_answers(answers, answer_format) == indices
    if {"from_0": 0 not in indices, "from_1": 29 not in indices}.get(answer_format):
        with pytest.raises(InputError, match=r"answer_format=from_0.*answer_format=from_1"):
            resolve_answers(answers, None)
    else:
        assert resolve_answers(answers, None) == indices


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"answer": "D"}, "question 'r': the answer 'D' is none of the 3 options, 'A' to 'C'"),
        ({"answer": 1}, "question 'r': the answer '1' is none"),
        ({"answer": None}, "question 'r': the answer is missing"),
        ({"answer": ["A", "B"]}, "question 'r': the answer must be a string"),
        ({"id": "q"}, "the id 'q' is that of"),
        ({"options": ["x"]}, "question 'r': the options are ['x']. List two strings or more, at most 702"),
        ({"options": "x, y"}, "question 'r': the options are 'x, y'"),
        ({"options": ["x", float("nan")]}, "question 'r': the option must be a string"),
        ({"question": None}, "no question among the fields"),
        ({"question": ["Q?", "R?"]}, "the options field must be a list with an entry for each question"),
        ({"question": "_ " * 3000, "options": ["x" * 3000] * 2}, "question 'r': with its options it makes"),
        ({"context": "Other."}, "both 'passage' and 'context' may be the passage"),
        ({"passage": "\ud83d"}, "question 'r': the passage holds '\\ud83d'"),
    ],
)
def test_a_bad_question_is_refused_with_its_file_and_line(tmp_path, change, complaint):
    with pytest.raises(InputError, match=re.escape(f"file:2: {complaint}")):
        read(tmp_path, PLAIN, PLAIN | {"id": "r"} | change)


def test_a_letter_that_is_also_another_options_text_is_ambiguous(tmp_path):
    record = PLAIN | {"options": ["the", "a"], "answer": "a"}
    with pytest.raises(InputError, match=r"answer_format=letter.*answer_format=text"):
        read(tmp_path, record)
    assert read(tmp_path, record, answer_format="text")[0].answer == 1


def test_questions_to_answer_need_no_id_answer_or_passage_and_the_log_tells_of_gaps(tmp_path, caplog):
    record = {"body": "P.", "question": "Q?", "options": [1, 2]}
    assert read(tmp_path, record, record, labelled=False)[1] == Question("2", "", "Q?", ("1", "2"))
    assert "2 questions lack a passage, text or option: ['1', '2']" in caplog.text
    assert "aren't used: ['body']" in caplog.text


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "columns", [["options"], "ABC", ["option_1", "option_2", "option_3"], ["ending0", "ending1", "ending2"]]
)
def test_a_table_lists_its_options_or_has_a_column_for_each(tmp_path, name, columns):
    expected = [
        Question("1", "P.", "Who?", ("Ann's", "a, b", "7"), 2),
        Question("2", "", "Why?", ("so", "None"), 0),
    ]
    rows = [
        {"passage": each.passage or None, "question": each.text, "answer": "ABC"[each.answer]}
        | dict(zip(columns, each.options if len(columns) > 1 else [[*each.options]], strict=False))
        for each in expected
    ]
    assert race.read(write_table(pd.DataFrame(rows), tmp_path, name)) == expected


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no question"):
        read(tmp_path)


def test_stray_files_are_counted_and_broken_ones_named(tmp_path, caplog):
    folder = write_race(tmp_path) / "dev/high"
    (folder / "._1.txt").write_bytes(b"\0\5")
    assert len(read_dev(tmp_path)) == 8
    assert "skipping 1 hidden" in caplog.text
    record = json.loads((folder / "1.txt").read_text()) | {"answers": ["A", "E"]}
    for content, complaint in (
        (json.dumps(record), ": question 'high1.txt-2'"),
        ("{", ":1: broken JSON"),
        ("[]", ": expected"),
    ):
        (folder / "1.txt").write_text(content)
        with pytest.raises(InputError, match=re.escape(f"high/1.txt{complaint}")):
            read_dev(tmp_path)


@pytest.mark.parametrize("form", [list, pd.DataFrame, race.Dataset])
def test_one_level_is_kept_of_questions_in_memory_too(form):
    rows = form([PLAIN | {"id": level, "level": level} for level in ("middle", "high")])
    assert [each.id for each in RaceConfig(train_file=rows, high_only=True).read("train", None)] == ["high"]
