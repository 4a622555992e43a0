"""Check the arguments of the public methods, so that each one acts or is refused."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from batcheval.errors import InputError, option
from batcheval.metrics.statistics import Metrics, Own
from batcheval.options import OwnMetric, metric_list, number, parse, sql, switch, whole_or_zero

if TYPE_CHECKING:
    from batcheval.analysis.curves.thresholds import Goal

DEFAULT_POINTS = 200


def optional(name: str, value: object, kind: Callable[[Any], Any]) -> Any:
    return None if value is None else parse(name, value, kind)


def is_on(name: str, value: object) -> bool:
    return bool(parse(name, value, switch))


def metric_names(metrics: Metrics) -> tuple[str | OwnMetric, ...]:
    return optional("metrics", metrics, metric_list) or ()


def goal_of(
    maximize: object, subject_to: object, fp_cost: object, fn_cost: object, own: Own
) -> Goal:
    from batcheval.analysis.curves.thresholds import Goal

    return Goal(
        optional("maximize", maximize, _one_name),
        optional("subject_to", subject_to, sql),
        optional("fp_cost", fp_cost, number),
        optional("fn_cost", fn_cost, number),
        own,
    )


def most_points(points: int | None, goal: Goal) -> int | None:
    """None for all of them."""
    most = optional("points", points, whole_or_zero) or None
    if goal and most not in (None, DEFAULT_POINTS):
        raise InputError(
            f"{option('points')} does not apply to a goal, which searches every threshold."
            " Leave it out."
        )
    return most


def _one_name(value: object) -> str | OwnMetric:
    if len(found := metric_list(value)) != 1:
        raise ValueError("one metric")
    return found[0]
