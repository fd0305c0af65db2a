"""Cutting a corpus into even tasks loses, adds and changes nothing."""

import gzip
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.corpora import corpus
from tests.helpers.prepared import record_settings
from xlnet.data_utils.io.corpus import read_corpus
from xlnet.data_utils.io.text_files import FilePart
from xlnet.data_utils.pretraining import corpus_tasks
from xlnet.data_utils.pretraining.chunks import CorpusReader
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.errors import InputError

DOCUMENTS = [
    f"Café {number}. " + " ".join(text.split()[:30])
    for number, text in enumerate(corpus(40).strip().split("\n\n"))
]
LAYOUTS = {
    "sentences": lambda text: text.replace(". ", ".\n") + "\n \n",
    "paragraphs": lambda text: f"{text}\nThe end.\n\n\n",
    # Some lines in the middle of the file begin with the signature of bzip2.
    "documents": lambda text: f"BZh {text}\n" if text.startswith("Café 2") else f"{text}\n",
    "jsonl": lambda text: json.dumps({"text": f"{text}\n\nThe end."}) + "\n",
    "wikiextractor": lambda text: f'<doc id="1" url="u" title="T">\nT\n\n{text}\n\n</doc>\n',
}


def config_for(pattern, **settings):
    return PrepareConfig(str(pattern), "unused", record_settings(), cut_files=True, **settings)


def divided(pattern, **settings):
    return [task.parts for task in corpus_tasks.divide_corpus(config_for(pattern, **settings))]


def sizes_of(found, total):
    return [sum((part.stop or total) - part.start for part in parts) for parts in found]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tasks_hold_the_sentences_of_the_whole_files(tmp_path, layout):
    @given(
        st.integers(1, 9),
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from(["utf-8", "utf-8-sig"]),
        st.integers(30, 40),
    )
    def check(num_task, newline, encoding, in_first_file):
        paths = [tmp_path / "a", tmp_path / "b"]
        for path, own in zip(paths, (DOCUMENTS[:in_first_file], DOCUMENTS[in_first_file:]), strict=True):
            path.write_text("".join(map(LAYOUTS[layout], own)), encoding, newline=newline)
        found = divided(tmp_path, num_task=num_task, corpus_format=layout)
        assert len(found) == num_task
        read = [[line for part in parts for line in read_corpus(part, layout)] for parts in found]
        assert [*itertools.chain(*read)] == [
            line for path in paths for line in read_corpus(str(path), layout)
        ]
        assert all(abs(lines.count("") - 40 / num_task) < 3 for lines in read)

    check()


def test_the_number_of_tasks_follows_the_size_unless_it_is_given(tmp_path, monkeypatch):
    size = (path := tmp_path / "a").write_bytes("".join(map(LAYOUTS["jsonl"], DOCUMENTS)).encode())
    monkeypatch.setattr(corpus_tasks, "BYTES_PER_TASK", size // 4 + 1)
    assert sizes_of(divided(path), size) == pytest.approx([size / 4] * 4, rel=0.15)


@pytest.mark.parametrize("saved", ["gzip", "utf-16", "one document", "table"])
def test_a_file_that_cannot_be_cut_stays_whole(tmp_path, monkeypatch, saved):
    text = "".join(map(LAYOUTS["sentences"], DOCUMENTS))
    contents = {
        "gzip": gzip.compress(text.encode(), 0),
        "utf-16": text.encode("utf-16"),
        "one document": text.replace("\n \n", "\n").encode(),
        "table": ("id,text\n" + "".join(f'1,"{each}\n\nThe end."\n' for each in DOCUMENTS)).encode(),
    }
    (path := tmp_path / "a").write_bytes(contents[saved])
    monkeypatch.setattr(corpus_tasks, "BYTES_PER_TASK", 1000)
    assert divided(path) == [[FilePart(str(path))]]
    with pytest.raises(InputError, match="too few places to cut it into 3"):
        divided(path, num_task=3)


@pytest.mark.parametrize("fault", [b"{broken}", b'{"text": "caf\xe9"}', b'{"text": 1}'])
def test_a_fault_in_a_later_task_is_named_by_its_line_in_the_file(tmp_path, fault):
    lines = [LAYOUTS["jsonl"](text).strip().encode() for text in DOCUMENTS * 20]
    (path := tmp_path / "a").write_bytes(b"\r\n".join([*lines[:777], fault, *lines[777:]]))
    *_, [last] = divided(path, num_task=4)
    with pytest.raises(InputError, match="/a:778: "):
        CorpusReader(config_for(path), None).file_stats(last)


def test_a_large_file_that_cannot_be_cut_is_warned_of(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(corpus_tasks, "BYTES_PER_TASK", 100)
    (tmp_path / "plain.txt").write_text(text := "\n\n".join(DOCUMENTS))
    assert len(divided(tmp_path / "plain.txt")) > 20
    assert not caplog.text
    (tmp_path / "compressed.gz").write_bytes(gzip.compress(text.encode()))
    assert len(divided(tmp_path / "compressed.gz")) == 1
    assert "One task has 100% of the corpus" in caplog.text
