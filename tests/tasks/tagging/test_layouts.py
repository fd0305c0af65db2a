"""Files as tools and people write them: each is read rightly, or refused with its cause."""

import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xlnet import InputError
from xlnet.tasks import tagging
from xlnet.tasks.tagging.data import stream
from xlnet.tasks.tagging.entities import chunks
from xlnet.tasks.tagging.entry import TaggingConfig

TEXT = "Mira rows to Oslo"
FOUND = [("PER", "Mira"), ("LOC", "Oslo")]
TRIPLES = [[0, 4, "PER"], [13, 17, "LOC"]]
SPANS = [{"start": start, "end": end, "label": name} for start, end, name in TRIPLES]
VALUES = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [name]} for a, b, name in TRIPLES]
TWO = [(["Mira", "rows"], ("B-PER", "O")), (["Jonas", "stays"], ("B-PER", "O"))]


@pytest.fixture
def read(tmp_path):
    def read(content, name=None, **options):
        is_text = isinstance(content, str)
        path = tmp_path / (name or ("a.txt" if is_text else "a.jsonl"))
        path.write_text(content if is_text else "\n".join(map(json.dumps, content)))
        return tagging.read(path, **options)

    return read


def entities_of(data):
    return [
        [
            (name, each.text[each.offsets[a][0] : each.offsets[b][1]])
            for name, a, b in chunks(each.tags, data.labels)
        ]
        for each in data
    ]


def words_and_tags(data):
    return [(each.words, each.tags) for each in data]


def studio(data, *values, **more):
    result = [{"from_name": "label", "to_name": "text", "type": "labels", "value": each} for each in values]
    result += [{"type": "choices", "value": {"choices": ["good"]}}, {"type": "relation", "from_id": "a"}]
    return {"id": 1, "data": data, "annotations": [{"result": result, **more}], "predictions": []}


def tags_in(scheme, name, length, previous):
    first, inside, last, single = {"IOB2": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}.get(
        scheme, "BIIB" if previous == name else "IIII"
    )
    return [
        f"{prefix}-{name}" for prefix in (single if length == 1 else first + inside * (length - 2) + last)
    ]


def random_sentences(scheme):
    rng, sentences, wanted = random.Random(scheme), [], []
    vocabulary = [
        "Ann",
        '"',
        "it's",
        "#",
        "北",
        "1999",
        ",",
        "null",
        "[",
        "😀",
        "a\\b",
        "O",
        "text",
        *"abcdefgh",
    ]
    for _ in range(30):
        words, tags, found, previous = [], [], [], None
        for name in rng.choices(["PER", "creative-work", None], k=rng.randint(2, 5)):
            own = rng.choices(vocabulary, k=rng.randint(1, 4))
            words += own
            tags += tags_in(scheme, name, len(own), previous) if name else ["O"] * len(own)
            found += [(name, " ".join(own))] if name else []
            previous = name
        sentences.append((words, tags))
        wanted.append(found)
    return sentences, wanted


SCHEMES = ["IOB1", "IOB2", "BIOES", "BILOU", "BMES"]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("row", ["{0}\t{1}\n", "{0} {1}\n", "{1}\t{0}\n"])
def test_each_scheme_gives_its_entities_back_from_columns(read, scheme, row):
    sentences, wanted = random_sentences(scheme)
    data = read("\n".join("".join(map(row.format, *each)) for each in sentences))
    assert entities_of(data) == wanted
    assert [each.words for each in data] == [words for words, _ in sentences]


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("shape", ["words", "lists", "arrays"])
def test_each_scheme_gives_its_entities_back_from_tables(tmp_path, suffix, shape):
    for scheme in SCHEMES:
        sentences, wanted = random_sentences(scheme)
        if shape == "words":
            rows = [(i, *pair) for i, each in enumerate(sentences) for pair in zip(*each, strict=True)]
            frame = pd.DataFrame(rows, columns=["sentence_id", "words", "labels"])
        else:
            rows = [[*map(np.array if shape == "arrays" else list, each)] for each in sentences]
            frame = pd.DataFrame(rows, columns=["tokens", "ner_tags"])
        WRITERS[suffix](frame, path := tmp_path / f"a.{suffix}")
        assert entities_of(tagging.read(path)) == entities_of(tagging.Dataset(frame)) == wanted
        assert [each.words for each in tagging.read(path, labelled=False)] == [
            words for words, _ in sentences
        ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "B-PER\tMira\nO\trows\n\nB-PER\tJonas\nO\tstays\n"),
        ("a.tsv", "sentence_id\twords\tlabels\n0\tMira\tB-PER\n0\trows\tO\n1\tJonas\tB-PER\n1\tstays\tO\n"),
        ("a.txt", "Sentence #\tWord\tTag\n0\tMira\tB-PER\n0\trows\tO\n1\tJonas\tB-PER\n1\tstays\tO\n"),
        ("a.tsv", "s1\tMira\tB-PER\ns1\trows\tO\ns2\tJonas\tB-PER\ns2\tstays\tO\n"),
        ("a.csv", "Sentence #,Word,POS,Tag\nS: 1,Mira,N,B-PER\n,rows,V,O\nS: 2,Jonas,N,B-PER\n,stays,V,O\n"),
        ("a.csv", "tag;token\nB-PER;Mira\nO;rows\n\nB-PER;Jonas\nO;stays\n"),
        ("a.csv", "doc,sent,word,tag\na,1,Mira,B-PER\na,1,rows,O\nb,1,Jonas,B-PER\nb,1,stays,O\n"),
        ("a.csv", "sent,Word,pos,bio\n1,Mira,N,B-PER\n1,rows,V,O\n2,Jonas,N,B-PER\n2,stays,V,O\n"),
    ],
)
def test_words_tags_and_sentences_are_found_by_their_content(read, name, content):
    assert words_and_tags(read(content, name)) == TWO
    assert [each.words for each in read(content, name, labelled=False)] == [words for words, _ in TWO]


def test_a_folder_from_datasets_brings_the_names_of_its_tags(tmp_path):
    feature = {"feature": {"names": ["O", "B-PER"], "_type": "ClassLabel"}, "_type": "Sequence"}
    about = {"huggingface": json.dumps({"info": {"features": {"ner_tags": feature}}})}
    for number, (words, _) in enumerate(TWO):
        table = pa.table({"tokens": [words], "ner_tags": [[1, 0]]}, metadata=about)
        pq.write_table(table, tmp_path / f"train-{number}.parquet")
    assert words_and_tags(tagging.read(tmp_path)) == TWO


def test_plain_tags_may_stand_first_if_the_words_are_named(read):
    assert read("N\tAnn\nV\truns\nN\tBob\n", word_column=2)[0].tags == ("N", "V", "N")


@pytest.mark.parametrize("separator", "\t ")
def test_a_word_may_be_a_space(read, separator):
    data = read("Mira|B-PER\n |O\nrows|O\n\nJonas|B-PER\nstays|O\n".replace("|", separator))
    assert words_and_tags(data) == [(["Mira", " ", "rows"], ("B-PER", "O", "O")), TWO[1]]


def test_bmes(read):
    data = read("张 B-NAME\n小 M-NAME\n雨 E-NAME\n在 O\n北 B-ORG\n方 M-ORG\n书 M-ORG\n店 E-ORG\n")
    assert entities_of(data) == [[("NAME", "张 小 雨"), ("ORG", "北 方 书 店")]]
    assert chunks("BMES", "BMES") == [("_", 0, 2), ("_", 3, 3)]


def test_predictions_keep_a_tables_ids(read):
    data = read("sent,word\n1,Mira\n2,Jonas\n", "a.csv", labelled=False)
    assert data.source == [{"sent": "1", "tokens": ["Mira"]}, {"sent": "2", "tokens": ["Jonas"]}]


def test_a_table_of_texts_is_predicted_row_by_row(read):
    data = read("doc_id,text,label\n1,Mira,good\n1,北方,bad\n", "a.csv", labelled=False)
    assert [each.words for each in data] == [["Mira"], ["北", "方"]]


TOOLS = {
    "doccano": [{"id": 1, "text": TEXT, "label": TRIPLES, "Comments": []}],
    "doccano 1.4": [{"id": 1, "data": TEXT, "label": TRIPLES}],
    "doccano with relations": [
        {
            "text": TEXT,
            "entities": [
                {"id": a, "label": name, "start_offset": a, "end_offset": b} for a, b, name in TRIPLES
            ],
            "relations": [{"id": 0, "from_id": 0, "to_id": 13, "type": "in"}],
        }
    ],
    "spaCy's pairs": [[[TEXT, {"entities": TRIPLES}]]],
    "spaCy's to_json": [{"text": TEXT, "ents": SPANS, "tokens": [{"id": 0, "start": 0, "end": 4}]}],
    "Prodigy": [{"text": TEXT, "tokens": [{"text": "Mira", "id": 0}], "spans": SPANS, "answer": "accept"}],
    "Label Studio": [[studio({"text": TEXT}, *VALUES, was_cancelled=False)]],
    "Label Studio with its own field": [[studio({"review": TEXT, "source": "web"}, *VALUES)]],
    "Label Studio's JSON-MIN": [[{"text": TEXT, "id": 1, "label": VALUES, "annotator": 1}]],
    "Label Studio's CoNLL": "-DOCSTART- -X- O\nMira -X- _ B-PER\nrows -X- _ O\nOslo -X- _ B-LOC\n",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tools_export(read, tool):
    assert entities_of(read(TOOLS[tool])) == [FOUND]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_spans_count_the_spaces_and_line_breaks_of_a_tables_cell(tmp_path, suffix, ending):
    rng, path = random.Random(0), tmp_path / f"a.{suffix}"
    starts = ["".join(rng.choices([" ", "\t", "\n", "\r\n", "so, ", "ok "], k=n % 7)) for n in range(60)]
    spans = [
        json.dumps([[a + len(start), b + len(start), name] for a, b, name in TRIPLES]) for start in starts
    ]
    frame = pd.DataFrame({"id": range(60), "text": [start + TEXT for start in starts], "spans": spans})
    if suffix == "xlsx":
        frame.replace("\r", "_x000D_", regex=True).to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep="," if suffix == "csv" else "\t", lineterminator=ending)
    data = tagging.read(path)
    assert [each.text for each in data] == [*frame.text]
    assert entities_of(data) == [FOUND] * 60


def test_a_space_after_each_comma_is_no_part_of_a_text(read):
    assert entities_of(read(f'id, text, spans\n1, {TEXT}, "{TRIPLES}"\n', "a.csv")) == [FOUND]


def test_texts_without_any_spans_are_no_labelled_data(read):
    for content, name in (([{"text": TEXT}], None), (f"text\n{TEXT}\n", "a.csv")):
        with pytest.raises(InputError, match="nor any other has spans or tags"):
            read(content, name)
    assert entities_of(read([{"text": TEXT}, {"text": TEXT, "spans": SPANS}])) == [[], FOUND]


def test_label_studios_csv(read):
    content = pd.DataFrame({"id": [1, 2], "label": [json.dumps(VALUES), None], "text": [TEXT, "[none]"]})
    assert entities_of(read(content.to_csv(index=False), "a.csv")) == [FOUND, []]


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": TEXT, "spans": SPANS, "answer": answer} for answer in ("reject", "accept", "ignore")],
        [
            studio({"text": TEXT}, was_cancelled=True),
            studio({"text": TEXT}, *VALUES),
            {"data": {"text": TEXT}, "annotations": []},
        ],
    ],
)
def test_rejected_and_skipped_rows_are_left_out_and_counted(read, caplog, rows):
    assert entities_of(read(rows)) == [FOUND]
    assert "left out 2 rejected" in caplog.text
    assert len(read(rows, labelled=False)) == 3


@pytest.mark.parametrize(
    "row",
    [
        {"text": "😀😀 We met Mira in Oslo today", "label": [[12, 16, "PER"], [20, 24, "LOC"]]},
        {"text": "😀😀 We met Mira in Oslo today", "label": [[10, 14, "PER"], [18, 22, "LOC"]]},
        {"text": "Zoe\u0308 met Mira in Oslo", "label": [[8, 12, "PER"], [16, 20, "LOC"]]},
        {"text": "Hi\r\nMira in\r\nOslo", "label": [[3, 7, "PER"], [11, 15, "LOC"]]},
        studio({"text": "😀 " + TEXT}, *[v | {"start": v["start"] + 3, "end": v["end"] + 3} for v in VALUES]),
    ],
)
def test_offsets_may_be_counted_as_a_browser_does(read, row):
    assert entities_of(read([row])) == [FOUND]


def test_offsets_that_fit_both_ways_are_characters_unless_a_browser_wrote_them(read):
    assert entities_of(read([{"text": "😀张小雨在", "spans": [[2, 4, "X"]]}])) == [[("X", "小雨")]]
    with pytest.raises(InputError, match=r":1: .*emoji as two"):
        read([{"text": "😀张小雨在", "label": [[2, 4, "X"]]}])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("Ann\tB-PER\nruns\t0\nfast\tO\n\nBob\tB-PER\nsits\tO\n", None, ":2: the tag '0' fits no"),
        ("a\tB-PER\nb\to\nc\to\n", None, ":2: the tag 'o'"),
        ("a\tO\nb\tB-a\nc\tB-a,B-b\n", None, ":3: the tag 'B-a,B-b'"),
        ("a\tO\nb\tPER-B\nc\tPER-I\n", None, ":2: the tag 'PER-B'"),
        ("a\tB-X\nb\tO\nc\tB\n", None, ":3: the tag 'B'"),
        ([{"tokens": ["a", "b"], "tags": ["B-X", "X"]}], None, ":1: the tag 'X'"),
        ("N\tAnn\nV\truns\n\nN\tBob\n", None, "column 2 varies most.*`word_column`"),
        ("sent,word,tag\n1,a,O\n2,b,B-X\n1,c,O\n", "a.csv", ":4: the sentence of line 2 had ended"),
        ("part,word,tag\n1,a,O\n2,b,B-X\n", "a.csv", "Add a column sentence_id"),
        ("sent,word,tag\n1,a,B-X\n1,b,0\n", "a.csv", ":3: the tag '0'"),
        ("sent,word,tag\n1,,B-X\n", "a.csv", ":2: the word is missing"),
        ("sentence_id\ttag\n1\tB-X\n1\tO\n", "a.tsv", "no list of words"),
        ("Mira,B-PER\nrows,O\n", "a.csv", "no column is named word"),
        (
            [{"text": "张小雨", "label": {"name": {"张小雨": [[0, 2]]}}}],
            None,
            ':1: .*no layout.*"tokens".*"spans"',
        ),
        (
            [{"text": TEXT, "label": [[0, 3, "PER"], [13, 16, "LOC"]]}],
            None,
            ":1: each span cuts a word.*'Mir'",
        ),
        ([studio({"a": "b c", "d": "e f"})], None, "Name it text"),
        (
            [{"data": {"text": TEXT}, "annotations": [{"result": [{"value": each}]} for each in VALUES]}],
            None,
            "one annotation",
        ),
    ],
)
def test_what_cannot_be_trusted_is_refused(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_an_odd_tag_may_be_named_and_plain_tags_need_no_scheme(read):
    assert read("a\tB-X\nb\tPAD\n", labels=["B-X", "PAD"])[0].tags == ("B-X", "PAD")
    assert len(read("a\tNOUN\nb\tE_RD\nc\tVERB\nd\tB\n").labels) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "doc_id\ttext\n1\tMira rows\n2\tJonas stays\n"),
        ("a.txt", "Sentence #\tWord\n0\tMira\n0\trows\n1\tJonas\n1\tstays\n"),
        ("a.tsv", "id\ttext\n1\tMira rows\n\n2\tJonas stays\n"),
        ("a.tsv", "Mira rows\nJonas stays\n"),
        ("a.tsv", "word\ttag\nMira\tB-PER\nrows\tO\n\nJonas\tB-PER\nstays\tO\n"),
    ],
)
def test_a_file_that_is_streamed_has_the_sentences_of_one_that_is_read(read, tmp_path, name, content):
    assert [each.words for each in read(content, name, labelled=False)] == [words for words, _ in TWO]
    streamed = [value for _, value in stream(str(tmp_path / name), None, None)]
    assert [each.words for each in tagging.Dataset(streamed, labelled=False)] == [words for words, _ in TWO]


def test_the_ids_of_a_table_are_never_tagged_as_words(read):
    with pytest.raises(InputError, match="no column is named word, tokens or text"):
        read("id\tphrase\n1\tMira rows\n2\tJonas stays\n", "a.tsv", labelled=False)


def test_the_flags_for_columns_hold_for_a_data_frame():
    frame = pd.DataFrame({"sent": [1, 1], "word": ["Mira", "rows"], "pos": ["N", "V"], "ner": ["B-PER", "O"]})
    assert TaggingConfig(train_file=frame, tag_column=3).read("train", None)[0].tags == ("N", "V")
