"""A label cell is read as what it is, or refused."""

import json

import numpy as np
import pandas as pd
import pytest

from xlnet import InputError
from xlnet.data_utils.io.tsv import as_cell
from xlnet.tasks import classification


@pytest.fixture(params=["csv", "jsonl"])
def read(request, tmp_path):
    def read(cells, **options):
        path, rows = (
            tmp_path / f"a.{request.param}",
            [{"text": "some words", "label": cell} for cell in cells],
        )
        if request.param == "csv":
            pd.DataFrame(rows).to_csv(path)
        else:
            path.write_text("".join(json.dumps(row, default=np.ndarray.tolist) + "\n" for row in rows))
        data = classification.read(path, **options)
        return [each.label for each in data], data.labels.problem, list(data.labels)

    return read


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, lambda row: np.array(row, float), lambda row: np.array(row, bool)]
)
def test_one_hot_cells_give_a_label_for_each_position(read, form):
    cells = [form([1, 0, 0]), form([0, 1, 1])]
    assert read(cells) == ([(0,), (1, 2)], "multi_label", ["0", "1", "2"])
    assert read(cells, labels=["a", "b", "c"])[::2] == ([(0,), (1, 2)], ["a", "b", "c"])
    assert read([form([0, 1]), form([1, 0])], multi_label=False)[:2] == ([1, 0], "classes")


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda row: [*np.array(row)],
        lambda row: {"choices": row},
        lambda row: json.dumps(row),
        lambda row: str(set(row)),
    ],
)
def test_lists_as_python_numpy_and_label_studio_write_them(read, form, request):
    if isinstance(form([]), dict) and "csv" in request.node.name:
        form = lambda row: json.dumps({"choices": row})  # noqa: E731
    assert read([form(["b c", "a"]), form([]), form(["a"])]) == (
        [(0, 1), (), (0,)],
        "multi_label",
        ["a", "b c"],
    )


def test_a_list_that_cannot_be_parsed_is_never_split(read):
    with pytest.raises(InputError, match=r"can't read the list '\[a, b\]'"):
        read(["[a, b]", "a"], multi_label=True)


def test_lists_of_numbers_are_no_one_hot_cells(read):
    assert read([[0, 1], [1], [2, 0]])[0] == [(0, 1), (1,), (0, 2)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["pos", "neg", float("nan"), float("nan")], r":[34]: the label is missing"),
        (["pos", "neg", "NaN", "NaN"], r":[34]: 'NaN'.*`labels`"),
        (["1.1", "1.10", "1.2"], r"'1.1' and '1.10'.*is_regression"),
        ([["O", "B-PER"], ["O", "O"]], "a tag for each word; `xlnet --help`"),
        ([["DET", "NOUN", "DET", "NOUN"], ["VERB"]], "a tag for each word; `xlnet --help`"),
        ([[0, 0, 3], [0, 1]], "a tag for each word; `xlnet --help`"),
        (["O B-PER", "O O", "O B-PER"], "a tag for each word; `xlnet --help`"),
        ([[[0, 4, "PER"]], [[2, 5, "ORG"]]], "expected a label"),
        ([[0.1, 0.9], [0.8, 0.2]], "scores"),
        ([{"a": 1, "b": 0}, {"a": 0, "b": 1}], "expected a label|may be several labels"),
        (["[a, b]", "[a]", "[a, b]"], r"'\[a, b\]'.*`multi_label`"),
        (["a", "b", "a#b", "a"], "'a#b'.*multi_label"),
        ([["a"], None, ["b"]], "missing"),
    ],
)
def test_a_doubtful_cell_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize("codes", [[250.1, 401.9, 272.4], [1.1, 1.2, 2.1, 2.2]])
def test_fractions_that_repeat_as_codes_do_need_a_setting(read, codes):
    with pytest.raises(InputError, match=r"repeat.*`is_regression=True`.*`is_regression=False`"):
        read(codes * 2)
    assert read(codes * 2, is_regression=False)[1:] == ("classes", [*map(str, sorted(codes))])
    assert read(codes * 2, is_regression=True)[0] == codes * 2
    assert read(codes)[1] == "regression"


@pytest.mark.parametrize("scale", [[1, 2.5, 4.5], [0.1, 0.35, 0.9], [1, 1.33, 1.67, 2.4]])
def test_the_steps_of_a_scale_may_repeat(read, scale):
    assert read(scale * 3)[:2] == (scale * 3, "regression")


def test_several_columns_of_amounts_are_several_targets(tmp_path):
    (path := tmp_path / "a.csv").write_text("text;cohesion;syntax\nThe cat sat;3,5;2\nDogs bark;2,5;4,5\n")
    data = classification.read(path, label_column="cohesion,syntax")
    assert ([each.label for each in data], data.labels.problem) == ([(3.5, 2), (2.5, 4.5)], "regression")
    path.write_text("syntax,text,cohesion\n1,Rain fell,0\n")
    for options in ({}, {"label_column": "syntax,cohesion"}):
        assert [each.label for each in classification.read(path, like=data, **options)] == [(0, 1)]
    with pytest.raises(InputError, match=r"`label_column` a column for each.*'cohesion', 'syntax'"):
        classification.read(path, like=data, label_column="syntax")
    assert (
        classification.Dataset("a b".split(), pd.DataFrame({"x": [4, 1], "y": [2, 5]})).labels.problem
        == "regression"
    )
    with pytest.raises(InputError, match=r"0 or 1 .*`is_regression`"):
        list(classification.Dataset("a b".split(), pd.DataFrame({"x": [0, 1], "y": [-1, 1]})))


def test_a_setting_beats_an_inference_whether_on_or_off(read):
    assert read(["1.1", "1.10", "1.2"], is_regression=False) == ([0, 1, 2], "classes", ["1.1", "1.10", "1.2"])
    assert read(["1.1", "1.10"], is_regression=True)[0] == [1.1, 1.1]
    assert read(["[yes]", "[no]"], multi_label=False) == ([1, 0], "classes", ["[no]", "[yes]"])
    assert read(["a", "b", "a|b"], multi_label=False)[2] == ["a", "a|b", "b"]
    assert read(["C#", "a#b"], multi_label=True)[2] == ["a", "b", "C#"]
    assert read(["NA", "EU"], labels=["EU", "NA"])[0] == [1, 0]


def test_a_column_for_each_label(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "id,comment_text,rude,threat,spam\na0,The first one,0,1,1\na1,And the next,1,0,0\n"
    )
    data = classification.read(path, label_column="rude,threat,spam")
    assert ([each.label for each in data], list(data.labels)) == ([(1, 2), (0,)], ["rude", "threat", "spam"])
    assert list(classification.read(path, like=data)) == list(data)
    path.write_text(path.read_text() + "a2,And the last,-1,0,0\n")
    with pytest.raises(InputError, match=r":4: \['-1', '0', '0'\] needs a 0 or 1 for each of \['rude'"):
        classification.read(path, like=data)


def test_joiners_in_a_label_are_written_as_they_are():
    assert as_cell("می\u200cشود\x1b") == "می\u200cشود\\x1b"


def test_a_later_file_is_read_as_the_training_file_was():
    def frame(*labels):
        return pd.DataFrame({"text": "some words", "label": labels})

    one_hot, listed = classification.read(frame([1, 0], [0, 1])), classification.read(frame([2], [0, 1]))
    assert [each.label for each in classification.read(frame([0, 1]), like=one_hot)] == [(1,)]
    assert [each.label for each in classification.read(frame([1, 0]), like=listed)] == [(0, 1)]
