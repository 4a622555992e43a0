"""All that a report shows, cut to a size that can be read. Each part is computed when asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from batcheval.analysis.baselines import dummies_for
from batcheval.analysis.curves import auc, thresholds
from batcheval.analysis.curves.scores import Scored, ScoreSource
from batcheval.analysis.gates import Checked
from batcheval.analysis.inference import comparison
from batcheval.analysis.inference.intervals import with_intervals
from batcheval.analysis.overview import Overview
from batcheval.analysis.runs import only_runs
from batcheval.counting.counts import Counts, as_text, merged
from batcheval.metrics import tables
from batcheval.metrics.confusion import confusion
from batcheval.metrics.statistics import Statistic, compared_names, for_classes, for_summary
from batcheval.options import Options

FOLLOWED_MODELS, DETAILED_MODELS, CURVED_CLASSES = 5, 3, 2
_CURVE_POINTS, _TREND_POINTS = 120, 60


class Detail(NamedTuple):
    """One leading model."""

    model: str | None
    classes: pl.DataFrame
    # y_true, y_pred, n and the share of the true class, the most frequent first. Not for
    # multilabel.
    cells: pl.DataFrame
    # By slice column: its values, weakest first, and the metric that says so.
    slices: dict[str, tuple[pl.DataFrame, Statistic]]


class Curves(NamedTuple):
    auc: pl.DataFrame
    thresholds: pl.DataFrame
    calibration: pl.DataFrame


@dataclass(frozen=True, eq=False)
class Briefing:
    overview: Overview
    scores: ScoreSource | None
    options: Options
    columns: dict[str, list[str]]
    checked: Checked | None

    @property
    def leaders(self) -> list[str | None]:
        return self.overview.board["model"].head(FOLLOWED_MODELS).to_list()

    @property
    def followed(self) -> list[str | None]:
        """The leaders, and any baseline that is a model."""
        models = self.overview.board["model"]
        baselines = [name for name in self.options.baseline[:2] if name in models]
        return list(dict.fromkeys([*self.leaders, *baselines]))

    @cached_property
    def against_dummies(self) -> pl.DataFrame | None:
        return self._compared(self.overview.shown, dummies_for(self.overview.counts.labels))

    @cached_property
    def against_baselines(self) -> pl.DataFrame | None:
        counts, latest = self.overview.counts, self.overview.latest
        if not self.options.baseline:
            return None
        names = comparison.baselines_of(counts, self.options.baseline)
        if latest is None:
            return self._compared(self.overview.shown, names)
        # A model meets the baseline in its own latest run, which need not be the baseline's.
        runs = counts.filter(_is_among("run", latest["run"].to_list()))
        table = self._compared(runs.pool(counts.slices), names)
        return None if table is None else only_runs(table, latest)

    def _compared(self, counts: Counts, names: Sequence[str]) -> pl.DataFrame | None:
        if counts.reweighted:
            return None
        statistics, level = for_summary(counts, compared_names(counts)), self.options.confidence
        return as_text(
            comparison.compare(
                counts, confusion(counts), names, statistics, level, self.options.cores
            )
        )

    @property
    def runs_a_point(self) -> int:
        return -(-len(self.overview.runs) // _TREND_POINTS)

    @cached_property
    def trends(self) -> pl.DataFrame | None:
        """The followed models' summary in each run.

        Many runs are pooled, under the last of each few.
        """
        runs, step = self.overview.runs[::-1], self.runs_a_point
        if len(runs) < 2:
            return None
        counts = self.overview.counts.filter(_is_among("model", self.followed))
        counts = replace(counts, pairs=None).pool(counts.slices)
        points = {run: runs[place - place % step] for place, run in enumerate(runs)}
        run = pl.col("run").cast(pl.String).replace(points).cast(counts.cells.schema["run"])
        counts = replace(counts, cells=merged(counts.cells.with_columns(run)))
        return self._with_intervals(counts, self.overview.statistics[:2], False)

    def _with_intervals(
        self, counts: Counts, statistics: Sequence[Statistic], per_class: bool
    ) -> pl.DataFrame:
        scored = confusion(counts)
        table = (tables.classes if per_class else tables.summary)(scored, statistics)
        if not counts.reweighted:
            table = with_intervals(table, counts, scored, statistics, self.options.confidence)
        return as_text(table)

    @cached_property
    def details(self) -> list[Detail]:
        overview = self.overview
        slices = {name: overview.slice_summary(name) for name in overview.counts.slices}
        details = []
        for model in overview.board.filter(pl.col("n") > 0)["model"].head(DETAILED_MODELS):
            is_own = _is_among("model", [model])
            counts, amount = overview.shown.filter(is_own), pl.col(overview.shown.amount)
            cells = (
                counts.table()
                .drop_nulls("y_true")
                .sort(amount, descending=True, maintain_order=True)
            )
            share = (amount / amount.sum().over("y_true")).fill_nan(None)
            cells = cells.select("y_true", "y_pred", "n", share_of_class=share)
            details.append(
                Detail(
                    model,
                    self._with_intervals(counts, for_classes(None)[:3], True),
                    cells.clear() if counts.labels.multilabel else cells,
                    {name: (rows.filter(is_own), item) for name, (rows, item) in slices.items()},
                )
            )
        return details

    @cached_property
    def curves(self) -> Curves | None:
        """Of the followed models, for the positive class or else the leader's weakest classes."""
        overview, scores = self.overview, self.scores
        counts, labels = (
            overview.shown.filter(_is_among("model", self.followed)),
            overview.counts.labels,
        )
        if scores is None or not self.details or getattr(scores, "reweighted", False):
            return None
        weakest = self.details[0].classes.filter(pl.col("support") > 0).sort("f1", "class")["class"]
        wanted = [labels.positive] if labels.positive in labels.scored.values() else weakest
        names = [name for name in wanted if name and name in labels.scored.values()][
            :CURVED_CLASSES
        ]
        if not names:
            return None
        pooled = list(counts.pooled - overview.counts.pooled)
        scores = _OfClasses(scores.after("pool", pooled, overview.counts, counts), names)
        chosen = {column: name for column, name in labels.scored.items() if name in names}
        scored = replace(confusion(counts), labels=replace(labels, scored=chosen))
        level, threads = None if counts.reweighted else self.options.confidence, self.options.cores
        areas = auc.auc(scores, scored, (), level, threads)
        points = thresholds.thresholds(
            scores, scored, (), _CURVE_POINTS, thresholds.Goal(), threads
        )
        has_probabilities = areas["brier"].is_not_null().any()
        bins = (
            auc.calibration(scores, scored, auc.BINS, threads)
            if has_probabilities
            else areas.clear()
        )
        return Curves(*map(as_text, (areas, points, bins)))


def _is_among(key: str, names: Sequence[str | None]) -> pl.Expr:
    return (
        pl.col(key)
        .cast(pl.String)
        .is_in(pl.Series(names, dtype=pl.String).implode(), nulls_equal=True)
    )


@dataclass(frozen=True)
class _OfClasses:
    scores: ScoreSource
    names: list[str]

    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        return (part for part in self.scores.parts(groups) if part.name in self.names)

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> ScoreSource:
        return replace(self, scores=self.scores.after(step, keys, before, after))
