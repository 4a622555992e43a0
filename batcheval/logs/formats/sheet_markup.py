"""What fastexcel does not tell of an xlsx sheet: merged cells, errors, formulas, and its extent."""

import io
import posixpath
import zipfile
from datetime import datetime
from itertools import product
from string import ascii_uppercase, digits
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl

_TAG = r"<(?:\w+:)?"
_END = r"</(?:\w+:)?"
# A cell that holds something, to the end of its formula and saved value.
_CELL = (
    rf"{_TAG}c\s[^>]*[^/>]>\s*(?:{_TAG}is>|{_TAG}v\b[^>]*>[^<]*"
    rf"|{_TAG}f\b[^>]*>[^<]*(?:{_END}f>\s*)?(?:{_TAG}v\b[^>]*>[^<]*)?)"
)
_COLUMN_NAMES = pl.Enum(
    ["".join(name) for size in (1, 2, 3) for name in product(ascii_uppercase, repeat=size)]
)


class Markup(NamedTuple):
    """Rows and columns count from 0."""

    # name, row and column of each cell that is not empty.
    cells: pl.DataFrame
    # Those of them whose value cannot be used, each with its fault.
    faults: pl.DataFrame
    # name, top, left, bottom and right of each merged range.
    merged: pl.DataFrame


class Package:
    """The parts of an xlsx file. Other kinds of workbook have none, and so no markup."""

    def __init__(self, data: bytes) -> None:
        self._sheets: dict[str, str] = {}
        self._settings: dict[str, str] = {}
        self._zip = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if not self._zip or "xl/workbook.xml" not in self._zip.namelist():
            return
        book = ElementTree.fromstring(self._zip.read("xl/workbook.xml"))
        links = ElementTree.fromstring(self._zip.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            self._sheets[sheet.get("name", "")] = posixpath.join("/xl", targets[link])[1:]
        for element in (*book.iterfind("{*}workbookPr"), *book.iterfind("{*}calcPr")):
            self._settings |= element.attrib

    @property
    def first_day(self) -> datetime | None:
        """The date that the serial number 0 stands for, where it is known."""
        if not self._sheets:
            return None
        return datetime(1904, 1, 1) if self._is_on("date1904") else datetime(1899, 12, 30)

    def _is_on(self, setting: str) -> bool:
        return self._settings.get(setting) in ("1", "true")

    def markup(self, sheet: str) -> Markup:
        part = self._zip.read(self._sheets[sheet]) if self._zip and sheet in self._sheets else b""
        xml = pl.Series([part]).cast(pl.String)
        cells = _found(xml, _CELL, r'\sr="([A-Z]+\d+)"')
        cells = cells.with_columns(_place(pl.col("name"), "row", "column"))
        ranges = _found(xml, rf"{_TAG}mergeCell\s[^>]*", r'\sref="([A-Z]+\d+:[A-Z]+\d+)"')
        first, last = (pl.col("name").str.split(":").list.get(corner) for corner in (0, 1))
        merged = ranges.select(
            "name", *_place(first, "top", "left"), *_place(last, "bottom", "right")
        )
        return Markup(cells.drop("xml"), self._faults(cells), merged)

    def _faults(self, cells: pl.DataFrame) -> pl.DataFrame:
        xml = pl.col("xml")
        is_error, is_formula = xml.str.contains(r'^[^>]*\st="e"'), xml.str.contains(rf"{_TAG}f\b")
        saved = xml.str.extract(rf"{_TAG}v\b[^>]*>([^<]*)").str.strip_chars()
        # Only text may be saved as nothing.
        is_unsaved = saved.is_null() | ((saved == "") & ~xml.str.contains(r'^[^>]*\st="str"'))
        if self._is_on("fullCalcOnLoad"):
            # XlsxWriter saves 0 for every formula, and asks for them all to be calculated.
            is_unsaved |= (saved == "0").all().over("column")
        fault = (
            pl.when(is_error)
            .then("holds the error " + saved.fill_null("") + ". Correct the cell or empty it.")
            .when(is_unsaved)
            .then(pl.lit("is a formula with no saved value. Calculate and save the workbook."))
        )
        found = cells.filter(is_error | is_formula).with_columns(fault=fault)
        return found.drop("xml").drop_nulls("fault")


def _found(xml: pl.Series, element: str, name: str) -> pl.DataFrame:
    elements = xml.str.extract_all(element).explode().to_frame("xml")
    return elements.with_columns(name=pl.col("xml").str.extract(name)).drop_nulls("name")


def _place(name: pl.Expr, row: str, column: str) -> list[pl.Expr]:
    """The numbers in a name such as B2."""
    rows = name.str.strip_chars_start(ascii_uppercase).cast(pl.Int32) - 1
    columns = name.str.strip_chars_end(digits).cast(_COLUMN_NAMES, strict=False).to_physical()
    return [rows.alias(row), columns.cast(pl.Int32).alias(column)]
