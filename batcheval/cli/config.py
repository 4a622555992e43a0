"""batcheval.toml: defaults for any flag, so that a cron line stays short."""

import os
import tomllib
from pathlib import Path
from typing import Any

import click

import batcheval
from batcheval.errors import InputError, printable, quote, suggestion
from batcheval.options import pairs, parse

DEFAULT_FILE = "batcheval.toml"
_PATHS = ("source", "truth", "history", "output")
_CHOICES = {"format": {"table", "csv", "json", "html"}, "table": {"comparison", "thresholds"}}


def _load(context: click.Context, _: click.Parameter, name: str | None) -> None:
    path = Path(name or DEFAULT_FILE)
    if name is None and not path.is_file():
        return
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Cannot read {printable(path)}: {printable(cause)}.") from None
    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {item.name for command in commands for item in command.params} - {
        "config",
        "help",
        "query",
        "file",
    }
    defaults = {}
    for key, value in entries.items():
        option = {"metric": "metrics", "sources": "source"}.get(key, key.replace("-", "_"))
        if option not in {*known, "gate"}:
            raise InputError(
                f"{printable(path)} has an unknown key"
                f" {quote(key)}.{suggestion(option, [*known, 'gate'])}"
            )
        defaults[option] = _beside(path, value) if option in _PATHS else value
    gates = defaults.pop("gate", [])
    if not isinstance(gates, list) or not all(isinstance(gate, dict) for gate in gates):
        raise InputError(f"{printable(path)} must give each gate under a line [[gate]].")
    context.meta["gates"] = gates
    for parameter in context.command.params:
        value = defaults.get(parameter.name or "")
        # Commands differ in their tables and formats, and one file serves them all.
        if parameter.name in _CHOICES and value in _CHOICES[parameter.name] - {
            *getattr(parameter.type, "choices", ())
        }:
            del defaults[parameter.name]
        elif isinstance(value, dict) and parameter.name == "prevalence":
            defaults["prevalence"] = [
                f"{key}={item}" for key, item in parse("prevalence", value, pairs).items()
            ]
        elif (
            value is not None
            and (parameter.multiple or parameter.nargs < 0)
            and not isinstance(value, list | dict)
        ):
            defaults[parameter.name or ""] = [value]
    context.default_map = defaults


def _beside(config: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(config, item) for item in value]
    text = os.path.expanduser(str(value))
    return text if "://" in text or text == "-" else os.path.join(os.path.dirname(config), text)


config = click.option(
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_load,
    help=f"Read options from this file, not {DEFAULT_FILE}.",
)


def configured_gates() -> list[Any]:
    return [batcheval.Gate.of(entry) for entry in click.get_current_context().meta.get("gates", [])]
