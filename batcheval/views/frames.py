"""What the queries read, as `_store.NAME`. A history stores it, and an evaluation makes it anew."""

from functools import cached_property

import polars as pl

from batcheval.analysis.baselines import baselines
from batcheval.analysis.runs import times_of
from batcheval.columns import GROUP, RUN, TOTAL, named
from batcheval.counting.counts import Counts
from batcheval.labels.order import sort_key
from batcheval.metrics import tables
from batcheval.metrics.confusion import Confusion, confusion
from batcheval.metrics.stages import OUTCOMES, selection
from batcheval.metrics.statistics import for_summary
from batcheval.views.trailing_weeks import by_week_before

_SELECTIONS = ("covered", "shown", "positive")


class Frames:
    """Those of some whole runs. All but `slice_outcomes` are pooled over the slices."""

    NAMES = ("confusions", "summary", "baselines", "outcomes", "slice_outcomes")

    def __init__(self, counts: Counts) -> None:
        self._counts, self.overall = counts, counts.pool(counts.slices)

    @cached_property
    def scored(self) -> Confusion:
        return confusion(self.overall)

    def confusions(self) -> pl.DataFrame:
        cells = self.overall.cells
        is_known = "unpredicted" in cells.columns
        return cells if is_known else cells.with_columns(unpredicted=pl.lit(None, pl.Int64))

    def summary(self) -> pl.DataFrame:
        return tables.summary(self.scored, for_summary(self.overall, None))

    def baselines(self) -> pl.DataFrame:
        return baselines(self.overall, self.scored, for_summary(self.overall, None))

    def outcomes(self) -> pl.DataFrame:
        return _outcomes(self.scored, [])

    def slice_outcomes(self) -> pl.DataFrame:
        def of_slice(scored: Confusion, name: str | None, value: pl.Expr) -> pl.DataFrame:
            keys = [pl.lit(name, pl.String).alias("slice"), value.cast(pl.String).alias("value")]
            return _outcomes(scored, keys)

        counts = self._counts
        parts = [of_slice(confusion(counts.by_slice(it)), it, named(it)) for it in counts.slices]
        return pl.concat(parts or [of_slice(self.scored, None, pl.lit(None)).clear()])


def _outcomes(scored: Confusion, keys: list[pl.Expr]) -> pl.DataFrame:
    """One row a group and class, with the group's totals. A group with no class has one too."""
    groups = scored.groups.select(GROUP, *RUN, *keys, *tables.ROW_COUNTS, total=TOTAL)
    chosen = {f"is_{name}": selection(name, scored.labels) for name in _SELECTIONS}
    rows = scored.rows.select(GROUP, "class", *OUTCOMES, **chosen)
    both = groups.join(rows, on=GROUP, how="left", maintain_order="left_right")
    return both.drop(GROUP).with_columns(
        pl.col(OUTCOMES).fill_null(0), pl.col(*chosen).fill_null(False)
    )


def trailing_weeks(counts: Counts, weeks: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """The summary of the week before each of `ends`, from the counts of the runs in `weeks`."""
    before = by_week_before(counts, weeks, ends)
    return tables.summary(confusion(before), for_summary(before, None))


def placed(table: pl.DataFrame) -> pl.DataFrame:
    """Adds the run's `time`, and what views sort by: the group's `place`, and the `line`."""
    groups = table.select(RUN).unique()
    groups = groups.with_columns(place=_place(groups["model"], groups["run"]))
    if "time" not in table.columns:
        groups = groups.with_columns(times_of(groups["run"]))
    table = table.join(groups, on=RUN, nulls_equal=True, maintain_order="left")
    return table.with_columns(line=pl.int_range(pl.len(), dtype=pl.UInt32))


def runs(status: pl.DataFrame) -> pl.DataFrame:
    """The `run_status`, with what views sort and join by."""
    models = status["model"]
    return placed(status.drop("arrival")).with_columns(
        previous_place=pl.when(status["previous_run"].is_not_null()).then(
            _place(models, status["previous_run"])
        ),
    )


def _place(models: pl.Series, names: pl.Series) -> pl.Series:
    # The mark between them sorts before any letter, so the model decides first.
    return (sort_key(models) + chr(1) + sort_key(names)).cast(pl.Categorical)
