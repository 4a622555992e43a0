"""The SQL of the views and the macros, with every metric written from its one formula."""

import re
from collections.abc import Iterator, Sequence
from string import Template
from typing import Any

from batcheval.counting.counts import Counts
from batcheval.logs.values.predicate import identifier, literal
from batcheval.metrics.arithmetic import Sql, written
from batcheval.metrics.formulas import METRICS, MULTILABEL_ONLY, SCORE_METRICS, Outcomes, f_terms
from batcheval.metrics.own import formula_of
from batcheval.metrics.statistics import (
    AVERAGES,
    Own,
    Statistic,
    compared_names,
    default_names,
    find_among,
    for_classes,
    for_summary,
)
from batcheval.tables import COLUMN_MEANINGS, TABLES

_OUTCOMES = Outcomes(*map(Sql, Outcomes._fields))
_ROWS = {"covered": "is_covered", "positive": "is_positive", "extra": "class IS NULL"}


def queries(counts: Counts, slice_columns: Sequence[str] = ()) -> dict[str, str]:
    """Each view's, for counts of this kind. `slice_columns` are where a history keeps slices."""
    slices = zip(slice_columns, counts.slices, strict=False)
    whole = "" if counts.amount == "weight" else "::BIGINT"
    amounts = {"support": "(tp + fn)"} | {name: name for name in Outcomes._fields}
    by_class = [f"{amount}{whole} AS {name}" for name, amount in amounts.items()]
    by_class += [_of_class(item) for item in for_classes(None, counts.own_metrics)]
    by_group = ["any_value(class) FILTER (is_positive) AS positive"] * bool(counts.labels.positive)
    by_group += map(_of_group, for_summary(counts, None))
    words = dict(zip(("first", "second", "third"), compared_names(counts), strict=True)) | {
        "metrics": ", ".join(map(identifier, default_names(counts))),
        "whole": whole,
        "amount": counts.amount,
        "slices": "".join(f"{column} AS {identifier(name)}, " for column, name in slices),
        # A slice of that name takes the place of the run's time.
        "time": "" if "time" in map(str.lower, counts.slices) else ", time",
        "class_metrics": ",\n    ".join(by_class),
        "summary_metrics": ",\n    ".join(by_group),
    }
    return {name: Template(table.query).substitute(words) for name, table in TABLES.items()}


def _of_class(statistic: Statistic) -> str:
    above, below = statistic.terms(_OUTCOMES)
    return f"{written(above / below)} AS {identifier(statistic.name)}"


def _of_group(statistic: Statistic) -> str:
    """An aggregate over a group's outcomes."""
    rows = _ROWS.get(statistic.rows)
    terms = map(written, statistic.terms(_OUTCOMES))
    sums = (Sql(f"sum(if({rows}, {term}, 0))" if rows else f"sum({term})") for term in terms)
    above, below = statistic.fraction(*sums)
    value = written(above / below)
    value = value if statistic.otherwise is None else f"coalesce({value}, {statistic.otherwise})"
    return f"CASE WHEN max(total) > 0 THEN {value} END AS {identifier(statistic.name)}"


def macros(own: Own) -> Iterator[str]:
    # DOUBLE first: the product of four margins overflows any integer.
    *counts, beta = (Sql(f"{name}::DOUBLE") for name in (*Outcomes._fields, "beta"))
    outcomes = Outcomes(*counts)
    for metric in (*METRICS.values(), *map(formula_of, own)):
        if metric.name not in MULTILABEL_ONLY:
            yield from _macro(
                metric.name, metric.of_class(outcomes), metric.meaning, metric.is_bounded
            )
    meaning = "F-beta: recall is beta times as important as precision."
    yield from _macro("f_beta", f_terms(outcomes, beta), meaning, True)


def _macro(name: str, fraction: tuple[Any, Any], meaning: str, is_ours: bool) -> Iterator[str]:
    """Ours take only the counts that they need, and a user's own takes all four."""
    body = written(fraction[0] / fraction[1])
    used = (item for item in (*Outcomes._fields, "beta") if re.search(rf"\b{item}\b", body))
    arguments = ", ".join(used if is_ours else Outcomes._fields)
    yield f"CREATE OR REPLACE MACRO {identifier(name)}({arguments}) AS {body}"
    yield f"COMMENT ON MACRO {identifier(name)} IS {literal(meaning)}"


def describe(column: str, view: str, own: Own) -> str:
    meanings = COLUMN_MEANINGS | SCORE_METRICS
    if known := meanings.get((view, column)) or meanings.get(column):
        return known
    if metric := find_among(column, own):
        return f"{metric.meaning} Null where {metric.undefined}."
    if column.endswith("_lift"):
        return f"{column.removesuffix('_lift')}, minus the best dummy's."
    prefix, _, rest = column.partition("_")
    if prefix == "dummy":
        return f"The {rest} of a model that gives every row the prevalence as its score."
    averaged = find_among(rest, own)
    assert averaged, f"Say what the column {column} means, in tables.py."
    return f"{averaged.meaning} {AVERAGES[prefix]}"
