"""Arrays that are too long for memory: mapped from files, and sorted a stretch at a time.

The files have no names, so they go with their arrays, however the process ends.
"""

import mmap
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from batcheval.arrays.tally import Array

# The most rows that are sorted in memory at once.
MOST_ROWS = 1 << 25
_SAMPLES_A_STRETCH = 64


def stored(*parts: Array) -> Array:
    """These arrays end to end, in a file."""
    if not (rows := sum(map(len, parts))):
        return parts[0]
    dtype = np.result_type(*parts)
    with tempfile.TemporaryFile() as file:
        # Written and not just mapped, so that a full disk is an error and not a crash.
        for part in parts:
            file.write(np.ascontiguousarray(part, dtype).data)
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0, trackfd=False), dtype, rows)


def joined(parts: Sequence[Array]) -> Array:
    return stored(*parts) if sum(map(len, parts)) > MOST_ROWS else np.concatenate(parts)


def empty(rows: int, dtype: Any) -> Array:
    if rows <= MOST_ROWS:
        return np.empty(rows, dtype)
    zeros = np.zeros(max(MOST_ROWS // 32, 1), dtype)
    return stored(*(zeros[: rows - start] for start in range(0, rows, len(zeros))))


def sort_together(keys: Array, others: Sequence[Array] = ()) -> list[Array]:
    """The keys in order, and the others in the keys' order. Those that are given may change."""
    columns = [keys, *others]
    if len(keys) <= MOST_ROWS:
        return _sorted(columns)
    step = MOST_ROWS // 2
    starts = range(0, len(keys), step)
    for start in starts:
        stretches = [column[start : start + step] for column in columns]
        for stretch, ordered in zip(stretches, _sorted(stretches), strict=True):
            stretch[:] = ordered
    samples = np.sort(keys[:: max(step // _SAMPLES_A_STRETCH, 1)])
    bounds = np.unique(samples[:: _SAMPLES_A_STRETCH // 2])
    # By stretch, where each range of keys starts. Every other range is one value, however common.
    cuts = np.array([_cuts(keys[start : start + step], bounds) + start for start in starts]).T
    results, end = [empty(len(keys), column.dtype) for column in columns], 0
    for place, (firsts, lasts) in enumerate(pairwise(cuts)):
        ranges = list(map(slice, firsts, lasts, strict=True))
        for some in [[item] for item in ranges] if place % 2 else [ranges]:
            merged = _sorted([np.concatenate([own[rows] for rows in some]) for own in columns])
            start, end = end, end + len(merged[0])
            for result, ordered in zip(results, merged, strict=True):
                result[start:end] = ordered
    return results


def _cuts(keys: Array, bounds: Array) -> Array:
    around = np.stack([keys.searchsorted(bounds), keys.searchsorted(bounds, "right")], axis=1)
    return np.concatenate([[0], around.ravel(), [len(keys)]])


def _sorted(columns: list[Array]) -> list[Array]:
    if len(columns) == 1:
        columns[0].sort()
        return columns
    # NumPy sorts small integers by their digits if asked to be stable.
    order = np.argsort(columns[0], kind="stable" if columns[0].itemsize <= 2 else None)
    return [column[order] for column in columns]
