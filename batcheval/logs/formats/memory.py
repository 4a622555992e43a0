"""Tables that are already in memory, or that another engine computes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, combinations
from operator import methodcaller
from typing import Any

import polars as pl

from batcheval.arrays.codes import SMALL
from batcheval.arrays.factorise import sum_by
from batcheval.columns import ROWS, named
from batcheval.errors import InputError, listing, quote
from batcheval.lazy import pa
from batcheval.logs.formats.python_columns import as_series, is_array, library
from batcheval.logs.formats.reader import Piece, Reader, Request, tell_apart
from batcheval.logs.log import Log

_PIECE_VALUES = 1 << 21


def are_records(items: Sequence[Any]) -> bool:
    """Whether these are a dict to each row, where a dict of arrays is a whole table."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, items))):
        return False
    return not all(is_array(value) for item in items for value in item.values())


def as_table(source: Any) -> Any:
    """The source in a form that can be read more than once."""
    is_native = library(source) in ("duckdb", "pandas", "polars")
    if isinstance(source, Mapping) or (is_native and hasattr(type(source), "columns")):
        return source
    if isinstance(source, list | tuple) and are_records(source):
        return source
    if hasattr(source, "__arrow_c_stream__") and not is_native:
        return pa.table(source)
    raise InputError(
        f"Cannot read a source of type {type(source).__name__}. Pass a path, a data frame,"
        " an Arrow table, a DuckDB relation, a list of records, or a dict such as"
        " {'y_true': ..., 'y_pred': ...}."
    )


def open_table(log: Log) -> Reader:
    table = log.data
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return _PolarsReader(table)
    if isinstance(table, Mapping):
        return _ArraysReader(log, list(table.items()))
    if isinstance(table, list | tuple):
        return _ArraysReader(log, list(_fields(table)))
    if library(table) == "pandas":
        levels = [name for name in table.index.names if name and name not in table.columns]
        index = [(name, table.index.get_level_values(name)) for name in levels]
        return _ArraysReader(log, [*table.items(), *index])
    if library(table) == "duckdb":
        return _RelationReader(table)
    from batcheval.logs.formats.arrow import ArrowReader

    return ArrowReader(table.schema, lambda: [table])


class _PolarsReader(Reader):
    def __init__(self, table: pl.DataFrame | pl.LazyFrame) -> None:
        while nested := [
            name for name, kind in table.collect_schema().items() if kind == pl.Struct
        ]:
            table = table.unnest(nested, separator=".")
        self._table = table
        self.columns = table.collect_schema().names()

    def pieces(self, request: Request) -> Iterator[Piece]:
        table = self._table.select(named(*request.columns))
        rows = _PIECE_VALUES // max(len(request.columns) // 2, 2)
        has_text = pl.String in table.collect_schema().dtypes()
        if request.may_sum and (has_text or isinstance(table, pl.LazyFrame)):
            if isinstance(table, pl.DataFrame) and table.height < SMALL:
                yield request.piece(sum_by, table, request.columns, ROWS)
            else:
                yield request.piece(table.lazy().group_by(pl.all()).len(ROWS).collect)
        elif isinstance(table, pl.LazyFrame):
            yield from (
                request.piece(part.clone) for part in table.collect_batches(chunk_size=rows)
            )
        else:
            for part in table.iter_slices(rows):
                summed = partial(sum_by, part, request.columns, ROWS)
                yield request.piece(summed if request.may_sum else part.clone)


class _ArraysReader(Reader):
    """Converts only the columns that are asked for: the others may hold anything."""

    def __init__(self, log: Log, arrays: list[tuple[Any, Any]]) -> None:
        self._log = log
        self.columns = tell_apart(name for name, _ in arrays)
        self._arrays = dict(zip(self.columns, (array for _, array in arrays), strict=True))

    def pieces(self, request: Request) -> Iterator[Piece]:
        arrays = {name: self._arrays[name] for name in request.columns}
        with self._log.blamed():
            columns = list(map(as_series, arrays, arrays.values(), strict=True))
        if len(set(map(len, columns))) > 1:
            lengths = listing(f"{column.name}: {len(column):,}" for column in columns)
            raise self._log.error(f"has columns of unequal lengths ({lengths}).")
        if isinstance(self._log.data, Mapping):
            self._check_indexes(arrays)
        elif isinstance(self._log.data, list | tuple):
            self._check_records([column for column in columns if column.name in request.labels])
        return _PolarsReader(pl.DataFrame(columns)).pieces(request)

    def _check_indexes(self, arrays: dict[str, Any]) -> None:
        """Indexes with other entries, as a test split's and a fresh one, leave only position."""
        indexes = {
            name: array.index
            for name, array in arrays.items()
            if library(array) == "pandas" and hasattr(array, "iloc")
        }
        for (name, one), (other_name, other) in combinations(indexes.items(), 2):
            is_alike = one.nlevels == other.nlevels and not one.equals(other)
            if is_alike and one.isin(other).all() and other.isin(one).all():
                raise self._log.error(
                    f"has {quote(name)} and {quote(other_name)} with one index in two orders."
                    " Pass pandas.DataFrame(...) of them to pair rows by index, or each one's"
                    " .to_numpy() to pair them by position."
                )

    def _check_records(self, labels: list[pl.Series]) -> None:
        lengths = [column.list.len() for column in labels if column.dtype == pl.List]
        if len(lengths) > 1 and lengths[0].equals(lengths[1]) and (lengths[0] > 1).any():
            raise self._log.error(
                "has dicts with equally long lists of labels, so each may be a row or a table."
                " Pass polars.DataFrame(...) of them if they are rows, or only their arrays if"
                " they are tables."
            )


def _fields(records: Sequence[Mapping[Any, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The columns of all the records. Nested fields are columns such as `output.label`."""
    for name in dict.fromkeys(chain.from_iterable(records)):
        values = list(map(methodcaller("get", name), records))
        kinds = set(map(type, values)) - {type(None)}
        if kinds and all(issubclass(kind, Mapping) for kind in kinds):
            yield from _fields([value or {} for value in values], f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", values


class _RelationReader(Reader):
    def __init__(self, relation: Any) -> None:
        self._relation = relation
        self.columns = tell_apart(relation.columns)

    def pieces(self, request: Request) -> Iterator[Piece]:
        from batcheval.logs.formats.arrow import ArrowReader

        chosen = ", ".join(f"#{self.columns.index(name) + 1}" for name in request.columns)
        if request.may_sum:
            counts = self._relation.aggregate(f"{chosen}, count(*)").pl()
            counts.columns = [*request.columns, ROWS]
            return iter([request.piece(counts.clone)])
        batches = self._relation.project(chosen).to_arrow_reader()
        reader = ArrowReader(batches.schema, lambda: batches)
        reader.columns = list(request.columns)
        return reader.pieces(request)
