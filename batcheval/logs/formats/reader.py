"""What a reader of any format is asked, and what it offers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from batcheval.columns import TWIN
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log

# The work of reading one batch, which any thread may do.
Piece = Callable[[], Batch]
# Whether these names are those of a log's columns.
HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Request:
    """The columns to read. The other fields are hints, which a reader may ignore."""

    columns: tuple[str, ...]
    # Whether equal rows may be merged, with their number in the column ROWS.
    may_sum: bool = False
    # Whether it pays to find the distinct cells while reading.
    may_factorise: bool = False
    # The columns that are read only as labels, and those that go into a batch's `rows`.
    labels: tuple[str, ...] = ()
    by_row: tuple[str, ...] = ()
    # The column that runs are made from.
    time: str | None = None

    def piece(self, read: Callable[..., pl.DataFrame], *arguments: Any) -> Piece:
        """For a function that gives a frame of the requested columns."""
        return lambda: Batch.of(read(*arguments), self.by_row)


class Reader:
    """Cuts a log into pieces of bounded size. Values stay as the log has them."""

    columns: list[str]
    # Whether values are text as people type it, with padding and perhaps decimal commas.
    typed_by_people = False
    separator = ","
    # The share of the log that has been handed out.
    done = 0.0

    def pieces(self, request: Request) -> Iterator[Piece]:
        raise NotImplementedError

    def with_others(
        self, logs: Sequence[Log], request: Request, apart: bool
    ) -> tuple[Piece | None, int]:
        """One piece for as many of these small logs as can go together, and how many do.

        The first is this one. LOG has each row's log or, unless they are to stay `apart`, an
        earlier one with the same keys.
        """
        return None, 0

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
