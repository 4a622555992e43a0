"""Counts as NumPy arrays, and how one more row of each kind would move a metric.

Weights are scaled in each group so that they add up to its effective number of rows, which is
why multiplying them all by a constant changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array
from batcheval.columns import GROUP
from batcheval.counting.counts import Counts
from batcheval.errors import InputError, option
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.formulas import Outcomes
from batcheval.metrics.stages import memberships, selection
from batcheval.metrics.statistics import Statistic

_STEP = 1e-30


def refuse_reweighted(counts: Counts) -> None:
    if counts.reweighted:
        raise InputError(
            "Intervals and tests have no meaning after reweighting, which makes up no new rows."
            f" Leave out {option('prevalence')}."
        )


class Sample:
    """Arrays by cell, by row of the confusion, and by group."""

    def __init__(self, counts: Counts, confusion: Confusion) -> None:
        refuse_reweighted(counts)
        assert confusion.cells is not None
        self.confusion, self._cells = confusion, confusion.cells
        self.groups = confusion.groups.height
        self.cell_group = self._cells[GROUP].to_numpy().astype(np.intp)
        self.row_group = confusion.rows[GROUP].to_numpy().astype(np.intp)
        self.is_class = confusion.rows["class"].is_not_null().to_numpy()
        self.weight = self.square = self._cells["amount"].to_numpy()
        self.scale = np.ones(self.groups)
        if confusion.weighted:
            square = counts.cells.drop_nulls("y_true")["weight_squared"].to_numpy()
            self.scale = np.nan_to_num(self.by_group(square) / self.by_group(self.weight), nan=1.0)
            scale = self.scale[self.cell_group]
            self.weight, self.square = self.weight / scale, square / scale**2

    def by_group(self, values: Array) -> Array:
        return np.bincount(self.cell_group[: len(values)], values, self.groups)

    def moments(self, influence: Array) -> tuple[Array, Array]:
        """By group, the sums of its rows' influences to the second and the fourth power."""
        weighted = self.square * influence**2
        return self.by_group(weighted), self.by_group(weighted * influence**2)

    @cached_property
    def entries(self) -> list[tuple[str, Array, Array]]:
        """For tp, fp and fn: the cells that count so, and the row that each counts in."""
        width = len(self.confusion.labels.classes.categories) + 1

        def keys(frame: pl.DataFrame) -> Array:
            code = frame["class"].to_physical().cast(pl.Int64).fill_null(width - 1)
            return (frame[GROUP].cast(pl.Int64) * width + code).to_numpy()

        rows, cells = keys(self.confusion.rows), self._cells.drop("amount").with_row_index("cell")
        outcomes, parts = zip(*memberships(cells.lazy(), self.confusion.labels), strict=True)
        return [
            (outcome, frame["cell"].to_numpy().astype(np.intp), np.searchsorted(rows, keys(frame)))
            for outcome, frame in zip(outcomes, self.confusion.collect(*parts), strict=True)
        ]

    def outcomes(self, amounts: Array) -> Outcomes:
        sums = {name: np.zeros(len(self.row_group)) for name in Outcomes._fields[:3]}
        for outcome, cells, rows in self.entries:
            sums[outcome] += np.bincount(rows, amounts[cells], len(self.row_group))
        total = self.by_group(amounts)[self.row_group]
        tn = total - sum(sums.values())
        return Outcomes(**sums, tn=np.where(tn > total * 1e-13, tn, 0.0))

    @cached_property
    def whole(self) -> Classifier:
        return self.classifier(1.0, self.confusion.rows["own"].to_numpy())

    def classifier(self, share: Array | float, own: Array | None = None) -> Classifier:
        """The classifier that has this share of each cell."""
        outcomes = self.outcomes(self.weight * share)
        squares = self.outcomes(self.square * share) if self.confusion.weighted else outcomes
        if own is None:
            # A class is there even if all its rows weigh nothing.
            rows = (
                self.outcomes(np.ones(len(self.weight)) * share)
                if self.confusion.weighted
                else outcomes
            )
            own = rows.support + rows.fp > 0
        return Classifier(self, outcomes, squares, own)

    def influence(self, gradient: Outcomes) -> Array:
        """By cell. A row is a true negative of every class, except where it is something else."""
        result = np.bincount(self.row_group, gradient.tn, self.groups)[self.cell_group]
        for outcome, cells, rows in self.entries:
            result += np.bincount(
                cells, (getattr(gradient, outcome) - gradient.tn)[rows], len(result)
            )
        return result


@dataclass(frozen=True, eq=False)
class Classifier:
    sample: Sample
    outcomes: Outcomes
    squares: Outcomes
    own: Array
    # A dummy's outcomes are a function of the outcomes that hold its truth.
    view: Callable[[Outcomes], Outcomes] = lambda outcomes: outcomes

    def padding(self, amount: float) -> Outcomes:
        """Made-up rows of each outcome, for classes that the truth has."""
        outcomes = self.outcomes
        true = amount * (outcomes.support > 0)
        rest = true * self.sample.is_class
        return Outcomes(true, rest, true, rest)

    def padded(self, amount: float) -> Classifier:
        if not amount:
            return self
        extra = self.padding(amount)
        return replace(self, outcomes=add(self.outcomes, extra), squares=add(self.squares, extra))


def add(first: Outcomes, second: Outcomes, factor: float = 1) -> Outcomes:
    return Outcomes(*(one + factor * other for one, other in zip(first, second, strict=True)))


class Curve:
    """A statistic as a function of a classifier's outcomes.

    Its units are the confusion's rows for a metric of one class, and the groups otherwise.
    """

    def __init__(self, statistic: Statistic, classifier: Classifier) -> None:
        self.statistic, self._classifier = statistic, classifier
        sample = classifier.sample
        self.per_class = statistic.kind == "class"
        rows = sample.confusion.rows.with_columns(own=pl.Series(classifier.own))
        chosen = selection("every" if self.per_class else statistic.rows, sample.confusion.labels)
        self.mask = rows.select(chosen).to_series().to_numpy()
        self.unit = np.arange(rows.height) if self.per_class else sample.row_group
        self.units = rows.height if self.per_class else sample.groups

    def total(self, values: Any) -> Array:
        values = np.where(self.mask, values, 0.0)
        return values if self.per_class else np.bincount(self.unit, values, self.units)

    def _terms(self, outcomes: Outcomes) -> tuple[Any, ...]:
        outcomes, sample = self._classifier.view(outcomes), self._classifier.sample
        # A user's own metric may depend on the weights' scale, as a total cost does.
        if not self.statistic.metric.is_bounded:
            outcomes = Outcomes(*(own * sample.scale[sample.row_group] for own in outcomes))
        return self.statistic.terms(outcomes)

    def fraction(self, outcomes: Outcomes) -> tuple[Array, Array]:
        return self.statistic.fraction(*map(self.total, self._terms(outcomes)))

    @cached_property
    def value(self) -> Array:
        """NaN where undefined."""
        outcomes = self._classifier.outcomes
        numerator, denominator = self.fraction(outcomes)
        otherwise = np.nan if self.statistic.otherwise is None else self.statistic.otherwise
        value = np.where(denominator != 0, numerator / denominator, otherwise)
        is_scored = (
            outcomes.total if self.per_class else np.bincount(self.unit, outcomes.total, self.units)
        )
        return np.where(is_scored > 0, value, np.nan)

    @cached_property
    def _slopes(self) -> list[Array]:
        """Of the value by each sum of terms. A tiny imaginary step gives a derivative exactly."""
        sums = list(map(self.total, self._terms(self._classifier.outcomes)))
        slopes = []
        for place, total in enumerate(sums):
            numerator, denominator = self.statistic.fraction(
                *sums[:place], total + _STEP * 1j, *sums[place + 1 :]
            )
            slopes.append((np.imag(numerator / denominator) / _STEP)[self.unit] * self.mask)
        return slopes

    def _derivative(self, name: str, shift: Array | float = 0) -> Array:
        outcomes = self._classifier.outcomes
        terms = self._terms(
            outcomes._replace(**{name: getattr(outcomes, name) + shift + _STEP * 1j})
        )
        slope = sum(
            np.imag(term) / _STEP * slope for term, slope in zip(terms, self._slopes, strict=True)
        )
        return np.nan_to_num(np.asarray(slope), posinf=0, neginf=0)

    @cached_property
    def gradient(self) -> Outcomes:
        return Outcomes(*map(self._derivative, Outcomes._fields))

    @cached_property
    def bias(self) -> Array:
        """Each class's F1 is a little too low, and over 1,000 classes that outweighs the noise."""
        if self.statistic.kind not in ("macro", "weighted"):
            return np.zeros(self.units)
        bias = np.zeros(len(self.unit))
        classifier = self._classifier
        for name, count, square in zip(
            Outcomes._fields, classifier.outcomes, classifier.squares, strict=True
        ):
            step = count * 1e-4
            bend = (self._derivative(name, step) - getattr(self.gradient, name)) / step
            bias += np.where(count > 0, square * bend / 2, 0)
        return self.total(bias)


def variance(gradient: Outcomes, classifier: Classifier, per_class: bool, padding: float) -> Array:
    """By the delta method, counting `padding` made-up rows of each outcome of each class."""
    sample, extra = classifier.sample, classifier.padding(padding)
    if per_class:
        kinds = list(zip(add(classifier.squares, extra), gradient, strict=True))
        second, fourth = (
            np.sum([rows * slope**power for rows, slope in kinds], 0) for power in (2, 4)
        )
    else:
        second, fourth = sample.moments(sample.influence(gradient))
        second = second + padding_variance(gradient, extra, sample)
    return widened(second, fourth) if padding else np.asarray(second)


def widened(second: Array, fourth: Array) -> Array:
    """A variance that rests on a few rows is itself unsure.

    This allows for it, as Student's t does.
    """
    return np.where(second > 0, second + 1.5 * np.minimum(fourth / second, second), 0)


def padding_variance(gradient: Outcomes, extra: Outcomes, sample: Sample) -> Array:
    base = np.bincount(sample.row_group, gradient.tn, sample.groups)[sample.row_group]
    hit, false_alarm, miss = (slope - gradient.tn for slope in gradient[:3])
    if sample.confusion.labels.multilabel:
        errors = extra.fn * (base + miss) ** 2 + extra.fp * (base + false_alarm) ** 2
    else:
        errors = (
            extra.fn * (base + miss + false_alarm) ** 2
        )  # One class's miss is another's false alarm.
    return np.bincount(sample.row_group, extra.tp * (base + hit) ** 2 + errors, sample.groups)
