"""Number the examples from 0, so that joining on an id becomes indexing an array."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from batcheval.logs.coded import distinct
from batcheval.logs.log import ID
from batcheval.logs.scan import in_order
from batcheval.logs.tally import Array

T = TypeVar("T")


class Numbering(NamedTuple):
    """Each row's example, frame by frame. Rows with no id all get the last number, `size`."""

    numbers: list[Array]
    size: int


def each(function: Callable[..., T], *arguments: Iterable[object], threads: int) -> list[T]:
    return list(
        in_order((partial(function, *call) for call in zip(*arguments, strict=True)), threads)
    )


def with_one_id_type(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Where some ids are integers, 007 among the others is 7; failing that, all are text."""
    texts = [frame[ID] for frame in frames if frame[ID].dtype == pl.String and frame[ID].count()]
    if len(texts) == len(frames) or (not texts and all(f[ID].dtype == pl.Int64 for f in frames)):
        return list(frames)
    has_integers = any(frame[ID].dtype == pl.Int64 and frame[ID].count() for frame in frames)
    are_digits = all(ids.cast(pl.Int64, strict=False).count() == ids.count() for ids in texts)
    dtype = pl.Int64 if has_integers and are_digits else pl.String
    return [frame.with_columns(frame[ID].cast(dtype)) for frame in frames]


class Ranks:
    """Numbers from 0 for the values of a coded column, null included."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self.values = pl.concat([distinct(column) for column in columns]).unique()
        codes = self.values.to_physical().to_numpy()
        self._null = int(codes.max(initial=0)) + 1
        self._ranks = np.full(self._null + 1, len(codes), np.intp)
        self._ranks[codes] = np.arange(len(codes))
        self.size = len(codes) + any(column.has_nulls() for column in columns)

    def of(self, column: pl.Series, step: int = 1) -> Array | int:
        codes = column.to_physical().fill_null(self._null)
        if (first := codes.min()) == codes.max():
            return int(self._ranks[first or 0]) * step  # type: ignore[index]
        return (self._ranks * step).take(codes.to_numpy())


def number(frames: Sequence[pl.DataFrame], by_run: bool, stride: int, threads: int) -> Numbering:
    """`stride` divides the difference of any two integer ids here."""
    runs = Ranks([frame["run"] for frame in frames]) if by_run else None
    ids = [frame[ID] for frame in frames]
    rows = sum(map(len, ids))
    if ids[0].dtype == pl.Int64:
        bounds = [
            bound for column in ids for bound in (column.min(), column.max()) if bound is not None
        ]
        low, high = int(min(bounds, default=0)), int(max(bounds, default=0))  # type: ignore[arg-type,type-var]
        span = (high - low) // stride + 1
        if (size := span * (runs.size if runs else 1)) <= max(2 * rows, 1 << 16):

            def place(frame: pl.DataFrame) -> Array:
                numbers = frame[ID].fill_null(low).to_numpy()
                numbers = (numbers - low) // stride if stride > 1 else numbers - low
                if runs:
                    numbers += runs.of(frame["run"], span)
                return _without_ids_last(numbers, frame[ID], size)

            return Numbering(each(place, frames, threads=threads), size)
    keys = [
        frame.select(
            ID, *([pl.col("run").to_physical().cast(pl.Int64).fill_null(-1)] if by_run else [])
        )
        for frame in frames
    ]
    return _by_hashing(keys, threads)


def _without_ids_last(numbers: Array, ids: pl.Series, size: int) -> Array:
    if ids.has_nulls():
        numbers[ids.is_null().to_numpy()] = size
    return numbers


def _by_hashing(keys: list[pl.DataFrame], threads: int) -> Numbering:
    """Each slot of a table goes to one key that hashes to it; the others try again."""
    numbers: list[Array] = []
    left: list[Array] = []
    size, pending = 0, keys
    for seed in range(1 << 30):
        found, count = _claim_slots(pending, seed, threads)
        if not seed:
            numbers = [number for number, _ in found]
            left = [losers for _, losers in found]
        else:
            for index, (number, losers) in enumerate(found):
                numbers[index][left[index]] = number + size
                left[index] = left[index][losers]
        size += count
        if not any(map(len, left)):
            break
        pending = [frame[rows] for frame, rows in zip(keys, left, strict=True)]
    ids = (frame[ID] for frame in keys)
    return Numbering(
        [_without_ids_last(*pair, size) for pair in zip(numbers, ids, strict=True)], size
    )


def _claim_slots(
    keys: list[pl.DataFrame], seed: int, threads: int
) -> tuple[list[tuple[Array, Array]], int]:
    starts = np.cumsum([0, *(frame.height for frame in keys)])
    bits = int(starts[-1] // 2 + 64).bit_length()
    table = np.full(1 << bits, -1, np.int32 if starts[-1] < 1 << 31 else np.int64)

    def claim(frame: pl.DataFrame, start: int) -> Array:
        slots = (frame.hash_rows(seed).to_numpy() >> (64 - bits)).view(np.int64)
        table[slots] = np.arange(start, start + frame.height, dtype=table.dtype)
        return slots

    slots = each(claim, keys, starts[:-1], threads=threads)
    taken = np.flatnonzero(table >= 0)
    # Numbered in the order of the rows, so that logs in one order are read in that order.
    taken = taken[np.argsort(table[taken])]
    owners = pl.concat(keys)[table[taken]].rechunk()
    table[taken] = np.arange(len(taken))

    def check(frame: pl.DataFrame, slot: Array) -> tuple[Array, Array]:
        number = table.take(slot)
        differs = (
            mine.ne_missing(theirs) for mine, theirs in zip(frame, owners[number], strict=True)
        )
        lost = pl.select(pl.any_horizontal(differs)).to_series().arg_true()
        return number.astype(np.intp), lost.to_numpy()

    return each(check, keys, slots, threads=threads), len(taken)
