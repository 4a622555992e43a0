"""Number 128-bit keys from 0, with array operations alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.lazy import np

_SAMPLED = 64
_STRETCH = 1 << 16


class Keys(NamedTuple):
    """A row's key is `first`, and `rest` plus what its cell adds."""

    first: Array
    rest: Array
    cell: Array
    by_cell: Array

    def halves(self, rows: Array | slice) -> tuple[Array, Array]:
        return self.first[rows], self.rest[rows] + look_up(self.by_cell, self.cell[rows])

    def take(self, rows: Array) -> Keys:
        return Keys(self.first[rows], self.rest[rows], self.cell[rows], self.by_cell)


def number_keys(
    pieces: Sequence[Keys], dtype: Any, threads: int, seed: int = 0
) -> tuple[list[Array], int]:
    """Each row's number, and how many there are.

    Each slot of a table goes to one key that hashes to it. The other keys try a new table.
    """
    random = np.random.default_rng(seed)
    factors = random.integers(1 << 62, size=2) * 2 + 1

    def hashed(first: Array, rest: Array) -> Array:
        hashes = first * factors[0]
        hashes += rest
        hashes ^= hashes >> 32
        hashes *= factors[1]
        return hashes.view(np.uint64)

    def sample(keys: Keys) -> Array:
        """A part of the range of hashes holds that part of the distinct keys."""
        hashes = (
            hashed(*keys.halves(slice(None))) if seed else (keys.first * factors[0]).view(np.uint64)
        )
        return hashed(*keys.halves(np.flatnonzero(hashes < (1 << 64) // _SAMPLED)))

    expected = _SAMPLED * (
        pl.Series(np.concatenate(each(sample, pieces, threads=threads))).n_unique() + 8
    )
    bits = (3 * expected).bit_length()
    table = np.zeros(1 << bits, np.complex128)

    def slots(first: Array, rest: Array) -> Array:
        return (hashed(first, rest) >> (64 - bits)).view(np.int64)

    # Where keys repeat, some of the rows are enough to show nearly all of them.
    step = sum(len(keys.first) for keys in pieces) // (4 * expected) | 1

    def claim(keys: Keys, start: int) -> None:
        halves = keys.halves(slice(start % max(min(step, len(keys.first)), 1), None, step))
        # Both halves as one value. Should two threads mix theirs, the slot is nobody's.
        table[slots(*halves)] = np.stack(halves, axis=1).view(np.complex128).ravel()

    each(claim, pieces, random.integers(step, size=len(pieces)), threads=threads)
    is_taken = np.logical_or(*table.view(np.int64).reshape(-1, 2).T)
    is_taken[0] = True  # The key of two zeros hashes to it.
    owners, ranks = table[is_taken], np.cumsum(is_taken, dtype=dtype) - 1

    def check(keys: Keys) -> tuple[Array, Array]:
        numbers, is_lost = np.empty(len(keys.first), dtype), np.empty(len(keys.first), bool)
        for start in range(0, len(numbers), _STRETCH):
            first, rest = keys.halves(rows := slice(start, start + _STRETCH))
            theirs = look_up(owners, look_up(ranks, slots(first, rest), numbers[rows])).view(
                np.int64
            )
            is_lost[rows] = (theirs[::2] != first) | (theirs[1::2] != rest)
        return numbers, np.flatnonzero(is_lost)

    numbers, lost = zip(*each(check, pieces, threads=threads), strict=True)
    if not any(map(len, lost)):
        return list(numbers), len(owners)
    later, size = number_keys(
        each(Keys.take, pieces, lost, threads=threads), dtype, threads, seed + 1
    )
    for own, rows, theirs in zip(numbers, lost, later, strict=True):
        own[rows] = theirs + len(owners)
    return list(numbers), len(owners) + size
