"""Whatever pandas writes is read back exactly, or refused with a flag that settles it."""

import random
import re

import numpy as np
import pandas as pd
import pytest

from tests.helpers.table_files import WRITERS, write_table
from xlnet import InputError
from xlnet.data_utils.io.corpus import find_files, read_corpus
from xlnet.tasks import classification
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.ranking import trec_files

WORDS = 'the film was dull Great Question review text 3.5 12 NaN null é 好 it\'s "so" 5" a,b x;y | #'.split()
NAMES = [
    ("text", "label"),
    ("Review", "Sentiment"),
    ("mail", "kind"),
    ("v1", "v2"),
    ("Customer Words", "verdict"),
]
LABELS = [["pos", "neg"], [0, 1], ["question", "complaint", "very good"], [True, False]]


def random_text(rng):
    words = rng.choices(WORDS, k=rng.choice([1, 2, 4, 6, 9]))
    if words in (["text"], ["review"]):  # alone on the first line, these are a header
        words *= 2
    return rng.choice([" ", " ", " ", ", ", "\n", "\t"]).join(words)


def random_table(rng, folder, *, defaults):
    """Returns the path, the texts and labels, and the value of each setting that a message may ask for."""
    count, kinds = rng.choice([6, 12, 60]), rng.choice(LABELS)
    texts = [random_text(rng) for _ in range(count)]
    labels = rng.sample((kinds * count)[:count], count) if rng.random() < 0.6 else None
    names = NAMES[0] if defaults else rng.choice(NAMES)
    frame = pd.DataFrame({names[0]: texts} | ({names[1]: labels} if labels else {}))
    if not defaults and rng.random() < 0.3:
        frame = frame[frame.columns[::-1]]
    suffix = rng.choice(["csv", "tsv", "jsonl", "parquet"])
    path, index, header = (
        folder / f"table.{suffix}",
        defaults or rng.random() < 0.5,
        defaults or rng.random() < 0.6,
    )
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif suffix == "parquet":
        frame.to_parquet(path, index=None if defaults else index)
    else:
        frame.to_csv(path, sep="," if suffix == "csv" else "\t", index=index, header=header)
    first = 1 + (index and suffix in ("csv", "tsv"))
    numbers = [str(first + [*frame.columns].index(name)) if name in frame else None for name in names]
    return (
        path,
        texts,
        labels,
        {"header": header, "quoted": True, "text_column": numbers[0], "label_column": numbers[1]},
    )


def flags_needed(seed, folder, *, defaults=False):
    path, texts, labels, settings = random_table(random.Random(seed), folder, defaults=defaults)
    given = {}
    while True:
        try:
            data = classification.read(path, labelled=bool(labels), **given)
            examples = list(data)
            break
        except InputError as error:
            named = [name for name in re.findall(r"`(\w+)", str(error)) if name in settings.keys() - given]
            if not named:
                raise AssertionError(f"seed {seed}, with {given}") from error
            given[named[0]] = settings[named[0]]
    assert [each[:2] for each in examples] == [(text, None) for text in texts], (seed, given)
    if labels:
        assert [data.labels[each.label].lower() for each in examples] == [
            str(each).lower() for each in labels
        ], seed
    return given


def test_a_random_table_is_read_exactly_with_the_flags_that_are_asked_for(tmp_path):
    needed = [flags_needed(seed, tmp_path) for seed in range(500)]
    assert 0 < sum(map(bool, needed)) < 0.2 * len(needed)


def test_pandas_defaults_with_the_usual_names_need_no_flag(tmp_path):
    assert not any(flags_needed(seed, tmp_path, defaults=True) for seed in range(200))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_rows_that_were_written(tmp_path, name):
    for seed in range(12):
        rng = random.Random(seed)
        kinds, count = rng.choice([*LABELS, [0.5, 3.25, -1.0]]), rng.choice([6, 12])
        texts = [None if row == seed % 5 else random_text(rng) for row in range(count)]
        label, labels = rng.choice(["label", "sentiment", "target", "category"]), (kinds * count)[:count]
        columns = {"id": [f"r{row}" for row in range(count)], "text": texts, label: labels}
        columns["created"] = pd.date_range("2024-01-01", periods=count, freq=rng.choice(["D", "h"]))
        frame = pd.DataFrame(columns)[rng.sample([*columns], 4)]
        data = classification.read(write_table(frame, tmp_path, name))
        assert [(each.id, each.text) for each in data] == [
            (f"r{row}", text or "") for row, text in enumerate(texts)
        ], seed
        read = [data.labels[each.label] if data.labels.names else each.label for each in data]
        assert [str(each).lower() for each in read] == [str(each).lower() for each in labels], seed


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_text_is_an_empty_one_for_every_reader(tmp_path, name):
    texts = [None, "A good film.", np.nan]
    path = write_table(pd.DataFrame({"id": list("abc"), "text": texts}), tmp_path, name)
    assert [each.text for each in classification.read(path, labelled=False)] == ["", "A good film.", ""]
    assert trec_files.read_texts([path], "abc") == {"a": "", "b": "A good film.", "c": ""}
    own = FineTuningConfig(train_file=path).read("train", None)
    assert [(row["id"], row["text"]) for row in own] == [("a", None), ("b", "A good film."), ("c", None)]
    if not name.endswith(("split.json", "table.json", "index.json")):  # no layouts of a corpus
        assert [line for file in find_files(path) for line in read_corpus(file)] == ["A good film.<eop>", ""]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "a.jsonl"])
def test_judgments_may_be_a_table(tmp_path, name):
    frame = pd.DataFrame({"query-id": [1, 1], "corpus-id": ["a", "b"], "score": [2, 0]})
    assert trec_files.read_qrels(write_table(frame, tmp_path, name)) == {"1": {"a": 2, "b": 0}}


def test_a_data_frame_is_read_like_a_file():
    frame = pd.DataFrame(
        {"review": ["a good film", "a dull film"], "good": [1, 0], "dull": [0, 1]}, index=[7, 3]
    )
    for data in (
        classification.read(frame, label_column="good,dull"),
        classification.Dataset(frame[["review"]], frame[["good", "dull"]]),
    ):
        assert [(each.text, each.label) for each in data] == [("a good film", (0,)), ("a dull film", (1,))]
        assert list(data.labels) == ["good", "dull"]
    assert [each.label for each in classification.Dataset(frame["review"], frame["good"])] == [1, 0]
    with pytest.raises(InputError, match="missing"):
        list(classification.Dataset(frame["review"], pd.Series([1, pd.NA], dtype="Int64")))


def test_a_damaged_parquet_file_is_named(tmp_path):
    pd.DataFrame({"text": ["a"]}).to_parquet(path := tmp_path / "a.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"a\.parquet"):
        classification.read(path, labelled=False)
