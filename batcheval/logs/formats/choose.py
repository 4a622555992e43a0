"""Choose a log's reader by its content, since rotated and piped logs have no telling name."""

import os
import re

from batcheval.logs.find.storage import Content, reading
from batcheval.logs.formats.delimited import DelimitedReader
from batcheval.logs.formats.json import JsonLinesReader
from batcheval.logs.formats.memory import open_table
from batcheval.logs.formats.reader import HeaderTest, Reader
from batcheval.logs.formats.text import Text
from batcheval.logs.log import Log
from batcheval.options import Options

_MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_ENDINGS = {".parquet": "parquet", ".xlsx": "workbook"}


def format_of(log: Log) -> str:
    if not log.path:
        return "memory"
    if named := _ENDINGS.get(log.path[log.path.rfind(".") :]):
        return named
    with Content(log) as content:
        start = content.read(12)
    if start[8:] == b"DUCK":
        return "history"
    return next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "text")


def is_history(path: str) -> bool:
    """Whether a source is meant as a history: by its name, or by being a DuckDB file."""
    if path.endswith((".duckdb", ".parquet")) or not os.path.isfile(
        path := os.path.expanduser(path)
    ):
        return path.endswith(".duckdb") and "://" not in path
    log = Log(path, path, os.path.getsize(path))
    with reading(log):
        return format_of(log) == "history"


def open_reader(log: Log, options: Options, is_header: HeaderTest) -> Reader:
    if log.path and not log.size:
        raise log.error("is empty. Remove it, or leave it out of the source.")
    match format_of(log):
        case "memory":
            return open_table(log)
        case "parquet":
            from batcheval.logs.formats.small_files import SmallFilesReader

            return SmallFilesReader(log, options.cores)
        case "arrow":
            from batcheval.logs.formats.arrow import open_ipc

            return open_ipc(log)
        case "workbook":
            from batcheval.logs.formats.workbook import WorkbookReader

            return WorkbookReader(log, options, is_header)
        case "history":
            raise log.error("is a DuckDB file. A history is read alone, not among logs.")
    text = Text(log, options)
    # Below a comment, JSON is still JSON, and its reader will name the line.
    start = re.sub(rb"\A(#|//|```).*\s*", b"", text.head.lstrip())
    if not re.match(rb"\{|\[\s*[{\]]", start):
        return DelimitedReader(text, options, is_header)
    # Within one JSON value, a comma would stand between two objects.
    is_lines = start.startswith(b"{") and re.search(rb"\}\s*\n\s*\{", start)
    if is_lines or not text.head.lstrip().startswith((b"{", b"[")):
        return JsonLinesReader(text, options, is_header)
    from batcheval.logs.formats.json_documents import JsonArrayReader, open_object

    return (open_object if start.startswith(b"{") else JsonArrayReader)(text, options, is_header)
