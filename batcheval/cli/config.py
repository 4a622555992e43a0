"""The config file as defaults for any flag, so that a cron line stays short."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

import batcheval
from batcheval.config import COMMAND_KEYS, Config, as_text, flag_name
from batcheval.errors import InputError, printable, quote
from batcheval.options import choose, parse, shares

DEFAULT_FILE = "batcheval.toml"


def _load(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name is None and not Path(DEFAULT_FILE).is_file():
        return
    file = context.meta["config"] = Config(DEFAULT_FILE if name is None else name)
    known, defaults = flags_by_name(context.find_root().command), file.options()
    for number, gate in enumerate(file.gates, 1):
        for key, value in gate.items():
            with file.naming(f"gate {number}, key {quote(key)}"):
                for flag in known.get(flag_name(key), ()):
                    _as_typed(file, flag, value)
    for option, (key, value) in file.entries.items():
        if option in COMMAND_KEYS:
            with file.naming(f"key {quote(key)}"):
                defaults[option] = _as_typed(file, known[option][0], value)
                _check(known[option], defaults[option])
    # Commands differ in their tables and formats, and one file serves them all.
    for flag in context.command.params:
        if isinstance(flag.type, click.Choice) and defaults.get(flag.name) not in flag.type.choices:
            defaults.pop(flag.name, None)
    context.default_map = defaults


def flags_by_name(group: Any) -> dict[str, list[click.Parameter]]:
    found = defaultdict(list)
    for command in group.commands.values():
        if any(flag.name == "config" for flag in command.params):
            for flag in command.params:
                found[flag.name].append(flag)
    del found["config"]
    return found


def _as_typed(file: Config, flag: click.Parameter, value: Any) -> Any:
    if getattr(flag, "is_flag", False):
        return as_text(value, (bool,))
    return file.value(flag.name, flag.metavar, flag.multiple or flag.nargs < 0, value)


def _check(flags: list[click.Parameter], value: Any) -> None:
    """Whether the flag of this name takes the value in any command."""
    flag = flags[0]
    if isinstance(flag.type, click.Choice):
        choices = (choice for item in flags for choice in getattr(item.type, "choices", ()))
        choose(flag.name, value, dict.fromkeys(choices))
    elif flag.name == "prevalence":
        parse("prevalence", value, shares)
    elif not isinstance(value, list):
        try:
            flag.type(value)
        except click.BadParameter as error:
            raise InputError(printable(error.message)) from None


config = click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_load,
    help=f"Read options from this file, not {DEFAULT_FILE}.",
)


def configured_gates() -> list[batcheval.Gate]:
    file, gates = click.get_current_context().meta.get("config"), []
    for number, entry in enumerate(file.gates if file else (), 1):
        assert file
        with file.naming(f"gate {number}"):
            gates.append(batcheval.Gate.of(entry))
    return gates


def configured_metrics() -> dict[str, Any]:
    """As an option, if the file defines any."""
    file = click.get_current_context().meta.get("config")
    return {"own_metrics": own} if file and (own := file.own_metrics()) is not None else {}
