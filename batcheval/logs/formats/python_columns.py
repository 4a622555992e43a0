"""One column in memory, from any library, as a Polars series."""

from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import datetime
from enum import Enum
from itertools import chain
from typing import Any

import polars as pl

from batcheval.errors import InputError, option, quote, reason
from batcheval.lazy import np, pa

_LIBRARIES = ("duckdb", "pandas", "polars", "pyarrow", "scipy")


def library(value: object) -> str:
    # By name, so that no library is imported only to ask.
    modules = (kind.__module__.partition(".")[0].lstrip("_") for kind in type(value).__mro__)
    return next((name for name in modules if name in _LIBRARIES), "")


def is_array(value: object) -> bool:
    is_sized = hasattr(value, "__len__") or hasattr(value, "__array__")
    is_one = (
        isinstance(value, str | bytes | Mapping | set | frozenset) or getattr(value, "ndim", 1) == 0
    )
    return is_sized and not is_one


def as_series(name: str, array: Any) -> pl.Series:
    """Errors continue a sentence begun with the log's name."""
    if not is_array(array):
        raise InputError(f"has one {type(array).__name__}, not an array, under {quote(name)}.")
    if library(array) == "scipy":
        raise InputError(
            f"has a sparse matrix under {quote(name)}. Make it dense, and give {option('y_true')}"
            f" and {option('y_pred')} one 0/1 column a label."
        )
    try:
        return _convert(array).alias(name)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"has values under {quote(name)} that cannot be read: {reason(error)}."
        ) from None


def _convert(array: Any) -> pl.Series:
    origin = library(array)
    if isinstance(array, pl.Series):
        return _from_list(array.to_list()) if array.dtype == pl.Object else array
    if isinstance(array, pl.DataFrame) and array.width == 1:
        return array.to_series()
    if origin == "pandas" and array.shape[1:] in ((), (1,)):
        return _from_pandas(array.iloc[:, 0] if array.ndim > 1 else array)
    if origin == "pyarrow" and hasattr(array, "type"):
        return _from_arrow(array)
    if hasattr(array, "__array__"):
        return _from_numpy(array)
    return _from_list(array if isinstance(array, list) else list(array))


def _from_arrow(array: Any) -> pl.Series:

    # Polars knows no zone such as +05:30. The instants are the same in UTC.
    if (getattr(array.type, "tz", None) or "").startswith(("+", "-")):
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    return pl.Series(array)


def _from_pandas(array: Any) -> pl.Series:
    import pandas as pd

    dtype = array.dtype
    if isinstance(dtype, pd.SparseDtype) or dtype == np.float16:
        return _from_numpy(array)
    if dtype == object:  # noqa: E721
        return _from_list(array.to_numpy(na_value=None).tolist())
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype) or (
        isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type != "string"
    ):
        coded = pd.Categorical(array)
        codes = pl.Series(coded.codes).replace(-1, None)
        if isinstance(coded.categories, pd.PeriodIndex | pd.IntervalIndex):
            return pl.Series(map(str, coded.categories), dtype=pl.Categorical).gather(codes)
        return _from_pandas(coded.categories).gather(codes)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(np.asarray(array), nan_to_null=True)
    return _from_arrow(pa.array(array, from_pandas=True))


def _from_numpy(values: Any) -> pl.Series:

    array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.dtype == object or (array.ndim > 1 and np.ma.isMaskedArray(array)):
        return _from_list(array.tolist())
    if np.ma.isMaskedArray(array):
        return _from_numpy(array.data).set(pl.Series(np.ma.getmaskarray(array)), None)
    if array.dtype == np.float16:
        # By way of the digits, or a score of 0.1 would fall short of a threshold of 0.1.
        few, places = np.unique(array, return_inverse=True)
        array = few.astype(str).astype(np.float32)[places]
    elif array.dtype == np.longdouble:
        array = array.astype(np.float64)
    elif array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] not in (
        "D",
        "ms",
        "us",
        "ns",
    ):
        array = array.astype(f"{array.dtype.kind}8[us]")
    return pl.Series(array)


def _from_list(values: list[Any]) -> pl.Series:
    if (column := _if_uniform(values)) is not None:
        return column
    values = list(map(_unwrapped, values))
    if (column := _if_uniform(values)) is not None:
        return column
    if any(isinstance(value, list) for value in values):
        return pl.Series(list(map(_as_texts, values)), dtype=pl.List(pl.String))
    return pl.Series(list(map(_as_text, values)), dtype=pl.String)


def _if_uniform(values: list[Any]) -> pl.Series | None:
    """Polars gives every value the type of the first, which would turn 0.5 into 0."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        kinds = set(map(type, chain.from_iterable(filter(None, values)))) - {type(None)}
    elif len(kinds) == 1 and issubclass(next(iter(kinds)), datetime):
        # It would also take times with no zone for UTC, beside those that have one.
        have_zones = {value.tzinfo is not None for value in filter(None, values)}
        if len(have_zones) > 1:
            return None
    if len(kinds) > 1 or any(map(_is_wrapper, kinds)):
        return None
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        column = pl.Series(values)
        return None if column.dtype == pl.Object else column
    return None


def _is_wrapper(kind: type) -> bool:
    # NumPy's own scalars have an `itemsize` and no length, and Polars reads them.
    is_tensor = hasattr(kind, "__array__") and (
        hasattr(kind, "__len__") or not hasattr(kind, "itemsize")
    )
    return issubclass(kind, Enum | tuple) or (is_tensor and not issubclass(kind, str | bytes))


def _unwrapped(value: Any) -> Any:
    """The plain value, or list of them, in an Enum member, a tensor or a collection."""
    if value is None or type(value) in (str, int, float):
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple | Set):
        return list(map(_unwrapped, value))
    if hasattr(value, "__array__"):
        array = np.asanyarray(value)
        return array.tolist() if array.ndim or np.ma.is_masked(array) else array[()]
    return value


def _as_text(value: Any) -> str | None:
    if isinstance(value, str | bytes):
        return value.decode() if isinstance(value, bytes) else value
    return None if value is None or str(value) in ("nan", "<NA>", "NaT") else str(value)


def _as_texts(value: Any) -> list[str | None] | None:
    """Among lists, a lone label is a list of one."""
    if isinstance(value, list):
        return list(map(_as_text, value))
    return None if (text := _as_text(value)) is None else [text]
