"""Refuse too many classes or groups, as soon as the cells so far show it."""

import polars as pl

from batcheval.arrays.codes import bounds, distinct
from batcheval.columns import LABELS, LOG, MEASURES, named
from batcheval.errors import InputError, listing, option
from batcheval.labels.classes import spellings_in
from batcheval.labels.vocabulary import check_classes
from batcheval.options import Options


def check_limits(cells: pl.DataFrame, options: Options) -> None:
    if cells.height <= min(options.max_classes, options.max_groups):
        return
    for name in set(LABELS).intersection(cells.columns):
        if _range(cells[name]) > options.max_classes:
            check_classes(name, spellings_in(distinct(cells[name]), options)[0], options)
    keys = [name for name in cells.columns if name not in (*LABELS, *MEASURES, LOG)]
    most = 1
    for name in keys:
        most *= _range(cells[name])
    if most > options.max_groups and cells.select(named(*keys)).n_unique() > options.max_groups:
        sizes = listing(f"{name}: {cells[name].n_unique():,}" for name in keys)
        raise InputError(
            f"The logs have more than {options.max_groups:,} groups (so far, {sizes})."
            f" Slice by fewer values, or raise {option('max_groups')}."
        )


def _range(column: pl.Series) -> int:
    """A quick upper bound on the number of distinct values."""
    low, high = bounds(column.to_physical())
    return high - low + 1 + column.has_nulls()
