"""List and open files, on disk or in S3."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from batcheval.errors import InputError, printable, reason
from batcheval.logs.log import Log

S3 = "s3://"
# A zstd file may also begin with a frame to skip, as parallel compressors write.
_COMPRESSIONS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_READERS = ("duckdb", "fastexcel", "polars", "pyarrow", "zlib_ng")
_AWS_SETTINGS = "Check the address and the AWS settings (keys, region, endpoint)."


class Entry(NamedTuple):
    path: str
    size: int
    stamp: int
    inode: int = 0


FolderTest = Callable[[int, str], bool]


@cache
def _s3(settings: tuple[tuple[str, str], ...]) -> Any:
    from pyarrow import fs

    # PyArrow reads the other settings itself, but would send these requests to Amazon.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(endpoint_override=endpoint, connect_timeout=10, request_timeout=60)


def s3() -> Any:
    # The client reads the environment once, so there is one client for each environment.
    return _s3(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


@contextmanager
def _listing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if path.startswith(S3):
            raise InputError(f"Cannot list {printable(path)}: {_s3_reason(error)}") from None
        place = printable(error.filename or path)
        raise InputError(f"Cannot list {place}: {error.strerror}.") from None


def _s3_reason(error: OSError) -> str:
    if found := re.search(r"bucket is located in '([\w-]+)'", str(error)):
        return f"its bucket is in the region {found[1]}. Set AWS_REGION to that."
    # Only the error's code: a server's own words may quote the access key.
    code = str(error).partition("AWS Error ")[2].partition(" during")[0]
    return f"{code or 'the request failed'}. {_AWS_SETTINGS}"


def find(path: str) -> Entry | None:
    """The file at exactly this path."""
    with _listing(path):
        if path.startswith(S3):
            info = s3().get_file_info(path.removeprefix(S3))
            return Entry(path, info.size, info.mtime_ns) if info.is_file else None
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        return Entry(path, status.st_size, status.st_mtime_ns, status.st_ino)


def walk(folder: str, enter: FolderTest) -> list[Entry]:
    """The files below a folder. On disk, only the folders that pass `enter` are opened."""
    with _listing(folder):
        if not folder.startswith(S3):
            return list(_walk_disk(folder, enter, ())) if os.path.isdir(folder) else []
        from pyarrow import fs

        selector = fs.FileSelector(folder.removeprefix(S3), allow_not_found=True, recursive=True)
        found = s3().get_file_info(selector)
        return [Entry(S3 + info.path, info.size, info.mtime_ns) for info in found if info.is_file]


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


def open_seekable(log: Log) -> Any:
    """The log's bytes as stored, for PyArrow."""
    import pyarrow as pa

    if log.path.startswith(S3):
        return s3().open_input_file(log.path.removeprefix(S3))
    return pa.OSFile(log.path)


class _AsListed(io.RawIOBase):
    """Ends at the listed size, even if the file has grown since."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._file.tell()
        return self._file.read(left if size < 0 else min(size, left))

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Content:
    """A log's bytes, decompressed."""

    def __init__(self, log: Log) -> None:
        self._size, self._left = log.size, log.length
        remote = log.path.startswith(S3)
        self._file: BinaryIO = open_seekable(log) if remote else io.FileIO(log.path)
        magic = _COMPRESSIONS.match(self._file.read(4))
        self._file.seek(0)
        self.compression = magic and magic.lastgroup
        self._stream: Any = _AsListed(self._file, log.size)
        if self.compression == "gzip":
            # Twice as fast as PyArrow's, which also refuses the zeros that may pad a stream.
            from zlib_ng.gzip_ng import GzipFile

            self._stream = GzipFile(fileobj=self._stream)  # type: ignore[no-untyped-call]
        elif self.compression:
            import pyarrow as pa

            self._stream = pa.CompressedInputStream(self._stream, self.compression)

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size if self._left is None else min(size, self._left))
        if self._left is not None:
            self._left -= len(data)
        return data

    def chunks(self, size: int = 1 << 22) -> Iterator[bytes]:
        """All but the last have at least this size."""
        return iter(lambda: self.read(size + self._to_line_end(size)), b"")

    def _to_line_end(self, ahead: int) -> int:
        # A chunk that ends with a line need not be copied to mend it.
        if self.compression or not isinstance(self._file, io.FileIO) or ahead < 1 << 20:
            return 0
        start = self._file.tell()
        self._file.seek(start + ahead)
        length = self._file.read(1 << 14).find(b"\n") + 1
        self._file.seek(start)
        return length

    @property
    def done(self) -> float:
        return self._file.tell() / max(self._size, 1)

    def __enter__(self) -> Content:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
        self._file.close()


@contextmanager
def reading(log: Log) -> Iterator[None]:
    """Turns a library's failure to read this log into an error that names it."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        library = type(error).__module__.partition(".")[0].lstrip("_")
        if isinstance(error, OSError) and "AWS Error" in str(error):
            raise log.error(f"cannot be read: {_s3_reason(error)}") from None
        if isinstance(error, OSError) and error.strerror:
            raise log.error(f"cannot be read: {os.strerror(error.errno or 0)}.") from None
        if isinstance(error, OSError | EOFError) or library in _READERS:
            remedy = " If it is damaged or cut off, write it again." if log.path else ""
            raise log.error(f"cannot be read: {reason(error)}.{remedy}") from None
        raise
