"""Errors and notices, which name an option as the caller would type it."""

import difflib
import logging
import re
from collections.abc import Iterable

log = logging.getLogger("batcheval")

_MARKED_OPTION = re.compile("\ufdd0(\\w+)\ufdd1")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufdd0\ufdd1]")
_SINGULAR_FLAGS = {"metrics": "metric", "baselines": "baseline"}


class InputError(ValueError):
    """A log, an option or a history cannot be used. The message says where, why and what to do."""

    def __str__(self) -> str:
        return as_keywords(self.args[0])


def option(name: str) -> str:
    """Stands for an option in a message, until it is known who reads the message."""
    return f"\ufdd0{name}\ufdd1"


def flag(name: str) -> str:
    return "--" + _SINGULAR_FLAGS.get(name, name).replace("_", "-")


def as_keywords(message: str) -> str:
    return _MARKED_OPTION.sub(r"`\1=`", message)


def as_flags(message: str) -> str:
    return _MARKED_OPTION.sub(lambda match: flag(match[1]), message)


def notice(message: str) -> None:
    log.warning("%s", as_keywords(message), extra={"with_flags": as_flags(message)})


def printable(value: object) -> str:
    """Users' text with whatever could steer a terminal written as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def shorten(value: object, width: int = 60) -> str:
    text = printable(str(value)[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


def quote(value: object) -> str:
    return f"'{shorten(value)}'"


def listing(values: Iterable[object], most: int = 20) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    shown = ("(missing)" if item is None else shorten(item) for item in items[:most])
    return (", ".join(shown) or "none") + rest


def suggestion(name: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {quote(nearest[0])}?" if nearest else ""


def reason(error: BaseException) -> str:
    """The first line of a library's complaint, fit to stand in a sentence of ours."""
    return shorten(str(error).strip().partition("\n")[0].rstrip(". "), 240)


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
