"""batcheval.toml, as both Python and the commands read it."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from batcheval.errors import InputError, printable, quote, suggestion
from batcheval.metrics.own import Metric
from batcheval.options import DECLARED, FLAGGED, REPEATABLE, OwnMetric, parse_keywords

# The flags that are no options. Only the commands use these keys, and check their values.
COMMAND_KEYS = (
    *("history", "on_overlap", "restore", "dry_run", "output", "format", "table", "metrics"),
    *("intervals", "across_runs", "per_class", "pool", "prevalence", "require", "only", "max_age"),
    *("maximize", "subject_to", "fp_cost", "fn_cost", "points", "bins"),
)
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


class Config:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path = Path(path).expanduser()
        try:
            # As decimals, so that the label 1.10 is not taken for 1.1.
            entries = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"Cannot read {printable(path)}: {printable(cause)}.") from None
        self.gates = gates = entries.pop("gate", [])
        if not isinstance(gates, list) or not all(isinstance(gate, dict) for gate in gates):
            raise InputError(f"{printable(path)} must give each gate under a line [[gate]].")
        self._metrics = entries.pop("metric") if isinstance(entries.get("metric"), dict) else None
        # By the name of its flag, each key as it is written and its value.
        self.entries: dict[str, tuple[str, Any]] = {}
        known = (*FLAGGED, *COMMAND_KEYS, "source")
        for key, value in entries.items():
            if (name := flag_name(key)) not in known:
                raise InputError(
                    f"{printable(path)} has an unknown key"
                    f" {quote(key)}.{suggestion(name, [*known, 'gate'])}"
                )
            if name in self.entries:
                raise InputError(f"{printable(path)} has {quote(key)} in two spellings. Keep one.")
            self.entries[name] = key, value

    def options(self) -> dict[str, Any]:
        """The options and any source, checked, as they would be typed."""
        found = {}
        for name, (key, value) in self.entries.items():
            with self.naming(f"key {quote(key)}"):
                if name == "source":
                    found[name] = self.value(name, None, True, value)
                elif name not in COMMAND_KEYS:
                    about = DECLARED[name]
                    is_several = about["kind"] in REPEATABLE and name != "cluster"
                    found[name] = self.value(name, about["metavar"], is_several, value)
                    parse_keywords({name: found[name]})
        return found

    def own_metrics(self) -> list[OwnMetric] | None:
        """None if the file says nothing of them. A bare [metric] says that there are none."""
        if self._metrics is None:
            return None
        found: list[OwnMetric] = []
        for name, entry in self._metrics.items():
            with self.naming(f"key 'metric', metric {quote(name)}"):
                keys = set(entry) - {"higher_is_better"} if isinstance(entry, dict) else ()
                if keys != {"formula"} or not isinstance(entry["formula"], str):
                    raise InputError(
                        "give it a formula in quotes and, if need be, higher_is_better."
                    )
                found.append(Metric(name, **entry))
        return found

    def value(self, name: str, metavar: str | None, is_several: bool, value: Any) -> Any:
        """As it would be typed for this flag, or for pairs as a dict of that."""
        # Models, sheets and columns may be named by numbers.
        takes = _NUMBER if name in ("baseline", "sheet", "columns") else _TAKES.get(metavar, (str,))
        if isinstance(value, dict) and "=" in (metavar or ""):
            table = {key: as_text(item, takes) for key, item in value.items()}
            return table if name in DECLARED else list(map("=".join, table.items()))
        items = value if is_several and isinstance(value, list) else [value]
        texts = [as_text(item, takes) for item in items]
        texts = list(map(self._beside, texts)) if name in _PATHS else texts
        return texts if is_several else texts[0]

    def _beside(self, path: str) -> str:
        text = os.path.expanduser(path)
        return (
            text if "://" in text or text == "-" else os.path.join(os.path.dirname(self.path), text)
        )

    @contextmanager
    def naming(self, place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{printable(self.path)}, {place}: {error.args[0]}") from None


def flag_name(key: str) -> str:
    return _ALIASES.get(key, key.replace("-", "_"))


def as_text(value: Any, takes: tuple[type, ...]) -> str:
    if getattr(value, "tzinfo", None):
        raise InputError("a time with an offset cannot be used. Give the time in the runs' zone.")
    if type(value) not in takes:
        found, wanted = _TYPES.get(type(value), "a time of day"), map(_TYPES.__getitem__, takes)
        raise InputError(f"it has {found}. Give {', or '.join(wanted)}.")
    return str(value).lower() if isinstance(value, bool) else str(value)
