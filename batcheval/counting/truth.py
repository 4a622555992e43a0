"""Join a separate truth to the predictions, and count the examples that a model left out."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from batcheval.counting.counts import LISTED, merged
from batcheval.counting.numbering import each, number
from batcheval.counting.raw import RawCounts
from batcheval.logs.coded import recode
from batcheval.logs.log import ID, LOG, NO_VALUE, named
from batcheval.logs.roles import Plan
from batcheval.logs.tally import Array


class Truth:
    """Joins part by part, and remembers what it needs for `unpredicted`."""

    def __init__(self, plan: Plan, per_log: bool) -> None:
        self._plan, self._per_log = plan, per_log
        self._keys = ["run", *plan.slices]
        self._listed: list[pl.DataFrame] = []
        self._predicted: list[pl.DataFrame] = []

    def join(
        self,
        frames: Sequence[pl.DataFrame],
        truths: Sequence[pl.DataFrame],
        stride: int,
        raw: RawCounts,
    ) -> list[pl.DataFrame]:
        """Every row comes back once, with y_true and the truth's slices."""
        options = self._plan.options
        truth = pl.concat(truths).drop_nulls(ID).rechunk()
        numbers, size = number([truth, *frames], self._plan.by_run, stride, options.cores)
        chosen = self._choose(truth, numbers[0], size, raw)
        self._listed.append(merged(truth.select(named(*self._keys))[chosen[chosen < truth.height]]))
        # One more row stands for all the examples that the truth does not list.
        default = pl.DataFrame({"y_true": pl.Series([options.truth_default], dtype=pl.Categorical)})
        values = pl.concat(
            [truth.select(named("y_true", *self._plan.slices)), default], how="diagonal"
        )
        values = values.rechunk()

        def label(frame: pl.DataFrame, examples: Array) -> pl.DataFrame:
            rows = pl.Series(chosen.take(examples))
            is_listed = rows < truth.height
            frame = frame.hstack(values[rows])
            if options.truth_default is not None and frame[ID].has_nulls():
                frame = frame.with_columns(pl.when(pl.col(ID).is_not_null()).then("y_true"))
            found = frame.select(named("model", *self._keys, ID)).filter(is_listed)
            self._predicted.append(found if options.duplicates else merged(found.drop(ID)))
            if self._per_log:
                return frame.with_columns(
                    (is_listed & frame["y_true"].is_not_null()).cast(pl.Int64).alias(LISTED)
                )
            return frame

        before = len(self._predicted)
        joined = each(label, frames, numbers[1:], threads=options.cores)
        if options.duplicates and frames:
            self._predicted[before:] = [
                merged(pl.concat(self._predicted[before:]).unique().drop(ID))
            ]
        return joined

    def _choose(self, truth: pl.DataFrame, examples: Array, size: int, raw: RawCounts) -> Array:
        """The row of the truth that speaks for each example: one with a label, if there is one."""
        options = self._plan.options
        chosen = np.full(size + 1, truth.height, np.uint32)
        rows = np.arange(truth.height, dtype=np.uint32)
        chosen[examples] = rows
        if np.count_nonzero(chosen < truth.height) == truth.height:
            return chosen

        def is_label(values: pl.Series) -> pl.Series:
            text = values.cast(pl.String)
            return ~text.str.to_lowercase().is_in(NO_VALUE) & ~text.is_in(options.missing)

        labelled = rows[recode(truth["y_true"], is_label).fill_null(False).to_numpy()]
        chosen[examples[labelled]] = labelled
        keep = np.minimum if options.duplicates == "first" else np.maximum
        keep.at(chosen, examples[labelled], labelled)
        if options.duplicates not in ("first", "last"):
            note_clashes(truth, truth["y_true"].gather(chosen[examples]), raw)
        return chosen

    def add_unpredicted(self, raw: RawCounts) -> None:
        """Only where the truth says which examples a run has."""
        has_runs = any(roles.has_runs for roles in raw.roles)
        if not self._plan.by_run and (has_runs or self._plan.options.truth_default is not None):
            return
        cells = raw.all_cells()
        listed, predicted = (merged(pl.concat(parts)) for parts in (self._listed, self._predicted))
        expected = cells.select("model", "run").unique().join(listed, on="run", nulls_equal=True)
        lacking = (
            expected.join(predicted, on=named("model", *self._keys), how="left", nulls_equal=True)
            .select(
                named("model", *self._keys),
                unpredicted=pl.col("n") - pl.col("n_right").fill_null(0),
            )
            .filter(pl.col("unpredicted") > 0)
        )
        raw.cells.append(
            lacking.with_columns(pl.lit(None, pl.UInt32).alias(LOG)) if self._per_log else lacking
        )


def note_clashes(frame: pl.DataFrame, other: pl.Series, raw: RawCounts) -> None:
    """Keeps one example of each pair of spellings, to be judged once the classes are known."""
    differs = frame["y_true"].to_physical() != other.to_physical()
    if differs.any():
        clashes = frame.select("run", id=pl.col(ID).cast(pl.String), first="y_true", second=other)
        raw.clashes.append(
            clashes.filter(differs).unique(["first", "second"], keep="first", maintain_order=True)
        )
