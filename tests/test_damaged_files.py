"""Whatever is done to a file, its reader gives a result or an error that names the file, in bounded memory.

XLNET_DAMAGES=N tries more cases.
"""

import gzip
import json
import os
import random
import shutil
import tracemalloc
from pathlib import Path

import pytest

from tests.helpers import race_files, squad_files
from tests.helpers.corpora import corpus
from tests.helpers.damage import damaged, oversized
from xlnet import InputError
from xlnet.data_utils.io.corpus import read_corpus
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.tasks import classification, race, squad
from xlnet.tasks.ranking import ranker_file, trec_files
from xlnet.tasks.ranking.data import TrecFiles, read_ranking_set

TESTS = Path(__file__).parent
DAMAGES = int(os.environ.get("XLNET_DAMAGES", 60))
MAX_BYTES = 100_000_000


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def whole_corpus(path):
    return list(read_corpus(path))


def table(path):
    return list(classification.read(path))


def texts(path):
    return trec_files.read_texts([path], {"1", "2"})


def questions(path):
    return squad.read(path, for_training=True)


def model(path):
    stored = open_model(os.path.dirname(path))
    return stored.require_config(), stored.read_weights()


def records(path):
    return list(open_records(os.path.dirname(path)).examples())


ROWS = [{"text": f"The cat sat, {n} times.", "label": "ab"[n % 2]} for n in range(4)]
PASSAGES = [race_files.passage(random.Random(n), f"high{n}") for n in range(2)]
WRITTEN = {
    "corpus.txt": (whole_corpus, corpus(2, 0)),
    "corpus.jsonl": (whole_corpus, json_lines(ROWS)),
    "corpus.txt.gz": (whole_corpus, gzip.compress(corpus(2, 0).encode(), mtime=0)),
    "wiki_00": (whole_corpus, '<doc id="1" url="u" title="Cat">\nCat\n\nIt sat. It ran.\n</doc>\n' * 2),
    "rows.csv": (table, "text,label\n" + "".join('"{text}",{label}\n'.format(**row) for row in ROWS)),
    "rows.tsv": (table, "a\tb\tscore\n" + "".join(f"The cat.\tIt sat {n}.\t{n / 3}\n" for n in range(4))),
    "rows.jsonl": (table, json_lines(ROWS)),
    "squad.json": (questions, json.dumps({"data": [{"paragraphs": squad_files.squad_paragraphs(4)}]})),
    "squad.jsonl": (questions, json_lines(squad_files.squad_rows(4))),
    "race.jsonl": (race.read, json_lines(PASSAGES)),
    "first.run": (trec_files.read_run, "1 Q0 a 1 2.5 tag\n1 Q0 b 2 1.5 tag\n2 Q0 a 1 3 tag\n"),
    "qrels.txt": (trec_files.read_qrels, "1 0 a 1\n1 0 b 0\n2 0 a 2\n"),
    "topics.txt": (texts, "".join(f"<top>\n<num> Number: {n}\n<title> cats\n</top>\n" for n in (1, 2))),
    "documents.txt": (texts, "".join(f"<DOC>\n<DOCNO>{n}</DOCNO>\n<p>It sat.</p>\n</DOC>\n" for n in (1, 2))),
    "documents.jsonl": (texts, json_lines({"id": n, "text": "It sat."} for n in "12")),
    "wikiqa.tsv": (
        lambda path: read_ranking_set(path, TrecFiles()),
        "QuestionID\tQuestion\tSentenceID\tSentence\tLabel\n1\tWho?\ta\tA cat.\t1\n1\tWho?\tb\tNo one.\t0\n",
    ),
}
STORED = {
    "stored/records-v1/tfrecords/*.manifest.json": records,
    "stored/records-v1/tfrecords/*.tfrecords": records,
    "stored/model-v1/config.json": model,
    "stored/model-v1/weights.safetensors": model,
    "stored/ranker-v1/ranker.json": lambda path: ranker_file.read(os.path.dirname(path)),
    "reference/model/encoder/xlnet_config.json": model,
    "reference/model/encoder/xlnet_model.ckpt.index": model,
    "reference/huggingface/config.json": model,
    "reference/huggingface/model.safetensors": model,
}


@pytest.fixture(params=[*WRITTEN, *STORED])
def sample(request, tmp_path):
    """A valid file's content, and a function that reads other content in its place and says if that went through."""
    if request.param in WRITTEN:
        read, content = WRITTEN[request.param]
        path, content = tmp_path / request.param, content.encode() if isinstance(content, str) else content
    else:
        read, (original,) = STORED[request.param], TESTS.glob(request.param)
        path = shutil.copytree(original.parent, tmp_path / "copy") / original.name
        content = original.read_bytes()

    def is_read(content):
        path.write_bytes(content)
        try:
            read(str(path))
            return True
        except InputError as error:
            message = str(error)
        assert str(path.parent) in message
        assert len(message) < 2000
        return False

    assert is_read(content)
    return content, is_read


def test_a_damaged_file_is_read_or_clearly_refused(sample):
    content, is_read = sample
    outcomes = [is_read(damaged(content, random.Random(seed))) for seed in range(DAMAGES)]
    assert not all(outcomes)


@pytest.mark.slow
def test_an_oversized_file_is_read_or_refused_in_bounded_memory(sample):
    content, is_read = sample
    tracemalloc.start()
    try:
        for each in oversized(content, 200 * DAMAGES):
            is_read(each)
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
    finally:
        tracemalloc.stop()
