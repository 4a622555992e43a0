"""Tell whether a file is still the one that was listed. Rows of two versions must never mix."""

from collections.abc import Sequence
from enum import Enum, auto

from batcheval.errors import InputError
from batcheval.logs.find import storage
from batcheval.logs.find.file_systems import file_system
from batcheval.logs.formats.choose import format_of
from batcheval.logs.log import Log


class Fate(Enum):
    UNTOUCHED = auto()
    # Longer, and perhaps appended to. Text is read only as far as it was listed.
    GROWN = auto()
    CHANGED = auto()


def fate_of(log: Log) -> Fate:
    if log.data is not None:
        return Fate.UNTOUCHED
    files = file_system(log.path)
    try:
        now = files.find(log.path)
        if not now or now.inode != log.inode:
            return Fate.CHANGED
        if (now.size, now.stamp // files.tick) == (log.size, log.stamp // files.tick):
            return Fate.UNTOUCHED
        # Only a file that is still the same one can have been appended to.
        is_longer = now.size > log.size and log.inode
        with storage.reading(log):
            return Fate.GROWN if is_longer and format_of(log) == "text" else Fate.CHANGED
    except OSError, InputError:
        # A store that does not answer says nothing of its files.
        if log.is_remote:
            raise
        return Fate.CHANGED


class Watch:
    """Made before these logs are opened. Each `with` block ends by checking them."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self._logs = logs
        self._tags = [_version(log) if log.is_remote else None for log in logs]

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A change is also the likeliest cause of a failure to read.
        if error is not None and not isinstance(error, InputError):
            return
        for log, tag in zip(self._logs, self._tags, strict=True):
            if fate_of(log) is Fate.CHANGED or (tag and _version(log) not in (tag, None)):
                raise changed_error(log)


def changed_error(log: Log) -> InputError:
    return log.error("changed while it was read. Try again once it is written.")


def _version(log: Log) -> object:
    with storage.reading(log):
        return file_system(log.path).version(log.path, log.stamp)
