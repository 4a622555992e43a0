"""The scores behind an evaluation's counts, by the groups that are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each, in_order
from batcheval.columns import AMOUNTS, LOG, SCORE, named, private
from batcheval.counting.count import count_raw
from batcheval.counting.counts import Counts, merged, pooled
from batcheval.counting.job import Job
from batcheval.counting.score_kinds import check_score
from batcheval.counting.spill import BUCKETS, Spill
from batcheval.logs.batch import Batch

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


class Scored(NamedTuple):
    """One class against the rest, with all the rows of some groups."""

    name: str
    blocks: list[Block]
    # Where the blocks hold a history's bins: the sums that need no order, and each group's doubt.
    sums: pl.DataFrame | None = None
    errors: pl.DataFrame | None = None


class Scores(Protocol):
    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        """`groups` has the keys of the wanted groups, and a group is its row number."""

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> Scores:
        """The scores after the counts were pooled over these keys, lost these runs, or were
        reweighted."""


@dataclass(frozen=True, eq=False)
class LogScores:
    """A stratum is a group and true label as first counted; `strata` is what became of each."""

    job: Job
    counts: Counts
    strata: pl.DataFrame

    @classmethod
    def of(cls, job: Job, counts: Counts) -> LogScores:
        return cls(job, counts, _strata(counts).drop("n").with_columns(pl.lit(1.0).alias(_FACTOR)))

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
        factor, threads = found[_FACTOR].to_numpy(), self.job.spec.options.cores
        with Spill(
            lambda piece: look_up((piece.cells[_GROUP] % BUCKETS).to_numpy(), piece.kind)
        ) as spill:
            for piece in self._pieces(strata):
                spill.add(piece)
            for sides in spill:
                for column, name in labels.scored.items():
                    is_positive = labels.contain(first["y_true"], name).to_numpy()
                    of_piece = partial(_blocks, SCORE + column, is_positive, factor)
                    blocks = each(of_piece, sides.get("", []), threads=threads)
                    yield Scored(name, list(chain.from_iterable(blocks)))

    def _pieces(self, strata: pl.DataFrame) -> Iterator[Batch]:
        job = self.job if self.job.scores else _scored_here(self.job)
        check_score(job.scores or (), self.counts.labels)
        tasks = (partial(self._placed, piece, strata) for piece in job.scores or ())
        return in_order(tasks, job.spec.options.cores)

    def _placed(self, piece: Batch, strata: pl.DataFrame) -> Batch:
        """Kinds by group and true label, without the rows that are unscored or unwanted."""
        keys, kinds = self.counts.keys, self.job.spec.key_names.applied(piece.cells)
        raw = [*(kinds[key] for key in keys), *self.counts.labels.apply([kinds["y_true"]])]
        settled = pl.DataFrame(
            column
            if column.name == LOG
            else column.cast(pl.String).cast(strata.schema[column.name], strict=False)
            for column in raw
        )
        found = settled.join(
            strata, on=named(*settled.columns), how="left", nulls_equal=True, maintain_order="left"
        )
        # A run outside `since` and `until` is unknown here, and must not pass for a missing one.
        is_kept = found[_GROUP].is_not_null() & (settled["run"].is_null() == kinds["run"].is_null())
        return Batch(found.select(_GROUP, _STRATUM), piece.kind, piece.rows).where(is_kept)


def _scored_here(job: Job) -> Job:
    """A cluster sends back only counts, so the scores are read when they are asked for."""
    options = replace(job.spec.options, baseline=(), cluster=None)
    return count_raw(job.with_spec(options=options))[1]


def _strata(counts: Counts) -> pl.DataFrame:
    return merged(counts.cells.drop_nulls("y_true").select(named(*counts.keys, "y_true", "n")))


def _blocks(column: str, is_positive: Array, factor: Array, piece: Batch) -> list[Block]:
    """`is_positive` and `factor` are by stratum."""
    group, stratum = (piece.cells[key].to_numpy() for key in (_GROUP, _STRATUM))
    group = group.astype(np.min_scalar_type(group.max(initial=0)))
    is_positive, factor = is_positive[stratum], factor[stratum]
    blocks, start = [], 0
    for rows in piece.rows.iter_slices(_BLOCK_ROWS):
        kind, start = piece.kind[start : start + rows.height].astype(np.intp), start + rows.height
        n, weight, square = (
            rows[key].to_numpy() if key in rows.columns else None for key in AMOUNTS
        )
        if weight is None and n is not None:
            weight = square = n.astype(float)
        if (factor != 1).any():
            weight = look_up(factor, kind) * (1 if weight is None else weight)
        score = rows[column].to_numpy() if column in rows.columns else np.full(rows.height, np.nan)
        blocks.append(
            Block(look_up(group, kind), look_up(is_positive, kind), score, n, weight, square)
        )
    return blocks
