"""Quotes in delimited text that do not mean what the CSV standard says."""

from collections.abc import Iterable

import polars as pl

# Text holds no NUL, so these can stand in for escapes, and keep their length.
_ESCAPED_BACKSLASH = b"\0b"
_ESCAPED_QUOTE = b"\0q"


def may_have_escapes(data: bytes) -> bool:
    return b"\\" in data and b'"' in data


def escapes_by_backslash(blocks: Iterable[bytes], separator: str) -> bool:
    r"""Whether all quotes fit Spark's way of writing them, `\"`, and some do not fit the standard.

    The blocks are a whole text, cut as Spark's way requires.
    """
    mark = _mark(separator)

    def fits(text: pl.Series, inside: str, ending: str = "") -> bool:
        field = f'(?:"(?:{inside})*"\\r?|[^"{mark}\\n]*)'
        pattern = f"\\A(?:{field}[{mark}\\n])*(?:{field}|{ending})\\z"
        return bool(text.str.contains(pattern).item())

    is_standard, escaped = True, r'[^"\\]|\\(?s:.)'
    for text in map(_as_text, blocks):
        # A file that is cut off inside quotes is refused later, by its line.
        if not fits(text, escaped, ending=f'"(?:{escaped})*'):
            return False
        is_standard = is_standard and fits(text, '[^"]|""')
    return not is_standard


def hide_escapes(data: bytes) -> bytes:
    """The same text with only those quotes that open or close a field."""
    return data.replace(b"\\\\", _ESCAPED_BACKSLASH).replace(b'\\"', _ESCAPED_QUOTE)


def standard_quotes(data: bytes) -> bytes:
    """Spark's escapes, which hold only inside quotes, as the standard writes them."""
    parts = hide_escapes(data).split(b'"')
    if len(parts) > 1:
        parts[1::2] = b'"'.join(parts[1::2]).replace(_ESCAPED_BACKSLASH, b"\\").split(b'"')
    return b'"'.join(parts).replace(_ESCAPED_BACKSLASH, b"\\\\").replace(_ESCAPED_QUOTE, b'""')


def are_closed_well(data: bytes, separator: str) -> bool:
    """Whether every quote that spans lines closes at the end of a field."""
    field, mark = _field(separator), _mark(separator)
    return bool(_as_text(data).str.contains(f"\\A{field}(?:[{mark}\\n]{field})*\\z").item())


def rows_in_quotes(data: bytes, separator: str, width: int) -> pl.Series:
    """The records of several lines in which every line has the fields of a whole row."""

    def is_full(line: pl.Expr) -> pl.Expr:
        return line.str.count_matches(separator, literal=True) == width - 1

    text, field, line = _as_text(data), _field(separator), pl.element()
    # A quick look: such a record ends in a full line that has a quote, below another or a gap.
    is_row = is_full(line) | (line.str.len_bytes() <= 1)
    is_end = is_full(line) & line.str.contains('"', literal=True) & is_row.shift(1)
    if not text.str.split("\n").list.eval(is_end).list.any().item():
        return text.clear()
    records = text.str.extract_all(f"{field}(?:{_mark(separator)}{field})*\\n").explode()
    lines = records.str.strip_suffix("\n").str.split("\n")
    return records.filter((lines.list.len() > 1) & lines.list.eval(is_row).list.all())


def with_labels(
    records: pl.Series, separator: str, places: Iterable[int], labels: pl.Series
) -> pl.Series:
    """Those in which several lines have one of these labels, or a number, in each such place."""
    known = labels.str.strip_chars().unique().implode()
    fields = pl.element().str.split(separator)
    values = (fields.list.get(place, null_on_oob=True).str.strip_chars() for place in places)
    is_row = pl.all_horizontal(
        value.is_in(known) | value.cast(pl.Float64, strict=False).is_not_null() for value in values
    )
    return records.filter(records.str.split("\n").list.eval(is_row).list.sum() > 1)


def _field(separator: str) -> str:
    mark = _mark(separator)
    rest = f"[^{mark}\\n]*"
    return f'(?:"(?:[^"]|"")*"[ \\r]*|"(?:[^"\\n]|"")*"[^"{mark}\\n]{rest}|[^"{mark}\\n]{rest})?'


def _mark(separator: str) -> str:
    return f"\\x{ord(separator):02x}"


def _as_text(data: bytes) -> pl.Series:
    return pl.Series([data]).cast(pl.String)
