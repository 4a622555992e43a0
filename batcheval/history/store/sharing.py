"""The lock and the draft beside a history: open to the accounts that share it, and to no others."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from batcheval.errors import InputError, printable

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PRIVATE = 0o600
# Another account's new lock file is private for an instant, until it has been given its group.
_TRIES, _PAUSE_SECONDS = 20, 0.05


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system lets go of the lock when its holder dies."""
    from filelock import FileLock

    file = path.with_name(f".{path.name}.lock")
    lock = FileLock(file, mode=_PRIVATE, on_acquired=partial(_share_lock, path))
    _acquire(lock, path)
    try:
        yield
    finally:
        # Made anew each time, so that it follows any change to the history's group and mode.
        with suppress(OSError):
            file.unlink()
        lock.release()


def _acquire(lock: BaseFileLock, path: Path) -> None:
    for _ in range(_TRIES):
        with suppress(PermissionError):
            lock.acquire()
            return
        time.sleep(_PAUSE_SECONDS)
    raise InputError(
        f"This account may not lock {printable(path)}, which is as it was. Let it write to the"
        f" folder, and remove any {printable(Path(lock.lock_file).name)} while no job runs."
    )


def _share_lock(history: Path, descriptor: int) -> None:
    # A dead job's lock file belongs to its account, and stays as it is.
    with suppress(PermissionError):
        readers = 0o444
        if history.exists():
            readers &= history.stat().st_mode
            _copy_ownership(history, descriptor)
        if not history.parent.stat().st_mode & stat.S_IWOTH:
            readers &= ~stat.S_IROTH
        # Locking takes the right to write.
        os.chmod(descriptor, _PRIVATE | readers | readers >> 1)


def copy_privately(history: Path, draft: Path) -> None:
    """With the history's group and access list, but for its owner alone until it gets a mode."""
    draft.touch(_PRIVATE, exist_ok=False)
    try:
        _copy_ownership(history, draft)
    except PermissionError:
        raise InputError(
            f"{printable(history)} belongs to the group {history.stat().st_gid}, which this account"
            " is not in and so cannot keep. The history is as it was. Join the group, or give the"
            " file another with chgrp."
        ) from None
    shutil.copy2(history, draft)
    draft.chmod(_PRIVATE)


def _copy_ownership(history: Path, target: Path | int) -> None:
    """Only root can keep the owner too. Without that, its commit could shut the owner out."""
    found = history.stat()
    os.chown(target, found.st_uid if os.geteuid() == 0 else -1, found.st_gid)
