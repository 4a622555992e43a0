"""Users' own metrics. Each is kept as the text of its formula, so that a history can store it."""

import ast
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from batcheval.errors import InputError, quote, reason
from batcheval.metrics.arithmetic import Text, calculate, written
from batcheval.metrics.formulas import (
    ORDINAL,
    SCORE_METRICS,
    TINY,
    Formula,
    Fraction,
    Outcomes,
    find,
)
from batcheval.options import OwnMetric
from batcheval.tables import COLUMN_MEANINGS

_NAMES = (*Outcomes._fields, "support", "predicted", "total")
_PLAIN = "numbers, brackets, + - * / and ** for a power"
_TAKEN = re.compile(
    r"(macro|weighted|micro|dummy)_.*|.*_(low|high|lift)|f_beta|place|line|own|total"
)
# A classifier, and the same with one miss or one false alarm put right.
_SOME = Outcomes(60.0, 90.0, 40.0, 810.0)
_BETTER = (Outcomes(61.0, 90.0, 39.0, 810.0), Outcomes(60.0, 89.0, 40.0, 811.0))


class Metric(OwnMetric):
    """A metric of your own, which goes wherever a metric's name does.

    `formula` takes one class's `tp`, `fp`, `fn` and `tn` (and `support`, `predicted` and `total`)
    and gives a numerator and a denominator, in plain arithmetic. It may also be text, such as
    "(fp + 20 * fn) / total". Unless it is given, `higher_is_better` follows from the formula.
    """

    def __new__(
        cls,
        name: str,
        formula: Callable[[Outcomes], Any] | str,
        higher_is_better: bool | None = None,
    ) -> Metric:
        if not isinstance(name, str) or not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise InputError(f"A metric's name is in lower case, as in my_cost, not {quote(name)}.")
        known = (*ORDINAL, *SCORE_METRICS, *COLUMN_MEANINGS)
        if find(name) or name in known or _TAKEN.fullmatch(name):
            raise InputError(f"The tables already use the name {quote(name)}. Choose another.")
        if higher_is_better not in (None, True, False):
            raise InputError(f"higher_is_better is true or false, not {quote(higher_is_better)}.")
        text = formula if isinstance(formula, str) else _as_text(name, formula)
        rises = _rises(name, text)
        if higher_is_better is None and rises is None:
            raise InputError(f"It is unclear whether more {name} is better. Set higher_is_better.")
        return super().__new__(
            cls, name, text, bool(rises if higher_is_better is None else higher_is_better)
        )


def _as_text(name: str, function: Callable[[Outcomes], Any]) -> str:
    try:
        result = function(Outcomes(*map(Text, Outcomes._fields)))
        if isinstance(result, Text):
            return result.text
        numerator, denominator = map(written, result)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The function of {name} must give a numerator and a denominator, from"
            f" {', '.join(_NAMES)}, {_PLAIN} ({reason(error)})."
        ) from None
    return f"{numerator} / {denominator}"


def _terms(text: str) -> Callable[[Outcomes], Fraction]:
    match ast.parse(text.strip(), mode="eval").body:
        case ast.BinOp(left=above, op=ast.Div(), right=below):
            sides = above, below
        case whole:
            sides = whole, ast.Constant(1)

    def terms(c: Outcomes) -> Fraction:
        names = {name: getattr(c, name) for name in _NAMES}
        # A constant becomes a column too. What is divided by 0 becomes 0, as averages expect.
        above, below = (calculate(side, names) + 0 * c.tp for side in sides)
        return above * (below / (below + TINY)), below

    return terms


def _rises(name: str, text: str) -> bool | None:
    """Whether it rises with fewer errors. None if that depends on the kind of error."""
    try:
        terms = _terms(text)
        before, *after = (a / b for a, b in map(terms, (_SOME, *_BETTER)))
        signs = {value > before for value in after if not math.isclose(value, before)}
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else reason(error)
        raise InputError(
            f"Cannot use the formula of {name}, {quote(text)}: {cause.rstrip('?')}. It may have"
            f" {', '.join(_NAMES)}, {_PLAIN}."
        ) from None
    return signs.pop() if len(signs) == 1 else None


@lru_cache(maxsize=256)
def formula_of(metric: OwnMetric) -> Formula:
    return Formula(
        metric.name,
        f"{metric.formula}. {'Higher' if metric.higher_is_better else 'Lower'} is better.",
        "its denominator is 0",
        _terms(metric.formula),
        higher_is_better=metric.higher_is_better,
        lowest=-math.inf,
        proportion=False,
    )
