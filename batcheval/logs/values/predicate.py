"""SQL predicates, for `where` and for gates. DuckDB evaluates them, with no access to files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import polars as pl

from batcheval.errors import InputError, option, quote, reason
from batcheval.lazy import duckdb

_QUOTED = " quoted"
_TEXT_TYPES = ("VARCHAR", "TEXT", "STRING")
_MEMBERSHIP = ("COMPARE_IN", "COMPARE_NOT_IN")
_NULL_TESTS = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"}
_MATCHES = {name + _QUOTED for name in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", *_MEMBERSHIP)}
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


@dataclass
class Use:
    """What a predicate does with one column."""

    operations: set[str] = field(default_factory=set)
    # The quoted texts beside it, and the columns that it is compared with.
    quoted: set[str] = field(default_factory=set)
    partners: set[str] = field(default_factory=set)
    # Whether it goes to a function with quoted text, as in LIKE, or is cast to text.
    is_text: bool = False

    @property
    def only_tests_null(self) -> bool:
        return self.operations <= _NULL_TESTS

    @property
    def only_matches_quoted(self) -> bool:
        return self.operations <= _MATCHES | _NULL_TESTS


@lru_cache(maxsize=1)
def _engine() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=OFFLINE | {"enable_external_access": False, "threads": 1})


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _mistake(predicate: str, role: str, cause: str) -> InputError:
    return InputError(f"Cannot evaluate {quote(predicate)}: {cause}. Correct {option(role)}.")


@lru_cache(maxsize=64)
def columns_in(predicate: str, role: str = "where") -> dict[str, Use]:
    """The columns that a predicate names, and what it does with each."""
    query = f"SELECT json_serialize_sql({literal(f'SELECT 1 WHERE {predicate}')})"
    tree = json.loads(_engine().cursor().execute(query).fetchall()[0][0])
    if tree["error"] or len(tree["statements"]) != 1:
        cause = tree.get("error_message", "it is more than one statement")
        raise _mistake(predicate, role, reason(ValueError(cause)))
    found: dict[str, Use] = {}
    for node in _nodes(tree["statements"]):
        if node.get("class") == "SUBQUERY" or (node.get("class") == "WINDOW" and role == "where"):
            raise _mistake(predicate, role, "it must judge each row by itself")
        operands = list(_operands(node))
        literals = [item["literal"] for item in operands if "literal" in item]
        quoted = {item.get("text", "") for item in literals if item.get("kind") == "STRING"}
        names = [".".join(item["column_names"]) for item in operands if "column_names" in item]
        for name in names:
            use = found.setdefault(name, Use())
            use.operations.add(node.get("type", "") + _QUOTED * bool(quoted))
            use.quoted |= quoted
            use.is_text |= node.get("class") == "FUNCTION" and bool(quoted)
            use.is_text |= node.get("type_expr", {}).get("type_name", "").upper() in _TEXT_TYPES
            if node.get("class") in ("COMPARISON", "BETWEEN") or node.get("type") in _MEMBERSHIP:
                use.partners |= set(names) - {name}
    return found


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from _nodes(child)


def _operands(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for value in node.values():
        for item in value if isinstance(value, list) else [value]:
            operand = item.get("expression", item) if isinstance(item, dict) else None
            if isinstance(operand, dict) and "class" in operand:
                yield operand


class _Stream:
    """Shows DuckDB only the Arrow interface, which spares it importing PyArrow and pandas."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


@contextmanager
def registered(
    connection: duckdb.DuckDBPyConnection, name: str, table: pl.DataFrame
) -> Iterator[None]:
    text = pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String)
    # DuckDB cannot import Polars' Null type. Its own nulls are integers.
    nulls = pl.selectors.by_dtype(pl.Null).cast(pl.Int32)
    connection.register(name, stream := _Stream(table.with_columns(text, nulls)))
    yield
    connection.unregister(name)
    # DuckDB keeps the stream until its transaction ends.
    del stream.table


def holds(predicate: str, table: pl.DataFrame, role: str, zone: str = "UTC") -> pl.Series:
    """True, false or null for each row."""
    # NaN > 0.9 is true in DuckDB.
    table = table.with_columns(pl.selectors.float().fill_nan(None))
    try:
        result = select(f"({predicate}\n) AS holds", _nested(table), zone)
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise _mistake(predicate, role, reason(error)) from None
    if result.width != 1 or result.height != table.height or result.dtypes[0] != pl.Boolean:
        raise _mistake(predicate, role, "it is not true or false of each row")
    return result.to_series()


def select(columns: str, table: pl.DataFrame, zone: str = "UTC") -> pl.DataFrame:
    with _engine().cursor() as cursor:
        cursor.execute(f"SET TimeZone = {literal(zone)}")
        with registered(cursor, "rows", table):
            return pl.DataFrame(cursor.sql(f"SELECT {columns} FROM rows"))


def query_frames(
    query: str, schema: str, frames: Mapping[str, pl.DataFrame], threads: int
) -> pl.DataFrame:
    """For a query of our own, on these frames as the tables of a schema."""
    with duckdb.connect(config=OFFLINE | {"threads": threads, "temp_directory": ""}) as engine:
        engine.execute(f"CREATE SCHEMA {schema}")
        for name, frame in frames.items():
            with registered(engine, "rows", frame):
                engine.execute(f"CREATE TABLE {schema}.{name} AS FROM rows")
        return pl.DataFrame(engine.sql(query))


def _nested(table: pl.DataFrame) -> pl.DataFrame:
    """A column `a.b` under that name and as the field of a struct, as SQL may spell it."""
    parents = {name.partition(".")[0] for name in table.columns if "." in name}
    for parent in parents - {"", *table.columns}:
        prefix = parent + "."
        inner = [c.alias(c.name.removeprefix(prefix)) for c in table if c.name.startswith(prefix)]
        table = table.with_columns(_nested(pl.DataFrame(inner)).to_struct(parent))
    return table
