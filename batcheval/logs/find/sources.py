"""Turn whatever the user passed as a source into a list of logs."""

import os
import stat
import sys
from collections.abc import Mapping
from typing import Any

from batcheval.arrays.scratch import Scratch
from batcheval.errors import InputError
from batcheval.logs.find import paths
from batcheval.logs.formats.memory import are_records, as_table
from batcheval.logs.log import Log


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


class _Sources(list[Any]):
    """Already told apart, so that a lone dict in it is never taken for a list of records."""


def each(source: Any) -> list[Any]:
    if isinstance(source, _Sources):
        return source
    is_several = isinstance(source, list | tuple) or hasattr(source, "gi_frame")
    items = list(source) if is_several else [source]
    return _Sources([items] if is_several and are_records(items) else items)


def find_logs(
    source: Any, constants: Mapping[str, str], besides: tuple[Log, ...] = ()
) -> list[Log]:
    """Each log once, however often and by whichever link it is named, numbered in order."""
    found: dict[object, Log] = {}
    for item in each(source):
        for log in _logs_of(item):
            found.setdefault((_file(log), *log.keys.items()), log)
    if not found:
        raise InputError("The list of sources is empty.")
    # A truth file may lie among the logs that it labels.
    others = set(map(_file, besides))
    logs = [log for log in found.values() if _file(log) not in others] or list(found.values())
    return [
        Log(*log[:6], {**log.constants, **constants}, log.hive, number)
        for number, log in enumerate(logs)
    ]


def _file(log: Log) -> object:
    return (log.inode or log.path, log.size, log.stamp) if log.path else id(log)


def _logs_of(item: Any) -> list[Log]:
    if not is_path(item):
        return [Log(f"The {type(item).__name__}", data=as_table(item))]
    path = os.fspath(item)
    if not path:
        raise InputError("A source is an empty text. Pass a path.")
    if path == "-":
        return [_spool(sys.stdin.buffer, "Standard input")]
    if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
        with open(path, "rb") as pipe:
            return [_spool(pipe, path)]
    return paths.expand(path)


def _spool(stream: Any, name: str) -> Log:
    """A pipe can be read only once, so it is copied to a file that lives as long as the log."""
    folder = Scratch()
    with open(folder.path / "log", "wb") as copy:
        # Unlike `read`, it returns after each wait, so that Ctrl-C is noticed.
        copy.writelines(iter(stream.read1, b""))
        return Log(name, copy.name, copy.tell(), data=folder)
