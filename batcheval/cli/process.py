"""The command's process: its standard streams, its threads and Ctrl-C."""

import errno
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from batcheval.arrays import scratch

_STDOUT, _STDERR = 1, 2
# A closed pipe or socket, and a descriptor that is not open for writing.
_NO_READER = (errno.EPIPE, errno.ECONNRESET, errno.EBADF)


class _Output(io.FileIO):
    """Drops what nobody reads, so that the command goes on to its own exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            # Results that are lost to a full disk are a failure.
            if self.fileno() == _STDOUT and error.errno not in _NO_READER:
                raise
            return len(data)


def guard_streams() -> None:
    # Each closed descriptor is filled, or the next file to be opened would be printed into.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        pass
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    encoding = getattr(sys.stdout, "encoding", None)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
            encoding,
            errors,
            line_buffering=True,
        )
        for descriptor, errors in ((_STDOUT, "replace"), (_STDERR, "backslashreplace"))
    )


def start_engine(threads: int | None) -> None:
    """The libraries read their number of threads when they are first imported."""
    if threads:
        for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ[variable] = str(threads)
    # PyArrow's allocator would reserve a gigabyte at once, which a ulimit counts as used.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "128MiB")
    import polars  # noqa: F401

    # Polars hooks Ctrl-C in such a way that a read from a pipe would just go on waiting.
    signal.siginterrupt(signal.SIGINT, True)


def stop_on_ctrl_c() -> None:
    # A shell has its background jobs ignore it.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _stop)


def _stop(*_: object) -> NoReturn:
    """Ends at once, which a history is safe against.

    A KeyboardInterrupt would wait for other threads, and the engines turn it into other errors.
    """
    scratch.remove_all()
    with suppress(OSError):
        os.write(_STDERR, b"Error: Interrupted.\n")
    os._exit(3)
