import json

import pytest

from tests.helpers.prepared import record_settings
from xlnet.data_utils.pretraining.manifest import Manifest, RecordSpan, Shard, read_manifest, write_manifest
from xlnet.errors import InputError

SHARD = Shard("a.tfrecords", 5, 900, (RecordSpan(0, 3, False), RecordSpan(500, 2, True)))
MANIFEST = Manifest(record_settings(), "dev", task=1, pass_id=2, shards=(SHARD,), num_task=4, seed=7)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "tfrecords/dev.manifest.json"
    write_manifest(str(path), MANIFEST)
    return path


def test_a_manifest_is_read_back(path):
    assert read_manifest(str(path)) == MANIFEST


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_by_an_editor_reads_the_same(path, encoding):
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert read_manifest(str(path)) == MANIFEST


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2"),
        ('"seq_len": 32', '"seq_len": "32"', "seq_len is '32'"),
        ('"seq_len": 32', '"seq_len": 16', "reuse_len=16.*seq_len=16"),
        ('"count": 5', '"count": 6', " 6 .* 5"),
        ("[500,", "[900,", "offset=900"),
        ('"a.tfrecords"', '"../a.tfrecords"', r"\.\./a.tfrecords"),
        ("[500,", '["x",', r"runs\[1\]\[0\] is 'x'"),
        ("]\n}", "", "JSON"),
    ],
)
def test_damage_is_named(path, old, new, complaint):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"dev.manifest.json.*{complaint}"):
        read_manifest(str(path))


def test_no_value_may_be_missing_or_of_another_type(path):
    def damaged(node):
        yield from (None, 1.5, -1)
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            without = node.copy()
            del without[key]
            yield without
            for value in damaged(node[key]):
                changed = node.copy()
                changed[key] = value
                yield changed

    for content in damaged(json.loads(path.read_text())):
        path.write_text(json.dumps(content))
        with pytest.raises(InputError, match=path.name):
            read_manifest(str(path))
