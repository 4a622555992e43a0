"""The scores behind an evaluation's counts, by the groups that are asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from batcheval.arrays import disk
from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import in_order
from batcheval.columns import AMOUNTS, LOG, RUN, SCORE, named, private
from batcheval.counting.collectors.scores import Scores
from batcheval.counting.counts import Counts, merged, pooled
from batcheval.counting.raw import RawCounts
from batcheval.counting.score_kinds import check_score
from batcheval.counting.spill import Spill, parts_of
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec

_GROUP, _STRATUM, _FACTOR = private("group"), private("stratum"), private("factor")
_BLOCK_ROWS = 1 << 18


class Block(NamedTuple):
    """Labelled rows. A score of NaN is none, and a column of None is all ones."""

    group: Array
    is_positive: Array
    score: Array
    n: Array | None = None
    weight: Array | None = None
    square: Array | None = None

    def changed(self, change: Callable[[Array], Array]) -> Block:
        columns: list[Any] = [None if column is None else change(column) for column in self]
        return Block(*columns)

    def on_disk(self) -> Block:
        return self.changed(disk.stored)


class Scored(NamedTuple):
    """One class against the rest, with all the rows of some groups."""

    name: str
    blocks: list[Block]
    # Where the blocks hold a history's bins: the sums that need no order, and each group's doubt.
    sums: pl.DataFrame | None = None
    errors: pl.DataFrame | None = None


class ScoreSource(Protocol):
    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        """`groups` has the keys of the wanted groups, and a group is its row number."""

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> ScoreSource:
        """The scores after the counts were pooled over these keys, lost these runs, or were
        reweighted."""


@dataclass(frozen=True, eq=False)
class LogScores:
    """A stratum is a group and true label as first counted; `strata` is what became of each."""

    spec: ReadSpec
    batches: Spill
    counts: Counts
    strata: pl.DataFrame

    @classmethod
    def of(cls, raw: RawCounts, counts: Counts) -> LogScores:
        strata = _strata(counts).drop("n").with_columns(pl.lit(1.0).alias(_FACTOR))
        return cls(raw.job.spec, raw.collected[Scores].result(), counts, strata)

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> LogScores:
        if step == "drop runs":
            is_kept = ~pl.col("run").cast(pl.String).is_in(keys).fill_null(False)
            return replace(self, strata=self.strata.with_columns(pl.when(is_kept).then(_FACTOR)))
        if step == "pool":
            return replace(self, strata=pooled(self.strata, keys))
        by = named(*after.keys, "y_true")
        amounts = before.cells.select(
            by, before.cells[before.amount].alias(private("old")), after.cells["weight"]
        )
        factors = amounts.group_by(by).agg((pl.sum("weight") / pl.sum(private("old"))).fill_nan(0))
        strata = self.strata.join(
            factors, on=by, how="left", nulls_equal=True, maintain_order="left"
        )
        return replace(
            self, strata=strata.with_columns(pl.col(_FACTOR) * pl.col("weight")).drop("weight")
        )

    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        labels, first = self.counts.labels, _strata(self.counts)
        found = self.strata.join(
            groups.with_row_index(_GROUP),
            on=groups.columns,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        strata = (
            first.drop("n")
            .hstack([found[_GROUP].set(found[_FACTOR].is_null(), None)])
            .with_row_index(_STRATUM)
        )
        factor, threads = found[_FACTOR].to_numpy(), self.spec.options.cores
        check_score(self.batches, labels)
        by_group = Spill(_bucket_by_group)
        for batch in in_order(
            (partial(self._placed, own, strata) for own in self.batches), threads
        ):
            by_group.add(batch)
        for part in parts_of([by_group]):
            for column, name in labels.scored.items():
                is_positive = labels.contain(first["y_true"], name).to_numpy()
                of_batch = partial(_blocks, SCORE + column, is_positive, factor)
                blocks = in_order((partial(of_batch, own) for own in part.batches(0)), threads)
                yield Scored(name, within_budget(chain.from_iterable(blocks)))

    def _placed(self, batch: Batch, strata: pl.DataFrame) -> Batch:
        """Cells by group and true label, without the rows that are unlabelled or unwanted."""
        keys, cells = self.counts.keys, self.spec.key_names.applied(batch.cells)
        raw = [*(cells[key] for key in keys), *self.counts.labels.apply([cells["y_true"]])]
        settled = pl.DataFrame(
            column
            if column.name == LOG
            else column.cast(pl.String).cast(strata.schema[column.name], strict=False)
            for column in raw
        )
        found = settled.join(
            strata, on=named(*settled.columns), how="left", nulls_equal=True, maintain_order="left"
        )
        # A model or run that was not counted is unknown here, and must not pass for a missing one.
        is_kept = found[_GROUP].is_not_null()
        for key in RUN:
            is_kept &= settled[key].is_null() == cells[key].is_null()
        return replace(batch, cells=found.select(_GROUP, _STRATUM)).where(is_kept)


def _bucket_by_group(batch: Batch, buckets: int) -> Array:
    return look_up((batch.cells[_GROUP].fill_null(0) % buckets).to_numpy(), batch.places)


def within_budget(blocks: Iterable[Block]) -> list[Block]:
    """Those past the memory budget lie in files, which the system reads as they are needed."""
    held, rows = [], 0
    for block in blocks:
        rows += len(block.score)
        held.append(block.on_disk() if rows > disk.MOST_ROWS else block)
    return held


def _strata(counts: Counts) -> pl.DataFrame:
    return merged(counts.cells.drop_nulls("y_true").select(named(*counts.keys, "y_true", "n")))


def _blocks(column: str, is_positive: Array, factor: Array, batch: Batch) -> list[Block]:
    """`is_positive` and `factor` are by stratum."""
    group, stratum = (batch.cells[key].to_numpy() for key in (_GROUP, _STRATUM))
    group = group.astype(np.min_scalar_type(group.max(initial=0)))
    is_positive, factor = is_positive[stratum], factor[stratum]
    blocks, start = [], 0
    for rows in batch.rows.iter_slices(_BLOCK_ROWS):
        cell, start = batch.places[start : start + rows.height].astype(np.intp), start + rows.height
        n, weight, square = (
            rows[key].to_numpy() if key in rows.columns else None for key in AMOUNTS
        )
        if weight is None and n is not None:
            weight = square = n.astype(float)
        if (factor != 1).any():
            weight = look_up(factor, cell) * (1 if weight is None else weight)
        score = rows[column].to_numpy() if column in rows.columns else np.full(rows.height, np.nan)
        blocks.append(
            Block(look_up(group, cell), look_up(is_positive, cell), score, n, weight, square)
        )
    return blocks
