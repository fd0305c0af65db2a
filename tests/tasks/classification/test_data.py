import json

import pytest

from xlnet import InputError, files
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.tasks import classification
from xlnet.tasks.classification import data as reader
from xlnet.tasks.classification.labels import Example, Labels

MAIL = [("Win a prize, now", "spam"), ("See you at noon", "ham"), ("Cheap pills", "spam"), ("Ok", "ham")]
MAIL_LABELS = Labels("classes", ("ham", "spam"))
MAIL_EXAMPLES = [Example(text, None, int(label == "spam")) for text, label in MAIL]
FOUND = ReadOptions()


def saved(content, name="data.tsv"):
    path = f"ram://labelled/{name}"
    files.write_bytes(path, content.encode() if isinstance(content, str) else content)
    return path


def mail(row, header=""):
    return header + "".join(row.format(t=text, l=label, i=i) + "\n" for i, (text, label) in enumerate(MAIL))


def read_training_file(path, columns, **options):
    data = classification.read(path, **vars(columns), **options)
    return list(data), data.labels


def train_on(cells, **options):
    content = "text\tlabel\n" + "".join(f"some words\t{cell}\n" for cell in cells)
    examples, labels = read_training_file(saved(content), FOUND, **options)
    return [example.label for example in examples], labels


def predict(content, name="data.tsv", columns=FOUND, is_pair=False):
    examples = classification.read(saved(content, name), **vars(columns), labelled=False, is_pair=is_pair)
    return [example[:2] if is_pair else example.text for example in examples]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", mail("{t}\t{l}")),
        ("a.txt", mail("{l}\t{t}")),
        ("a.txt", mail("{t};{l}")),
        ("a.csv", mail('"{t}",{l}', "Text,Label\n")),
        ("a.csv", mail('{i},"{t}",{l}', ",mail,kind\n")),
        ("a.csv", mail('{l},"{t}",,,', "v1,v2,,,\n")),
        ("a.csv", mail("{t};{l}", "Inbox, March\n\nMessage;Category\n")),
        ("a.jsonl", mail('{{"label": "{l}", "text": "{t}"}}')),
    ],
)
def test_columns_are_found_alone(name, content, caplog):
    path = saved(content, name)
    assert read_training_file(path, FOUND) == (MAIL_EXAMPLES, MAIL_LABELS)
    assert "label in column" in caplog.text
    assert list(classification.read(path, labels=MAIL_LABELS, is_pair=False)) == MAIL_EXAMPLES


@pytest.mark.parametrize(
    "columns",
    [ReadOptions(text_column="2", label_column="3"), ReadOptions(text_column=" MAIL", label_column="Kind")],
)
def test_columns_are_chosen_by_name_or_by_number_from_one(columns):
    path = saved(mail("x\t{t}\t{l}\ty", "from\tmail\tkind\tto\n"))
    assert read_training_file(path, columns) == (MAIL_EXAMPLES, MAIL_LABELS)


@pytest.mark.parametrize("header", ["", "premise\thypothesis\tlabel\n"])
def test_pairs_are_found_alone(header):
    examples, _ = read_training_file(saved(mail("{t}\tthis is reply number {i}\t{l}", header)), FOUND)
    assert examples[1] == Example("See you at noon", "this is reply number 1", 0)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (FOUND, "`label_column`.*1 'text', 2 'kind', 3 'folder'"),
        (ReadOptions(label_column="0"), "'0'"),
        (ReadOptions(label_column="tag"), "'tag'.*2 'kind'"),
        (ReadOptions(text_column="1", label_column="text"), "same column"),
    ],
)
def test_a_doubtful_or_missing_column_is_an_error_that_lists_them(columns, message):
    with pytest.raises(InputError, match=message):
        read_training_file(saved(mail("{t}\t{l}\tinbox", "text\tkind\tfolder\n")), columns)


def test_numbered_classes_are_in_numeric_order():
    assert train_on(["10", "2", "-1", "2.0", "2"]) == ([2, 1, 0, 1, 1], Labels("classes", ("-1", "2", "10")))


def test_labels_that_differ_only_in_case_are_one_class_or_several_as_the_user_says():
    cells = ["spam", "Spam ", "spam", "ham"]
    with pytest.raises(InputError, match=r":3: the labels \['Spam', 'spam'\] differ only in case"):
        train_on(cells)
    assert train_on(cells, labels=["ham", "spam"]) == ([1, 1, 1, 0], MAIL_LABELS)
    assert train_on(cells, labels=["ham", "spam", "Spam"])[0] == [1, 2, 1, 0]
    assert train_on(["caf\xe9", "cafe\u0301", "tea", "ｔｅａ"])[0] == [0, 0, 1, 1]


def test_given_names_set_the_order():
    assert train_on(["ham", "spam"], labels=["spam", "ham"])[0] == [1, 0]


def test_fractions_mean_regression():
    assert train_on(["1", "2.5", "-1e-1"]) == ([1, 2.5, -0.1], Labels("regression"))
    assert train_on(["1", "2,5"], is_regression=True)[0] == [1, 2.5]
    examples, _ = read_training_file(saved("good one;4,5\nbad one;0,25\n", "a.csv"), FOUND)
    assert examples == [Example("good one", None, 4.5), Example("bad one", None, 0.25)]


def test_several_labels_a_row():
    rows = [["b", "a"], [], ["c"]]
    expected = [(0, 1), (), (2,)], Labels("multi_label", ("a", "b", "c"))
    content = "".join(json.dumps({"text": "words", "tags": row}) + "\n" for row in rows)
    examples, labels = read_training_file(saved(content, "a.jsonl"), FOUND)
    assert ([example.label for example in examples], labels) == expected
    assert train_on(rows) == expected
    assert train_on(["b; a|a", "", "c,"], multi_label=True) == expected


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["a", "A"], {}, "differ only in case"),
        (["a", "a"], {"labels": ["a", "b"]}, "label 'a'"),
        (range(20), {}, " 20 .* 20 "),
        (["a", "", "b"], {}, ":3: .*label"),
        (["a", "c"], {"labels": ["a", "b"]}, r":3: .*'c'.*\['a', 'b'\]"),
        (["0.5", "1.5", "high"], {}, ":4: .*'high'"),
        (["0", "1", "NaN"], {}, ":4: 'NaN'"),
        (["1,2", "1"], {}, ":2: '1,2'"),
        (["1,234"], {"is_regression": True}, ":2: .*'1,234'"),
        (["a", "b"], {"is_regression": True, "multi_label": True}, "`is_regression` and `multi_label`"),
        ([], {}, "no rows"),
    ],
)
def test_bad_labels_are_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        train_on(cells, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\na,0\n,1\n"),
        ("a.jsonl", '{"text": "a", "label": 0}\n{"label": 1}\n'),
        ("list.json", '[{"text": "a", "label": 0},\n {"text": null, "label": 1}]'),
    ],
)
def test_a_missing_text_is_an_empty_one_in_every_format(name, content, caplog):
    assert [each[:3] for each in classification.read(saved(content, name))] == [("a", None, 0), ("", None, 1)]
    assert "keeping an empty text (1 in all)" in caplog.text


def test_a_key_that_first_appears_late_is_read():
    rows = [{"text": "a"}] * 1500 + [{"text": "a", "text_b": "b"}]
    path = saved("".join(json.dumps(row) + "\n" for row in rows), "a.jsonl")
    assert list(classification.read(path, labelled=False))[-1][:2] == ("a", "b")


@pytest.mark.parametrize("name", ["sentiment", "target", "category"])
@pytest.mark.parametrize(
    "date",
    [
        "2024-01-0{i}",
        "1/2/2024",
        "2024-01-05 10:0{i}:00",
        "Jan 1{i}, 2024",
        "1{i} March 2024",
        "Mon Apr 06 22:19:4{i} PDT 2009",
    ],
)
def test_a_usual_name_beside_an_id_and_a_date_is_the_label(name, date):
    path = saved(mail("7{i}\t" + date + "\t{t}\t{l}", f"tweet_id\tsent\ttext\t{name}\n"))
    assert read_training_file(path, FOUND) == (MAIL_EXAMPLES, MAIL_LABELS)


def test_a_spreadsheets_row_of_totals_is_no_example():
    with pytest.raises(InputError, match=r":4: 'Total' seems to sum up"):
        classification.read(saved("text,score\ngood,4.5\nbad,1\nTotal,5.5\n", "a.csv"))
    assert len(classification.read(saved("text,label\ngood,1\nbad,0\nSum,0\n", "a.csv"))) == 3


def test_an_empty_text_column_is_refused():
    with pytest.raises(InputError, match="`text_column`"):
        read_training_file(saved(mail("\t{l}", "text\tlabel\n")), FOUND)


def test_quoted_cells_of_a_tsv_are_unquoted():
    assert predict('id\ttext\n1\t"a ""b"" c"\n') == ['a "b" c']


def test_plain_lines_are_predicted_as_they_stand():
    lines = ['"Yes, please', "", 'No, thanks"', "Well, maybe"]
    assert (
        predict("\n".join(lines) + "\n\n", "a.txt", ReadOptions(text_column="mail", label_column="kind"))
        == lines
    )


def test_prediction_needs_no_labels_and_keeps_empty_texts():
    assert predict("id,text\n1,hi\n2,\n3,bye\n", columns=ReadOptions(label_column="kind")) == [
        "hi",
        "",
        "bye",
    ]
    assert predict("text\tlabel\nhi\t?\n\t?\n") == ["hi", ""]
    assert predict(mail("{l}\t{t}")) == [text for text, _ in MAIL]


def test_a_file_must_hold_what_the_model_was_trained_on():
    assert predict("a cat sat on it\tyes\nthe dog ran off\tno\n", is_pair=True)[1] == (
        "the dog ran off",
        "no",
    )
    with pytest.raises(InputError, match="needs a second text"):
        predict("one text\nanother\n", "a.txt", is_pair=True)
    with pytest.raises(InputError, match="trained on single"):
        predict("sentence1\tsentence2\na\tb\n")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", ",text\n0,a good film\n1,a dull film\n", ["a good film", "a dull film"]),
        ("a.csv", ",0\n0,a good film\n1,a dull film\n", ["a good film", "a dull film"]),
        ("a.csv", "review,tokens\na good film,3\n", ["a good film"]),
        ("a.txt", "Question\nWhere is my parcel?\n", None),
        ("a.txt", "Review\nStars\n", None),
        ("a.txt", "Hi, question, where is my parcel?\nIt came late\nThanks for the help\n", None),
        ("a.txt", "one\ttab\nand none\n", None),
        ("a.tsv", "Great film, loved it\nDull, I fell asleep\n", None),
    ],
)
def test_no_text_is_lost_added_or_cut(name, content, texts):
    assert predict(content, name) == (texts or content.splitlines())


@pytest.mark.parametrize(
    ("content", "labelled", "setting"),
    [
        (
            "Great film, loved every minute of it\nDull, I fell asleep half way through\n",
            False,
            "text_column",
        ),
        (
            "text,text2,label\nwho sat there,the cat sat there,1\nwho ran off,the sky is blue,0\n",
            True,
            "text_b_column",
        ),
        ("question,answer,label\nwho sat there,Ann,1\nwho ran off,Bob,0\n", True, "text_b_column"),
        ("id,label\n1,pos\n2,neg\n", False, "text_column"),
        ("first one\there it is\nsecond one\there we go\n", False, "text_column"),
        ("product description\nthe first one\nthe next one\n", False, "header=True"),
        ("Great movie,Good\n" + "A dull one,Bad\nIt will do,Fair\n" * 2, True, "header=True"),
        ("id\nd1\nd2\n", False, "text_column"),
        ("body,score,is_spam\nthe first mail,3,0\nthe next mail,5,1\n", True, "label_column"),
    ],
)
def test_where_two_readings_are_plausible_the_flag_is_named(content, labelled, setting):
    with pytest.raises(InputError, match=f"`{setting}`"):
        classification.read(saved(content, "a.csv"), labelled=labelled)


def test_any_codec_can_be_named():
    path = saved(
        mail('{l},"£ {t}",,,', "v1,v2,,,\n").replace('Ok",,', 'Ok",spilt,').encode("cp1252"), "a.csv"
    )
    assert [each.text for each in classification.read(path, encoding="cp1252")] == [
        f"£ {text}" for text, _ in MAIL
    ]
    for encoding in (None, "no such codec", "rot13"):
        with pytest.raises(InputError, match="`encoding"):
            classification.read(path, encoding=encoding)


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_LINES", 3)
    with pytest.raises(InputError, match="limit of 3 lines"):
        classification.read(saved(mail("{t}\t{l}")))


def test_texts_to_label_need_no_header_beside_their_ids():
    path = saved("k1,The cat sat down\nk2,The dog ran off\n", "a.csv")
    assert [each.text for each in classification.read(path, labelled=False)] == [
        "The cat sat down",
        "The dog ran off",
    ]


def test_the_second_text_of_a_pair_is_found_beside_the_one_that_is_named():
    path = saved(
        "id,claim,source\n1,The cat sat down,It was on the mat\n2,The dog ran off,It was at the river\n",
        "a.csv",
    )
    data = classification.read(path, labelled=False, is_pair=True, text_column="claim")
    assert [each.text_b for each in data] == ["It was on the mat", "It was at the river"]
