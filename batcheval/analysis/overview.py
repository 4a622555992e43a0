"""What to show first: models ranked, the floor that dummies set, and what needs a look."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from batcheval.analysis.baselines import baselines
from batcheval.analysis.findings.rules import KINDS, falls_of, findings
from batcheval.analysis.runs import only_runs, order_of
from batcheval.counting.counts import Counts, as_text
from batcheval.metrics import tables
from batcheval.metrics.confusion import Confusion, confusion
from batcheval.metrics.statistics import Statistic


@dataclass(frozen=True, eq=False)
class Overview:
    """Each model once: in its latest run if `latest` names them, else over all its runs."""

    counts: Counts
    statistics: Sequence[Statistic]
    latest: pl.DataFrame | None
    # The counts and the confusion behind the board, with one group a model.
    shown: Counts
    scored: Confusion
    # The summary, best first; the dummies on the leader's rows; the summary of every run, in order.
    board: pl.DataFrame
    floors: pl.DataFrame
    trends: pl.DataFrame
    findings: pl.DataFrame

    @property
    def runs(self) -> list[str]:
        return self.trends["run"].unique(maintain_order=True).to_list()

    @property
    def ranking(self) -> str:
        """The first metric that the leader has."""
        names = [statistic.name for statistic in self.statistics]
        return next((name for name in names if self.board[name][0] is not None), names[0])

    def slice_summary(self, name: str) -> tuple[pl.DataFrame, Statistic]:
        """By one slice column, weakest first, and the metric that says so."""
        counts = _focused(self.counts, self.latest).by_slice(name)
        rows = as_text(tables.summary(confusion(counts), self.statistics))
        # A slice with one true class has no MCC. Where that is common, accuracy decides.
        is_patchy = rows[self.statistics[0].name].null_count() > rows.height / 5
        telling = self.statistics[-1 if is_patchy else 0]
        descending = not telling.metric.higher_is_better
        rows = rows.sort(telling.name, descending=descending, nulls_last=True, maintain_order=True)
        return rows, telling


def _focused(counts: Counts, latest: pl.DataFrame | None) -> Counts:
    if latest is None:
        return counts.pool(["run"] if counts.cells["run"].n_unique() > 1 else [])
    return replace(counts, cells=only_runs(counts.cells, latest), pairs=None)


def overview(
    counts: Counts,
    statistics: Sequence[Statistic],
    latest: pl.DataFrame | None,
    status: Callable[[], pl.DataFrame],
    confidence: float | None,
) -> Overview:
    """`status` gives the `run_status`, which one run does not need."""
    overall = counts.pool(counts.slices)
    by_run = confusion(overall)
    trends = tables.summary(by_run, statistics)
    sliced, shown, scored, board = counts, overall, by_run, trends
    run_order: list[str] = []
    if several_runs := trends["run"].n_unique() > 1:
        run_order = order_of(status())
        sliced = _focused(counts, latest)
        shown = sliced.pool(counts.slices)
        scored = confusion(shown)
        board = tables.summary(scored, statistics)
    if confidence:
        from batcheval.analysis.inference.intervals import with_intervals

        board = with_intervals(board, shown, scored, statistics, confidence)
    # Later metrics break ties.
    board = board.sort(
        [item.name for item in statistics],
        descending=[item.metric.higher_is_better for item in statistics],
        nulls_last=True,
        maintain_order=True,
    )
    trends = as_text(trends.sort("run", maintain_order=True, nulls_last=True))
    if run_order:
        trends = trends.sort(
            pl.col("run").replace_strict(run_order, range(len(run_order)), default=None),
            maintain_order=True,
        )
    found = as_text(findings(sliced, shown, scored, run_order))
    if several_runs and not counts.reweighted:
        last = status().filter("is_latest")
        falls = only_runs(as_text(falls_of(overall, by_run, run_order)), last)
        found = pl.concat([found, falls], how="diagonal").sort(
            pl.col("kind").cast(KINDS), maintain_order=True
        )
    floors = only_runs(baselines(shown, scored, statistics), board.head(1))
    return Overview(
        counts, statistics, latest, shown, scored, as_text(board), as_text(floors), trends, found
    )
