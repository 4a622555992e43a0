"""Where files lie. Remote ones go through `pyarrow.fs`.

Local ones go through `os`, which tells inodes and links, and spares a short command PyArrow.
"""

import io
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from batcheval.errors import InputError, printable
from batcheval.lazy import pa

_SECOND = 10**9
# Object stores keep times to the second, so only a tag tells apart two versions of a fresh object.
_FRESH = 900 * _SECOND
_AWS_SETTINGS = "Check the address and the AWS settings (keys, region, endpoint)."

# Whether a folder of this name, so many levels down, is worth a look.
FolderTest = Callable[[int, str], bool]


class Entry(NamedTuple):
    path: str
    size: int
    stamp: int
    inode: int = 0


class Disk:
    # How far apart two readings of one file's time may lie.
    tick = 1

    def absolute(self, path: str) -> str:
        return os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")

    def lineage(self, folder: str) -> tuple[str, list[str]]:
        """The top folder, and the names that lead from it to this one."""
        top, *names = self.absolute(os.path.realpath(folder)).split("/")
        return top, names

    def find(self, path: str) -> Entry | None:
        """The file at exactly this path."""
        try:
            status = os.stat(path)
        except OSError, ValueError:
            return None
        entry = Entry(path, status.st_size, status.st_mtime_ns, status.st_ino)
        return entry if stat.S_ISREG(status.st_mode) else None

    def walk(self, folder: str, enter: FolderTest) -> list[Entry]:
        """The files below a folder. Those in folders that fail `enter` may be left out."""
        with _listing(folder):
            return list(_walk_disk(folder, enter, ())) if os.path.isdir(folder) else []

    def open(self, path: str) -> Any:
        return io.FileIO(path)

    def open_for_arrow(self, path: str) -> Any:
        return pa.OSFile(path)

    def version(self, path: str, stamp: int) -> object:
        """What shows a change of the file that its entry would not."""
        return None


class ObjectStore(Disk):
    tick = _SECOND

    def __init__(self, scheme: str, files: Any) -> None:
        self._scheme, self.files = scheme, files

    def absolute(self, path: str) -> str:
        return path.rstrip("/")

    def lineage(self, folder: str) -> tuple[str, list[str]]:
        bucket, *names = folder.removeprefix(self._scheme).split("/")
        return self._scheme + bucket, names

    def find(self, path: str) -> Entry | None:
        with _listing(path):
            info = self.files.get_file_info(path.removeprefix(self._scheme))
        return Entry(path, info.size, info.mtime_ns) if info.is_file else None

    def walk(self, folder: str, enter: FolderTest) -> list[Entry]:
        from pyarrow.fs import FileSelector

        below = FileSelector(
            folder.removeprefix(self._scheme), allow_not_found=True, recursive=True
        )
        with _listing(folder):
            found = [info for info in self.files.get_file_info(below) if info.is_file]
        return [Entry(self._scheme + info.path, info.size, info.mtime_ns) for info in found]

    def open(self, path: str) -> Any:
        return self.files.open_input_file(path.removeprefix(self._scheme))

    open_for_arrow = open

    def version(self, path: str, stamp: int) -> object:
        if time.time_ns() - stamp > _FRESH:
            return None
        with self.open(path) as file:
            return file.metadata().get("ETag")


_DISK = Disk()


def file_system(path: str) -> Disk:
    scheme, is_remote, _ = path.partition("://")
    if not is_remote:
        return _DISK
    if scheme != "s3":
        raise InputError(
            f"Cannot read {printable(scheme)}:// addresses. Pass a path or an s3:// address."
        )
    # The client reads the environment once, so there is one client for each environment.
    return _s3(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


@cache
def _s3(settings: tuple[tuple[str, str], ...]) -> ObjectStore:
    from pyarrow.fs import S3FileSystem

    # PyArrow reads the other settings itself, but would send these requests to Amazon.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    files = S3FileSystem(endpoint_override=endpoint, connect_timeout=10, request_timeout=60)
    return ObjectStore("s3://", files)


@contextmanager
def _listing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = s3_reason(error) if "://" in path else f"{error.strerror}."
        raise InputError(f"Cannot list {printable(error.filename or path)}: {cause}") from None


def s3_reason(error: OSError) -> str:
    if found := re.search(r"bucket is located in '([\w-]+)'", str(error)):
        return f"its bucket is in the region {found[1]}. Set AWS_REGION to that."
    # Only the error's code: a server's own words may quote the access key.
    code = str(error).partition("AWS Error ")[2].partition(" during")[0]
    return f"{code or 'the request failed'}. {_AWS_SETTINGS}"


def _walk_disk(folder: str, enter: FolderTest, above: tuple[int, ...]) -> Iterator[Entry]:
    inode = os.stat(folder).st_ino
    if inode in above and os.path.islink(folder):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir() and enter(len(above), entry.name):
                yield from _walk_disk(entry.path, enter, (*above, inode))
            elif entry.is_file():
                status = entry.stat()
                path = entry.path.replace(os.sep, "/")
                yield Entry(path, status.st_size, status.st_mtime_ns, status.st_ino)
