import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.corpora import corpus
from xlnet import InputError, files
from xlnet.data_utils.io.corpus import detect_format, find_files, read_corpus, split_sentences
from xlnet.data_utils.io.tables import ReadOptions

PATH = "ram://corpus/text"
EXPECTED = ["Cats & dogs.", "They play.<eop>", "It ends.<eop>", "", "Rain falls.", "It stops.<eop>", ""]
TEXTS = ["Cats & dogs. They play.\nIt ends.", "", "Rain falls. It stops."]
ESCAPED = [text.replace("&", "&amp;") for text in TEXTS]
SAME_CORPUS = [
    ("sentences", "\n\nCats & dogs.\nThey play.<eop>\nIt ends.<eop>\n \n\nRain falls.\nIt stops.<eop>"),
    ("paragraphs", "\n\n".join(TEXTS)),
    ("jsonl", "\n".join(json.dumps({"id": 1, "text": text}) for text in TEXTS)),
    ("wikiextractor", "\n".join(json.dumps({"id": 1, "url": "", "title": "T", "text": t}) for t in ESCAPED)),
    ("wikiextractor", "".join(f'<doc id="1" url="" title="T">\nT\n\n{t}\n\n</doc>\n' for t in ESCAPED)),
]


def saved(text, pack=bytes):
    files.write_bytes(PATH, pack(text.encode()))
    return PATH


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("corpus_format", "text"), SAME_CORPUS, ids=[name for name, _ in SAME_CORPUS])
def test_every_format_is_detected_and_reads_as_the_release_format(corpus_format, text, pack):
    assert detect_format(saved(text, pack)) == corpus_format
    assert list(read_corpus(PATH)) == EXPECTED


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_document_a_line(gap):
    assert list(read_corpus(saved(f"One. Two.{gap}Three. Four.\n"))) == "One.|Two.||Three.|Four.|".split("|")


@pytest.mark.parametrize("text", [corpus(), corpus().replace("<eop>", "")], ids=["with eop", "without"])
def test_the_release_format_passes_unchanged(text):
    assert list(read_corpus(saved(text))) == text.splitlines()


def test_a_named_format_wins_over_detection():
    assert list(read_corpus(saved("One. Two."), "sentences")) == ["One. Two.", ""]
    assert list(read_corpus(saved("One. Two.<eop>"), "paragraphs")) == ["One.", "Two.<eop>", ""]


@pytest.mark.parametrize(
    ("name", "corpus_format", "documents"),
    [
        ("enwiki/train-00.txt", "sentences", 37),
        ("imdb/reviews.txt", "documents", 4500),
        ("wikiextractor/wiki_00", "wikiextractor", 37),
        ("wikiextractor-json/wiki_00", "wikiextractor", 637),
    ],
)
def test_real_corpora(shared, name, corpus_format, documents):
    path = str(shared / "data/corpus" / name)
    assert (detect_format(path), list(read_corpus(path)).count("")) == (corpus_format, documents)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"text": "a"}\n{"body": "b"}', r":2: .*\[\'body\'\]"),
        ('{"text": 5}', ":1: .*is 5"),
        ('{"text": "\\ud83d"}', r":1: .*\\ud83d"),
        ('{"text": "a', ":1: .*JSON"),
        ('// exported today\n{"text": "a"}', ":1: .*JSON"),
        ('[\n{"text": "a"}\n]', " .*JSON Lines"),
        ('[\n {\n  "text": "a"\n }\n]', " .*JSON Lines"),
        ('<doc id="1">\nA.\n', ":1: .*<doc>"),
        ('<doc id="1">\nA.\n<doc id="2">\n</doc>', ":1: .*<doc>"),
        ('<doc id="1">\n</doc>\nstray', ":3: 'stray'"),
    ],
)
def test_a_broken_corpus_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=PATH + message):
        list(read_corpus(saved(text)))


def test_patterns_and_folders_give_each_file_once_in_order(tmp_path):
    names = ["a[1],x.txt", "b.txt", "sub/deep/c"]
    for name in [*names, ".DS_Store", ".git/config"]:
        files.write_bytes(str(tmp_path / name), b"text")
    paths = [str(tmp_path / name) for name in names]
    assert find_files(str(tmp_path)) == find_files(f"{tmp_path}/*") == paths
    assert find_files(f"{tmp_path}/sub/, {tmp_path}/*.txt,{tmp_path}/./b.txt,") == paths
    assert find_files(paths[0]) == paths[:1]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("[^1].txt", "2 ^"),
        ("[!1].txt", "2 ^"),
        ("[1-2].txt", "1 2"),
        (r"\[3\]*", "[3]"),
        ("[[:digit:]]*", "1 2"),
    ],
)
def test_a_pattern_has_the_meaning_that_it_has_in_a_shell(tmp_path, pattern, names):
    for name in ("1", "2", "^", "[3]", ".4"):
        (tmp_path / f"{name}.txt").write_text("text")
    assert find_files(f"{tmp_path}/{pattern}") == [f"{tmp_path}/{name}.txt" for name in names.split()]


def test_files_may_be_remote():
    files.write_bytes("ram://found/a.txt", b"text")
    assert find_files("ram://found/*.txt") == ["ram://found/a.txt"]


def test_a_missing_or_empty_corpus_is_refused(tmp_path):
    (tmp_path / "blank.txt").write_text(" \n\n")
    (tmp_path / "empty.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(InputError, match=str(tmp_path)):
        find_files(str(tmp_path))
    with pytest.raises(InputError, match="typo"):
        find_files(f"{tmp_path}/*.txt,{tmp_path}/typo/*")
    with pytest.raises(InputError, match=r"\*\*"):
        find_files(f"{tmp_path}/**/*.txt")


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rained.", "Did it?", "Yes!"],
        ['He said "Go."', "(She went.)", "1999 ended"],
        ["Dr. J. Smith paid 3.50 for fruit, e.g. Kiwis, etc. and left."],
        ["all in lower case.", "still split."],
        ["Это дом.", "Это кот."],
    ],
)
def test_sentences_are_found(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_chinese_and_japanese_stops_need_no_space():
    assert split_sentences("下雨了。「本当？！」是的") == ["下雨了。", "「本当？！」", "是的"]


@given(st.text('aA .!?。")\t'))
def test_only_whitespace_is_lost(text):
    sentences = split_sentences(text)
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.parquet", "a.jsonl"])
def test_a_table_gives_its_text_column_alone(tmp_path, name):
    frame, path = pd.DataFrame({"id": [7, 8, 9], "body": TEXTS, "label": list("aba")}), str(tmp_path / name)
    if name == "a.jsonl":
        frame.to_json(path, orient="records", lines=True)
        with pytest.raises(InputError, match="`text_column`"):
            list(read_corpus(path))
    else:
        frame.to_parquet(path) if name == "a.parquet" else frame.to_csv(
            path, sep="\t" if name == "a.tsv" else ","
        )
        assert list(read_corpus(*find_files(path))) == EXPECTED
    assert list(read_corpus(path, options=ReadOptions(text_column="body"))) == EXPECTED


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "value", [["A cat sat.", "A dog ran."], ["One."], [["A cat.", "A dog."]], [{"text": "A cat."}]]
)
def test_json_syntax_never_becomes_text(value, indent):
    with pytest.raises(InputError, match="JSON Lines"):
        list(read_corpus(saved(json.dumps(value, indent=indent))))
