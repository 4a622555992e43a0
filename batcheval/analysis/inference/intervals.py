"""Confidence intervals from counts, with no random draws.

Every metric gets Wilson's interval, on a scale from 0 to 1, at the number of rows that would give
a plain proportion the metric's variance. For a plain proportion that is Wilson's interval itself.
A user's own metric has no known scale, and gets the normal interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import polars as pl

from batcheval.analysis.inference.sample import Classifier, Curve, Sample, variance, widened
from batcheval.arrays.tally import Array
from batcheval.counting.counts import Counts
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.formulas import METRICS
from batcheval.metrics.ordinal import ordinal_kappa
from batcheval.metrics.stages import selection
from batcheval.metrics.statistics import Statistic

# Half a row of each outcome, so that a class with no errors so far still adds doubt.
PADDING = 0.5


def z_of(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def wilson(share: Array, rows: Array, z: float) -> tuple[Array, Array]:
    pull = z * z / rows
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (centre - half) / (1 + pull), (centre + half) / (1 + pull)


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and as `share` of `rows` the proportion that is as certain as it is.

    With no `lowest` value, `share` is the value without its bias, and `rows` is 1 / its variance.
    """

    value: Array
    share: Array
    rows: Array
    lowest: float
    # F1 is 2J / (1 + J), where Jaccard's J is a plain proportion.
    through_jaccard: bool

    def to_share(self, value: Array) -> Array:
        share = np.clip((value - self.lowest) / (1 - self.lowest), 0, 1)
        return share / (2 - share) if self.through_jaccard else share

    def interval(self, z: float) -> tuple[Array, Array]:
        if np.isinf(self.lowest):
            half = z / np.sqrt(self.rows)
            return np.minimum(self.share - half, self.value), np.maximum(
                self.share + half, self.value
            )
        ends = wilson(self.share, self.rows, z)
        low, high = (
            self.lowest + (1 - self.lowest) * (2 * end / (1 + end) if self.through_jaccard else end)
            for end in ends
        )
        return np.clip(low, self.lowest, self.value), np.clip(high, self.value, 1)

    def take(self, units: Array) -> Estimate:
        """A unit of −1 is none."""
        value, share, rows = (
            np.append(array, np.nan)[units] for array in (self.value, self.share, self.rows)
        )
        return replace(self, value=value, share=share, rows=rows)


def estimate(statistic: Statistic, classifier: Classifier) -> Estimate:
    sample, metric = classifier.sample, statistic.metric
    curve = Curve(statistic, classifier)
    is_f = metric.is_bounded and metric.name[0] == "f" and metric.name[1].isdigit()
    is_plain = (metric.proportion or is_f) and statistic.kind not in ("macro", "weighted")
    through_jaccard = is_f and is_plain and (curve.per_class or sample.confusion.labels.multilabel)
    result = Estimate(curve.value, curve.value, curve.value, metric.lowest, through_jaccard)
    # Where no variance can be seen, as in a perfect score, the rows themselves are counted.
    counted = sample.by_group(sample.weight)[sample.row_group if curve.per_class else slice(None)]
    if statistic.kind == "ordinal":
        value, influence = ordinal_influence(statistic, sample)
        result, point, bias = replace(result, value=value), value, np.zeros(sample.groups)
        spread = widened(*sample.moments(influence))
    else:
        padding = 0 if is_plain else PADDING
        padded = Curve(statistic, classifier.padded(padding)) if padding else curve
        point, bias = padded.value, padded.bias
        spread = variance(padded.gradient, classifier, curve.per_class, padding)
    if not metric.is_bounded:
        return replace(result, share=result.value - bias, rows=1 / spread)
    if is_plain:
        trials = (
            Curve(
                replace(statistic, terms=METRICS["jaccard"].terms, fraction=lambda *both: both),
                classifier,
            )
            if is_f
            else curve
        )
        counted = np.minimum(
            counted,
            trials.fraction(classifier.outcomes)[1] ** 2 / trials.fraction(classifier.squares)[1],
        )
    share = result.to_share(point)
    slope = (2 / (2 - point) ** 2 if through_jaccard else 1) / (1 - metric.lowest)
    rows = share * (1 - share) / (spread * slope**2)
    rows = np.where((share * (1 - share) > 1e-14) & (spread > 1e-28), rows, counted)
    return replace(result, share=result.to_share(result.value - bias), rows=rows)


def ordinal_influence(statistic: Statistic, sample: Sample) -> tuple[Array, Array]:
    values, influence = ordinal_kappa(sample.confusion, statistic.name)
    return values.cast(pl.Float64).to_numpy(), influence.to_numpy() * sample.scale[
        sample.cell_group
    ]


def units_of(statistic: Statistic, confusion: Confusion, per_class: bool) -> Array:
    """The units of a statistic that are the rows of the classes table, or of the summary."""
    if statistic.kind != "class":
        return np.arange(confusion.groups.height)
    chosen = (
        selection("shown", confusion.labels)
        if per_class
        else selection("positive", confusion.labels)
    )
    return np.flatnonzero(confusion.rows.select(chosen).to_series().to_numpy())


@np.errstate(all="ignore")
def with_intervals(
    table: pl.DataFrame,
    counts: Counts,
    confusion: Confusion,
    statistics: Sequence[Statistic],
    confidence: float,
) -> pl.DataFrame:
    """A summary or classes table with `<metric>_low` and `<metric>_high` after each metric."""
    classifier = Sample(counts, confusion).whole
    columns = {column.name: [column] for column in table}
    for statistic in statistics:
        units = units_of(statistic, confusion, per_class="class" in table.columns)
        found = estimate(statistic, classifier).take(units)
        found = replace(found, value=table[statistic.name].to_numpy())
        for end, values in zip(("low", "high"), found.interval(z_of(confidence)), strict=True):
            columns[statistic.name].append(
                pl.Series(f"{statistic.name}_{end}", values, nan_to_null=True)
            )
    return pl.DataFrame([column for beside in columns.values() for column in beside])
