"""Read the scores behind an evaluation's counts, when they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from batcheval.counting import examples
from batcheval.counting.counts import Counts, merged, pooled
from batcheval.counting.job import Job
from batcheval.counting.raw import RawCounts
from batcheval.counting.spill import BUCKETS, Spill, rebatched
from batcheval.counting.truth import Truth
from batcheval.errors import InputError
from batcheval.logs import storage
from batcheval.logs.coded import factorize
from batcheval.logs.formats import format_of
from batcheval.logs.log import SCORE, Log, named
from batcheval.logs.scan import scan
from batcheval.logs.tally import Array

_STRATUM, _FACTOR = "\x01stratum", "\x01factor"
_BLOCK_ROWS = 1 << 18
_CHANGED = "The logs have changed since they were counted. Evaluate them again."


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

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> "Scores":
        """The scores after the counts were pooled over these keys, or reweighted."""


@dataclass(frozen=True, eq=False)
class LogScores:
    """A stratum is a group and true label as first counted; `strata` is what became of each."""

    job: Job
    counts: Counts
    strata: pl.DataFrame

    @classmethod
    def of(cls, job: Job, counts: Counts) -> "LogScores":
        return cls(job, counts, _strata(counts).drop("n").with_columns(pl.lit(1.0).alias(_FACTOR)))

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> "LogScores":
        if step == "pool":
            return replace(self, strata=pooled(self.strata, keys))
        by = named(*after.keys, "y_true")
        amounts = before.cells.select(
            by, before.cells[before.amount].alias("\x01old"), after.cells["weight"]
        )
        factors = amounts.group_by(by).agg((pl.sum("weight") / pl.sum("\x01old")).fill_nan(0))
        strata = self.strata.join(
            factors, on=by, how="left", nulls_equal=True, maintain_order="left"
        )
        return replace(
            self, strata=strata.with_columns(pl.col(_FACTOR) * pl.col("weight")).drop("weight")
        )

    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        labels, first = self.counts.labels, _strata(self.counts)
        numbered = groups.with_row_index(_STRATUM)
        found = self.strata.join(
            numbered, on=groups.columns, how="left", nulls_equal=True, maintain_order="left"
        )
        group, factor = found[_STRATUM], self.strata[_FACTOR].to_numpy()
        if any(map(_is_rewritten, [*self.job.logs, *self.job.truth])):
            raise InputError(_CHANGED)
        rows = 0
        with Spill(lambda frame: group.gather(frame[_STRATUM]) % BUCKETS) as spill:
            for frame in self._frames(first.drop("n").with_row_index(_STRATUM)):
                rows += int(frame["n"].sum()) if "n" in frame.columns else frame.height
                if group.has_nulls():
                    frame = frame.filter(group.is_not_null().gather(frame[_STRATUM]))
                spill.add(frame)
            if rows != first["n"].sum():
                raise InputError(_CHANGED)
            for sides in spill:
                frames = [
                    part
                    for frame in rebatched(sides[""])
                    for part in frame.iter_slices(_BLOCK_ROWS)
                ]
                for column, name in labels.scored.items():
                    is_positive = labels.contain(first["y_true"], name).to_numpy()
                    by_stratum = (
                        group.fill_null(0).to_numpy(),
                        is_positive,
                        None if (factor == 1).all() else factor,
                    )
                    yield Scored(
                        name, [_block(frame, SCORE + column, *by_stratum) for frame in frames]
                    )

    def _frames(self, strata: pl.DataFrame) -> Iterator[pl.DataFrame]:
        job = self.job.with_plan(scores=True, options=replace(self.job.plan.options, baseline=()))
        if not job.plan.ids:
            for frames in scan(
                job.logs,
                job.plan,
                lambda rows: [
                    self._placed(frame, strata) for frame in rows.by_model(job.plan.only)
                ],
            ):
                yield from frames
            return
        truth = Truth(job.truth_plan, False) if job.truth_plan else None
        for part in examples.parts(job, truth, RawCounts()):
            yield from (self._placed(frame, strata) for frame in part.frames)

    def _placed(self, frame: pl.DataFrame, strata: pl.DataFrame) -> pl.DataFrame:
        """Scores and amounts by stratum, without the rows that were not scored."""
        keys = self.counts.keys
        kinds, places = factorize(frame.select(named(*keys, "y_true")))
        settled = [
            kinds[key].cast(pl.String).cast(strata.schema[key], strict=False)
            if kinds[key].dtype == pl.Categorical
            else kinds[key]
            for key in keys
        ]
        # A run outside `since` and `until` is unknown here, and must not pass for a missing one.
        is_known = pl.select(
            pl.all_horizontal(new.is_null() == kinds[new.name].is_null() for new in settled)
        ).to_series()
        y_true = (
            self.counts.labels.apply([kinds["y_true"]])[0]
            .cast(pl.String)
            .cast(strata.schema["y_true"], strict=False)
        )
        found = pl.DataFrame([*settled, y_true]).join(
            strata, on=named(*keys, "y_true"), how="left", nulls_equal=True, maintain_order="left"
        )
        stratum = found[_STRATUM].set(~is_known, None).gather(places)
        kept = [
            name
            for name in frame.columns
            if name.startswith(SCORE) or name in ("n", "weight", "weight_squared")
        ]
        frame = frame.select(named(*kept), stratum)
        return frame.drop_nulls(_STRATUM) if stratum.has_nulls() else frame


def _is_rewritten(log: Log) -> bool:
    """Text that has only grown is read again to where it ended before."""
    if log.data is not None:
        return False
    if (now := storage.find(log.path)) is None:
        return True
    return now.stamp != log.stamp and not (now.size > log.size and format_of(log) == "text")


def _strata(counts: Counts) -> pl.DataFrame:
    return merged(counts.cells.drop_nulls("y_true").select(named(*counts.keys, "y_true", "n")))


def _block(
    frame: pl.DataFrame, column: str, group: Array, is_positive: Array, factor: Array | None
) -> Block:
    stratum = frame[_STRATUM].to_numpy().astype(np.intp)
    n, weight, square = (
        frame[name].to_numpy() if name in frame.columns else None
        for name in ("n", "weight", "weight_squared")
    )
    if weight is None and n is not None:
        weight = square = n.astype(float)
    if factor is not None:
        weight = factor.take(stratum) * (1 if weight is None else weight)
    score = frame[column].to_numpy() if column in frame.columns else np.full(frame.height, np.nan)
    return Block(group.take(stratum), is_positive.take(stratum), score, n, weight, square)
