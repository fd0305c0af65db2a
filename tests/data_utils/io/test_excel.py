import zipfile

import openpyxl
import pytest

from xlnet import InputError
from xlnet.tasks import classification

ROWS = [["text", "label"], ["Soup needs salt", "food"], ["They won the race", "sport"]]


def workbook(folder, hidden=(), **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def rows_in(path):
    data = classification.read(path)
    return [[each.text, data.labels[each.label]] for each in data]


@pytest.mark.parametrize("rows", [ROWS, ROWS[1:], [[], [None, "March"], [], *([None, *row] for row in ROWS)]])
def test_a_table_may_stand_anywhere_on_its_sheet(tmp_path, rows):
    assert rows_in(workbook(tmp_path, data=rows)) == ROWS[1:]


def test_an_empty_cell_of_a_single_column_keeps_its_row(tmp_path):
    path = workbook(tmp_path, data=[["text"], ["a_x000D_\nb, c"], [], [12]])
    assert [each.text for each in classification.read(path, labelled=False)] == ["a\nb, c", "", "12"]


def test_of_several_sheets_just_one_may_look_like_the_table(tmp_path, caplog):
    assert rows_in(workbook(tmp_path, notes=[["Made in March"]], data=ROWS)) == ROWS[1:]
    assert "only 'data' is read" in caplog.text
    assert rows_in(workbook(tmp_path, ["test"], test=ROWS[:2], train=ROWS)) == ROWS[1:]
    with pytest.raises(InputError, match=r"\['train', 'test'\]. Hide or delete"):
        rows_in(workbook(tmp_path, train=ROWS, test=ROWS))


def test_a_workbook_that_expands_hugely_is_refused(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path, data=ROWS))
    book["data"]["XFD1048576"] = "far"
    book.save(path)
    with pytest.raises(InputError, match="spans over 30,000,000 cells"):
        rows_in(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * (1 << 24))
    with pytest.raises(InputError, match="expands over 200 times"):
        rows_in(path)
