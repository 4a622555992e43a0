"""The one unit of rows, from a reader to the collectors."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from batcheval.arrays.codes import SMALL, encode
from batcheval.arrays.factorise import distinct_rows, sum_by
from batcheval.arrays.tally import (
    Array,
    Codes,
    count_keys,
    look_up,
    pack,
    rank_keys,
    spread,
    unpack,
)
from batcheval.columns import AMOUNTS, ROWS, named
from batcheval.lazy import np


@dataclass(frozen=True, eq=False)
class Batch:
    """A bounded stretch of rows, whose columns are of two kinds.

    Those with few values, such as keys and labels, are held once for each combination, in `cells`.
    Those with a value of their own in each row, such as ids and scores, are in `rows`.
    """

    cells: pl.DataFrame
    rows: pl.DataFrame
    # Each row's place in `cells`. None where every row has a cell of its own, in the same place.
    cell: Array | None = None
    # Whether equal rows have been merged already, with their number in the column `n`.
    is_summed: bool = False

    @classmethod
    def of(cls, frame: pl.DataFrame, by_row: Collection[str]) -> Batch:
        own = named(*(name for name in frame.columns if name in by_row or name == ROWS))
        return cls(frame.drop(own), frame.select(own), is_summed=ROWS in frame.columns)

    def __len__(self) -> int:
        if self.cell is None:
            return (self.cells if self.cells.width else self.rows).height
        return len(self.cell)

    @cached_property
    def places(self) -> Array:
        """`cell`, spelled out."""
        return np.arange(len(self), dtype=np.uint32) if self.cell is None else self.cell

    def column(self, name: str) -> pl.Series:
        """A value for each row, whichever kind the column is."""
        if name in self.rows.columns:
            return self.rows[name]
        return self.cells[name] if self.cell is None else self.cells[name].gather(self.cell)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(
            [*(self.cells if self.cell is None else self.cells[self.cell]), *self.rows]
        )

    def spread(self, by_cell: Array) -> Any:
        """A value for each row; or one number, if that is every row's."""
        return spread(by_cell, self.places)

    def compact(self) -> Batch:
        """With each combination once in `cells`, if it is long enough for that to pay."""
        if self.cell is not None or len(self) < SMALL // 10:
            return self
        cells, cell = distinct_rows(self.cells)
        return Batch(cells, self.rows, cell)

    def without(self, *starts: str) -> Batch:
        """Without the columns whose names start so."""
        cells, rows = (
            frame.drop(named(*unwanted))
            if (unwanted := [name for name in frame.columns if name.startswith(starts)])
            else frame
            for frame in (self.cells, self.rows)
        )
        return replace(self, cells=cells, rows=rows)

    def where(self, is_kept: pl.Series) -> Batch:
        """The rows of these cells."""
        if is_kept.all():
            return self
        if self.cell is None:
            rows = self.rows.filter(is_kept) if self.rows.width else self.rows
            return replace(self, cells=self.cells.filter(is_kept), rows=rows)
        return self.take(np.flatnonzero(look_up(is_kept.to_numpy(), self.cell)))

    def take(self, rows: Array) -> Batch:
        used, cell = rank_keys(self.places[rows].astype(np.uint32), self.cells.height)
        return Batch(self.cells[used], self.rows[rows] if self.rows.width else self.rows, cell)

    def joined(self, table: pl.DataFrame, places: Array | pl.Series) -> Batch:
        """With the columns of a small table among the cells. `places` has each row's row in it."""
        if self.cell is None:
            return replace(self, cells=self.cells.hstack(table[places]))
        sizes = [self.cells.height, table.height]
        both = [Codes(self.cell, sizes[0]), Codes(np.asarray(places), sizes[1])]
        used, cell = rank_keys(pack(both, len(self)), sizes[0] * sizes[1])
        own, theirs = unpack(used, sizes)
        return Batch(self.cells[own].hstack(table[theirs]), self.rows, cell)

    def with_cell_column(self, column: pl.Series) -> Batch:
        """`column` has a value for each row, and few different ones."""
        if self.cell is None or not (coded := encode(column)) or coded.codes.values is None:
            cells = self.cells if self.cell is None else self.cells[self.cell]
            return replace(self, cells=cells.hstack([column]), cell=None)
        return self.joined(coded.values.to_frame(), coded.codes.from_zero())

    @cached_property
    def totals(self) -> pl.DataFrame:
        """The cells that occur, with `n` and the sums of any weights."""
        amounts = [self.rows[name] for name in AMOUNTS if name in self.rows.columns]
        count = None if "n" in self.rows.columns else "n"
        if self.cell is None:
            frame = self.cells.hstack(amounts)
            return frame if self.is_summed else sum_by(frame, self.cells.columns, count)
        values = [column.to_numpy() for column in amounts]
        used, rows, sums = count_keys(self.cell.astype(np.uint32), self.cells.height, values)
        summed = {"n": rows} | {column.name: own for column, own in zip(amounts, sums, strict=True)}
        cells = self.cells if len(used) == self.cells.height else self.cells[used]
        return cells.hstack(pl.DataFrame(summed))

    def size(self) -> int:
        """In bytes."""
        own = 0 if self.cell is None else self.cell.nbytes
        return int(self.cells.estimated_size() + self.rows.estimated_size()) + own


def common_cells(batches: Sequence[Batch], *names: str) -> tuple[pl.DataFrame, list[Array]]:
    """The combinations of these columns in any batch, and the place of each cell among them."""
    cells, places = distinct_rows(pl.concat(own.cells.select(named(*names)) for own in batches))
    ends = np.cumsum([batch.cells.height for batch in batches])
    return cells, np.split(places, ends[:-1])


def together(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    cells, places = common_cells(batches, *batches[0].cells.columns)
    cell = np.concatenate([*map(look_up, places, (batch.places for batch in batches), strict=True)])
    rows = pl.concat((batch.rows for batch in batches), how="diagonal_relaxed", rechunk=True)
    return Batch(cells, rows, cell)


def rebatched(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Small neighbours are joined, since every batch has a fixed cost."""
    held, height = list[Batch](), 0
    for batch in batches:
        if held and (height >= rows or _layout(batch) != _layout(held[0])):
            yield together(held)
            held, height = [], 0
        held.append(batch)
        height += len(batch)
    if held:
        yield together(held)


def _layout(batch: Batch) -> object:
    return set(batch.cells.columns), batch.rows.columns
