"""Formulas as text: read from a config file, and written as SQL or for a history to keep."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


def calculate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Numbers, these names and the operators. Raises ValueError for all else, which never runs."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](calculate(operand, names))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](calculate(left, names), calculate(right, names))
    raise ValueError(f"{ast.unparse(node)} is not allowed")


def _binary(sign: str, is_reflected: bool = False) -> Callable[[Text, Any], Text]:
    def apply(self: Text, other: Any) -> Text:
        sides = self.text, written(other)
        return type(self).join(sign, *(sides[::-1] if is_reflected else sides))

    return apply


@dataclass(frozen=True, eq=False)
class Text:
    """Stands for a number in a formula, and writes down what is done with it."""

    text: str

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __pow__, __rpow__ = _binary("**"), _binary("**", True)

    @classmethod
    def join(cls, sign: str, left: str, right: str) -> Text:
        return cls(f"({left} {sign} {right})")

    def __neg__(self) -> Text:
        return 0 - self

    def __bool__(self) -> NoReturn:
        raise TypeError("a formula cannot branch")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a formula cannot compare")


class Sql(Text):
    @classmethod
    def join(cls, sign: str, left: str, right: str) -> Text:
        # DuckDB's 0/0 is NaN, which is greater than any number.
        return super().join(sign, left, f"nullif({right}, 0)" if sign == "/" else right)


def written(value: Any) -> str:
    if isinstance(value, Text):
        return value.text
    text = repr(float(value)).removesuffix(".0")
    return f"({text})" if text.startswith("-") else text
