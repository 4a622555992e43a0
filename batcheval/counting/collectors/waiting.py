"""Rows with ids, which wait until all the rows of their example have been read."""

from typing import Self

import polars as pl

from batcheval.arrays.tally import Array
from batcheval.columns import ID, KEPT, LABELS, TIME, named
from batcheval.counting.collectors.base import Collector, FrameCollector
from batcheval.counting.limits import check_limits
from batcheval.counting.matching.id_spellings import has_words
from batcheval.counting.spill import Spill
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.label_sets import has_sets


def bucket_by_id(batch: Batch, buckets: int) -> Array:
    return (batch.rows[ID].fill_null(0) % buckets).to_numpy()


class Waiting(Collector[Spill]):
    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self.rows = Spill(bucket_by_id, share=0.5 if spec.is_truth else 1)
        # A batch with the columns and no rows, once there has been any.
        self.blank: Batch | None = None
        self.has_words = self.has_sets = False

    def add(self, batch: Batch) -> None:
        batch = batch.without(TIME)
        labels = batch.cells.select(name for name in LABELS if name in batch.cells.columns)
        check_limits(labels, self.spec.options)
        self.blank = Batch(batch.cells.clear(), batch.rows.clear())
        self.has_words |= has_words(batch)
        self.has_sets |= self.spec.is_truth and has_sets(labels["y_true"])
        if self.spec.only is not None:
            batch = batch.where(self.spec.keeps(batch.cells))
        self.rows.add(batch)

    def merge(self, other: Self) -> None:
        self.rows.merge(other.rows)
        self.blank = other.blank if self.blank is None else self.blank
        self.has_words |= other.has_words
        self.has_sets |= other.has_sets

    def result(self) -> Spill:
        return self.rows


class Groups(FrameCollector):
    """The keys of the waiting rows, which must have their one name before the rows meet."""

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self._check_at = spec.options.max_groups

    def add(self, batch: Batch) -> None:
        names = (name for name in (*self.spec.keys, KEPT) if name in batch.cells.columns)
        self.keep(self.reduce(batch.cells.select(named(*names))))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.unique()

    def merge(self, other: Self) -> None:
        super().merge(other)
        # Otherwise a join has yet to say which of these rows count.
        is_final = not (self.spec.is_truth or self.spec.filters_after_join)
        if is_final and self.height > self._check_at and (groups := self.result()) is not None:
            kept = groups.filter(KEPT).drop(KEPT) if KEPT in groups.columns else groups
            check_limits(kept, self.spec.options)
            self._check_at = 2 * self.height
