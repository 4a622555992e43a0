"""What a log is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from batcheval.errors import InputError, printable


class Log(NamedTuple):
    """One file, or one table in memory."""

    name: str
    path: str = ""
    size: int = 0
    stamp: int = 0
    inode: int = 0
    data: Any = None
    # Constant columns. Those from hive folders yield to a column of the log's own.
    constants: Mapping[str, str] = {}
    hive: Mapping[str, str | None] = {}
    number: int = 0
    # Of a Parquet file in share[1] equal stretches, read only the one at share[0].
    share: tuple[int, int] = (0, 1)
    # Read the content as if it ended after so many decompressed bytes.
    length: int | None = None
    # Read only the records that begin in this stretch: bytes of the decoded text, or else rows.
    span: range | None = None

    @property
    def keys(self) -> dict[str, str | None]:
        return {**self.hive, **self.constants}

    @property
    def is_remote(self) -> bool:
        return "://" in self.path

    @property
    def file(self) -> object:
        """The same for the parts of a log that has grown."""
        return self.number if self.span is None else (self.path, id(self.data), *self.keys.items())

    def error(self, fact: str) -> InputError:
        return InputError(f"{printable(self.name)}{'' if fact[0] in ',:' else ' '}{fact}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An error that starts in lower case gets the log's name before it."""
        try:
            yield
        except InputError as error:
            message = error.args[0]
            error.args = self.error(message).args if message[0].islower() else error.args
            raise
