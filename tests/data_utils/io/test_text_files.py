import bz2
import gzip
import io
import lzma
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from xlnet import InputError, files
from xlnet.data_utils.io.text_files import decode_lines, read_lines
from xlnet.data_utils.io.values import read_values

PATH = "ram://text_files/lines.txt"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read(content, reader=read_lines):
    files.write_bytes(PATH, content)
    return list(reader(PATH))


def zstandard(content):
    with xopen(compressed := io.BytesIO(), "wb", threads=0, format="zst") as file:
        file.write(content)
    return compressed.getvalue()


def zipped(content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr("a.txt", content)
    return archive.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard]


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
@given(
    lines=st.lists(st.text("a é中🙂\t\x0c\x85\u2028")),
    encoding=st.sampled_from(ENCODINGS),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    is_closed=st.booleans(),
)
def test_every_way_of_saving_gives_the_same_lines(compress, lines, encoding, ending, is_closed):
    lines = ["first", *lines, "last"]
    text = ending.join(lines) + ending * is_closed
    assert read(compress(text.encode(encoding))) == list(enumerate(lines, 1))


def test_characters_and_line_endings_may_straddle_buffers():
    assert read("中é\r\n".encode() * 30_000) == [(number + 1, "中é") for number in range(30_000)]


def test_joined_files_lose_each_byte_order_mark():
    assert read("a\n".encode("utf-8-sig") * 2) == [(1, "a"), (2, "a")]


def test_an_empty_file_has_no_lines():
    assert read(b"") == []


def test_an_open_stream_is_read_like_a_file():
    stream = io.BufferedReader(io.BytesIO(gzip.compress(b"a\r\nb")))
    assert list(decode_lines(stream, "stdin")) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\n" * 20_000 + b"caf\xe9\n", ":20001: .*'caf'.*UTF-8.*`encoding`"),
        ("a\nb".encode("utf-16")[:-1], ":2: .*UTF-16"),
        ("a\nb\ud83dc\n".encode("utf-16", "surrogatepass"), ":2: .*'b'.*UTF-16"),
        ("a\nb\n".encode("utf-32") + b"\xff" * 4, r":3: .*\\xff.*UTF-32"),
        (b"fine\na\0", ":2: .*NUL"),
        (zipped(b"a\n"), ":1: .*zip"),
    ],
    ids=["latin-1", "half a character", "surrogate", "beyond Unicode", "binary", "zip"],
)
def test_bad_content_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=PATH + message):
        read(content)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_damaged_compressed_file_is_refused(compress):
    content = compress(b"a\n" * 100)
    for damaged in (content[:-9], content[:6] + b"\xff" * 30):
        with pytest.raises(InputError, match=rf"{PATH}:\d+: the file is damaged"):
            read(damaged)


def test_a_line_may_reach_the_limit_but_not_pass_it():
    assert read(b"12345\r\n12345", lambda path: read_lines(path, longest=5)) == [(1, "12345"), (2, "12345")]
    for content in (b"1\n123456\n", "1\n\ufeff123456\n".encode()):
        with pytest.raises(InputError, match=r":2: .* 5 "):
            read(content, lambda path: read_lines(path, longest=5))


@pytest.mark.parametrize(
    "line", [b"\n", b"a,1\n", b"a long row " * 100 + b"\n"], ids=["empty", "tiny", "long"]
)
def test_a_file_that_expands_to_gigabytes_is_refused_early(line):
    files.write_bytes(PATH, gzip.compress(line * (2**21 // len(line))) * 1000)
    with pytest.raises(InputError, match=r":\d{1,7}: it expands"):
        sum(1 for _ in read_lines(PATH))


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        list(read_lines(str(tmp_path / "missing")))
    with pytest.raises(InputError, match="is a folder"):
        list(read_lines(str(tmp_path)))


def test_json_lines_keep_their_numbers():
    assert read(b'{"a": 1}\n \n{"a": 2}', read_values) == [(1, {"a": 1}), (3, {"a": 2})]


@pytest.mark.parametrize(
    ("line", "message"),
    [(b'{"a": ', "broken JSON"), (b"[" * 100_000, "nested too deeply")],
    ids=["broken", "deep"],
)
def test_a_bad_json_line_is_named(line, message):
    with pytest.raises(InputError, match=f":2: .*{message}"):
        read(b"{}\n" + line, read_values)
