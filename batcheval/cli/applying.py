"""Flags that would do nothing. One that was typed is refused; one from the config file is dropped.

Each function changes `given`, a dict of only those flags that have a value.
"""

from collections.abc import Iterable
from typing import Any

import click

from batcheval.errors import InputError, option


def is_typed(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source == click.core.ParameterSource.COMMANDLINE


def leave_out(given: dict[str, Any], names: Iterable[str], where: str) -> None:
    for name in names:
        if name in given and is_typed(name):
            raise InputError(f"{option(name)} does not apply {where}. Leave it out.")
        given.pop(name, None)


def leave_out_unused_confidence(given: dict[str, Any], gates: Iterable[Any]) -> None:
    if not any(gate.uses_confidence for gate in gates):
        leave_out(given, ["confidence"], "without a gate on intervals or comparisons")


def drop_configured(given: dict[str, Any], *names: str) -> None:
    """For flags that are refused further on if they were typed."""
    for name in names:
        if not is_typed(name):
            given.pop(name, None)


def keep_one(given: dict[str, Any], first: str, second: str) -> None:
    """Of two flags that exclude each other, the first stays unless only the second was typed."""
    if first in given and second in given:
        if is_typed(second) and not is_typed(first):
            first, second = second, first
        leave_out(given, [second], f"beside this {option(first)}")
