"""Confusion cells, and the joint cells of a model and a baseline."""

from typing import Self

import polars as pl

from batcheval.columns import BASELINE, LISTED, LOG, SHARED, named
from batcheval.counting.collectors.base import FrameCollector
from batcheval.counting.counts import merged
from batcheval.counting.limits import check_limits
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec


class Cells(FrameCollector):
    """The keys, y_true, y_pred and the measures."""

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self._check_at = min(spec.options.max_classes, spec.options.max_groups)

    def add(self, batch: Batch) -> None:
        cells = _counts(batch, self.spec)
        if beside := _of_baselines(cells):
            cells = merged(cells.drop(named(*beside)))
        check_limits(cells, self.spec.options)
        self.keep(cells)

    def merge(self, other: Self) -> None:
        super().merge(other)
        if self.height > self._check_at and (cells := self.result()) is not None:
            check_limits(cells, self.spec.options)
            self._check_at = 2 * self.height


class Pairs(FrameCollector):
    """Cells with `baseline` and its `y_baseline`, over the examples that both models have."""

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return bool(spec.options.baseline)

    def add(self, batch: Batch) -> None:
        cells = _counts(batch, self.spec)
        beside = _of_baselines(cells)
        for name in (item.removeprefix(BASELINE) for item in beside if item.startswith(BASELINE)):
            is_shared = named(SHARED + name) if SHARED + name in beside else pl.lit(True)
            pairs = cells.filter(is_shared, pl.col("model").ne_missing(name)).with_columns(
                baseline=pl.lit(name, pl.Categorical), y_baseline=named(BASELINE + name)
            )
            self.keep(pairs.drop(named(*beside)).drop(LISTED, strict=False))


def _counts(batch: Batch, spec: ReadSpec) -> pl.DataFrame:
    cells = batch.totals
    if LISTED in cells.columns:
        cells = cells.with_columns(pl.col(LISTED) * pl.col("n"))
    cells = cells.drop(LOG) if LOG in cells.columns and not spec.per_log else cells
    return cells.filter(pl.col("n") > 0) if spec.options.count else cells


def _of_baselines(cells: pl.DataFrame) -> list[str]:
    return [name for name in cells.columns if name.startswith((BASELINE, SHARED))]
