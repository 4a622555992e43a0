"""Excel workbooks."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from typing import Literal
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import fastexcel
import polars as pl

from batcheval.errors import InputError, listing, option, printable, quote, reason
from batcheval.logs.find.storage import Content
from batcheval.logs.formats.header import SEARCHED_LINES, TOTAL_ROW, is_total, refuse_rows_above
from batcheval.logs.formats.reader import HeaderTest, Piece, Reader, Request, tell_apart
from batcheval.logs.formats.sheet_markup import Package
from batcheval.logs.log import Log
from batcheval.options import Options

# fastexcel takes room for every cell in the rectangle around the filled ones.
_MOST_EMPTY_CELLS = 20_000_000
# Further right, empty columns are left out, since they would slow the search for the header.
_NEAR_COLUMNS = 256
# The serial numbers of 1970 to 2100, in either system. No other spelling of a time lies here.
_SERIAL_DATES = (24_107, 73_051)
_DAY_MILLISECONDS = 86_400_000


class _Sheet:
    """`cells` are text, in columns named by their place."""

    def __init__(self, log: Log, book: fastexcel.ExcelReader, package: Package, name: str) -> None:
        self._log, self._book, self._name = log, book, name
        self.markup = package.markup(name)
        self._refuse_stray_cell()
        # All as text: a column typed by its first cells would turn later text into null.
        cells = self.load("string").select(pl.all().cast(pl.String).str.strip_chars())
        self.cells = cells.fill_null("")

    def load(self, dtype: Literal["string", "float"]) -> pl.DataFrame:
        filled = set(self.markup.cells["column"].unique())
        kept = filled.union(range(_NEAR_COLUMNS))
        sheet = self._book.load_sheet(
            self._name,
            header_row=None,
            skip_rows=0,
            dtypes=dtype,
            use_columns=lambda column: not filled or column.absolute_index in kept,
        )
        cells = sheet.to_polars()
        cells.columns = [str(column.absolute_index) for column in sheet.selected_columns]
        return cells

    def _refuse_stray_cell(self) -> None:
        cells, column = self.markup.cells, pl.col("column")
        area = (pl.max("row").cast(pl.Int64) + 1) * (column.max() - column.min() + 1)
        if cells.height and cells.select(area).item() - cells.height > _MOST_EMPTY_CELLS:
            lowest, rightmost = (
                cells["name"][cells[side].arg_max() or 0] for side in ("row", "column")
            )
            raise self.error(
                " and ".join(dict.fromkeys([lowest, rightmost])),
                f"lies far beyond the other cells. Delete it, or read another {option('sheet')}.",
            )

    def error(self, cell: str, fact: str) -> InputError:
        return self._log.error(f", sheet {quote(self._name)}, cell {cell}, {fact}")

    def header_line(self, is_header: HeaderTest) -> int | None:
        rows = enumerate(_rows(self.cells.head(SEARCHED_LINES)))
        return next((line for line, row in rows if is_header(row)), None)

    def names_at(self, line: int) -> list[str]:
        """A name may stand in a cell that is merged down to this line."""
        names = self.cells.row(line, named=True)
        reaching = self.markup.merged.filter(pl.col("top") < line, pl.col("bottom") >= line)
        for top, left in reaching.select("top", pl.col("left").cast(pl.String)).rows():
            names |= {left: self.cells[left][top]} if left in names else {}
        return list(names.values())

    def refuse_faults(self, place: str, first_row: int) -> None:
        """In one column, from that row down."""
        column, markup = int(place), self.markup
        faults = markup.faults.filter(pl.col("row") >= first_row, column=column)
        for name, fault in faults.select("name", "fault").head(1).rows():
            raise self.error(name, printable(fault))
        across = markup.merged.filter(
            pl.col("top") >= first_row, pl.col("left") < column, pl.col("right") >= column
        )
        filled = across.join(markup.cells, left_on=["top", "left"], right_on=["row", "column"])
        for name in filled.sort("top")["name"].head(1):
            raise self.error(name, "is merged across columns. Give each column its own value.")

    def unmerged(self, values: pl.Series, first_row: int) -> pl.Series:
        """A cell that is merged downwards holds its value in each of its rows."""
        down = self.markup.merged.filter(pl.col("top") >= first_row, left=int(values.name))
        rows = pl.int_ranges("top", pl.col("bottom").clip(upper_bound=len(values) - 1) + 1)
        covered = down.select("top", row=rows).explode("row").drop_nulls()
        return values.clone().scatter(covered["row"], values.gather(covered["top"]))


class WorkbookReader(Reader):
    typed_by_people = True

    def __init__(self, log: Log, options: Options, is_header: HeaderTest) -> None:
        sheets, first_day = _read_sheets(log, options.sheet)
        self._first_day = None if options.time_format else first_day
        headers = {name: sheet.header_line(is_header) for name, sheet in sheets.items()}
        holding = [name for name, line in headers.items() if line is not None]
        if len(holding) > 1:
            raise log.error(
                f"has predictions on several sheets ({listing(holding)})."
                f" Choose one with {option('sheet')}."
            )
        name = (holding or list(sheets))[0]
        self._sheet = sheets[name]
        cells, line = self._sheet.cells, headers[name] or 0
        if cells.is_empty():
            raise log.error("is empty. Remove it, or leave it out of the source.")
        if len(options.columns) == cells.width:
            names, rows = list(options.columns), cells
        else:
            names, rows = self._sheet.names_at(line), cells[line + 1 :]
            refuse_rows_above(log, line, _rows(cells[:line].tail(1)), _rows(rows.head(50)))
            again = rows.select(pl.all_horizontal(pl.nth(i) == n for i, n in enumerate(names)))
            if (repeats := again.to_series().arg_true()).len():
                raise log.error(f", row {line + repeats[0] + 2:,}, repeats the header. Remove it.")
        self._first_row = cells.height - rows.height
        firsts = rows.to_series()
        for row in (firsts != "").arg_true().tail(1):
            if is_total(firsts[row]) and (firsts == firsts[row]).sum() == 1:
                raise log.error(f", row {self._first_row + row + 1:,}, {TOTAL_ROW}")
        self.columns = tell_apart(names)

    def pieces(self, request: Request) -> Iterator[Piece]:
        yield request.piece(self._read, request)

    def _read(self, request: Request) -> pl.DataFrame:
        sheet, first_row = self._sheet, self._first_row
        places = dict(zip(self.columns, sheet.cells.columns, strict=True))
        numbers, columns = sheet.load("float"), []
        for name in request.columns:
            sheet.refuse_faults(place := places[name], first_row)
            values = _with_every_digit(sheet.cells[place], numbers[place])
            if name == request.time and self._first_day:
                values = _with_serial_dates(values, self._first_day)
            # A date cell reads as a time at midnight.
            values = sheet.unmerged(values, first_row).str.strip_suffix(" 00:00:00")
            columns.append(values.alias(name))
        has_value = sheet.cells.select(pl.any_horizontal(pl.all() != "")).to_series()
        return pl.DataFrame(columns)[first_row:].filter(has_value[first_row:])


def _read_sheets(log: Log, wanted: str | None) -> tuple[dict[str, _Sheet], datetime | None]:
    """The sheets, and the day from which their dates are counted."""
    with Content(log) as content:
        data = b"".join(content.chunks())
    book = fastexcel.read_excel(data)
    if wanted is not None and wanted not in book.sheet_names:
        raise log.error(
            f"has no sheet {quote(wanted)} (it has: {listing(book.sheet_names)})."
            f" Correct {option('sheet')}."
        )
    try:
        package = Package(data)
        names = [wanted] if wanted else book.sheet_names
        return {name: _Sheet(log, book, package, name) for name in names}, package.first_day
    except (BadZipFile, KeyError, ParseError, zlib.error) as error:
        raise log.error(f"is a damaged workbook ({reason(error)}). Save it again.") from None


def _with_every_digit(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it makes text of it."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)


def _with_serial_dates(text: pl.Series, first_day: datetime) -> pl.Series:
    """A date in a cell that is not formatted as one is a number of days."""
    days = pl.first().cast(pl.Float64, strict=False)
    since = pl.duration(
        milliseconds=(days * _DAY_MILLISECONDS).round().cast(pl.Int64, strict=False)
    )
    dates = (first_day + pl.when(days.is_between(*_SERIAL_DATES)).then(since)).dt.to_string(
        "%F %T%.f"
    )
    return text.to_frame().select(pl.coalesce(dates, pl.first()).alias(text.name)).to_series()


def _rows(cells: pl.DataFrame) -> list[list[str]]:
    return [list(row) for row in cells.rows()]
