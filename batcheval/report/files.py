"""Tables as CSV, JSON, Markdown and Parquet, never rounded or cut where a machine reads them."""

import io
import os
from contextlib import suppress
from pathlib import Path

import polars as pl

from batcheval.errors import InputError, listing, option, printable
from batcheval.report import terminal
from batcheval.report.cells import cell, markdown

_BY_ENDING = {
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".parquet": "parquet",
    ".txt": "table",
}
DATA_FORMATS = ("csv", "json", "parquet")
_FORMULA = r"^\s*[=+@-]|^[\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def named_format(path: str) -> str | None:
    return _BY_ENDING.get(Path(path).suffix.lower())


def format_of(path: str) -> str:
    if (found := named_format(path)) is None:
        raise InputError(
            f"Cannot tell a format from {printable(path)}. End it in {listing(_BY_ENDING)},"
            f" or give {option('format')}."
        )
    return found


def render(table: pl.DataFrame, format: str) -> str:
    if format == "json":
        return table.with_columns(pl.selectors.decimal().cast(pl.Float64)).write_json() + "\n"
    if format == "csv":
        return _csv(table)
    return (
        _markdown(table) if format == "markdown" else terminal.table(table, width=10**6, most=None)
    ) + "\n"


def _harmless(text: pl.Series) -> pl.Series:
    """An apostrophe before text that a spreadsheet would run as a formula. -1 stays -1."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return (
        ("'" + text).zip_with(runs.fill_null(False), text).alias(text.name) if runs.any() else text
    )


def _csv(table: pl.DataFrame) -> str:
    def flat(column: pl.Series) -> pl.Series:
        if column.dtype.is_nested():
            text = column.to_frame("v").to_struct().struct.json_encode()
            return text.str.strip_prefix('{"v":').str.strip_suffix("}").alias(column.name)
        if column.dtype == pl.Duration:
            return column.dt.to_string()
        return (
            _harmless(column.cast(pl.String))
            if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary)
            else column
        )

    safe = pl.DataFrame(map(flat, table))
    safe.columns = _harmless(pl.Series(table.columns)).to_list()
    return safe.write_csv()


def _markdown(table: pl.DataFrame) -> str:
    rule = ["---:" if dtype.is_numeric() else "---" for dtype in table.dtypes]
    rows = [
        [markdown(cell(*pair)) for pair in zip(row, table.columns, strict=True)]
        for row in table.iter_rows()
    ]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [list(map(markdown, table.columns)), rule, *rows]
    )


def write(path: str | os.PathLike[str], content: str | pl.DataFrame) -> None:
    """Text as it is, a table as Parquet."""
    data = io.BytesIO()
    if isinstance(content, str):
        data.write(content.encode())
    else:
        content.write_parquet(data)
    try:
        # The path may be a pipe, such as /dev/stdout, whose reader has had enough.
        with suppress(BrokenPipeError), open(path, "wb") as file:
            file.write(data.getbuffer())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot write {printable(path)}: {error.strerror}. Choose another path."
        ) from None
