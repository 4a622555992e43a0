"""`Evaluation`: counts, and every table that follows from them.

Parts that need NumPy, SciPy or Matplotlib are imported when they are used.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import polars as pl

from batcheval.analysis import gates
from batcheval.analysis.baselines import baselines
from batcheval.analysis.findings.rules import findings
from batcheval.analysis.gates import Checked, Gate
from batcheval.analysis.overview import Overview, overview
from batcheval.analysis.runs import (
    future_runs,
    gated_runs,
    last_runs,
    only_runs,
    order_of,
    status_of,
)
from batcheval.api import arguments
from batcheval.api.arguments import is_on, metric_names
from batcheval.counting.counts import Counts, as_text
from batcheval.errors import InputError, option
from batcheval.logs.find.sources import each
from batcheval.metrics import tables
from batcheval.metrics.confusion import Confusion, confusion, lazy_confusion
from batcheval.metrics.statistics import (
    Metrics,
    Statistic,
    compared_names,
    for_classes,
    for_summary,
    headline_names,
    own_names,
)
from batcheval.options import (
    Options,
    OwnMetric,
    file_path,
    parse,
    share,
    shares,
    texts,
    whole,
    whole_or_zero,
)
from batcheval.tables import TABLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from batcheval.analysis.briefing import Briefing
    from batcheval.analysis.curves.scores import ScoreSource


class Evaluation:
    """Made by `evaluate`. Tables are Polars frames that start with model, run and the slices."""

    def __init__(
        self,
        counts: Counts,
        options: Options,
        columns: dict[str, list[str]],
        scores: ScoreSource | None = None,
        history_runs: pl.DataFrame | None = None,
    ) -> None:
        self._counts, self._options = counts, options
        self._scores, self._runs = scores, history_runs
        # The evaluation that this one was pooled or reweighted from, and how.
        self._made: tuple[Evaluation, Callable[[Evaluation], Evaluation]] | None = None
        self.columns = columns
        """The columns of the logs that played each role."""

    @property
    def positive(self) -> str | None:
        """The class behind precision, recall and f1 in the summary."""
        return self._counts.labels.positive

    def counts(self) -> pl.DataFrame:
        """One row a confusion cell. A null label is a missing one."""
        return self._decided.table()

    def classes(
        self, metrics: Metrics = None, *, intervals: bool = False, confidence: float | None = None
    ) -> pl.DataFrame:
        """One row a class, against the rest. Precision is null for a class never predicted."""
        statistics = for_classes(metric_names(metrics), self._counts.own_metrics)
        level = self._interval_level(intervals, confidence)
        table = tables.classes(self._stages(statistics, level), statistics)
        return as_text(self._with_intervals(table, statistics, level))

    def summary(
        self,
        metrics: Metrics = None,
        *,
        intervals: bool = False,
        confidence: float | None = None,
        across_runs: bool = False,
    ) -> pl.DataFrame:
        """One row a model, run and slice.

        `across_runs` gives each metric's mean and spread instead, and any interval is the mean's.
        """
        defaults = headline_names(self._counts) if self._is_across_runs(across_runs) else None
        statistics = for_summary(self._counts, metric_names(metrics) or defaults)
        level = self._interval_level(intervals, confidence)
        table = tables.summary(self._stages(statistics, level), statistics)
        if across_runs:
            from batcheval.analysis.inference.across_runs import summarise

            return as_text(summarise(table, self._counts.keys, statistics, level))
        return as_text(self._with_intervals(table, statistics, level))

    def baselines(self, metrics: Metrics = None) -> pl.DataFrame:
        """One row for each dummy on each model's rows, from expected counts."""
        statistics = for_summary(self._counts, metric_names(metrics))
        return as_text(baselines(self._counts, self._confusion, statistics))

    def compare(
        self,
        metrics: Metrics = None,
        *,
        per_class: bool = False,
        across_runs: bool = False,
        confidence: float | None = None,
    ) -> pl.DataFrame:
        """Every model against the `baseline` given to `evaluate`, or else against the dummies."""
        from batcheval.analysis.inference import across_runs as by_run
        from batcheval.analysis.inference import comparison

        counts, level, metrics = self._counts, self._level(confidence), metric_names(metrics)
        per_class, across_runs = is_on("per_class", per_class), self._is_across_runs(across_runs)
        statistics = (
            for_classes(metrics or "f1", counts.own_metrics)
            if per_class
            else for_summary(counts, metrics or (*compared_names(counts), *own_names(counts)))
        )
        against = comparison.baselines_of(counts, self._options.baseline)
        table = comparison.compare(
            counts, self._confusion, against, statistics, level, self._options.cores, per_class
        )
        return as_text(by_run.compare(table, statistics, level) if across_runs else table)

    def findings(self) -> pl.DataFrame:
        """What needs a look, most serious first. A healthy model has no rows."""
        overall = self._decided.pool(self._counts.slices)
        return as_text(findings(self._counts, overall, confusion(overall), order_of(self._status)))

    def auc(
        self, metrics: Metrics = None, *, intervals: bool = False, confidence: float | None = None
    ) -> pl.DataFrame:
        """ROC AUC, average precision, log loss and Brier score for each class that has scores."""
        from batcheval.analysis.curves.auc import auc

        wanted, level = metric_names(metrics), self._interval_level(intervals, confidence)
        if level and wanted and "roc_auc" not in wanted:
            raise InputError(
                f"Only roc_auc has an interval. Add it to {option('metrics')},"
                f" or leave out {option('intervals')}."
            )
        return as_text(auc(*self._scored("auc"), wanted, level, self._options.cores))

    def thresholds(
        self,
        metrics: Metrics = None,
        *,
        points: int | None = arguments.DEFAULT_POINTS,
        maximize: str | OwnMetric | None = None,
        subject_to: str | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
    ) -> pl.DataFrame:
        """Counts and metrics at about `points` thresholds (None: at all), or at the best one.

        The best one maximises a metric or costs least, among those that meet a SQL predicate.
        """
        from batcheval.analysis.curves.thresholds import thresholds

        wanted = metric_names(metrics)
        own = (
            *(it for it in (*wanted, maximize) if isinstance(it, OwnMetric)),
            *self._counts.own_metrics,
        )
        goal = arguments.goal_of(maximize, subject_to, fp_cost, fn_cost, own)
        most = arguments.most_points(points, goal)
        scored = self._scored("thresholds")
        return as_text(thresholds(*scored, wanted, most, goal, self._options.cores))

    def calibration(self, *, bins: int = 10) -> pl.DataFrame:
        """Reliability bins of equal width, and the expected calibration error."""
        from batcheval.analysis.curves.auc import calibration

        count = parse("bins", bins, whole)
        return as_text(calibration(*self._scored("calibration"), count, self._options.cores))

    def runs(self) -> pl.DataFrame:
        """One row a model and run, in the order of the runs."""
        return self._view("runs")

    def latest(self) -> pl.DataFrame:
        """One row a model: its summary in its latest run that has labels."""
        return self._view("latest")

    def leaderboard(self) -> pl.DataFrame:
        """One row a model and run: its rank in the run, and its lift over the best dummy."""
        return self._view("leaderboard")

    def changes(self) -> pl.DataFrame:
        """One row a model, run and metric: against the previous run, and the seven days before."""
        return self._view("changes")

    def top_confusions(self) -> pl.DataFrame:
        """One row a model, run and kind of mistake, the most frequent first."""
        return self._view("top_confusions")

    def class_mix(self) -> pl.DataFrame:
        """One row a model, run and class: its true and predicted shares."""
        return self._view("class_mix")

    def slice_summary(self) -> pl.DataFrame:
        """The summary for each slice column alone, by `slice` and `value`."""
        return self._view("slice_summary")

    def slice_classes(self) -> pl.DataFrame:
        """The classes table for each slice column alone, by `slice` and `value`."""
        return self._view("slice_classes")

    def weekly(self) -> pl.DataFrame:
        """The summary of each model's summed counts in each week, which is named by its Monday."""
        return self._view("weekly")

    def monthly(self) -> pl.DataFrame:
        """The summary of each model's summed counts in each month."""
        return self._view("monthly")

    def pool(self, *keys: str | Sequence[str]) -> Evaluation:
        """Counts added up over these keys. A slice column goes; model and run become `all`."""
        if not (chosen := [key for item in keys for key in parse("pool", item, texts)]):
            return self
        pooled = self._after("pool", chosen, self._counts.pool(chosen))
        pooled._made = self, methodcaller("pool", chosen)
        return pooled

    def reweight(self, prevalence: Mapping[Any, float]) -> Evaluation:
        """The same models under other proportions of the true classes. `n` does not change."""
        counts = self._counts.reweight(parse("prevalence", prevalence, shares))
        reweighted = self._after("reweight", (), counts)
        reweighted._made = self, methodcaller("reweight", prevalence)
        return reweighted

    def check(self, *rules: Gate | str, **gate: Any) -> Checked:
        """Test gates. Text is the `require` of a gate whose other fields are the keywords."""
        return self._check(gates.from_arguments(rules, gate))

    def overview(
        self,
        metrics: Metrics = None,
        *,
        intervals: bool = False,
        width: int = 80,
        colour: bool = False,
    ) -> str:
        """What `batcheval score` prints: models ranked, the dummies, and the top findings."""
        from batcheval.report.leaderboard import leaderboard

        width, colour = parse("width", width, whole), is_on("colour", colour)
        return leaderboard(self._overview(metrics, intervals), self.columns, width, colour)

    def classification_report(self, *, digits: int = 2) -> str:
        """scikit-learn's layout, for each model, run and slice. A dash is undefined."""
        from batcheval.report.classification import classification_report

        digits = parse("digits", digits, whole_or_zero)
        keys, has_labels = self._counts.keys, bool(self._counts.labels.covered)
        return classification_report(self.summary(), self.classes(), keys, has_labels, digits)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        gates: Sequence[Gate | str] | Gate | str = (),
        format: str | None = None,
    ) -> str:
        """One self-contained HTML page, or a Markdown summary.

        Returned, and written to any `path`. Unless `format` is given, the path's ending decides.
        """
        from batcheval.report.page import report_format, write_report

        path = arguments.optional("path", path, file_path)
        is_page = report_format(path, format) == "html"
        rules = [] if gates is None else each(gates)
        found = self._briefing(self.check(*rules) if rules else None)
        return write_report(found, path, is_page)

    def charts(self) -> dict[str, Figure]:
        """The report's charts, as Matplotlib figures by name."""
        from batcheval.report.charts import charts

        return charts(self._briefing(None))

    def __repr__(self) -> str:
        return repr(self.auc()) if self._counts.undecided else self.overview()

    def _repr_html_(self) -> str:
        from batcheval.report.page import notebook_table

        if self._counts.undecided:
            return self.auc()._repr_html_()
        return notebook_table(self._overview(None, False))

    @property
    def _decided(self) -> Counts:
        if self._counts.undecided:
            raise InputError(self._counts.undecided)
        return self._counts

    @cached_property
    def _confusion(self) -> Confusion:
        return confusion(self._decided)

    @cached_property
    def _groups(self) -> Confusion:
        """For what needs no predictions."""
        return confusion(self._counts) if self._counts.undecided else self._confusion

    def _stages(self, statistics: Sequence[Statistic], level: float | None) -> Confusion[Any]:
        """Left lazy, and so collected once with the table, unless more needs the outcomes."""
        is_needed = level or any(statistic.kind == "ordinal" for statistic in statistics)
        return (
            self._confusion
            if is_needed or "_confusion" in vars(self)
            else lazy_confusion(self._decided)
        )

    @cached_property
    def _status(self) -> pl.DataFrame:
        return status_of(self._counts, self._runs, self._options.timezone)

    def _view(self, name: str) -> pl.DataFrame:
        from batcheval.views.in_memory import view

        is_by_slice = name.startswith("slice_")
        if is_by_slice and not self._counts.slices:
            raise InputError(
                f"The {name} table needs slices. Name them with {option('by')}, for a history too,"
                " and do not pool them."
            )
        if name in ("weekly", "monthly") and self._status["time"].is_null().all():
            raise InputError(
                f"The {name} table needs runs that are named by date. Make them with"
                f" {option('time')}, and do not pool them."
            )
        counts = (self if is_by_slice else self._pooled_first(self._counts.slices))._decided
        return view(name, counts, self._status, self._options.cores)

    def _pooled_first(self, keys: Sequence[str]) -> Evaluation:
        """Before any reweighting, which would also change how much each slice counts in a class."""
        if not (self._made and self._counts.reweighted):
            return self.pool(keys)
        origin, step = self._made
        return step(origin._pooled_first(keys))

    @property
    def _latest(self) -> pl.DataFrame | None:
        """Each model's latest labelled run, if this is a history with no window and no pooling."""
        has_window = self._options.since or self._options.until
        if self._runs is None or has_window or self._counts.pooled & {"model", "run"}:
            return None
        return self._runs.filter("is_latest")

    def _level(self, confidence: float | None) -> float:
        level = self._options.confidence if confidence is None else confidence
        return float(parse("confidence", level, share))

    def _interval_level(self, intervals: bool, confidence: float | None) -> float | None:
        if is_on("intervals", intervals):
            return self._level(confidence)
        if confidence is not None:
            raise InputError(f"{option('confidence')} needs {option('intervals')}. Add that.")
        return None

    def _is_across_runs(self, across_runs: bool) -> bool:
        if is_on("across_runs", across_runs) and "run" in self._counts.pooled:
            raise InputError(f"{option('across_runs')} needs the runs apart. Do not pool them.")
        return bool(across_runs)

    def _with_intervals(
        self, table: pl.DataFrame, statistics: Sequence[Statistic], level: float | None
    ) -> pl.DataFrame:
        if level is None:
            return table
        from batcheval.analysis.inference.intervals import with_intervals

        return with_intervals(table, self._counts, self._confusion, statistics, level)

    def _scored(self, table: str) -> tuple[ScoreSource, Confusion]:
        if self._scores is None:
            raise InputError(
                f"The {table} table needs scores. Name their column with {option('y_score')}."
            )
        # A history keeps scores by model and run alone.
        overall = self if self._runs is None else self.pool(self._counts.slices)
        return self._scores, overall._groups

    def _after(self, step: str, keys: Sequence[str], counts: Counts) -> Evaluation:
        scores = self._scores and self._scores.after(step, keys, self._counts, counts)
        return Evaluation(counts, self._options, self.columns, scores, self._runs)

    def _overview(self, metrics: Metrics, intervals: bool) -> Overview:
        statistics = for_summary(
            self._counts, metric_names(metrics) or headline_names(self._counts)
        )
        level = self._interval_level(intervals, None)
        return overview(self._decided, statistics, self._latest, lambda: self._status, level)

    def _briefing(self, checked: Checked | None) -> Briefing:
        from batcheval.analysis.briefing import Briefing

        found = self._overview(None, not self._counts.reweighted)
        return Briefing(found, self._scores, self._options, self.columns, checked)

    def _check(self, chosen: Sequence[Gate], changed: pl.DataFrame | None = None) -> Checked:
        """On a history, the `changed` runs are tested besides the current ones."""
        pooled = (self.pool(item.pool)._for_gates() for item in chosen)
        checked = (
            (item, own._gated_table(item, changed))
            for item, own in zip(chosen, pooled, strict=True)
        )
        zone = self._options.timezone
        return gates.check(checked, last_runs(self._groups.groups, self._runs, zone), zone)

    def _for_gates(self) -> Evaluation:
        """Once pooled, rows that are dated in the future could hide the failure of the others."""
        return self._without_future() if "run" in self._counts.pooled else self

    def _without_future(self) -> Evaluation:
        if self._made:
            origin, step = self._made
            return self if (present := origin._without_future()) is origin else step(present)
        if not (runs := future_runs(self._counts.cells["run"], self._options.timezone)):
            return self
        counts = self._counts.filter(~pl.col("run").is_in(runs).fill_null(False))
        return self._after("drop runs", runs, counts) if counts.cells.height else self

    def _gated_table(self, gate: Gate, changed: pl.DataFrame | None) -> pl.DataFrame:
        metrics, intervals = gate.wanted(self._counts.own_metrics)
        wanted = TABLES[gate.table]
        asked: dict[str, Any] = {
            "metrics": None if wanted.needs_scores else metrics,
            "intervals": intervals,
        }
        asked = {name: value for name, value in asked.items() if name in wanted.takes}
        if gate.table == "comparison":
            asked = {"metrics": gate.metrics, "per_class": "class" in gate.columns()}
        table: pl.DataFrame = getattr(self, wanted.method)(**asked)
        if self._runs is None or self._latest is None:
            return table
        return only_runs(table, gated_runs(self._runs, self._options, changed))
