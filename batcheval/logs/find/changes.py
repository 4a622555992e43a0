"""Tell whether a file is still the one that was listed. Rows of two versions must never mix."""

import os
import time
from collections.abc import Sequence
from enum import Enum, auto

from batcheval.errors import InputError
from batcheval.logs.find import storage
from batcheval.logs.find.storage import S3
from batcheval.logs.formats.choose import format_of
from batcheval.logs.log import Log

_SECOND = 10**9
# S3 keeps times to the second, so only an ETag tells apart two versions of a fresh object.
_FRESH = 900 * _SECOND


class Fate(Enum):
    UNTOUCHED = auto()
    # Longer, and perhaps appended to. Text is read only as far as it was listed.
    GROWN = auto()
    CHANGED = auto()


def fate_of(log: Log) -> Fate:
    if log.data is not None:
        return Fate.UNTOUCHED
    if log.path.startswith(S3):
        now = storage.find(log.path)
        is_same = now and (now.size, now.stamp // _SECOND) == (log.size, log.stamp // _SECOND)
        return Fate.UNTOUCHED if is_same else Fate.CHANGED
    try:
        status = os.stat(log.path)
        if (status.st_size, status.st_mtime_ns, status.st_ino) == (log.size, log.stamp, log.inode):
            return Fate.UNTOUCHED
        is_longer = status.st_size > log.size and status.st_ino == log.inode
        with storage.reading(log):
            return Fate.GROWN if is_longer and format_of(log) == "text" else Fate.CHANGED
    except OSError, InputError:
        return Fate.CHANGED


class Watch:
    """Made before these logs are opened. Each `with` block ends by checking them."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self._logs = logs
        self._tags = list(map(_tag_if_fresh, logs))

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A change is also the likeliest cause of a failure to read.
        if error is not None and not isinstance(error, InputError):
            return
        for log, tag in zip(self._logs, self._tags, strict=True):
            if fate_of(log) is Fate.CHANGED or (tag and tag != _tag(log)):
                raise changed_error(log)


def changed_error(log: Log) -> InputError:
    return log.error("changed while it was read. Try again once it is written.")


def _tag_if_fresh(log: Log) -> bytes | None:
    return _tag(log) if log.path.startswith(S3) and time.time_ns() - log.stamp < _FRESH else None


def _tag(log: Log) -> bytes | None:
    with storage.reading(log), storage.open_seekable(log) as file:
        return file.metadata().get("ETag")
