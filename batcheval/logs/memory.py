"""Tables that are already in memory, or that another engine computes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from batcheval.errors import InputError, listing
from batcheval.logs.coded import SMALL, sum_by
from batcheval.logs.log import ROWS, Log, Piece, Reader, Request, named, tell_apart

_PIECE_VALUES = 1 << 21


def _library(value: object) -> str:
    # By name, so that no library is imported only to ask.
    modules = (kind.__module__.partition(".")[0].lstrip("_") for kind in type(value).__mro__)
    return next((name for name in modules if name in ("duckdb", "pandas", "polars")), "")


def as_table(source: Any) -> Any:
    """The source in a form that can be read more than once."""
    if isinstance(source, Mapping) or (_library(source) and hasattr(type(source), "columns")):
        return source
    if hasattr(source, "__arrow_c_stream__") and not _library(source):
        import pyarrow as pa

        return pa.table(source)
    raise InputError(
        f"Cannot read a source of type {type(source).__name__}. Pass a path, a data frame,"
        " an Arrow table, a DuckDB relation, or a dict such as {'y_true': ..., 'y_pred': ...}."
    )


def open_table(log: Log) -> Reader:
    table = log.data
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return _PolarsReader(table)
    if isinstance(table, Mapping):
        return _ArraysReader(log, list(table.items()))
    if _library(table) == "pandas":
        levels = [name for name in table.index.names if name and name not in table.columns]
        index = [(name, table.index.get_level_values(name)) for name in levels]
        return _ArraysReader(log, [*table.items(), *index])
    if _library(table) == "duckdb":
        return _RelationReader(table)
    from batcheval.logs.arrow import BatchReader

    return BatchReader(table.schema, lambda: [table])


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
        if request.collapse and (has_text or isinstance(table, pl.LazyFrame)):
            if isinstance(table, pl.DataFrame) and table.height < SMALL:
                yield partial(sum_by, table, request.columns, ROWS)
            else:
                yield table.lazy().group_by(pl.all()).agg(pl.len().alias(ROWS)).collect
        elif isinstance(table, pl.LazyFrame):
            yield from (batch.clone for batch in table.collect_batches(chunk_size=rows))
        else:
            for part in table.iter_slices(rows):
                yield (
                    partial(sum_by, part, request.columns, ROWS) if request.collapse else part.clone
                )


class _ArraysReader(Reader):
    """Converts only the columns that are asked for: the others may hold anything."""

    def __init__(self, log: Log, arrays: list[tuple[Any, Any]]) -> None:
        self._log = log
        self.columns = tell_apart(name for name, _ in arrays)
        self._arrays = dict(zip(self.columns, (array for _, array in arrays), strict=True))

    def pieces(self, request: Request) -> Iterator[Piece]:
        arrays = {name: self._arrays[name] for name in request.columns}
        for name, array in arrays.items():
            if isinstance(array, str) or not hasattr(array, "__len__"):
                raise self._log.error(f"has one value, not an array, under {listing([name])}.")
        if len(set(map(len, arrays.values()))) > 1:
            lengths = listing(f"{name}: {len(array):,}" for name, array in arrays.items())
            raise self._log.error(f"has columns of unequal lengths ({lengths}).")
        return _PolarsReader(pl.DataFrame(map(_series, arrays, arrays.values()))).pieces(request)


def _series(name: str, array: Any) -> pl.Series:
    if _library(array) == "pandas":
        if array.dtype != object:
            return pl.Series(name, array)
        array = array.to_numpy(na_value=None)
    if getattr(array, "dtype", None) == object or isinstance(array, tuple):  # noqa: E721
        array = list(array)
    try:
        column = pl.Series(name, array)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        column = pl.Series(name, [], pl.Object)
    is_mixed = column.dtype == pl.Object or (isinstance(array, list) and not _is_uniform(array))
    return pl.Series(name, list(map(_as_text, array)), strict=False) if is_mixed else column


def _is_uniform(values: list[Any]) -> bool:
    return len(set(map(type, values)) - {type(None)}) <= 1


def _as_text(value: Any) -> str | list[str] | None:
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        return [str(item) for item in value]
    is_missing = value is None or (
        not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT")
    )
    return None if is_missing else str(value)


class _RelationReader(Reader):
    def __init__(self, relation: Any) -> None:
        self._relation = relation
        self.columns = tell_apart(relation.columns)

    def pieces(self, request: Request) -> Iterator[Piece]:
        from batcheval.logs.arrow import BatchReader

        chosen = ", ".join(f"#{self.columns.index(name) + 1}" for name in request.columns)
        if request.collapse:
            counts = self._relation.aggregate(f"{chosen}, count(*)").pl()
            counts.columns = [*request.columns, ROWS]
            return iter([counts.clone])
        batches = self._relation.project(chosen).to_arrow_reader()
        reader = BatchReader(batches.schema, lambda: batches)
        reader.columns = list(request.columns)
        return reader.pieces(request)
