"""Every metric, defined once.

A formula is plain arithmetic, so it runs on Polars expressions, NumPy arrays and SQL alike. It
takes terms from each class's four counts, and makes a fraction of their sums over classes. A
metric is undefined where the denominator is 0.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

# Too small to change any count that it is added to. It turns 0/0 into 0 without a branch.
TINY = 1e-150


class Outcomes(NamedTuple):
    """One class against the rest."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    @property
    def support(self) -> Any:
        return self.tp + self.fn

    @property
    def predicted(self) -> Any:
        return self.tp + self.fp

    @property
    def total(self) -> Any:
        return self.tp + self.fp + self.fn + self.tn


Fraction = tuple[Any, Any]


def _as_they_are(numerator: Any, denominator: Any) -> Fraction:
    return numerator, denominator


@dataclass(frozen=True)
class Formula:
    name: str
    meaning: str
    undefined: str
    terms: Callable[[Outcomes], tuple[Any, ...]]
    fraction: Callable[..., Fraction] = _as_they_are
    higher_is_better: bool = True
    # The highest is 1. Of users' own metrics, neither end is known.
    lowest: float = 0
    # Whether it judges all classes at once. For one class, it then judges the 2×2 table.
    overall: bool = False
    # Whether it is a count of successes over a count of trials.
    proportion: bool = True

    @property
    def is_bounded(self) -> bool:
        return self.lowest > -math.inf

    @property
    def highest(self) -> float:
        return 1 if self.is_bounded else math.inf

    def of_class(self, outcomes: Outcomes) -> Fraction:
        terms = self.terms(outcomes)
        if self.overall:
            rest = self.terms(Outcomes(*reversed(outcomes)))
            terms = tuple(own + other for own, other in zip(terms, rest, strict=True))
        return self.fraction(*terms)


def f_terms(c: Outcomes, beta: Any) -> Fraction:
    hits = c.tp * (beta * beta + 1)
    return hits, hits + c.fn * (beta * beta) + c.fp


def f_beta(beta: float) -> Formula:
    balance = "" if beta == 1 else f", with recall {beta:g} times as important"
    return Formula(
        f"f{beta:g}",
        f"The harmonic mean of precision and recall{balance}.",
        "the class is neither true nor predicted",
        lambda c: f_terms(c, beta),
        proportion=False,
    )


def _covariance(c: Outcomes) -> Any:
    # Equal to tp × total − support × predicted, which loses digits on rare classes.
    return c.tp * c.tn - c.fp * c.fn


_ALL = (
    Formula(
        "precision",
        "Of the rows predicted as the class, the share that are it.",
        "the class is never predicted",
        lambda c: (c.tp, c.predicted),
    ),
    Formula(
        "recall",
        "Of the rows that are the class, the share found.",
        "the class is never true",
        lambda c: (c.tp, c.support),
    ),
    f_beta(1),
    Formula(
        "specificity",
        "Of the rows that are not the class, the share not predicted as it.",
        "every row is the class",
        lambda c: (c.tn, c.tn + c.fp),
    ),
    Formula(
        "npv",
        "Of the rows not predicted as the class, the share that are not it.",
        "every row is predicted as the class",
        lambda c: (c.tn, c.tn + c.fn),
    ),
    Formula(
        "fpr",
        "Of the rows that are not the class, the share predicted as it.",
        "every row is the class",
        lambda c: (c.fp, c.fp + c.tn),
        higher_is_better=False,
    ),
    Formula(
        "fnr",
        "Of the rows that are the class, the share missed.",
        "the class is never true",
        lambda c: (c.fn, c.support),
        higher_is_better=False,
    ),
    Formula(
        "jaccard",
        "Of the rows that are the class or are predicted as it, the share that are both.",
        "the class is neither true nor predicted",
        lambda c: (c.tp, c.support + c.fp),
    ),
    Formula(
        "accuracy",
        "The share of rows predicted right.",
        "no row is labelled",
        lambda c: (c.tp, c.support),
        overall=True,
    ),
    Formula(
        "balanced_accuracy",
        "The mean recall of the true classes.",
        "no row is labelled",
        lambda c: (c.tp / (c.support + TINY), c.support / (c.support + TINY)),
        overall=True,
        proportion=False,
    ),
    Formula(
        "mcc",
        "Matthews' correlation of predictions and truth: 1 is perfect, 0 is chance.",
        "the truth has one class",
        lambda c: (_covariance(c), c.support * (c.fp + c.tn), c.predicted * (c.fn + c.tn)),
        lambda covariance, true, predicted: (covariance, (true * (predicted + TINY)) ** 0.5),
        lowest=-1,
        overall=True,
        proportion=False,
    ),
    Formula(
        "kappa",
        "Cohen's kappa: how far accuracy gets from chance (0) to perfect (1).",
        "truth and predictions are all one class",
        lambda c: (_covariance(c), c.support * (c.fn + c.tn)),
        lowest=-1,
        overall=True,
        proportion=False,
    ),
    Formula(
        "subset_accuracy",
        "Multilabel: the share of rows with exactly the right labels.",
        "no row is labelled",
        lambda c: (c.tp, c.support),
    ),
    Formula(
        "hamming_loss",
        "Multilabel: the share of yes-or-no answers that are wrong.",
        "no row is labelled",
        lambda c: (c.fp + c.fn, c.total),
        higher_is_better=False,
    ),
)
METRICS = {metric.name: metric for metric in _ALL}
# For ordered classes. They need the distance between classes, so metrics.ordinal computes them.
ORDINAL = {
    f"{name}_kappa": replace(
        METRICS["kappa"],
        name=f"{name}_kappa",
        meaning=f"Kappa for ordered classes, where a miss costs {cost}.",
        undefined="truth and predictions are all one class, or a row is unanswered",
    )
    for name, cost in (("linear", "its distance"), ("quadratic", "the square of its distance"))
}
# Of scores rather than counts; analysis.auc computes them.
SCORE_METRICS = {
    "roc_auc": "The chance that a random row of the class outscores a random other row.",
    "average_precision": "The mean precision at the score of each row of the class.",
    "log_loss": "The mean of −ln(the probability given to what was true). Lower is better.",
    "brier": "The mean squared gap between the probability and what was true. Lower is better.",
}
MULTILABEL_ONLY = ("subset_accuracy", "hamming_loss")


def find(name: str) -> Formula | None:
    if name not in METRICS and re.fullmatch(r"f\d{1,4}(\.\d{1,4})?", name) and float(name[1:]):
        return f_beta(float(name[1:]))
    return METRICS.get(name)
