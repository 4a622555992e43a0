"""Have the metrics layer write its tables for the runs that changed. The views select from them."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import polars as pl

from batcheval.analysis import baselines, comparison, findings
from batcheval.counting.counts import Counts, merged
from batcheval.counting.order import in_natural_order
from batcheval.history import runs, settings, views
from batcheval.history.file import Store, among
from batcheval.history.overlap import RUN, besides, matching
from batcheval.history.stored import load_counts, slice_columns
from batcheval.metrics import tables
from batcheval.metrics.confusion import confusion
from batcheval.metrics.statistics import compared_names, for_classes, for_summary
from batcheval.options import Options

# Raise it when a derived table changes its columns or its meaning: the next commit rebuilds them.
_LAYOUT = 1
Tables = Iterator[tuple[str, pl.DataFrame]]


class Deriver:
    def __init__(self, store: Store, threads: int | None) -> None:
        self._store = store
        self._options = replace(settings.stored_options(store.facts), threads=threads)
        self._labels = labels = settings.labels_of(store.facts)
        shape = [
            _LAYOUT,
            labels.positive,
            labels.covered,
            self._options.by,
            list(labels.scored.values()),
        ]
        self._shape = repr(shape)
        self._is_rebuild = store.facts.get("derived_for") != self._shape

    def update(self, changed: pl.Series) -> None:
        """`changed` holds names of runs.

        All models of a run go together, since they are compared.
        """
        store = self._store
        if self._is_rebuild:
            changed = store.frame("SELECT DISTINCT run FROM _store.cells")["run"]
        changed = changed.unique()
        given = matching(store.frame("FROM _store.run_baselines"), changed.to_frame(), "run")
        counts = self._load(
            changed, by=self._options.by, baseline=tuple(given["baseline"].unique())
        )
        for name, rows in self._of_runs(counts, given):
            self._write(name, rows, changed)
        before = store.frame("FROM _store.runs") if not self._is_rebuild else None
        order = runs.ordered_runs(store)
        store.run("CREATE OR REPLACE TABLE _store.runs AS FROM new_rows", new_rows=order)
        self._update_findings(counts, changed, order, order if before is None else before)
        self._update_periods(changed, order, order if before is None else before)
        views.update(store, counts, self._is_rebuild)
        store.remember(derived_for=self._shape)

    def _load(
        self,
        names: pl.Series,
        table: str = "cells",
        *,
        by: tuple[str, ...] = (),
        baseline: tuple[str, ...] = (),
    ) -> Counts:
        options = replace(self._options, by=by, baseline=baseline)
        return load_counts(self._store, self._labels, options, names.unique(), table)

    def _write(self, name: str, rows: pl.DataFrame, replacing: pl.Series) -> None:
        rows = runs.placed(rows)
        if self._is_rebuild:
            self._store.run(
                f"CREATE OR REPLACE TABLE _store.{name} AS FROM new_rows", new_rows=rows
            )
        else:
            self._store.run(f"DELETE FROM _store.{name} WHERE {among('run', replacing)}")
            self._store.insert(name, rows)

    def _of_runs(self, counts: Counts, given: pl.DataFrame) -> Tables:
        overall = counts.pool(counts.slices)
        scored, statistics = confusion(overall), for_summary(overall, None)
        summary, classes = (
            tables.summary(scored, statistics),
            tables.classes(scored, for_classes(None)),
        )
        yield (
            "counts",
            counts.table().rename(
                dict(zip(counts.slices, slice_columns(self._store.facts), strict=True))
            ),
        )
        lacking = [pl.lit(None, pl.Int64).alias("unpredicted")] * (
            "unpredicted" not in overall.cells.columns
        )
        yield "confusions", overall.cells.with_columns(lacking)
        yield "summary", summary
        yield "classes", classes
        yield "baselines", baselines.baselines(overall, scored, statistics)
        yield "comparison", self._comparison(overall, given)
        slices = {name: confusion(counts.by_slice(name)) for name in counts.slices}
        summaries = {name: tables.summary(part, statistics) for name, part in slices.items()}
        yield "slice_summary", _stacked(summary, summaries)
        by_class = {name: tables.classes(part, for_classes(None)) for name, part in slices.items()}
        yield "slice_classes", _stacked(classes, by_class)
        if self._labels.scored or self._is_rebuild:
            yield from self._of_scores(overall)

    def _comparison(self, overall: Counts, given: pl.DataFrame) -> pl.DataFrame:
        dummies = baselines.dummies_for(self._labels)
        names = overall.cells.select(pl.col("run").cast(pl.String)).unique()
        sets = names.join(
            given.group_by("run").agg("baseline"), on="run", how="left", nulls_equal=True
        )
        sets = (
            sets.with_columns(pl.col("baseline").fill_null(list(dummies)))
            .group_by("baseline")
            .agg("run")
        )
        parts = []
        for against, some in sets.rows() or [(dummies, [])]:
            part = overall.filter(pl.col("run").cast(pl.String).is_in(some, nulls_equal=True))
            statistics = for_summary(part, compared_names(part))
            table = comparison.compare(
                part,
                confusion(part),
                against,
                statistics,
                Options().confidence,
                self._options.cores,
            )
            parts.append(table.with_columns(pl.col("baseline").cast(pl.String)))
        return pl.concat(parts)

    def _of_scores(self, overall: Counts) -> Tables:
        from batcheval.analysis import auc, thresholds
        from batcheval.history.score_bins import StoredScores

        names = list(self._labels.scored.values())
        # With no scores there are no rows, but the views still need their columns.
        overall = overall if names else overall.filter(pl.lit(False))
        scores = StoredScores.load(self._store, names or [None], overall.cells["run"].unique())  # type: ignore[list-item]
        scored, threads = confusion(overall), self._options.cores
        yield "auc", auc.auc(scores, scored, (), None, threads)
        yield (
            "thresholds",
            thresholds.thresholds(
                scores, scored, (), thresholds.POINTS, thresholds.Goal(), threads
            ),
        )
        yield "calibration", auc.calibration(scores, scored, auc.BINS, threads)

    def _update_findings(
        self, counts: Counts, changed: pl.Series, order: pl.DataFrame, before: pl.DataFrame
    ) -> None:
        """A run's findings also depend on the run before it."""
        moved = besides(order, before, [*RUN, "previous_run"])
        following = order.filter(pl.col("previous_run").is_in(changed.implode()))
        due = pl.concat([changed, moved["run"], following["run"]]).unique()
        earlier = (
            matching(order, due.to_frame("run"), "run")["previous_run"].drop_nulls().rename("run")
        )
        overall = self._load(pl.concat([due, earlier]), "confusions")
        sliced = counts if len(due) == len(changed) else self._load(due, by=self._options.by)
        table = findings.findings(
            sliced,
            overall,
            confusion(overall),
            order["run"].drop_nulls().unique(maintain_order=True).to_list(),
        )
        table = table.drop(sliced.slices).filter(
            pl.col("run").cast(pl.String).is_in(due.implode(), nulls_equal=True)
        )
        self._write("findings", table.with_columns(seriousness=pl.col("kind").to_physical()), due)

    def _update_periods(
        self, changed: pl.Series, order: pl.DataFrame, before: pl.DataFrame
    ) -> None:
        dates = pl.concat([order, before]).select("run", "time").drop_nulls().unique()
        moments = dates.filter(pl.col("run").is_in(changed.implode()))["time"]
        for name, length in (("weekly", "1w"), ("monthly", "1mo")):
            periods = dates.select(
                "run", period=pl.col("time").dt.truncate(length).dt.to_string("%Y-%m-%d")
            )
            due = moments.dt.truncate(length).dt.to_string("%Y-%m-%d").unique()
            self._write(
                name, self._summed(periods.filter(pl.col("period").is_in(due.implode()))), due
            )
        week, time = timedelta(days=7), pl.col("time")
        windows = dates.rename({"run": "period", "time": "end"}).join_where(
            dates, time < pl.col("end"), time >= pl.col("end") - week
        )
        due = pl.concat(
            [
                changed,
                windows.filter(pl.col("run").is_in(changed.implode()))["period"].rename("run"),
            ]
        ).unique()
        self._write(
            "trailing_weeks",
            self._summed(windows.filter(pl.col("period").is_in(due.implode()))),
            due,
        )

    def _summed(self, periods: pl.DataFrame) -> pl.DataFrame:
        """The summary of each model's counts, added up over the runs of each period."""
        counts = self._load(periods["run"], "confusions")
        periods = periods.select(
            pl.col("run").cast(counts.cells.schema["run"], strict=False),
            period=in_natural_order(periods["period"].cast(pl.Categorical)),
        )
        cells = counts.cells.join(periods, on="run").with_columns(run="period").drop("period")
        summed = replace(counts, cells=merged(cells))
        return tables.summary(confusion(summed), for_summary(summed, None))


def _stacked(overall: pl.DataFrame, parts: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Tables by one slice column each, as one table by `slice` and `value`."""

    def long(table: pl.DataFrame, name: str | None, value: pl.Expr) -> pl.DataFrame:
        return table.select(
            *RUN,
            pl.lit(name, pl.String).alias("slice"),
            value.cast(pl.String).alias("value"),
            *overall.columns[2:],
        )

    return pl.concat(
        [
            long(overall.clear(), None, pl.lit(None)),
            *(long(table, name, pl.nth(2)) for name, table in parts.items()),
        ]
    )
