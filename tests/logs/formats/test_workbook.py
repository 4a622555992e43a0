"""A workbook counts as the cells that its author sees."""

import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlsxwriter

import batcheval as be
from tests.support import cells, refused, write

HEADER = ["y_true", "y_pred", "note"]


def saved(rows, merged=(), **placed):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name in merged:
        book.active.merge_cells(name)
    for name, value in placed.items():
        book.active[name] = value
    book.save("log.xlsx")
    return "log.xlsx"


def groups(log, key, **options):
    return be.evaluate(log, **options).summary().select(key, "n").rows()


def test_numbers_keep_every_digit_and_text_stays_as_written():
    rows = [["007", "007", 0.5000000000002, 2e-12], ["7", "7", 0.5000000000001, 3e-12]]
    log = saved([["y_true", "y_pred", "p", "w"], *rows])
    counts = be.evaluate(log, weight="w").counts()
    assert dict(counts.select("y_true", "weight").rows()) == {"007": 2e-12, "7": 3e-12}
    assert cells(log, where="p > 0.50000000000015") == {("007", "007"): 1}


def test_a_cell_merged_downwards_fills_its_rows_and_no_others():
    rows = [["Report"], [], [None, "site", *HEADER]]
    rows += [[None, site, 1, 1] for site in ("north", None, None, None, "south", None)]
    log = saved(rows, merged=["A1:E1", "B4:B6", "B8:B20", "E4:F5"])
    assert groups(log, "site", by="site") == [("north", 3), ("south", 2), (None, 1)]


def test_a_record_merged_over_two_rows_counts_once():
    log = saved([HEADER, ["a", "a"], [], ["b", "a"]], merged=["A2:A3", "B2:B3"])
    assert cells(log) == {("a", "a"): 1, ("b", "a"): 1}


def test_a_name_merged_down_to_the_header_names_its_column():
    rows = [["model", "Labels of the test"], [None, "y_true", "y_pred"], ["m", 1, 1]]
    assert groups(saved(rows, merged=["A1:A2", "B1:C1"]), "model") == [("m", 1)]


def test_a_heading_merged_across_the_labels_is_refused():
    with refused("cell A3:C3", "merged across columns"):
        be.evaluate(saved([HEADER, ["a", "a"], ["Second fold"], ["b", "a"]], merged=["A3:C3"]))


@pytest.mark.parametrize(
    ("value", "message"),
    [("#REF!", "the error #REF!"), ("#N/A", "the error #N/A"), ("=A2", "no saved value")],
)
def test_a_cell_with_no_usable_value_matters_only_in_a_used_column(value, message):
    rows = [[value], HEADER, [1, 1, value], [0, 1]]
    assert cells(saved(rows)) == {("1", "1"): 1, ("0", "1"): 1}
    with refused("sheet 'Sheet', cell C3", message):
        be.evaluate("log.xlsx", by="note")
    with refused("cell B5", message):
        be.evaluate(saved(rows, B5=value))


def test_formulas_count_by_their_saved_values_but_not_by_a_writers_zeros():
    def with_formulas(*values):
        with xlsxwriter.Workbook("log.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER)
            for row, value in enumerate(values, 1):
                sheet.write(row, 0, 1)
                sheet.write_formula(row, 1, "=A2", None, value)
        return "log.xlsx"

    assert cells(with_formulas(1, 0)) == {("1", "1"): 1, ("1", "0"): 1}
    with refused("cell B2", "no saved value"):
        be.evaluate(with_formulas(0, 0))


@pytest.mark.parametrize(("from_1904", "serial"), [(False, 46400), (True, 44938)])
def test_serial_numbers_are_times_in_the_workbooks_own_system(from_1904, serial):
    with xlsxwriter.Workbook("log.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y_true", "y_pred", "at"])
        for row, time in enumerate([serial, serial + 7 / 24, 20270113, 1799822600, None], 1):
            sheet.write_row(row, 0, [1, 1, time])
        sheet.write(5, 2, datetime(2027, 1, 13, 7), book.add_format({"num_format": "d/m/yy"}))
    runs = groups("log.xlsx", "run", time="at", every="hour")
    assert runs == [("2027-01-13T00:00", 2), ("2027-01-13T06:00", 1), ("2027-01-13T07:00", 2)]


def test_a_cell_far_from_the_rest_takes_no_memory():
    with refused("cell XFD1048576", "far beyond"):
        be.evaluate(saved([HEADER, [1, 1]], XFD1048576="x"))
    assert cells(saved([HEADER, [1, 1]], XFD2="x")) == {("1", "1"): 1}


def test_a_damaged_sheet_is_refused():
    with zipfile.ZipFile(saved([HEADER, [1, 1]])) as package:
        part = package.getinfo("xl/worksheets/sheet1.xml")
    with open("log.xlsx", "rb") as file:
        data = bytearray(file.read())
    data[part.header_offset + 100] ^= 0xFF
    with refused("bad.xlsx"):
        be.evaluate(write("bad.xlsx", bytes(data)))
