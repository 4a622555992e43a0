"""batcheval.toml: defaults for any flag, so that a cron line stays short."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

import batcheval
from batcheval.errors import InputError, printable, quote, suggestion
from batcheval.options import DECLARED, choose, parse, parse_keywords, shares

DEFAULT_FILE = "batcheval.toml"
_PATHS = ("source", "truth", "history", "output")
_ALIASES = {"metric": "metrics", "sources": "source"}
_TYPES = {
    str: "text in quotes",
    int: "a whole number",
    Decimal: "a decimal number",
    bool: "true or false",
    date: "a date",
    datetime: "a time",
    list: "a list",
    dict: "a table",
}
_NUMBER = (str, int, Decimal)
_LABEL = (*_NUMBER, bool, date)
# What a flag takes besides text, by the placeholder in its help.
_TAKES: dict[str | None, tuple[type, ...]] = {
    **dict.fromkeys(("COLUMN", "KEY", "N"), (str, int)),
    **dict.fromkeys(("LEVEL", "PRICE", "0|1|skip", "[MODEL=]NUMBER", "CLASS=SHARE"), _NUMBER),
    **dict.fromkeys(("LABEL", "OLD=NEW", "NAME=VALUE"), _LABEL),
    **dict.fromkeys(("WHEN", "AGE"), (str, date, datetime)),
}


def _load(context: click.Context, _: click.Parameter, name: str | None) -> None:
    path = Path(DEFAULT_FILE if name is None else name)
    if name is None and not path.is_file():
        return
    try:
        # As decimals, so that the label 1.10 is not taken for 1.1.
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Cannot read {printable(path)}: {printable(cause)}.") from None
    gates = entries.pop("gate", [])
    if not isinstance(gates, list) or not all(isinstance(gate, dict) for gate in gates):
        raise InputError(f"{printable(path)} must give each gate under a line [[gate]].")
    context.meta["gates"] = path, gates
    known, defaults = _flags_by_name(context), {}
    for number, gate in enumerate(gates, 1):
        for key, value in gate.items():
            with _naming(path, f"gate {number}, key {quote(key)}"):
                for flag in known.get(_flag_name(key), ()):
                    _as_typed(flag, value)
    for key, value in entries.items():
        option = _flag_name(key)
        if option not in known:
            raise InputError(
                f"{printable(path)} has an unknown key"
                f" {quote(key)}.{suggestion(option, [*known, 'gate'])}"
            )
        if option in defaults:
            raise InputError(f"{printable(path)} has {quote(key)} in two spellings. Keep one.")
        with _naming(path, f"key {quote(key)}"):
            value = _as_typed(known[option][0], value)
            _check(known[option], value)
        defaults[option] = _beside(path, value) if option in _PATHS else value
    # Commands differ in their tables and formats, and one file serves them all.
    for flag in context.command.params:
        if isinstance(flag.type, click.Choice) and defaults.get(flag.name) not in flag.type.choices:
            defaults.pop(flag.name, None)
    context.default_map = defaults


@contextmanager
def _naming(path: Path, place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{printable(path)}, {place}: {error.args[0]}") from None


def _flag_name(key: str) -> str:
    return _ALIASES.get(key, key.replace("-", "_"))


def _flags_by_name(context: click.Context) -> dict[str, list[click.Parameter]]:
    found = defaultdict(list)
    for command in context.find_root().command.commands.values():  # type: ignore[attr-defined]
        if any(flag.name == "config" for flag in command.params):
            for flag in command.params:
                found[flag.name].append(flag)
    del found["config"]
    return found


def _as_typed(flag: click.Parameter, value: Any) -> Any:
    """The value as it would be typed on the command line, or for pairs as a dict of that."""
    if getattr(flag, "is_flag", False):
        return _text(value, (bool,))
    takes = _TAKES.get(flag.metavar, (str,))
    # Models, sheets and columns may be named by numbers.
    if flag.name in ("baseline", "sheet", "columns"):
        takes = _NUMBER
    if isinstance(value, dict) and "=" in (flag.metavar or ""):
        table = {key: _text(item, takes) for key, item in value.items()}
        return table if flag.name in DECLARED else list(map("=".join, table.items()))
    if flag.multiple or flag.nargs < 0:
        return [_text(item, takes) for item in (value if isinstance(value, list) else [value])]
    return _text(value, takes)


def _text(value: Any, takes: tuple[type, ...]) -> str:
    if getattr(value, "tzinfo", None):
        raise InputError("a time with an offset cannot be used. Give the time in the runs' zone.")
    if type(value) not in takes:
        found, wanted = _TYPES.get(type(value), "a time of day"), map(_TYPES.__getitem__, takes)
        raise InputError(f"it has {found}. Give {', or '.join(wanted)}.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check(flags: list[click.Parameter], value: Any) -> None:
    """Whether the flag of this name takes the value in any command."""
    flag = flags[0]
    if flag.name in DECLARED:
        parse_keywords({flag.name: value})
    elif isinstance(flag.type, click.Choice):
        choices = (choice for item in flags for choice in getattr(item.type, "choices", ()))
        choose(flag.name, value, dict.fromkeys(choices))
    elif flag.name == "prevalence":
        parse("prevalence", value, shares)
    elif not isinstance(value, list):
        try:
            flag.type(value)
        except click.BadParameter as error:
            raise InputError(printable(error.message)) from None


def _beside(config: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(config, item) for item in value]
    text = os.path.expanduser(value)
    return text if "://" in text or text == "-" else os.path.join(os.path.dirname(config), text)


config = click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_load,
    help=f"Read options from this file, not {DEFAULT_FILE}.",
)


def configured_gates() -> list[batcheval.Gate]:
    path, entries = click.get_current_context().meta.get("gates", (None, []))
    gates = []
    for number, entry in enumerate(entries, 1):
        with _naming(path, f"gate {number}"):
            gates.append(batcheval.Gate.of(entry))
    return gates
