"""Tables for a terminal: numbers aligned, and cut or split to fit."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from batcheval.report.cells import DASH, cell, without_middle

MOST_ROWS = 100
_PROSE = ("message", "about", "explain_value")
_GAP = "  "
_BARS = "▁▂▃▄▅▆▇█"


def styled(text: str, code: int, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text


def bold(text: str, colour: bool) -> str:
    return styled(text, 1, colour)


def dim(text: str, colour: bool) -> str:
    return styled(text, 2, colour)


def width_of(text: str) -> int:
    if text.isascii() or text == DASH:
        return len(text)
    from wcwidth import wcswidth

    return max(int(wcswidth(text)), 0)


def clipped(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    shorter = (without_middle(text, keep) for keep in reversed(range(min(len(text), width))))
    return next((short for short in shorter if width_of(short) <= width), text)


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def trend_line(values: Sequence[float | None], most: int = 12) -> str:
    """The last values. The scale spans at least 0.1, so that noise looks flat."""
    values = values[-most:]
    known = [value for value in values if value is not None]
    low, high = min(known, default=0), max(known, default=0)
    span = max(high - low, 0.1)
    floor = (low + high - span) / 2
    return "".join(
        " " if value is None else _BARS[min(int((value - floor) / span * 8), 7)] for value in values
    )


@dataclass
class Column:
    name: str
    cells: list[str]
    is_number: bool
    # Whether it must stay in one block with the column before.
    follows: bool = False

    @classmethod
    def of(cls, values: pl.Series) -> Column:
        return cls(
            cell(values.name),
            [cell(value, values.name) for value in values.to_list()],
            values.dtype.is_numeric(),
        )

    @property
    def width(self) -> int:
        return max(map(width_of, [self.name, *self.cells]))

    def clip(self, width: int) -> None:
        self.name, *self.cells = (clipped(text, width) for text in [self.name, *self.cells])

    def padded(self) -> list[str]:
        width, texts = self.width, [self.name, *self.cells]
        spaces = [" " * (width - width_of(text)) for text in texts]
        return [
            space + text if self.is_number else text + space
            for space, text in zip(spaces, texts, strict=True)
        ]


def _span(columns: Sequence[Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def blocks(columns: list[Column], keys: int, width: int) -> list[list[str]]:
    """Lines, with a header first.

    Columns that do not fit go on in further blocks, under the keys.
    """
    lead, rest = columns[:keys], columns[keys:]
    for column in rest:
        column.clip(max(width // 2, 24) if _span(columns) > width else width)
    for column in lead:
        column.clip(max(width, 12 * keys))
    widest = max((column.width + len(_GAP) for column in rest), default=0)
    while lead and _span(lead) > max(
        width - max(widest, min(_span(rest) + len(_GAP), width // 2)), 12 * keys
    ):
        longest = max(lead, key=lambda column: column.width)
        longest.clip(longest.width - 1)
    groups: list[list[Column]] = [[]]
    for column, following in zip(rest, [*rest[1:], None], strict=False):
        needed = [column, following] if following and following.follows else [column]
        if groups[-1] and not column.follows and _span([*lead, *groups[-1], *needed]) > width:
            groups.append([])
        groups[-1].append(column)
    return [
        [
            _GAP.join(row).rstrip()
            for row in zip(*(column.padded() for column in lead + group), strict=True)
        ]
        for group in groups
    ]


def table(
    rows: pl.DataFrame, width: int = 80, colour: bool = False, most: int | None = MOST_ROWS
) -> str:
    """A text column with one value throughout is said once, above the table."""
    shown = rows if most is None else rows.head(most)
    columns = [Column.of(column) for column in shown]
    keys = next(
        (place for place, dtype in enumerate(rows.dtypes) if dtype != pl.String), rows.width
    )
    lines = []
    if rows.columns[-1] in _PROSE:
        lines = _paragraphs(shown, width, colour)
    else:
        if _span(columns) > width:
            same = [
                column
                for column, values in zip(columns, rows, strict=True)
                if values.dtype in (pl.String, pl.Boolean) and values.n_unique() == 1
            ]
            if 0 < len(same) < len(columns):
                keys -= sum(any(column is other for other in same) for column in columns[:keys])
                columns = [
                    column for column in columns if not any(column is other for other in same)
                ]
                lines += [
                    *wrapped(", ".join(f"{item.name}: {item.cells[0]}" for item in same), width),
                    "",
                ]
        for header, *body in blocks(columns, keys, width):
            lines += [bold(header, colour), *body, ""]
        lines.pop()
    if rows.is_empty():
        lines.append("(no rows)")
    if rows.height > shown.height:
        lines.append(
            dim(
                f"… and {rows.height - shown.height:,} more rows;"
                " --format csv or -o FILE gives them all.",
                colour,
            )
        )
    return "\n".join(lines)


def _paragraphs(rows: pl.DataFrame, width: int, colour: bool) -> list[str]:
    lines = []
    for *keys, prose in rows.iter_rows():
        lines += [
            bold(line, colour)
            for line in wrapped(" · ".join(cell(key) for key in keys if key is not None), width)
        ]
        for part in str(prose).splitlines() if rows.columns[-1] == "explain_value" else [prose]:
            lines += wrapped(cell(part), width, "  ", "  ")
    return lines
