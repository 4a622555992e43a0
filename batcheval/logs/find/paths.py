"""Expand a path, folder, glob or pattern with placeholders into logs."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from batcheval.errors import InputError, listing, notice, plural, printable
from batcheval.logs.find.file_systems import Entry, file_system
from batcheval.logs.log import Log

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?|\{[^{}/]+\}|\[[^][/]+\])")
_LOG_NAME = re.compile(
    r"^[^.]*(\.\d+)?$|\.(parquet|parq|pq|arrows?|feather|ipc|csv|tsv|tab|psv|txt|log|dat"
    r"|jsonl?|ndjson|xls[xmb]?|gz|zst)([.-][\dT_:.-]+)?$",
    re.IGNORECASE,
)
_NOT_DATA = re.compile(r"readme|licen[cs]e|~\$|batcheval\.toml$|.*\.duckdb(\.\w+)?$", re.IGNORECASE)
# By the folder in which each keeps its own records: its name, its marker, and what reads it.
_TABLE_FORMATS = {
    "_delta_log": ("Delta", r"/_delta_log/", "polars.scan_delta(...)"),
    "metadata": ("Iceberg", r"/metadata/[^/]*metadata\.json(\.gz)?$", "polars.scan_iceberg(...)"),
    ".hoodie": ("Hudi", r"/\.hoodie/", "a snapshot from a Hudi reader"),
}
# Hadoop's stand-in for a folder in object storage.
_FOLDER_MARKER = "_$folder$"


def expand(source: str) -> list[Log]:
    """A name that exists is taken literally, so that `run[1].csv` never reads run1.csv."""
    path = absolute(source)
    if "@" in source.partition("://")[2].partition(":")[2]:
        raise InputError("An s3:// address cannot hold credentials. Use the AWS settings.")
    if entry := file_system(path).find(path):
        return [_log(entry, source, {})]
    logs = _match(path, source)
    if not logs:
        fact = "holds no logs" if os.path.isdir(path) else "matches no file"
        raise InputError(f"{printable(source)} {fact}. Check the path.")
    return logs


def absolute(source: str) -> str:
    return file_system(source).absolute(source)


def _match(path: str, source: str) -> list[Log]:
    root, pattern = _split(path)
    matcher, placeholders = _compile(pattern)
    entries = sorted(file_system(root).walk(root, _folder_test(pattern)))
    here = "" if os.path.isabs(source) else absolute(".") + "/"
    logs, passed_over = [], []
    for entry in entries:
        inside = entry.path[len(root) :].lstrip("/")
        if inside.endswith(_FOLDER_MARKER) or not inside:
            continue
        if not (match := matcher.fullmatch(inside)) or _is_hidden(inside, pattern):
            continue
        name = entry.path.removeprefix(here)
        if match["below"] is not None or pattern.endswith("*"):
            base = inside.rpartition("/")[2]
            # Spark and Hadoop write an empty part for a task that had no rows.
            if _NOT_DATA.match(base) or (base.startswith("part-") and not entry.size):
                continue
            if not _LOG_NAME.search(base):
                passed_over.append(name)
                continue
        constants = {key: _placeholder(match, group) for key, group in placeholders.items()}
        logs.append(_log(entry, name, constants))
    _refuse_table_formats(logs, entries, root, source)
    if passed_over:
        count = plural(len(passed_over), "file")
        notice(f"Passed over {count} not named like a log: {listing(passed_over, 5)}.")
    return logs


def _split(path: str) -> tuple[str, str]:
    """The deepest folder that is named literally, and the pattern below it."""
    parts = path.split("/")
    for index, part in enumerate(parts):
        if _WILDCARD.search(part) and not os.path.isdir("/".join(parts[: index + 1])):
            return "/".join(parts[:index]) or "/", "/".join(parts[index:])
    return path, ""


def _compile(pattern: str) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern matches files, and all that lies below the folders it matches."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    placeholders: dict[str, str] = {}
    regex = ""
    for index, token in enumerate(_WILDCARD.split(pattern)):
        if index % 2 == 0:
            regex += re.escape(token)
        elif token[0] == "[":
            members = re.escape(token[1:-1].lstrip("!")).replace(r"\-", "-")
            regex += f"(?:{re.escape(token)}|[{'^' * (token[1] == '!')}{members}])"
        elif token[0] != "{":
            regex += wildcards[token]
        elif (key := token[1:-1]) in placeholders:
            regex += f"(?P={placeholders[key]})"
        else:
            placeholders[key] = f"key{index}"
            regex += f"(?P<key{index}>[^/]+)"
    try:
        below = "(?P<below>/.*)?" if pattern else "(?P<below>.*)"
        return re.compile(regex + below, re.DOTALL), placeholders
    except re.error:
        raise InputError(f"{printable(pattern)} is neither a file nor a valid pattern.") from None


def _folder_test(pattern: str) -> Callable[[int, str], bool]:
    """Whether a folder of this name, so many levels down, is worth a look."""
    levels = [_compile(part)[0] for part in pattern.partition("**")[0].split("/")]
    if "**" in pattern or not pattern:
        levels.pop()

    def may_hold_logs(level: int, name: str) -> bool:
        if name in _TABLE_FORMATS:
            return True
        fits = level >= len(levels) or levels[level].fullmatch(name)
        return bool(fits) and not _is_hidden(name, pattern)

    return may_hold_logs


def _is_hidden(inside: str, pattern: str) -> bool:
    """Names that start with _ or . are passed over, unless the pattern spells that start."""
    if inside[0] not in "_." and "/_" not in inside and "/." not in inside:
        return False
    spelled = tuple(_WILDCARD.split(part)[0] for part in pattern.split("/") if part[:1] in "_.")
    return any(
        part[0] in "_." and not part.startswith(tuple(filter(None, spelled)))
        for part in inside.split("/")
    )


def _refuse_table_formats(logs: list[Log], entries: list[Entry], root: str, source: str) -> None:
    """Only a table's own records tell its current files from those that it has superseded."""
    for folder, (name, marker, reader) in _TABLE_FORMATS.items():
        paths = (entry.path for entry in entries if f"/{folder}/" in entry.path)
        found = filter(None, (re.search(marker, path) for path in paths))
        tables = tuple({match.string[: match.start() + 1] for match in found})
        if (tables and any(log.path.startswith(tables) for log in logs)) or any(
            re.search(marker, entry.path) for entry in _records_above(root, folder)
        ):
            raise InputError(
                f"{printable(source)} has files of a table in {name} format, which keeps superseded"
                f" ones. In Python, pass {reader} as the source."
            )


def _records_above(root: str, folder: str) -> Iterator[Entry]:
    """The files in folders of this name that lie beside the root or one of its ancestors."""
    files = file_system(root)
    top, names = files.lineage(root)
    for depth, name in enumerate(names):
        # Anything may be called metadata, and be large. Iceberg's lies beside its data.
        if folder != "metadata" or name == "data":
            # Access may begin further down.
            with suppress(InputError):
                yield from files.walk("/".join([top, *names[:depth], folder]), lambda *_: False)


def _placeholder(match: re.Match[str], group: str) -> str | None:
    """In a hive folder, a value is escaped."""
    before, after = match.string[: match.start(group)], match.string[match.end(group) :]
    is_hive = "=" in before.rpartition("/")[2] and "/" in after
    return _hive_value(match[group]) if is_hive else match[group]


def _log(entry: Entry, name: str, constants: dict[str, Any]) -> Log:
    return Log(name, *entry, None, constants, hive_keys(entry.path))


def hive_keys(path: str) -> dict[str, str | None]:
    return _hive(path.rpartition("/")[0])


@lru_cache(maxsize=1024)
def _hive(folder: str) -> dict[str, str | None]:
    found = (part.partition("=") for part in folder.split("/"))
    return {unquote(key): _hive_value(value) for key, equals, value in found if key and equals}


def _hive_value(text: str) -> str | None:
    return None if text in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(text)
