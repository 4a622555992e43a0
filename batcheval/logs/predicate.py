"""SQL predicates, for `where` and for gates. DuckDB evaluates them, with no access to files."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import polars as pl

from batcheval.errors import InputError, option, quote, reason

if TYPE_CHECKING:
    import duckdb

COMPARED_WITH_TEXT, TEXT_ARGUMENT = 1, 2
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


@lru_cache(maxsize=1)
def _engine() -> "duckdb.DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config=OFFLINE | {"enable_external_access": False, "threads": 1})


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _mistake(predicate: str, role: str, cause: str) -> InputError:
    return InputError(f"Cannot evaluate {quote(predicate)}: {cause}. Correct {option(role)}.")


@lru_cache(maxsize=64)
def columns_in(predicate: str, role: str = "where") -> dict[str, int]:
    """The columns that a predicate names, and how surely it takes each for text."""
    query = f"SELECT json_serialize_sql({literal(f'SELECT 1 WHERE {predicate}')})"
    tree = json.loads(_engine().cursor().execute(query).fetchall()[0][0])
    if tree["error"] or len(tree["statements"]) != 1:
        cause = tree.get("error_message", "it is more than one statement")
        raise _mistake(predicate, role, reason(ValueError(cause)))
    found: dict[str, int] = {}
    for node in _nodes(tree["statements"]):
        if node.get("class") == "SUBQUERY" or (node.get("class") == "WINDOW" and role == "where"):
            raise _mistake(predicate, role, "it must judge each row by itself")
        operands = list(_operands(node))
        surety = TEXT_ARGUMENT if node.get("class") == "FUNCTION" else COMPARED_WITH_TEXT
        beside_text = any(item.get("literal", {}).get("kind") == "STRING" for item in operands)
        for item in operands:
            if item["class"] == "COLUMN_REF":
                name = ".".join(item["column_names"])
                found[name] = max(found.get(name, 0), surety * beside_text)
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
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def register(connection: "duckdb.DuckDBPyConnection", name: str, table: pl.DataFrame) -> None:
    text = pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String)
    connection.register(name, _Stream(table.with_columns(text)))


def holds(predicate: str, table: pl.DataFrame, role: str, zone: str = "UTC") -> pl.Series:
    """True, false or null for each row."""
    import duckdb

    # NaN > 0.9 is true in DuckDB.
    table = table.with_columns(pl.selectors.float().fill_nan(None))
    with _engine().cursor() as cursor:
        try:
            cursor.execute(f"SET TimeZone = {literal(zone)}")
            register(cursor, "rows", _nested(table))
            result = pl.DataFrame(cursor.sql(f"SELECT ({predicate}\n) AS holds FROM rows"))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise _mistake(predicate, role, reason(error)) from None
    if result.width != 1 or result.height != table.height or result.dtypes[0] != pl.Boolean:
        raise _mistake(predicate, role, "it is not true or false of each row")
    return result.to_series()


def _nested(table: pl.DataFrame) -> pl.DataFrame:
    """A column `a.b` under that name and as the field of a struct, as SQL may spell it."""
    parents = {name.partition(".")[0] for name in table.columns if "." in name}
    for parent in parents - {"", *table.columns}:
        prefix = parent + "."
        inner = [c.alias(c.name.removeprefix(prefix)) for c in table if c.name.startswith(prefix)]
        table = table.with_columns(_nested(pl.DataFrame(inner)).to_struct(parent))
    return table
