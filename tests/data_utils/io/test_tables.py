import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xlnet import InputError, files
from xlnet.data_utils.io.tables import ReadOptions, read_table


def table(content, name="table.csv", **options):
    path = f"ram://tables/{name}"
    files.write_bytes(path, content.encode() if isinstance(content, str) else content)
    return read_table(path, ReadOptions(**options), ["text", "label"], needs_columns=True)


def cells(content, name="table.csv", **options):
    return [cells for _, cells in table(content, name, **options)]


@given(
    texts=st.lists(st.text("ab é中,;|\t\n\"'").map(str.strip), min_size=1, max_size=8),
    separator=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    title=st.sampled_from([[], [["My export"], []]]),
    padding=st.sampled_from([[], ["", ""]]),
)
def test_what_a_csv_writer_wrote_comes_back(
    texts, separator, quoting, encoding, ending, pack, title, padding
):
    rows = [[text, str(i % 2)] for i, text in enumerate(texts)]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows(row + padding for row in [*title, [" Text", "LABEL "], *rows])
    assert cells(pack(out.getvalue().encode(encoding))) == rows


@given(st.lists(st.text('ab ",;').map(str.strip), max_size=8))
def test_quotes_in_a_plainly_joined_tsv_are_text(texts):
    rows = [[text, "1"] for text in [*texts, 'a 5" disk']]
    assert cells("text\tlabel\n" + "".join("\t".join(row) + "\n" for row in rows), "table.tsv") == rows


@given(st.text('a1 ,;\t\n"{}:', max_size=40))
def test_any_text_gives_even_rows_or_advice(content):
    try:
        read = table(content)
        rows = list(read)
    except InputError:
        return
    assert all(len(cells) == read.width for _, cells in rows)


def test_rows_know_the_line_where_they_start(caplog):
    read = table('sep=;\nExport\n\ntext;label\n"two\nlines";a\n;\nlast;b\n')
    assert list(read) == [(5, ["two\nlines", "a"]), (8, ["last", "b"])]
    assert "table.csv:7: skipping a row of empty cells" in caplog.text


def test_of_two_separators_that_fit_a_csv_takes_the_comma_unless_it_is_decimal_or_another_is_declared():
    assert cells("a cat sat;x,1\na dog ran;y,0\n", "a.csv") == [["a cat sat;x", "1"], ["a dog ran;y", "0"]]
    assert cells("a cat sat;0,5\na dog ran;1,5\n", "a.csv") == [["a cat sat", "0,5"], ["a dog ran", "1,5"]]
    assert cells("sep=;\na cat sat;x,1\na dog ran;y,0\n", "a.csv") == [
        ["a cat sat", "x,1"],
        ["a dog ran", "y,0"],
    ]


def test_stray_quotes_do_not_join_the_rows_of_a_tsv():
    content = '"one\ta\ntwo"\tb\n'
    assert cells(content, "table.tsv", quoted=False) == [['"one', "a"], ['two"', "b"]]
    with pytest.raises(InputError, match=r"table.tsv:1: .*`quoted=False`"):
        cells(content, "table.tsv")


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("Nachricht;Art\nguten Tag;a\nhallo;b\nwie geht es;a\nbis bald;b\n", ("Nachricht", "Art")),
        ("v1,v2\nhello,1\n", ("v1", "v2")),
        ("hello,a\nbye,b\nagain,a\nmore,b\nyes,b\n", None),
        ("a photo,text\na poem,image\na song,text\n", None),
        (",words\n0,hello\n1,bye\n", ("", "words")),
    ],
)
def test_a_header_is_told_from_data(content, header):
    assert table(content).header == header


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stray_carriage_return_adds_no_row(ending, encoding):
    content = ending.join(["text", "one line\rnext part", "Dull and long", "Good one", "Bad one", ""])
    assert cells(content.encode(encoding)) == [
        ["one line next part"],
        ["Dull and long"],
        ["Good one"],
        ["Bad one"],
    ]


def test_carriage_returns_end_the_rows_where_only_cells_hold_line_feeds():
    assert cells('text,label\r"a\nb",1\rc,0\r') == [["a\nb", "1"], ["c", "0"]]


def test_a_repeated_header_is_no_row(caplog):
    assert cells("text,label\na,1\ntext,label\nb,0\n") == [["a", "1"], ["b", "0"]]
    assert "table.csv:3" in caplog.text


def test_commas_in_a_single_column_are_text():
    assert cells("text\nyes, please\nno, thanks\n") == [["yes, please"], ["no, thanks"]]


def test_json_keys_may_come_in_any_order_and_case():
    content = '{"text": "a", "label": [1]}\n\n{"Label": 2, "TEXT": "b"}\n{"text": "c"}\n'
    assert cells(content, "table.txt") == [["a", [1]], ["b", 2], ["c", None]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "\n \n", "a.csv"),
        ("a.csv", "text,label\na,1\nb\n", r"a.csv:3: .* 1 of 2 columns"),
        ("a.csv", "text,label\na, b,1\nc, d,0\n", r"a.csv:2: .* 3 of 2 columns"),
        ("a.tsv", "no label here\nfirst of them\t1\nsecond of them\t0\n", r"a.tsv:1: .* 1 of 2 columns"),
        ("a.csv", "0,1\nthe first one,a\nthe next one,b\n", "a.csv:1: .*'0', '1'.*`header=True`"),
        ("a.csv", "feedback\nthe first one\nthe next one\n", "'feedback'.*`header=False`"),
        ("a.csv", "Great,rare\n" + "the first one,a\nthe next one,b\n" * 2, "`header=False`"),
        ("a.tsv", '"So good\nit was"\nNever again\n', "a.tsv:1: .*`quoted=True`"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', "a.csv:3: "),
        ("a.xlsx", "PK", "no valid Excel workbook"),
        ("a.ods", "PK", "CSV UTF-8"),
        ("a.json", '[{"text": "a"}, "b"]', "a.json:2: expected a {...} object"),
        ("a.json", '[{"text": "a"},\n{"text"]', "a.json:2: broken JSON"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"', "a.jsonl:3: broken JSON"),
        ("a.tsv", '"Great film\nDull one\nIt is 12"\nNever again\n', "a.tsv:1: .*`quoted=False`"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(name, content, message):
    with pytest.raises(InputError, match=message):
        cells(content, name)
