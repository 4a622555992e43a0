"""Send results to stdout or to a file."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from batcheval.cli import applying
from batcheval.errors import InputError, printable
from batcheval.options import file_path, parse

if TYPE_CHECKING:
    import polars as pl

    from batcheval.analysis.gates import Checked


def width() -> int:
    return shutil.get_terminal_size().columns


def has_colour() -> bool:
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def _refuse_overwriting(output: str | None, sources: Iterable[str]) -> None:
    if (
        output
        and os.path.exists(output)
        and any(
            os.path.exists(item) and os.path.samefile(item, output)
            for item in map(os.path.expanduser, sources)
        )
    ):
        raise InputError(f"{printable(output)} is also a source. Write to another file.")


def destination(
    given: dict[str, Any], sources: Iterable[str], is_report: bool = False
) -> tuple[str | None, str | None]:
    """Takes the format and the output file out of `given`, before any work is done."""
    if "output" in given:
        from batcheval.report import files

        output = parse("output", given["output"], file_path)
        by_ending = files.named_format(output)
        is_page = output.lower().endswith((".html", ".htm"))
        # One config file serves commands that write tables and the one that writes a page.
        if by_ending in files.DATA_FORMATS if is_report else is_page:
            applying.drop_configured(given, "output")
        elif by_ending == "parquet":
            applying.keep_one(given, "output", "format")
        elif (by_ending or is_page) and applying.is_typed("output"):
            applying.drop_configured(given, "format")
    format, output = given.pop("format", None), given.pop("output", None)
    _refuse_overwriting(output, sources)
    return format, output


def show(table: pl.DataFrame, format: str | None, output: str | None) -> None:
    from batcheval.report import files, terminal

    if output:
        format = format or files.format_of(output)
        files.write(output, table if format == "parquet" else files.render(table, format))
    elif format in (None, "table"):
        click.echo(terminal.table(table, width(), has_colour()))
    else:
        text = files.render(table, format or "")
        # Bytes, so that nothing is stripped from data. A terminal gets no escape sequence from a
        # log.
        click.echo(
            "\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text.encode(),
            nl=False,
        )


def show_gates(checked: Checked, format: str | None = None, output: str | None = None) -> None:
    """Exits with 1 if any gate failed."""
    from batcheval.report.sentences import gate_failures, gate_verdict
    from batcheval.report.terminal import MOST_ROWS, wrapped

    is_data = bool(output) or format not in (None, "table")
    lines = [
        line
        for text in gate_failures(checked, 0 if is_data else MOST_ROWS)
        for line in wrapped(text, width(), "FAIL ", "     ")
    ]
    if is_data:
        show(checked.failures, format, output)
    click.echo("\n".join(lines + wrapped(gate_verdict(checked), width())), err=is_data)
    if not checked:
        raise click.exceptions.Exit(1)
