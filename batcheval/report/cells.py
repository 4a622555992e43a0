"""Values as people read them."""

import math
import re

from batcheval.errors import printable

DASH = "–"
# Nobody reads more, and measuring or wrapping a megabyte of text takes minutes.
_LONGEST = 1000


def number(value: float | None, column: str = "", digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return DASH
    if isinstance(value, int):
        return f"{value:,}"
    if column in ("p_value", "p_adjusted") and value < 0.001:
        return "<0.001"
    # A threshold is copied into code, and rounding it would move rows across it.
    if column == "threshold":
        return repr(value)
    if 0 < abs(value) < 1e-4 and column.endswith(("fpr", "error")):
        return f"{value:.1e}"
    sign = "+" if column.startswith(("delta", "change")) or column.endswith("lift") else ""
    return f"{value:{sign}z,.{digits}f}"


def span(low: float | None, high: float | None, column: str = "") -> str:
    return "" if low is None else f"{number(low, column)} to {number(high, column)}"


def cell(value: object, column: str = "") -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or isinstance(value, int | float):
        return number(value, column)
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return printable(without_middle(text, _LONGEST - 1) if len(text) > _LONGEST else text)


def without_middle(text: str, keep: int) -> str:
    """Long names tend to differ at either end."""
    return text[: (keep + 1) // 2] + "…" + text[len(text) - keep // 2 :]


def markdown(text: str) -> str:
    """Text that no renderer takes for markup, a mention or a link."""
    escaped = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@(?=\w)|:(?=//)|(?<=www)\.", lambda match: match[0] + "&#8203;", escaped)
