"""Store what the views read, for the runs that changed."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from batcheval.analysis import baselines
from batcheval.analysis.findings import rules as findings
from batcheval.analysis.inference import comparison
from batcheval.analysis.runs import order_of, run_status
from batcheval.columns import RUN
from batcheval.counting.counts import Counts
from batcheval.history.ingest.overlap import besides, matching
from batcheval.history.store import settings, views
from batcheval.history.store.file import Store, among
from batcheval.history.store.stored import load_counts, slice_columns
from batcheval.metrics.confusion import confusion
from batcheval.metrics.statistics import compared_names, for_summary, own_names
from batcheval.options import Options
from batcheval.views import frames
from batcheval.views.trailing_weeks import weeks_touched, weeks_with

# Raise it when a derived table changes its columns or its meaning: the next commit rebuilds them.
_LAYOUT = 2
_BATCH_CELLS = 1 << 18
_RUNS = """
    WITH sources AS (
        SELECT model, run, list(name ORDER BY name, log) AS sources
        FROM _store.holdings JOIN _store.logs USING (log)
        WHERE NOT replaced GROUP BY ALL
    )
    SELECT summary.model, summary.run, n, n + unlabelled AS rows,
        sources, arrival, ingested_at, stale
    FROM _store.summary
    JOIN _store.states
        ON (states.model, states.run) IS NOT DISTINCT FROM (summary.model, summary.run)
    JOIN sources ON (sources.model, sources.run) IS NOT DISTINCT FROM (summary.model, summary.run)
"""
Tables = Iterator[tuple[str, pl.DataFrame]]


class Deriver:
    def __init__(self, store: Store, threads: int | None) -> None:
        self._store = store
        self._options = settings.stored_options(store.facts).but(threads=threads)
        self._labels = labels = settings.labels_of(store.facts)
        shape = [
            _LAYOUT,
            labels.positive,
            labels.covered,
            self._options.by,
            list(labels.scored.values()),
            list(map(tuple, self._options.own_metrics)),
        ]
        self._shape = repr(shape)
        self._is_rebuild = store.facts.get("derived_for") != self._shape
        self._made: set[str] = set()

    def update(self, changed: pl.DataFrame) -> None:
        """`changed` holds names of runs.

        All models of a run go together, since they are compared.
        """
        store, by = self._store, self._options.by
        if self._is_rebuild:
            changed = store.frame("SELECT DISTINCT run FROM _store.cells")
        changed = changed.select("run").unique()
        batches = self._batches(changed)
        for some in batches:
            given = matching(store.frame("FROM _store.run_baselines"), some, "run")
            counts = self._load(some["run"], by=by, baseline=tuple(given["baseline"].unique()))
            for name, rows in self._of_runs(counts, given):
                self._write(name, rows, some["run"])
        before = store.frame("FROM _store.runs") if not self._is_rebuild else None
        order = frames.runs(run_status(store.frame(_RUNS), self._options.timezone))
        store.run("CREATE OR REPLACE TABLE _store.runs AS FROM new_rows", new_rows=order)
        before = order if before is None else before
        due = _with_new_findings(changed, order, before)
        for some in self._batches(due):
            is_loaded = len(batches) == 1 and some.height == due.height == changed.height
            self._update_findings(
                counts if is_loaded else self._load(some["run"], by=by), some, order
            )
        self._update_trailing_weeks(
            changed, pl.concat(it[["run", "time"]] for it in (order, before))
        )
        views.update(store, counts, self._is_rebuild)
        store.facts["derived_for"] = self._shape

    @cached_property
    def _sizes(self) -> pl.DataFrame:
        return self._store.frame("SELECT run, count(*) AS cells FROM _store.cells GROUP BY run")

    def _batches(self, names: pl.DataFrame, whole: str = "run") -> list[pl.DataFrame]:
        """At least one. Memory then follows the size of a run, and not the number of runs."""
        if names.height < 2:
            return [names]
        sized = names.join(self._sizes, on="run", how="left", nulls_equal=True).sort(whole, "run")
        sized = sized.with_columns(batch=pl.col("cells").fill_null(0).cum_sum() // _BATCH_CELLS)
        sized = sized.select(*names.columns, pl.min("batch").over(whole))
        return sized.partition_by("batch", include_key=False)

    def _load(
        self,
        names: pl.Series,
        table: str = "cells",
        *,
        by: tuple[str, ...] = (),
        baseline: tuple[str, ...] = (),
    ) -> Counts:
        options = self._options.but(by=by, baseline=baseline)
        return load_counts(self._store, self._labels, options, names.unique(), table)

    def _write(self, name: str, rows: pl.DataFrame, replacing: pl.Series) -> None:
        rows = frames.placed(rows)
        if self._is_rebuild and name not in self._made:
            self._made.add(name)
            self._store.run(
                f"CREATE OR REPLACE TABLE _store.{name} AS FROM new_rows", new_rows=rows
            )
        else:
            self._store.run(f"DELETE FROM _store.{name} WHERE {among('run', replacing)}")
            self._store.insert(name, rows)

    def _of_runs(self, counts: Counts, given: pl.DataFrame) -> Tables:
        made = frames.Frames(counts)
        overall, numbered = (
            made.overall,
            zip(counts.slices, slice_columns(self._store.facts), strict=True),
        )
        yield "counts", counts.table().rename(dict(numbered))
        yield from ((name, getattr(made, name)()) for name in made.NAMES)
        yield "comparison", self._comparison(overall, given)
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
            statistics = for_summary(part, (*compared_names(part), *own_names(part)))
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
        from batcheval.analysis.curves import auc, thresholds
        from batcheval.history.store.score_bins import StoredScores

        names = list(self._labels.scored.values())
        # With no scores there are no rows, but the views still need their columns.
        overall = overall if names else overall.filter(pl.lit(False))
        scores = StoredScores.load(self._store, names or [None], overall.cells["run"].unique())  # type: ignore[list-item]
        scored, threads = confusion(overall), self._options.cores
        yield "auc", auc.auc(scores, scored, (), None, threads)
        yield (
            "thresholds",
            thresholds.thresholds(
                scores,
                scored,
                (),
                thresholds.POINTS,
                thresholds.Goal(own=self._options.own_metrics),
                threads,
            ),
        )
        yield "calibration", auc.calibration(scores, scored, auc.BINS, threads)

    def _update_findings(self, sliced: Counts, names: pl.DataFrame, order: pl.DataFrame) -> None:
        due = names["run"]
        earlier = matching(order, names, "run")["previous_run"].drop_nulls().rename("run")
        overall = self._load(pl.concat([due, earlier]), "confusions")
        table = findings.findings(
            sliced,
            overall,
            confusion(overall),
            order_of(order),
        )
        table = table.drop(sliced.slices).filter(
            pl.col("run").cast(pl.String).is_in(due.implode(), nulls_equal=True)
        )
        self._write("findings", table.with_columns(seriousness=pl.col("kind").to_physical()), due)

    def _update_trailing_weeks(self, changed: pl.DataFrame, every: pl.DataFrame) -> None:
        dates = every.drop_nulls().unique()
        moved = matching(dates, changed, "run")
        if moved.is_empty() and not self._is_rebuild:
            return
        for ends in self._batches(weeks_touched(dates, moved), "time"):
            weeks = weeks_with(dates, ends)
            rows = frames.trailing_weeks(self._load(weeks["run"], "confusions"), weeks, ends)
            self._write("trailing_weeks", rows, ends["run"])


def _with_new_findings(
    changed: pl.DataFrame, order: pl.DataFrame, before: pl.DataFrame
) -> pl.DataFrame:
    """A run's findings also depend on the run before it."""
    moved = besides(order, before, [*RUN, "previous_run"])
    following = order.filter(pl.col("previous_run").is_in(changed["run"].implode()))
    return pl.concat([rows.select("run") for rows in (changed, moved, following)]).unique()
