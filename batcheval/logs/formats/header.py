"""Find the header and the separator of delimited text."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from batcheval.errors import option, plural
from batcheval.logs.formats.reader import HeaderTest
from batcheval.logs.formats.text import Text
from batcheval.logs.log import Log

SEARCHED_LINES = 1000
TOTAL_ROW = "is a row of totals, not a prediction. Remove it."
_SAMPLED_ROWS = 50
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    # The header's line, and the first line below it, both counted from 0.
    line: int
    end: int


def find_header(text: Text, columns: tuple[str, ...], is_header: HeaderTest) -> tuple[Header, int]:
    """The header, and the byte at which the rows begin."""
    raw_lines = text.first_lines(SEARCHED_LINES)
    lines = _Lines(raw_lines)
    if columns:
        header = _given(lines, columns)
    else:
        found = (header for header in _candidates(lines) if is_header(header.names))
        header = next(found, None) or _likeliest(lines)
        below = lines.rows(header.end, header.separator)
        above = lines.rows(max(header.line - 1, 0), header.separator, 1) if header.line else []
        refuse_rows_above(text.log, header.line, above, below)
        header = _fitted(header, below, raw_lines[header.line])
    return header, sum(len(line) + 1 for line in raw_lines[: header.end])


class _Lines:
    def __init__(self, raw: list[bytes]) -> None:
        self.raw = raw
        csv.field_size_limit(max(csv.field_size_limit(), *map(len, raw)))

    def reader(self, start: int, separator: str) -> csv._reader:  # type: ignore[name-defined]
        lines = (line.decode(errors="replace") for line in islice(self.raw, start, None))
        lines = (line.replace("\r", "") + "\n" for line in lines)
        return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")

    def rows(self, start: int, separator: str, most: int = _SAMPLED_ROWS) -> list[list[str]]:
        try:
            return [row for row in islice(self.reader(start, separator), most) if any(row)]
        except csv.Error:
            return []

    def header(self, line: int, separator: str) -> Header:
        reader = self.reader(line, separator)
        try:
            names = [name.strip() for name in next(reader, [])]
        except csv.Error:
            names = []
        return Header(names, separator, line, line + reader.line_num)


def _candidates(lines: _Lines) -> Iterator[Header]:
    # Spaces come last: any title has them.
    for separators in (_SEPARATORS, " "):
        for number, line in enumerate(lines.raw):
            present = [mark for mark in separators if mark.encode() in line] or [","]
            for mark in sorted(present, key=lambda mark: -line.count(mark.encode())):
                header = lines.header(number, mark)
                if mark != " " or _usual_width(lines.rows(header.end, " ")) >= len(header.names):
                    yield header


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _likeliest(lines: _Lines) -> Header:
    """No line has the needed columns. This one is what the error will quote."""
    widths = {mark: _usual_width(lines.rows(0, mark)) for mark in _SEPARATORS}
    separator = max(widths, key=widths.__getitem__)
    headers = [lines.header(line, separator) for line in range(min(len(lines.raw), _SAMPLED_ROWS))]
    full = (item for item in headers if sum(map(bool, item.names)) >= widths[separator] - 1)
    return next((item for item in full if len(item.names) == widths[separator]), headers[0])


def has_width(text: Text, width: int) -> bool:
    """Whether some separator cuts the rows into so many fields."""
    return bool(_fitting(_Lines(text.first_lines(SEARCHED_LINES)), width))


def _fitting(lines: _Lines, width: int) -> str | None:
    marks = _SEPARATORS + " " if width > 1 else "\x1f"
    return next((mark for mark in marks if _usual_width(lines.rows(0, mark)) == width), None)


def _given(lines: _Lines, columns: tuple[str, ...]) -> Header:
    first = lines.header(0, _fitting(lines, len(columns)) or ",")
    is_written = [name.casefold() for name in first.names] == [name.casefold() for name in columns]
    return Header(list(columns), first.separator, 0, first.end if is_written else 0)


def _fitted(header: Header, rows: list[list[str]], written: bytes) -> Header:
    """Allows for a separator that ends only the header or only the rows, and for R's row names."""
    names, width = header.names, _usual_width(rows)
    usual = [row for row in rows if len(row) == width]
    if rows and width < len(names) and not any(names[width:]):
        return replace(header, names=names[:width])
    if width > len(names) and not any(any(row[len(names) :]) for row in usual):
        return replace(header, names=names + [""] * (width - len(names)))
    numbered = len({row[0] for row in rows if row[0].isdecimal()}) == len(rows)
    if width == len(names) + 1 and written.startswith(b'"') and numbered:
        return replace(header, names=["", *names])
    return header


def is_total(first_cell: str) -> bool:
    return first_cell.strip(' ":').casefold() in ("total", "totals", "grand total", "sum")


def refuse_rows_above(log: Log, line: int, above: list[list[str]], below: list[list[str]]) -> None:
    """Lines above the header are titles. One that looks like the rows below would be lost."""
    for row in above:
        alike = [other for other in below if len(other) == len(row)]
        repeated = sum(
            bool(value) and value in column for value, *column in zip(row, *alike, strict=True)
        )
        if len(row) > 1 and repeated >= 2:
            raise log.error(
                f"has its header on line {line + 1:,}, below {plural(line, 'line')} of data."
                f" Move the header to the top, or remove it and pass {option('columns')}."
            )
