import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xlnet import InputError
from xlnet.data_utils.io.values import read_values
from xlnet.tasks import classification

MOODS = {"names": ["sad", "glad", "cross"], "_type": "ClassLabel"}


def from_datasets(folder, labels, feature=MOODS):
    about = {"info": {"features": {"text": {"dtype": "string", "_type": "Value"}, "label": feature}}}
    table = pa.table({"text": ["It rains"] * len(labels), "label": labels})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), folder / "a.parquet")
    return str(folder / "a.parquet")


def test_class_labels_keep_their_names_and_their_order(tmp_path):
    path = from_datasets(tmp_path, [2, 1, 1])
    for source in (path, tmp_path):
        data = classification.read(source)
        assert ([*data.labels], [each.label for each in data]) == (MOODS["names"], [2, 1, 1])
    assert [each.label for each in classification.read(path, labels=["cross", "glad"])] == [0, 1, 1]


@pytest.mark.parametrize("options", [{"labels": ["0", "1", "2"]}, {"is_regression": True}])
def test_a_model_of_numbers_still_gets_the_numbers(tmp_path, options):
    assert [each.label for each in classification.read(from_datasets(tmp_path, [2, 0]), **options)] == [2, 0]


@pytest.mark.parametrize(
    "feature", [[MOODS], {"feature": MOODS, "_type": "Sequence"}, {"feature": MOODS, "_type": "List"}]
)
def test_lists_of_class_labels_are_named_too(tmp_path, feature):
    path = from_datasets(tmp_path, [[2, 0], []], feature)
    assert [row["label"] for _, row in read_values(path)] == [["cross", "sad"], []]
    assert [each.label for each in classification.read(path)] == [(0, 2), ()]


@pytest.mark.parametrize(("label", "message"), [(-1, ":3: the label is missing"), (3, "holds the label 3")])
def test_a_number_without_a_name_is_refused(tmp_path, label, message):
    with pytest.raises(InputError, match=message):
        list(classification.read(from_datasets(tmp_path, [0, 1, label])))


def test_a_column_may_be_kept_in_the_names_of_folders(tmp_path):
    rows = [{"text": "Soup needs salt", "label": "food/drink"}, {"text": "They won", "label": "sport"}]
    pd.DataFrame(rows).to_parquet(tmp_path, partition_cols=["label"])
    assert [row for _, row in read_values(str(tmp_path))] == rows


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "without \\*.parquet files"),
        ({"train-0": "text", "test-0": "text"}, r"the splits \['test', 'train'\]"),
        ({"a": "text", "b": "body"}, r"b.parquet has the columns \['body'\]"),
    ],
)
def test_a_folder_must_hold_one_table(tmp_path, columns, message):
    for name, column in columns.items():
        pd.DataFrame({column: ["a"]}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(InputError, match=message):
        classification.read(tmp_path, labelled=False)
