"""What a log is, and what a reader of any format offers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from batcheval.columns import TWIN
from batcheval.errors import InputError, printable

if TYPE_CHECKING:
    from batcheval.logs.batch import Batch

# How "no value" is written among numbers, in lower case.
NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")

Piece = Callable[[], "pl.DataFrame | Batch"]
HeaderTest = Callable[[list[str]], bool]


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
    # Read only every share[1]-th piece of a Parquet file, starting at share[0].
    share: tuple[int, int] = (0, 1)
    # Read the content as if it ended after so many decompressed bytes.
    length: int | None = None
    # Read only the records that begin in this stretch: bytes of the decoded text, or else rows.
    span: range | None = None

    @property
    def keys(self) -> dict[str, str | None]:
        return {**self.hive, **self.constants}

    def error(self, fact: str) -> InputError:
        return InputError(f"{printable(self.name)}{'' if fact[0] in ',:' else ' '}{fact}")


@dataclass(frozen=True)
class Request:
    columns: tuple[str, ...]
    # Whether equal rows may be merged, with their number in the column ROWS.
    collapse: bool
    # Columns that are read only as labels.
    labels: tuple[str, ...] = ()
    # Columns that hold a different value in nearly every row, such as ids.
    unique: tuple[str, ...] = ()
    # Whether rows that are not merged may come as a Batch, with those columns by row.
    factor: bool = False
    # The column that runs are made from.
    time: str | None = None


class Reader:
    """Cuts a log into pieces of bounded size, which can be read on any thread."""

    columns: list[str]
    # Whether values are text as people type it, with padding and perhaps decimal commas.
    typed_by_people = False
    separator = ","
    # The share of the log that has been handed out.
    done = 0.0

    def pieces(self, request: Request) -> Iterator[Piece]:
        raise NotImplementedError

    def after_last_record(self, data: bytes) -> int:
        """Where the last whole record ends, in text that begins with one."""
        return data.rfind(b"\n") + 1


def tell_apart(names: Iterable[object]) -> list[str]:
    """Column names made unique: a repeat is marked as the twin of the first."""
    seen: Counter[str] = Counter()
    unique = []
    for name in map(str, names):
        unique.append(f"{name}{TWIN}{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique
