"""The difference between two classifiers on one metric: its interval and its p-value."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from batcheval.analysis import baselines
from batcheval.analysis.inference.intervals import PADDING, Estimate, ordinal_influence
from batcheval.analysis.inference.sample import (
    Classifier,
    Curve,
    Sample,
    add,
    variance,
)
from batcheval.arrays.tally import Array
from batcheval.counting.counts import Counts
from batcheval.lazy import special
from batcheval.metrics.confusion import Confusion, confusion
from batcheval.metrics.formulas import Outcomes
from batcheval.metrics.statistics import Statistic


class Difference(NamedTuple):
    """By unit. NaN where undefined."""

    value: Array
    baseline_value: Array
    delta_low: Array
    delta_high: Array
    p_value: Array


def _normal_test(delta: Array, spread: Array) -> Array:
    return np.where(np.abs(delta) < 1e-14, 1.0, 2 * special.ndtr(-np.abs(delta) / np.sqrt(spread)))


def mcnemar(wins: Array, losses: Array) -> Array:
    """The exact test on the rows that only one of two models gets right."""
    fewer, more = np.minimum(wins, losses), np.maximum(wins, losses)
    return np.where(more > fewer, np.minimum(2 * special.betainc(more, fewer + 1, 0.5), 1), 1.0)


def _is_accuracy(statistic: Statistic, sample: Sample) -> bool:
    is_overall = statistic.kind == "overall" and statistic.name in ("accuracy", "subset_accuracy")
    return is_overall and not sample.confusion.weighted


def _around(
    values: tuple[Array, Array],
    bias: Array | float,
    spread: Array,
    p_value: Array,
    z: float,
    lowest: float,
) -> Difference:
    delta, half = values[0] - values[1], z * np.sqrt(spread)
    low = np.clip(delta - bias - half, lowest - 1, delta)
    high = np.clip(delta - bias + half, delta, 1 - lowest)
    return Difference(*values, low, high, np.where(np.isnan(delta), np.nan, p_value))


def standard_score(first: Estimate, second: Estimate) -> Array:
    """The two-proportion test, on the proportions that stand for two independent estimates."""
    both = (first.share * first.rows + second.share * second.rows) / (first.rows + second.rows)
    spread = both * (1 - both) * (1 / first.rows + 1 / second.rows)
    if np.isinf(first.lowest):
        spread = 1 / first.rows + 1 / second.rows
    return np.where(
        first.share == second.share, 0.0, (first.share - second.share) / np.sqrt(spread)
    )


def unpaired(first: Estimate, second: Estimate, z: float) -> Difference:
    """Newcombe's interval, from the two classifiers' own."""
    (low, high), (other_low, other_high) = first.interval(z), second.interval(z)
    delta = first.value - second.value
    return Difference(
        first.value,
        second.value,
        delta - np.hypot(first.value - low, other_high - second.value),
        delta + np.hypot(high - first.value, second.value - other_low),
        np.where(np.isnan(delta), np.nan, _normal_test(standard_score(first, second), np.ones(1))),
    )


class AgainstDummy:
    """A dummy is a function of the truth, so it is paired with the model on the same rows."""

    def __init__(self, counts: Counts, sample: Sample, dummy: str) -> None:
        rows = baselines.dummy_rows(counts, sample.confusion, dummy)
        self._rate = rate = rows["rate"].to_numpy()
        self._is_certain = dummy in ("most_frequent", "always_positive")

        def view(truth: Outcomes) -> Outcomes:
            follows = (dummy == "stratified") & sample.is_class
            return baselines.expected(truth, np.where(follows, baselines.prevalence(truth), rate))

        self._model = sample.whole
        self._dummy = replace(sample.whole, own=rows["own"].to_numpy(), view=view)

    def difference(self, statistic: Statistic, z: float) -> Difference:
        model, sample = self._model, self._model.sample
        values = [Curve(statistic, side).value for side in (model, self._dummy)]
        own, theirs = (Curve(statistic, side.padded(PADDING)) for side in (model, self._dummy))
        spread = variance(add(own.gradient, theirs.gradient, -1), model, own.per_class, PADDING)
        if statistic.kind == "ordinal":
            values[0], influence = ordinal_influence(statistic, sample)
            spread = (
                sample.by_group(sample.square * influence**2)
                + sample.by_group(sample.weight) ** -2.0
            )
        bias, delta = own.bias - theirs.bias, values[0] - values[1]
        # A few rows can all fall one way by chance, and then their spread looks like none.
        rows = model.outcomes.support if own.per_class else _thinnest(statistic, model, own)
        p_value = _normal_test(_unbiased(delta, bias), spread + delta**2 / np.maximum(rows, 1))
        if _is_accuracy(statistic, sample) and self._is_certain:
            rate = self._rate.round()
            p_value = (
                mcnemar(
                    own.total(model.outcomes.tp * (1 - rate)), own.total(model.outcomes.fn * rate)
                )
                if not sample.confusion.labels.multilabel
                else p_value
            )
        return _around((values[0], values[1]), bias, spread, p_value, z, statistic.metric.lowest)


def _thinnest(statistic: Statistic, model: Classifier, curve: Curve) -> Array:
    """The rows that a metric rests on: all of them, or fewer where each class counts alike."""
    support = model.outcomes.support
    if statistic.kind in ("micro", "weighted") or (
        statistic.kind == "overall" and statistic.metric.proportion
    ):
        return curve.total(support)
    return curve.total(support > 0) ** 2 / curve.total(np.where(support > 0, 1 / support, 0))


def _unbiased(delta: Array, bias: Array) -> Array:
    """Correcting for bias may shrink a difference, but never makes one."""
    return np.clip(delta - bias, np.minimum(delta, 0), np.maximum(delta, 0))


class Paired:
    """Two models on the examples that they share. `joint` has the cells, with y_baseline."""

    def __init__(self, joint: Counts) -> None:
        cells = joint.cells
        self._sides = [
            replace(joint, cells=cells),
            replace(joint, cells=cells.with_columns(y_pred="y_baseline")),
        ]
        # Each cell twice, once as either model predicts it, gives both one set of class rows.
        places = pl.int_range(2 * cells.height, eager=True)
        both = pl.concat(side.cells for side in self._sides)[
            places // 2 + places % 2 * cells.height
        ]
        doubled = replace(joint, cells=both)
        self.confusion: Confusion = confusion(doubled)
        self._sample = sample = Sample(doubled, self.confusion)
        is_first = np.tile([1.0, 0.0], cells.height)
        self._models = sample.classifier(is_first), sample.classifier(1 - is_first)
        self._blend = sample.classifier(0.5)
        self._group, self._square = sample.cell_group[::2], sample.square[::2]
        is_right = (both["y_true"].eq_missing(both["y_pred"])).to_numpy()
        self._wins, self._losses = (
            self._by_group(sample.weight[::2] * (one > other))
            for one, other in ((is_right[::2], is_right[1::2]), (is_right[1::2], is_right[::2]))
        )

    def _by_group(self, values: Array) -> Array:
        return np.bincount(self._group, values, self._sample.groups)

    def difference(self, statistic: Statistic, z: float) -> Difference:
        if statistic.kind == "ordinal":
            return self._ordinal(statistic, z)
        first, second = (Curve(statistic, model) for model in self._models)
        # Padding would add hits on which the models agree to a plain proportion, and shrink it.
        padding = (
            0
            if statistic.metric.proportion and statistic.kind not in ("macro", "weighted")
            else PADDING
        )
        own, theirs, blend = (
            Curve(statistic, model.padded(padding)) for model in (*self._models, self._blend)
        )
        spread = self._variance(own.gradient, theirs.gradient, own.per_class)
        # The test takes the variance that the difference would have if the models were alike.
        if_alike = self._variance(blend.gradient, blend.gradient, own.per_class)
        jumps = self._jumps(first, second)
        bias = own.bias - theirs.bias
        p_value = _normal_test(
            _unbiased(first.value - second.value, bias), np.maximum(spread, if_alike) + jumps
        )
        if _is_accuracy(statistic, self._sample):
            p_value = mcnemar(self._wins, self._losses)
        spread = spread + jumps + self._one_disagreement(blend)
        return _around(
            (first.value, second.value), bias, spread, p_value, z, statistic.metric.lowest
        )

    def _variance(self, first: Outcomes, second: Outcomes, per_class: bool) -> Array:
        if not per_class:
            gap = self._sample.influence(first)[::2] - self._sample.influence(second)[1::2]
            return self._by_group(self._square * gap**2)
        one, other = (model.squares for model in self._models)
        spread = np.zeros(len(self._sample.row_group))
        for yes, no in (("tp", "fn"), ("fp", "tn")):
            both = self._both(yes)
            only_first, only_second = getattr(one, yes) - both, getattr(other, yes) - both
            kinds = {
                (yes, yes): both,
                (yes, no): only_first,
                (no, yes): only_second,
                (no, no): getattr(one, no) - only_second,
            }
            for (own, theirs), square in kinds.items():
                spread += (
                    np.maximum(square, 0) * (getattr(first, own) - getattr(second, theirs)) ** 2
                )
        return spread

    def _both(self, outcome: str) -> Array:
        """The squared weight, for each class, of the rows that both models count so."""
        size = len(self._sample.row_group)
        entries = [
            cells // 2 * size + rows
            for name, cells, rows in self._sample.entries
            if name == outcome
        ]
        keys = np.sort(np.concatenate(entries))
        shared: Array = keys[1:][keys[1:] == keys[:-1]]
        cells, rows = shared // size, shared % size
        return np.bincount(rows, self._square[cells], size)

    def _jumps(self, first: Curve, second: Curve) -> Array | float:
        """One stray prediction can add a class to an average, which no slope foresees."""
        if first.statistic.kind != "macro":
            return 0.0
        differing = np.bincount(first.unit, first.mask != second.mask, first.units)
        step = np.maximum(np.abs(first.value), np.abs(second.value)) / np.maximum(
            first.total(1.0), second.total(1.0)
        )
        return (differing * step) ** 2

    def _one_disagreement(self, blend: Curve) -> Array:
        """Added to the variance, so that an interval has width even if the models never differ."""
        slopes = blend.gradient
        flips = (slopes.tp - slopes.fn) ** 2 + (slopes.fp - slopes.tn) ** 2
        if blend.per_class:
            return flips
        is_true = self._blend.outcomes.support > 0
        return blend.total(flips * is_true) / np.maximum(blend.total(is_true), 1)

    def _ordinal(self, statistic: Statistic, z: float) -> Difference:
        (first, own), (second, theirs) = (
            ordinal_influence(statistic, Sample(side, confusion(side))) for side in self._sides
        )
        rows = self._by_group(self._sample.weight[::2])
        spread = self._by_group(self._square * (own - theirs) ** 2) + rows**-2.0
        p_value = _normal_test(first - second, spread + (first - second) ** 2 / rows)
        return _around((first, second), 0, spread, p_value, z, -1)
