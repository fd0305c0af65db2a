"""`xlnet predict` and `xlnet evaluate`, for every task, from a folder and from its ONNX export."""

import csv
import functools
import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

import xlnet
from tests.helpers.squad_files import write_json_lines
from tests.helpers.trained_models import write_trained
from tests.helpers.vocabularies import small_vocabulary
from xlnet import Tokenizer
from xlnet.data_utils.io import table_writers
from xlnet.data_utils.io.table_writers import SUFFIXES
from xlnet.data_utils.io.tables import ReadOptions, read_table
from xlnet.inference import labelling
from xlnet.tasks.squad.data import Answer, Question
from xlnet.tasks.squad.decoding import decode_answers
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question

TEXTS = [f"The {each} sat by the river {i}." for i, each in enumerate(("cat", "dog", "bird") * 2)]
ROWS = {
    "classification": [{"text": text, "label": ("bad", "good")[i % 2]} for i, text in enumerate(TEXTS)],
    "squad": [{"question": "Where?", "context": text, "answers": "river"} for text in TEXTS],
    "race": [
        {"passage": text, "question": "Who?", "options": ["cat", "a dog"], "answer": "A"} for text in TEXTS
    ],
    "tagging": [{"tokens": text.split()[:3], "tags": ["O", "B-PET", "O"]} for text in TEXTS],
}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def tsv_column(path, name):
    return [*pd.read_csv(path, sep="\t")[name]]


# Each task's script, the first column that `predict` adds, and where the script writes the same.
SCRIPTS = {
    "classification": (
        "classifier",
        "predicted_label",
        lambda at: tsv_column(at / "predictions.tsv", "prediction"),
    ),
    "squad": (
        "squad",
        "predicted_answer",
        lambda at: [*json.loads((at / "answers.json").read_text()).values()],
    ),
    "race": ("race", "predicted_letter", lambda at: tsv_column(at / "predictions.tsv", "prediction")),
    "tagging": (
        "tagger",
        "predicted_tags",
        lambda at: [x["predicted_tags"] for x in lines_of(at / "predictions.jsonl")],
    ),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(kind):
        folder = write_trained(kind, tmp_path_factory.mktemp(kind) / "model")
        xlnet.load(folder).export(folder.parent / "onnx", format="onnx")
        return folder.parent / "onnx"

    return export


@pytest.mark.eager
@pytest.mark.parametrize("kind", ROWS)
def test_they_agree_with_the_run_script(xlnet_command, exported, tmp_path, kind):
    script, column, written = SCRIPTS[kind]
    rows = [row | {"note": f"n{i}"} for i, row in enumerate(ROWS[kind])]
    path, folder = write_json_lines(tmp_path / "rows.jsonl", rows), exported(kind).parent / "model"
    xlnet_command(
        script, init_checkpoint=folder, model_dir=tmp_path / "run", eval_file=path, predict_file=path
    )
    scores = json.loads((tmp_path / "run/eval_results.json").read_text())
    numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
    for model in (folder, exported(kind)):
        found = json.loads(xlnet_command("evaluate", model=model, input=path).out)
        assert found.keys() == scores.keys()
        assert {name: found[name] for name in numbers} == pytest.approx(numbers, abs=1e-4)
        xlnet_command("predict", model=model, input=path, output=tmp_path / "out.jsonl")
        labelled = lines_of(tmp_path / "out.jsonl")
        assert [{name: each[name] for name in rows[0]} for each in labelled] == rows
        assert [each[column] for each in labelled] == written(tmp_path / "run/predictions")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_keeps_the_rows_and_columns_and_a_formula_stays_text(exported, tmp_path, suffix):
    rows = [{"=id": 1, "text": "=1+1"}, {"=id": 2, "text": 'A "cat",\n\tcafé', "late": "x"}]
    model, output = xlnet.load(exported("classification")), tmp_path / f"out.{suffix}"
    model.predict_file(write_json_lines(tmp_path / "in.jsonl", rows), output)
    table, guard = read_table(str(output), ReadOptions(header=True)), "'" * (suffix in ("csv", "tsv"))
    found = [row for _, row in table.named_rows()]
    assert sorted(table.names[:3] if suffix in ("csv", "tsv", "xlsx", "parquet") else rows[1]) == [
        f"{guard}=id",
        "late",
        "text",
    ]
    assert [name for name in table.names if name.startswith("pr")][:2] == [
        "predicted_label",
        "probability_bad",
    ]
    assert [row["text"] for row in found] == [f"{guard}=1+1", rows[1]["text"]]
    assert [row["predicted_label"] for row in found] == [
        each.label for each in model.predict([r["text"] for r in rows])
    ]
    if suffix == "xlsx":
        assert "f" not in {cell.data_type for row in openpyxl.load_workbook(output).active for cell in row}


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.txt", "The cat\nA dog\n", "text"),
        ("a.csv", "id,text\n1,The cat\n2,A dog\n", "id"),
        ("a.tsv", "id\ttext\n1\tThe cat\n2\tA dog\n", "id"),
        ("a.csv", "tokens\n\"['The', 'cat']\"\n\"['A', 'dog']\"\n", "tokens"),
        ("a.conll", "The O\ncat O\n\nA O\ndog O\n", "tokens"),
        ("a.csv", "sentence_id,word\n1,The\n1,cat\n2,A\n2,dog\n", "sentence_id"),
    ],
)
def test_a_tagger_writes_a_row_for_each_sentence(exported, tmp_path, name, content, column):
    (tmp_path / name).write_text(content)
    (model := xlnet.load(exported("tagging"))).predict_file(tmp_path / name, tmp_path / "out.jsonl")
    found = lines_of(tmp_path / "out.jsonl")
    assert [row["predicted_tags"] for row in found] == [
        each.tags for each in model.predict(["The cat", "A dog"])
    ]
    assert column in found[0]


@pytest.mark.parametrize(
    ("content", "output", "complaint"),
    [
        ("text\nA cat.\n", "out.xls", ".xlsx"),
        ("text\nA cat.\n", "in.csv", "replace the input"),
        ("text,predicted_label\nA cat.,a\n", "out.csv", "'predicted_label'"),
        ("text,a,a\nA cat.,1,2\n", "out.csv", "several columns named 'a'"),
        ("text,id\n" + "A cat.,1\n" * 2000 + "A dog.\n", "out.csv", "in.csv:2002"),
        ("text\n" + "cat " * 9000, "out.xlsx", "32,767"),
        ("id,text\n1,\n2,\n", "out.csv", "every row has an empty text"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_before_the_work(xlnet_command, exported, tmp_path, content, output, complaint):
    (path := tmp_path / "in.csv").write_text(content)
    error = xlnet_command(
        "predict", model=exported("classification"), input=path, output=tmp_path / output, expect=2
    ).err
    assert complaint in error
    assert "Predicting" not in error
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], content)


def test_a_missing_text_is_reported_and_the_file_is_read_once(xlnet_command, exported, tmp_path):
    (path := tmp_path / "in.csv").write_text("id,text\n1,A cat.\n2,A dog.\nTotal,\n")
    model, output = exported("classification"), tmp_path / "out.jsonl"
    log = xlnet_command("predict", model=model, input=path, output=output).err
    assert [row["id"] for row in lines_of(output)] == ["1", "2", "Total"]
    assert log.count("an empty text in example 3 (1 in all)") == log.count("text in column") == 1


def test_a_text_in_an_unknown_script_is_judged_with_the_whole_file(exported, monkeypatch, tmp_path):
    monkeypatch.setattr(labelling, "ROWS_AT_ONCE", 4)
    model, (path, output) = (
        xlnet.load(exported("classification")),
        (tmp_path / "in.txt", tmp_path / "out.jsonl"),
    )
    path.write_text("שלום עולם גדול\n" + "A cat.\n" * 3 + "שלום עולם גדול\n")
    model.predict_file(path, output)
    assert len(lines_of(output)) == 5
    path.write_text("שלום עולם גדול\n" * 3)
    with pytest.raises(xlnet.InputError, match="unknown"):
        model.predict_file(path, output)


def test_cells_that_a_format_lacks_are_not_bent(exported, tmp_path):
    rows = [{"text": "A cat.", "id": 1234567890123456789, "odds": float("inf"), "meta": {}}]
    model, path = xlnet.load(exported("classification")), write_json_lines(tmp_path / "in.jsonl", rows)
    model.predict_file(path, tmp_path / "out.xlsx")
    assert [*openpyxl.load_workbook(tmp_path / "out.xlsx").active.values][1][1:3] == (
        "1234567890123456789",
        "inf",
    )
    model.predict_file(path, tmp_path / "out.jsonl")
    assert lines_of(tmp_path / "out.jsonl")[0]["odds"] is None
    with pytest.raises(xlnet.InputError, match="Parquet can't hold"):
        model.predict_file(path, tmp_path / "out.parquet")


def test_parquet_keeps_its_values_and_their_nanoseconds(exported, monkeypatch, tmp_path):
    monkeypatch.setattr(labelling, "ROWS_AT_ONCE", 1)
    times = pd.to_datetime([1_700_000_000 * 10**9, 1_700_000_000_123_456_789, None], utc=True)
    table = pd.DataFrame(
        {"text": TEXTS[:3], "sent": times, "after": times - times[0], "id": [2**62 + 1, 2, 3]}
    )
    table.to_parquet(tmp_path / "in.parquet")
    xlnet.load(exported("classification")).predict_file(tmp_path / "in.parquet", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[table.columns], table)


def test_half_an_emoji_leaves_a_workbook_that_opens(exported, tmp_path):
    (path := tmp_path / "in.jsonl").write_text(json.dumps({"text": "A cat.", "name": "Tom \ud83d\uffff"}))
    xlnet.load(exported("classification")).predict_file(path, tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"].value == "Tom _xD83D__xFFFF_"


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [(["1", "[" * 600 + "]" * 600], "row 2 .* nested too deeply"), ([2**62 + 1, 1.5], "Parquet can't hold")],
    ids=["deep", "long id"],
)
def test_a_later_cell_that_cannot_be_written_is_refused(exported, monkeypatch, tmp_path, cells, complaint):
    for module in (labelling, table_writers):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 1)
    (path := tmp_path / "in.jsonl").write_text("".join(f'{{"text": "A", "n": {each}}}\n' for each in cells))
    with pytest.raises(xlnet.InputError, match=complaint):
        xlnet.load(exported("classification")).predict_file(path, tmp_path / "out.parquet")
    assert [*tmp_path.iterdir()] == [path]


def test_a_tagger_takes_no_table_of_sentences_for_one_of_words(exported, tmp_path):
    (tmp_path / "in.tsv").write_text("id\tsentence\n1\tA cat sat\n2\tA dog ran\n")
    with pytest.raises(xlnet.InputError, match="has no text"):
        xlnet.load(exported("tagging")).predict_file(tmp_path / "in.tsv", tmp_path / "out.csv")


def test_only_a_few_rows_are_held_at_a_time(exported, monkeypatch, tmp_path):
    model, peaks = xlnet.load(exported("classification")), []
    monkeypatch.setattr(labelling, "ROWS_AT_ONCE", 16)
    monkeypatch.setattr("xlnet.data_utils.io.delimited.SAMPLE_ROWS", 16)
    monkeypatch.setattr("xlnet.data_utils.io.columns.SAMPLE_ROWS", 16)
    for count in (1, 100, 400):
        with (tmp_path / "in.csv").open("w") as file:
            csv.writer(file).writerows(
                [("text", "note"), *(("A cat.", f"{i:x>20000}") for i in range(count))]
            )
        tracemalloc.start()
        model.predict_file(tmp_path / "in.csv", tmp_path / "out.csv", text_column="text")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 300 * 20000 / 4


def test_an_answer_says_where_it_stands_and_none_has_no_offsets():
    question = Question("1", "Which?", "cat sat,  cat sat", None)
    item = tokenize_question(question, Tokenizer(small_vocabulary()), DocSpanConfig())
    first, last = item.paragraph.tokens_of(Answer("cat", 10))
    outputs = {"start_top_index": [[first]], "end_top_index": [[[last]]], "cls_logits": [1.0]}
    outputs |= {"start_top_log_probs": [[0.0]], "end_top_log_probs": [[[0.0]]]}
    [decoded] = decode_answers([item], {name: np.array(each) for name, each in outputs.items()}, 9, 1)
    found = [(each.label, each.start, each.end) for each in map(decoded.at_threshold, (2, 0))]
    assert found == [("cat", 10, 13), ("", None, None)]
