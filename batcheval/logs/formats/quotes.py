"""Quotes in delimited text that do not mean what the CSV standard says."""

from collections.abc import Iterable, Mapping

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


def rows_in_quotes(
    data: bytes, separator: str, width: int, labels: Mapping[int, pl.Series]
) -> pl.Series:
    """The records of several lines that could as well be a row a line.

    Each line has a row's width. Prose has commas in any number, so unless tabs separate the
    fields, the first two must also look like rows: with no space after a separator, or with known
    values where the `labels` are, which are given by place.
    """
    text, field, mark = _as_text(data), _field(separator), _mark(separator)
    known = pl.concat(column.cast(pl.String) for column in labels.values()).unique().implode()

    def is_full(line: pl.Expr) -> pl.Expr:
        return line.str.count_matches(separator, literal=True) == width - 1

    def is_row(line: pl.Expr) -> pl.Expr:
        fields, is_like = line.str.strip_chars("\r").str.split(separator), pl.lit(True)
        for place in labels if separator != "\t" else ():
            value = fields.list.get(place, null_on_oob=True)
            is_like &= value.is_in(known) | value.cast(pl.Float64, strict=False).is_not_null()
        return is_full(line) & (is_like | ~line.str.contains(separator + " ", literal=True))

    # Cutting the text into records is slow, so first the lines are found that could begin one.
    line, is_filled = pl.col("line"), pl.element().str.len_bytes() > 1
    lines = text.str.split("\n").list.filter(is_filled).explode().to_frame("line")
    firsts = (
        lines.with_columns(below=line.shift(-1))
        .filter(is_full(line))
        .filter(line.str.contains(f'^(?:{field}{mark})*"(?:[^"]|"")*$'))
        .filter(is_row(line), is_row(pl.col("below")))["line"]
    )
    if firsts.is_empty():
        return firsts
    records = text.str.extract_all(f"{field}(?:{mark}{field})*\\n").explode()
    records = records.filter(records.str.splitn("\n", 2).struct[0].is_in(firsts.implode()))
    own = records.str.split("\n").list.filter(is_filled)
    return records.filter(own.list.eval(is_full(pl.element())).list.all())


def _field(separator: str) -> str:
    mark = _mark(separator)
    rest = f"[^{mark}\\n]*"
    return f'(?:"(?:[^"]|"")*"[ \\r]*|"(?:[^"\\n]|"")*"[^"{mark}\\n]{rest}|[^"{mark}\\n]{rest})?'


def _mark(separator: str) -> str:
    return f"\\x{ord(separator):02x}"


def _as_text(data: bytes) -> pl.Series:
    return pl.Series([data]).cast(pl.String)
