"""Temporary files that do not outlive their process, however it ends.

They go when they are dropped, at exit and on SIGTERM. After a kill, the next run removes them.
"""

import os
import shutil
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = "batcheval-scratch-"
# How to remove each path, and the process that made it: a forked child must leave it alone.
_REMOVALS: dict[Path, tuple[Callable[[], None], int]] = {}


class Scratch:
    """A private folder at `path`, until `cleanup()` or until the object is garbage-collected."""

    def __init__(self) -> None:
        remove_abandoned()
        self.path = _temporary_folder() / f"{_PREFIX}{os.urandom(12).hex()}"
        # Locked before it exists, so that no other process can take it for abandoned.
        lock = _lock_of(self.path)
        lock.acquire()
        _register(self.path, partial(_remove_folder, self.path, lock))
        self._finalizer = weakref.finalize(self, _remove, self.path)
        self.path.mkdir(0o700)

    def cleanup(self) -> None:
        self._finalizer()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.cleanup()


@contextmanager
def removing(file: Path) -> Iterator[None]:
    """For a temporary file that has to lie elsewhere. It goes after the block, or on SIGTERM."""
    _register(file, partial(file.unlink, missing_ok=True))
    try:
        yield
    finally:
        _remove(file)


def remove_all() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_REMOVALS):
        with suppress(OSError):
            _remove(path)


def remove_abandoned() -> None:
    """The system lets go of a lock when its holder dies, so a free lock marks a dead process."""
    with suppress(OSError):
        for file in _temporary_folder().glob(f"{_PREFIX}*.lock"):
            folder = file.with_suffix("")
            # Raised for a lock that is held, and for another account's.
            with suppress(OSError), (lock := _lock_of(folder)).acquire(blocking=False):
                _remove_folder(folder, lock)


def _temporary_folder() -> Path:
    import tempfile

    return Path(tempfile.gettempdir())


def _lock_of(folder: Path) -> BaseFileLock:
    from filelock import FileLock

    return FileLock(folder.with_suffix(".lock"), mode=0o600, thread_local=False)


def _remove_folder(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(lock.lock_file).unlink(missing_ok=True)
    lock.release()


def _register(path: Path, removal: Callable[[], None]) -> None:
    _REMOVALS[path] = removal, os.getpid()
    _swap_handler(signal.SIG_DFL, _on_sigterm)


def _remove(path: Path) -> None:
    removal, process = _REMOVALS.pop(path, (None, None))
    if removal and process == os.getpid():
        removal()
    if not _REMOVALS:
        _swap_handler(_on_sigterm, signal.SIG_DFL)


def _swap_handler(old: object, new: signal._HANDLER) -> None:
    """Only the default action is ever replaced: a program's own handler stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == old:
        signal.signal(signal.SIGTERM, new)


def _on_sigterm(*_: object) -> None:
    # A program that has set a handler since may call this one too, and then decides for itself.
    if signal.getsignal(signal.SIGTERM) == _on_sigterm:
        remove_all()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        # A container's first process survives that, and must not go on without its files.
        os._exit(128 + signal.SIGTERM)
