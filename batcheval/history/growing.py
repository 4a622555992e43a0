"""Logs that are still being written, of which only whole lines may be recorded."""

from collections.abc import Sequence

from batcheval.errors import notice, printable
from batcheval.logs import storage
from batcheval.logs.formats import format_of
from batcheval.logs.log import Log

_TAIL_BYTES = 1 << 20


def has_changed(log: Log) -> bool:
    """Since it was listed. A log cut to its whole lines has no time stamp and may go on growing."""
    if log.data is not None:
        return False
    now = storage.find(log.path)
    if now is None or now.inode != log.inode:
        return True
    return (now.size, now.stamp) != (log.size, log.stamp) if log.stamp else now.size < log.size


def finished_parts(logs: Sequence[Log], changed: Sequence[Log]) -> list[Log]:
    """The logs, with those that changed cut to their whole lines, or left for the next call."""
    paths = {log.path for log in changed}
    kept = []
    for log in logs:
        if log.path not in paths:
            kept.append(log)
        elif size := _whole_lines(log):
            notice(
                f"{printable(log.name)} is still being written;"
                " the rest of it is left for next time."
            )
            kept.append(log._replace(size=size, stamp=0))
        else:
            notice(f"{printable(log.name)} is still being written, and is left for next time.")
    return kept


def _whole_lines(log: Log) -> int:
    now = storage.find(log.path)
    is_growing = now and log.stamp and now.size > log.size > 0 and now.inode == log.inode != 0
    if not is_growing or format_of(log) != "text":
        return 0
    with storage.Content(log) as content:
        if content.compression or content.read(64).lstrip().startswith((b"[", b"\xff", b"\xfe")):
            return 0
    with open(log.path, "rb") as file:
        start = file.seek(max(log.size - _TAIL_BYTES, 0))
        end = file.read(log.size - start).rfind(b"\n") + 1
    return end and start + end
