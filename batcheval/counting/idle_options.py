"""Refuse options that would do nothing to these logs, since the user expects that they act."""

from collections.abc import Collection, Sequence

from batcheval.errors import InputError, option, quote
from batcheval.logs.find.storage import reading
from batcheval.logs.formats.choose import format_of
from batcheval.logs.log import Log
from batcheval.logs.roles import Roles, loosely
from batcheval.options import Options

_FORMATS = {"sheet": ("workbook",), "encoding": ("text",), "columns": ("text", "workbook")}


def refuse_idle_options(logs: Sequence[Log], options: Options) -> None:
    if options.time_format and not (options.time or options.every):
        raise InputError(f"{option('time_format')} needs {option('time')}.")
    for name in ("id", "duplicates") if options.align == "rows" else ():
        if getattr(options, name):
            raise InputError(
                f"Rows that are matched by position need no {option(name)}."
                f" Leave it out, or {option('align')}."
            )
    for name, formats in _FORMATS.items():
        if getattr(options, name) and not any(_format_of(log) in formats for log in logs):
            raise InputError(
                f"{option(name)} applies only to {' and '.join(formats)} files, and the sources"
                " have none. Leave it out."
            )


def _format_of(log: Log) -> str:
    with reading(log):
        return format_of(log)


def refuse_unused_constants(roles: Collection[Roles], options: Options) -> None:
    """A misspelled name would leave models or runs pooled."""
    used = {loosely(name) for item in roles for name in item.needed(scores=True)}
    for name in options.set:
        if loosely(name) not in used:
            raise InputError(
                f"Nothing uses the column {quote(name)} that {option('set')} adds. Set model or"
                f" run, or name the column in an option such as {option('by')}."
            )
