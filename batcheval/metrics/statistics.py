"""What a metric's name means in a table: which classes it sums over, and how they are averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from batcheval.counting.counts import Counts
from batcheval.errors import InputError, listing, option, quote, suggestion
from batcheval.metrics.formulas import (
    METRICS,
    MULTILABEL_ONLY,
    ORDINAL,
    TINY,
    Formula,
    Fraction,
    Outcomes,
    find,
)
from batcheval.metrics.own import formula_of
from batcheval.options import OwnMetric, metric_list

type Metrics = Sequence[str | OwnMetric] | str | OwnMetric | None
type Own = tuple[OwnMetric, ...]

AVERAGES = {
    "macro": "Every class counts alike.",
    "weighted": "Each class counts by its support.",
    "micro": "From the counts of all classes, added up.",
}
CLASS_METRICS = ("precision", "recall", "f1", "mcc")
_AVERAGED = tuple(f"{kind}_{name}" for kind in AVERAGES for name in CLASS_METRICS[:3])


@dataclass(frozen=True, eq=False)
class Statistic:
    """A metric as a column of the summary."""

    name: str
    metric: Formula
    # The rows of a confusion that it sums over: `every`, `covered`, `positive` or `extra`.
    rows: str
    terms: Callable[[Outcomes], tuple[Any, ...]]
    fraction: Callable[..., Fraction]
    # `macro`, `weighted`, `micro`, `class` for one class alone, `overall` or `ordinal`.
    kind: str
    # What it is where the denominator is 0 although rows were scored.
    otherwise: float | None = None

    @property
    def meaning(self) -> str:
        return f"{self.metric.meaning} {AVERAGES.get(self.kind, '')}".strip()


def default_names(counts: Counts) -> tuple[str, ...]:
    labels = counts.labels
    overall = (
        MULTILABEL_ONLY if labels.multilabel else ("accuracy", "balanced_accuracy", "mcc", "kappa")
    )
    of_positive = CLASS_METRICS[:3] if labels.positive is not None else ()
    return (*overall, *of_positive, *_AVERAGED, *own_names(counts))


def own_names(counts: Counts) -> tuple[str, ...]:
    """The user's own metrics: of the positive class, or else averaged."""
    prefix = "macro_" if counts.labels.positive is None else ""
    return tuple(prefix + metric.name for metric in counts.own_metrics)


def headline_names(counts: Counts) -> tuple[str, ...]:
    """The few metrics to show first. Models are ranked by the first."""
    own = own_names(counts)
    if counts.labels.multilabel:
        return ("macro_f1", "micro_f1", *own, *MULTILABEL_ONLY)
    if counts.labels.positive is None:
        return ("mcc", "macro_f1", "balanced_accuracy", *own, "accuracy")
    return ("mcc", "f1", "precision", "recall", *own, "accuracy")


def compared_names(counts: Counts) -> tuple[str, ...]:
    """The ranking metric, an F1 and an accuracy."""
    names = headline_names(counts)
    return (*names[:2], "subset_accuracy" if counts.labels.multilabel else "accuracy")


def for_summary(counts: Counts, metrics: Metrics) -> tuple[Statistic, ...]:
    labels, (names, own) = counts.labels, _named(metrics, counts.own_metrics)
    found = tuple(
        _statistic(name, labels.multilabel, counts.zero_division, own)
        for name in names or default_names(counts)
    )
    for statistic in found:
        if statistic.rows == "positive" and labels.positive is None:
            raise InputError(
                f"{statistic.name} needs a positive class. Name one with {option('positive')}"
                f" ({listing(labels.classes.categories, 8)}), or ask for macro_{statistic.name}."
            )
    return found


def for_classes(metrics: Metrics, own_metrics: Own = ()) -> tuple[Statistic, ...]:
    names, own = _named(metrics, own_metrics)
    return tuple(
        _of_class(name, own) for name in names or (*CLASS_METRICS, *(it.name for it in own))
    )


def _named(metrics: Metrics, own: Own) -> tuple[tuple[str, ...], Own]:
    """Each name once; and the user's own metrics, with any that are among these."""
    given = metric_list(metrics) if metrics else ()
    names = dict.fromkeys(item if isinstance(item, str) else item.name for item in given)
    return tuple(names), (*(item for item in given if isinstance(item, OwnMetric)), *own)


def find_among(name: str, own: Own) -> Formula | None:
    return find(name) or next((formula_of(item) for item in own if item.name == name), None)


@lru_cache(maxsize=256)
def _of_class(name: str, own: Own) -> Statistic:
    metric = find_among(name, own)
    if metric is None or name in MULTILABEL_ONLY:
        choices = [name for name in METRICS if name not in MULTILABEL_ONLY]
        choices += [item.name for item in own]
        raise InputError(
            f"A class has no metric {quote(name)}.{suggestion(name, choices)}"
            f" {option('metrics')} takes {listing(choices)}, or any F-beta such as f2."
        )
    return Statistic(name, metric, "positive", metric.of_class, lambda *both: both, "class")


@lru_cache(maxsize=256)
def _statistic(name: str, multilabel: bool, zero_division: str, own: Own) -> Statistic:
    kind, _, rest = name.partition("_")
    if kind in AVERAGES and (metric := find_among(rest, own)) and rest not in MULTILABEL_ONLY:
        return _average(name, kind, metric, zero_division)
    if name in ORDINAL and not multilabel:
        return replace(
            _statistic("kappa", False, "0", ()), name=name, metric=ORDINAL[name], kind="ordinal"
        )
    if (metric := find_among(name, own) or ORDINAL.get(name)) is None:
        known = [*(item.name for item in own), *METRICS]
        raise InputError(
            f"There is no metric {quote(name)}.{suggestion(name, [*known, *_AVERAGED])}"
            f" {option('metrics')} takes {listing([*known, *ORDINAL])}, or any F-beta such as f2;"
            " also with macro_, weighted_ or micro_ in front."
        )
    if metric.overall and multilabel:
        raise InputError(
            f"{name} has no meaning where a row can have several labels."
            " Ask for macro_f1, macro_mcc, subset_accuracy or hamming_loss."
        )
    if name in MULTILABEL_ONLY and not multilabel:
        raise InputError(f"{name} is for multilabel logs. Ask for accuracy.")
    if not metric.overall and name not in MULTILABEL_ONLY:
        return _of_class(name, own)
    rows = {"subset_accuracy": "extra", "hamming_loss": "covered"}.get(name, "every")
    return Statistic(name, metric, rows, metric.terms, metric.fraction, "overall")


def _average(name: str, kind: str, metric: Formula, zero_division: str) -> Statistic:
    # An undefined class counts as the worst value (or with zero_division=1, the best). Where
    # neither is known, it is skipped.
    is_one = (zero_division == "1") == metric.higher_is_better
    otherwise = None if zero_division == "skip" or not metric.is_bounded else float(is_one)
    average = Statistic(name, metric, "covered", tuple, lambda *both: both, kind, otherwise)
    if kind == "micro":
        return replace(average, fraction=lambda *sums: metric.of_class(Outcomes(*sums)))

    def terms(outcomes: Outcomes) -> Fraction:
        numerator, denominator = metric.of_class(outcomes)
        if otherwise is None:
            value, counted = numerator / (denominator + TINY), denominator / (denominator + TINY)
        else:
            value, counted = (
                (numerator + TINY if otherwise else numerator) / (denominator + TINY),
                1.0,
            )
        return (
            (value, counted)
            if kind == "macro"
            else (value * outcomes.support, counted * outcomes.support)
        )

    return replace(average, terms=terms)
