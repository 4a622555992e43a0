"""Rows that must stay apart, held as a small number each beside the few cells that they are of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from batcheval.arrays.codes import codes_of, from_codes
from batcheval.arrays.tally import Array, Codes, count_keys, fits, look_up, pack, rank_keys, unpack
from batcheval.columns import named


@dataclass(frozen=True, eq=False)
class Batch:
    # Combinations of keys and labels; each row's place among them; and its id, scores and amounts.
    cells: pl.DataFrame
    kind: Array
    rows: pl.DataFrame

    @classmethod
    def of(cls, frame: pl.DataFrame, by_row: Sequence[str]) -> Batch:
        rest = frame.drop(named(*by_row))
        coded = [codes_of(column) for column in rest]
        if fits(coded):
            sizes = [column.size for column in coded]
            keys, kind = rank_keys(pack(coded, frame.height), math.prod(sizes))
            cells = from_codes(unpack(keys, sizes), coded, rest)
        else:
            cells, kind = rest, np.arange(frame.height, dtype=np.uint32)
        return cls(cells, kind, frame.select(named(*by_row)))

    def __len__(self) -> int:
        return len(self.kind)

    def frame(self) -> pl.DataFrame:
        return self.cells[self.kind].hstack(self.rows.get_columns())

    def spread(self, by_kind: Array) -> Any:
        """A value for each row; or one number, if that is every row's."""
        is_constant = len(by_kind) and (by_kind == by_kind[0]).all()
        return by_kind[0] if is_constant else look_up(by_kind, self.kind)

    def where(self, is_kept: pl.Series) -> Batch:
        """The rows of these cells."""
        if is_kept.all():
            return self
        keeps = is_kept.to_numpy()
        rows = np.flatnonzero(look_up(keeps, self.kind)) if keeps.any() else np.empty(0, np.intp)
        return self.take(rows)

    def take(self, rows: Array) -> Batch:
        cells, kind = rank_keys(self.kind[rows].astype(np.uint32), self.cells.height)
        return Batch(self.cells[cells], kind, self.rows[rows] if self.rows.width else self.rows)

    def _keys(self, table: pl.DataFrame, places: Array) -> tuple[Array, int]:
        columns = [Codes(self.kind, self.cells.height), Codes(places, table.height)]
        return pack(columns, len(self)), self.cells.height * table.height

    def _beside(self, table: pl.DataFrame, keys: Array) -> pl.DataFrame:
        own, theirs = unpack(keys, [self.cells.height, table.height])
        return self.cells[own].hstack(table[theirs])

    def joined(self, table: pl.DataFrame, places: Array) -> Batch:
        """With the columns of a small table, whose row for each of ours is in `places`."""
        keys, kind = rank_keys(*self._keys(table, places))
        return replace(self, cells=self._beside(table, keys), kind=kind)

    def summed(
        self, amounts: Sequence[str], table: pl.DataFrame | None = None, places: Array | None = None
    ) -> pl.DataFrame:
        """The cells that occur, after any such join, with `n` and the sums of these columns."""
        values = [self.rows[name].to_numpy() for name in amounts]
        if table is None or places is None:
            keys, counts, sums = count_keys(self.kind.astype(np.uint32), self.cells.height, values)
            cells = self.cells[keys]
        else:
            keys, counts, sums = count_keys(*self._keys(table, places), values)
            cells = self._beside(table, keys)
        return cells.hstack(pl.DataFrame({"n": counts} | dict(zip(amounts, sums, strict=True))))
