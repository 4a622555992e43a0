"""The stages up to each class's outcomes, kept together for the tables and tests that follow."""

from dataclasses import dataclass, replace

import polars as pl

from batcheval.arrays.codes import SMALL
from batcheval.counting.counts import Counts
from batcheval.labels.classes import Labels
from batcheval.metrics import stages


@dataclass(frozen=True, eq=False)
class Confusion[Frame: (pl.DataFrame, pl.LazyFrame) = pl.DataFrame]:
    """The results of `group_totals`, `outcomes_by_class` and `labelled`. A dummy has no cells."""

    groups: Frame
    rows: Frame
    cells: Frame | None
    keys: tuple[str, ...]
    labels: Labels
    weighted: bool
    # Whether the frames are so short that planning their queries takes longer than running them.
    is_small: bool

    def collect(self, *frames: pl.LazyFrame) -> list[pl.DataFrame]:
        if not self.is_small:
            return pl.collect_all(frames, engine="streaming")
        flags = pl.QueryOptFlags.none(comm_subplan_elim=True)
        return pl.collect_all(frames, engine="in-memory", optimizations=flags)


def lazy_confusion(counts: Counts) -> Confusion[pl.LazyFrame]:
    cells = stages.numbered(counts.cells.lazy(), counts.keys)
    groups = stages.group_totals(cells, counts.keys, counts.amount)
    scored = stages.labelled(cells, counts.amount)
    outcomes = stages.outcomes_by_class(scored, groups, counts.labels)
    weighted, is_small = counts.amount == "weight", counts.cells.height < SMALL
    return Confusion(groups, outcomes, scored, counts.keys, counts.labels, weighted, is_small)


def confusion(counts: Counts) -> Confusion:
    lazy = lazy_confusion(counts)
    assert lazy.cells is not None
    groups, rows, cells = lazy.collect(lazy.groups, lazy.rows, lazy.cells)
    return Confusion(groups, rows, cells, lazy.keys, lazy.labels, lazy.weighted, lazy.is_small)


def unweighted(counts: Counts, scored: Confusion) -> Confusion:
    """The same rows as `scored` has, counting rows rather than weights."""
    return (
        confusion(replace(counts, cells=counts.cells.drop("weight"))) if scored.weighted else scored
    )
