"""What the logs were like, as against what their rows say."""

from collections import Counter
from typing import Self

import polars as pl

from batcheval.columns import LOG, RUN, TIME
from batcheval.counting.collectors.base import Collector, FrameCollector
from batcheval.logs.batch import Batch
from batcheval.logs.roles import Roles
from batcheval.logs.shaping import Source
from batcheval.logs.spec import ReadSpec


class Layouts(Collector[set[Roles]]):
    """The roles that columns played. It is told of each piece, and needs no batch."""

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self._roles: set[Roles] = set()
        self.rows_by_file: Counter[object] = Counter()
        self.undecided: str | None = None

    def note(self, source: Source, rows: int) -> None:
        self._roles.add(source.roles)
        self.rows_by_file[source.log.file] += rows
        self.undecided = self.undecided or source.undecided

    def merge(self, other: Self) -> None:
        self._roles |= other._roles
        self.rows_by_file.update(other.rows_by_file)
        self.undecided = self.undecided or other.undecided

    def result(self) -> set[Roles]:
        return self._roles


class Holdings(FrameCollector):
    """One row a log, model and run: its `n` rows and, with times, the first and the last."""

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return spec.per_log and not spec.is_truth

    def add(self, batch: Batch) -> None:
        cells = batch.totals.select(LOG, *RUN, "n")
        self.keep(self.reduce(cells.filter(pl.col("n") > 0)))
        if TIME in batch.rows.columns:
            rows = pl.DataFrame(map(batch.column, (LOG, *RUN, TIME)))
            self.keep(self.reduce(rows.with_columns(first_time=TIME, last_time=TIME)))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.group_by(LOG, *RUN).agg(
            pl.col("^n$").sum(), pl.col("^first_time$").min(), pl.col("^last_time$").max()
        )
