"""Gates: SQL predicates that every row of a table must meet. What cannot be checked fails."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from batcheval.analysis.runs import LastRuns, future_starts
from batcheval.errors import InputError, listing, option, quote, suggestion
from batcheval.logs.values.predicate import columns_in, holds
from batcheval.logs.values.times import moment
from batcheval.metrics.formulas import ORDINAL
from batcheval.metrics.statistics import Own, find_among
from batcheval.options import OwnMetric, choose, metric_list, parse, sql, text, texts
from batcheval.tables import GATED

_FAILURE = dict.fromkeys(("model", "run", "row", "values", "rule"), pl.String)


@dataclass(frozen=True)
class Gate:
    """`require` must hold on each row of `table` that meets `only`.

    `max_age`, such as 2d, also fails each of those models whose last run is older. `metrics`
    chooses the rows of the comparison table; other tables get the metrics that the rules name.
    `pool` adds up counts over these keys first.
    """

    require: str | None = None
    table: str = "summary"
    only: str | None = None
    max_age: str | None = None
    metrics: tuple[str | OwnMetric, ...] = ()
    pool: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.require is None and self.max_age is None:
            raise InputError(f"A gate needs {option('require')} or {option('max_age')}.")
        choose("table", self.table, GATED)
        for name, kind in (("require", sql), ("only", sql), ("max_age", text)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, parse(name, value, kind))
        for name, several in (("metrics", metric_list), ("pool", texts)):
            value = getattr(self, name)
            object.__setattr__(self, name, () if value is None else parse(name, value, several))
        if self.metrics and self.table != "comparison":
            raise InputError(
                f"{option('metrics')} applies only to a gate on the comparison table. Leave it"
                f" out: the {self.table} table gets the metrics that the rule names."
            )
        if self.max_age is not None:
            moment(self.max_age, "max_age", "UTC")
        self.columns()

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Gate:
        """From a `[[gate]]` entry of a config file."""
        entry = {
            "metrics" if key == "metric" else key.replace("-", "_"): value
            for key, value in entry.items()
        }
        keys = [item.name for item in fields(cls)]
        for key in entry.keys() - keys:
            raise InputError(
                f"A gate has no key {quote(key)}.{suggestion(key, keys)} It takes {listing(keys)}."
            )
        return cls(**entry)

    def columns(self) -> list[str]:
        rules = ((self.require, "require"), (self.only, "only"))
        return [name for rule, role in rules if rule for name in columns_in(rule, role)]

    def wanted(self, own: Own = ()) -> tuple[list[str], bool]:
        """The metrics that the rules name, and whether they name an end of an interval."""
        columns = [name.lower() for name in self.columns()]
        bare = [re.sub("_(low|high)$", "", name) for name in columns]
        metrics = [
            name
            for name in bare
            if name in ORDINAL or find_among(re.sub("^(macro|weighted|micro)_", "", name), own)
        ]
        return metrics, bare != columns

    @property
    def uses_confidence(self) -> bool:
        return self.table == "comparison" or self.wanted()[1]


@dataclass(frozen=True, eq=False)
class Checked:
    """True if every gate passed.

    `failures` has the model, run, row, values and rule of the rest.
    """

    failures: pl.DataFrame
    # How many rows the rules were tested on, and the model and run of each.
    rows: int
    runs: pl.DataFrame

    @property
    def passed(self) -> bool:
        return self.failures.is_empty()

    def __bool__(self) -> bool:
        return self.passed


def from_arguments(rules: Sequence[Gate | str], keywords: Mapping[str, Any]) -> list[Gate]:
    if rules and "require" in keywords:
        raise InputError(
            f"{option('require')} cannot stand beside other rules. Pass it as they are."
        )
    if rules and keywords and all(isinstance(rule, Gate) for rule in rules):
        raise InputError(
            f"{option(next(iter(keywords)))} applies only to rules given as text."
            " Give it to the Gate itself."
        )
    gates = [
        rule if isinstance(rule, Gate) else Gate.of({"require": rule, **keywords}) for rule in rules
    ]
    return gates or [Gate.of(keywords)]


def check(tables: Iterable[tuple[Gate, pl.DataFrame]], last: LastRuns, zone: str) -> Checked:
    failures: list[tuple[str | None, ...]] = []
    checked = []
    for gate, table in tables:
        _check_columns(gate, table)
        rows = table.filter(holds(gate.only, table, "only")) if gate.only else table
        checked.append(rows.select("model", "run"))
        # Having no findings at all is what a gate on them asks for.
        if rows.is_empty() and (gate.only or gate.table != "findings"):
            only, rule = (
                f"only {gate.only}" if gate.only else "",
                gate.require or f"max age {gate.max_age}",
            )
            failures.append((None, None, "no row to check", only, rule))
        if gate.require:
            failing = rows.filter(~holds(gate.require, rows, "require").fill_null(False))
            failures += [_failure(row, gate.require) for row in failing.iter_rows(named=True)]
        failures += _out_of_date(rows["model"], gate.max_age, last, zone)
    runs = pl.concat(checked)
    table = pl.DataFrame(failures, _FAILURE, orient="row")
    return Checked(table, runs.height, runs.unique(maintain_order=True))


def _out_of_date(
    models: pl.Series, age: str | None, last: LastRuns, zone: str
) -> Iterator[tuple[str | None, ...]]:
    oldest, future = age and moment(age, "max_age", zone)[0], future_starts(zone)
    for model in models.unique(maintain_order=True):
        run, time = last.get(model, (None, None))
        if time and time > future:
            yield model, run, "", "all its runs are dated in the future", "a run up to now"
        elif oldest and (time is None or time < oldest):
            fact = f"last run at {time:%Y-%m-%d %H:%M}" if time else "its last run has no date"
            yield model, run, "", fact, f"max age {age}"


def combine(results: Sequence[Checked]) -> Checked:
    runs = pl.concat(result.runs for result in results).unique(maintain_order=True)
    return Checked(
        pl.concat(result.failures for result in results),
        sum(result.rows for result in results),
        runs,
    )


def _check_columns(gate: Gate, table: pl.DataFrame) -> None:
    have = [name.lower() for name in table.columns]
    for name in gate.columns():
        if name.lower() not in have:
            raise InputError(
                f"The {gate.table} table has no column {quote(name)} (it has:"
                f" {listing(table.columns, 30)})."
                f"{suggestion(name, have)} Correct the rule or {option('table')};"
                " text takes single quotes."
            )


def _failure(row: dict[str, Any], rule: str) -> tuple[str | None, ...]:
    columns = list(row)
    # Keys are the text that a row starts with.
    end = next(
        place
        for place, name in enumerate([*columns, "n"])
        if name in ("n", "support", "value", "message", "bin")
    )
    keys = ", ".join(f"{name} {row[name]}" for name in columns[2:end] if row[name] is not None)
    tested = {name.lower() for name in columns_in(rule, "require")}
    if "verdict" in tested:
        tested |= {"delta", "p_adjusted"}
    values = ", ".join(
        f"{name} = {_shown(value)}" for name, value in row.items() if name.lower() in tested
    )
    return row["model"], row["run"], keys, values, rule


def _shown(value: object) -> str:
    return "null" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
