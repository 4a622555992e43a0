"""The `thresholds` table: counts and metrics wherever `score >= threshold` predicts the class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from batcheval.analysis.curves.auc import class_column, every_group_and_class, keys_of, with_keys
from batcheval.analysis.curves.ranking import Ranking, Side, rank
from batcheval.analysis.curves.scores import ScoreSource
from batcheval.arrays.tally import Array, run_starts
from batcheval.arrays.threads import each
from batcheval.errors import InputError, option
from batcheval.logs.values.predicate import columns_in, holds
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.stages import COLUMNS, OUTCOMES, class_value
from batcheval.metrics.statistics import Own, Statistic, find_among, for_classes
from batcheval.options import OwnMetric

DEFAULT_METRICS = ("precision", "recall", "f1", "mcc", "fpr")
POINTS = 200
_CHUNK = 1 << 18


@dataclass(frozen=True)
class Goal:
    """What the one threshold kept for each group and class must achieve."""

    maximize: str | OwnMetric | None = None
    subject_to: str | None = None
    fp_cost: float | None = None
    fn_cost: float | None = None
    # The user's own metrics, which the goal may name.
    own: Own = ()

    def __post_init__(self) -> None:
        costs = [cost for cost in (self.fp_cost, self.fn_cost) if cost is not None]
        if len(costs) == 1 or any(not 0 <= cost < np.inf for cost in costs):
            raise InputError(f"Give both {option('fp_cost')} and {option('fn_cost')}, from 0 up.")
        if costs and self.maximize:
            raise InputError(f"Give either {option('maximize')} or costs.")
        if self.subject_to and not self:
            raise InputError(
                f"{option('subject_to')} needs a goal, such as {option('maximize')} recall."
            )

    def __bool__(self) -> bool:
        return self.maximize is not None or self.fp_cost is not None

    def metrics(self) -> list[str | OwnMetric]:
        named = columns_in(self.subject_to, "subject_to") if self.subject_to else ()
        return [*filter(None, [self.maximize]), *(it for it in named if find_among(it, self.own))]

    def best(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Of equally good thresholds, the one with the fewest errors, and then the highest."""
        if self.subject_to:
            tested = rows.with_columns(map(class_value, for_classes(self.metrics(), self.own)))
            rows = rows.filter(holds(self.subject_to, tested, "subject_to"))
        if self.maximize:
            statistic = for_classes(self.maximize, self.own)[0]
            merit = class_value(statistic) * (1 if statistic.metric.higher_is_better else -1)
        else:
            merit = -self.cost()
        rows = rows.with_columns(merit=merit)
        rows = rows.filter(pl.col("merit") >= (pl.max("merit") - 1e-13).over("group")).drop("merit")
        rows = rows.sort(COLUMNS.fp + COLUMNS.fn, -pl.col("threshold"))
        return rows.unique("group", keep="first")

    def cost(self) -> pl.Expr:
        return (COLUMNS.fp * self.fp_cost + COLUMNS.fn * self.fn_cost).alias("cost")


def thresholds(
    scores: ScoreSource,
    confusion: Confusion,
    metrics: Sequence[str | OwnMetric],
    points: int | None,
    goal: Goal,
    threads: int,
) -> pl.DataFrame:
    """From the highest threshold down: at most `points` a curve, or the one that meets the goal."""
    is_costed = goal.fp_cost is not None
    metrics = metrics or (*DEFAULT_METRICS, *(it for it in goal.own if not is_costed))
    statistics: Sequence[Statistic] = for_classes([*metrics, *goal.metrics()], goal.own)
    if is_costed and any(statistic.name == "cost" for statistic in statistics):
        raise InputError(
            f"{option('fp_cost')} and {option('fn_cost')} make a column called cost, as your metric"
            f" is. Leave them out and give it to {option('maximize')}, or leave it out."
        )
    schema = {"group": pl.UInt32} | dict.fromkeys(("threshold", *OUTCOMES), pl.Float64)
    parts = [pl.DataFrame(schema=schema | {"class": confusion.labels.classes})]
    for scored in scores.parts(keys_of(confusion)):
        for ranking in rank(scored.blocks, threads):
            rows = (
                _best(ranking, goal, threads)
                if goal
                else _at(ranking, _thinned(ranking, points, threads))
            )
            parts.append(rows.with_columns(class_column(scored.name, confusion)))
    rows = pl.concat(parts)
    if goal:
        # A goal that no threshold meets gives a row of nulls, not a model that is missing.
        rows = every_group_and_class(confusion).join(rows, on=["group", "class"], how="left")
    rows = rows.with_columns(
        *map(class_value, statistics), *([] if goal.fp_cost is None else [goal.cost()])
    )
    if not confusion.weighted:
        rows = rows.with_columns(pl.col(OUTCOMES).round().cast(pl.Int64))
    return with_keys(rows, confusion, -pl.col("threshold"))


def _best(ranking: Ranking, goal: Goal, threads: int) -> pl.DataFrame:
    sides = ranking.positives.keys, ranking.negatives.keys
    stretches = [
        keys[start : start + _CHUNK] for keys in sides for start in range(0, len(keys), _CHUNK)
    ]
    parts = each(
        lambda keys: goal.best(_at(ranking, keys[run_starts(keys)])), stretches, threads=threads
    )
    if goal.fp_cost is not None:
        # Predicting nothing may be cheapest. It has no threshold.
        nothing = {
            "group": ranking.groups,
            "threshold": None,
            "tp": 0.0,
            "fp": 0.0,
            "fn": ranking.positives.totals,
            "tn": ranking.negatives.totals,
        }
        parts.append(pl.DataFrame(nothing).cast(dict(parts[0].schema)))  # type: ignore[arg-type]
    return goal.best(pl.concat(parts))


def _at(ranking: Ranking, keys: Array) -> pl.DataFrame:
    places, scores = ranking.split(keys)
    counts: dict[str, Array] = {}
    for above, below, side in (("tp", "fn", ranking.positives), ("fp", "tn", ranking.negatives)):
        edges, under = side.before(side.starts), side.before(side.search(keys))
        counts |= {above: edges[places + 1] - under, below: under - edges[places]}
    columns = {name: counts[name].astype(float) for name in OUTCOMES}
    return pl.DataFrame(
        {"group": ranking.groups[places].astype(np.uint32), "threshold": scores} | columns
    )


def _thinned(ranking: Ranking, points: int | None, threads: int) -> Array:
    """Every score of a short curve.

    Of a long one, even steps along either axis, finer at the top.
    """
    if points is None:
        return ranking.distinct()
    sides = (ranking.positives, ranking.negatives)
    steps = np.linspace(0, 1, max(points // 2, 2)) ** 1.5
    picks = []
    for side in sides:
        sizes = np.diff(side.starts)
        is_long = sizes > len(steps)
        from_top = np.ceil(steps * (sizes[is_long, None] - 1)).astype(np.intp)
        picks += [side.keys[(side.starts[1:][is_long, None] - 1 - from_top).ravel()]]
        picks.append(side.keys[_ranges(side.starts[:-1][~is_long], sizes[~is_long])])
    # Many rows may still have few distinct scores, and then none need be left out.
    changes = sum(side.added(partial(_changes, side), threads) for side in sides)
    is_short: Array = np.ravel(changes * np.ones(len(ranking.groups))) <= 2 * points
    if is_short.any():
        found: list[Array] = []
        for part in ranking.parts():
            own = part.distinct()
            found.append(own[is_short[ranking.split(own)[0]]])
        joined: Array = np.concatenate(found)
        keys: Array = np.unique(joined)
        places = ranking.split(keys)[0]
        picks.append(keys[(np.bincount(places) <= points)[places]])
    return np.unique(np.concatenate(picks))


def _changes(side: Side, start: int, rows: Side) -> list[Array]:
    """By group, how many of these rows of the side have a new score."""
    before = side.keys[start - 1 : start] if start else side.keys[:1] + np.uint64(1)
    return [rows.sum(np.diff(rows.keys, prepend=before) != 0)]


def _ranges(firsts: Array, sizes: Array) -> Array:
    """So many numbers from each of these on, end to end."""
    before: Array = sizes.cumsum()
    shifts: Array = firsts + sizes - before
    steps: Array = np.arange(int(sizes.sum()))
    return steps + shifts.repeat(sizes)
