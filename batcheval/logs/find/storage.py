"""A log's bytes, and what to say when they cannot be read."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import polars as pl

from batcheval.errors import InputError, reason
from batcheval.lazy import pa
from batcheval.logs.find.file_systems import file_system, s3_reason
from batcheval.logs.log import Log

# A zstd file may also begin with a frame to skip, as parallel compressors write.
_COMPRESSIONS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_READERS = ("duckdb", "fastexcel", "polars", "pyarrow", "zlib_ng")


def open_seekable(log: Log) -> Any:
    """The log's bytes as stored, for PyArrow."""
    return file_system(log.path).open_for_arrow(log.path)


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
        self._file: BinaryIO = file_system(log.path).open(log.path)
        magic = _COMPRESSIONS.match(self._file.read(4))
        self._file.seek(0)
        self.compression = magic and magic.lastgroup
        self._stream: Any = _AsListed(self._file, log.size)
        if self.compression == "gzip":
            # Twice as fast as PyArrow's, which also refuses the zeros that may pad a stream.
            from zlib_ng.gzip_ng import GzipFile

            self._stream = GzipFile(fileobj=self._stream)  # type: ignore[no-untyped-call]
        elif self.compression:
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
            raise log.error(f"cannot be read: {s3_reason(error)}") from None
        if isinstance(error, OSError) and error.strerror:
            raise log.error(f"cannot be read: {os.strerror(error.errno or 0)}.") from None
        if isinstance(error, OSError | EOFError) or library in _READERS:
            remedy = " If it is damaged or cut off, write it again." if log.path else ""
            raise log.error(f"cannot be read: {reason(error)}.{remedy}") from None
        raise
