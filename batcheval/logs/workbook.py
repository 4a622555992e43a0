"""Excel workbooks."""

from collections.abc import Iterator

import polars as pl

from batcheval.errors import listing, option, quote
from batcheval.logs.header import SEARCHED_LINES, TOTAL_ROW, is_total, refuse_rows_above
from batcheval.logs.log import HeaderTest, Log, Piece, Reader, Request, named, tell_apart
from batcheval.logs.storage import Content
from batcheval.options import Options


class WorkbookReader(Reader):
    typed_by_people = True

    def __init__(self, log: Log, options: Options, is_header: HeaderTest) -> None:
        sheets = _read_sheets(log, options.sheet)
        headers = {name: _header_line(cells, is_header) for name, cells in sheets.items()}
        holding = [name for name, line in headers.items() if line is not None]
        if len(holding) > 1:
            raise log.error(
                f"has predictions on several sheets ({listing(holding)})."
                f" Choose one with {option('sheet')}."
            )
        sheet = (holding or list(sheets))[0]
        cells, line = sheets[sheet], headers[sheet] or 0
        if cells.is_empty():
            raise log.error("is empty. Remove it, or leave it out of the source.")
        if len(options.columns) == cells.width:
            names, self._rows = list(options.columns), cells
        else:
            names, self._rows = _rows(cells[line])[0], cells[line + 1 :]
            refuse_rows_above(log, line, _rows(cells[:line].tail(1)), _rows(self._rows.head(50)))
            again = self._rows.select(
                pl.all_horizontal(pl.nth(i) == n for i, n in enumerate(names))
            )
            if (repeats := again.to_series().arg_true()).len():
                raise log.error(f", row {line + repeats[0] + 2:,}, repeats the header. Remove it.")
        firsts = self._rows.to_series()
        for row in (firsts != "").arg_true().tail(1):
            if is_total(firsts[row]) and (firsts == firsts[row]).sum() == 1:
                raise log.error(f", row {cells.height - len(firsts) + row + 1:,}, {TOTAL_ROW}")
        self.columns = self._rows.columns = tell_apart(names)

    def pieces(self, request: Request) -> Iterator[Piece]:
        has_value = pl.any_horizontal(pl.all() != "")
        # A date cell reads as a time at midnight.
        values = named(*request.columns).str.strip_suffix(" 00:00:00")
        yield lambda: self._rows.filter(has_value).select(values)


def _read_sheets(log: Log, wanted: str | None) -> dict[str, pl.DataFrame]:
    import fastexcel

    with Content(log) as content:
        book = fastexcel.read_excel(b"".join(content.chunks()))
    if wanted is not None and wanted not in book.sheet_names:
        raise log.error(
            f"has no sheet {quote(wanted)} (it has: {listing(book.sheet_names)})."
            f" Correct {option('sheet')}."
        )
    # All as text: a column typed by its first cells would turn later text into null.
    return {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        .to_polars()
        .select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
        for name in ([wanted] if wanted else book.sheet_names)
    }


def _rows(cells: pl.DataFrame) -> list[list[str]]:
    return [list(row) for row in cells.rows()]


def _header_line(cells: pl.DataFrame, is_header: HeaderTest) -> int | None:
    rows = enumerate(_rows(cells.head(SEARCHED_LINES)))
    return next((line for line, row in rows if is_header(row)), None)
