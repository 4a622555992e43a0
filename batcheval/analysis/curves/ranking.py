"""Scores in order within each group, from one sort of integers that hold label, group and score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from batcheval.analysis.curves.scores import Block
from batcheval.arrays.tally import Array, look_up, run_starts
from batcheval.arrays.threads import each

_STRETCH = 1 << 16
_MAGNITUDE = np.uint64((1 << 63) - 1)


class Coding(NamedTuple):
    """Scores as integers below `span`, in order. The unused floats around 0 are left out."""

    gap: int
    zero: int
    span: int

    @classmethod
    def of(cls, blocks: Sequence[Block], threads: int) -> Coding:
        def bounds(block: Block) -> tuple[float, float, int]:
            # Subtracting 1 wraps a zero round to the top, out of the way of the minimum.
            least = ((block.score.view(np.uint64) & _MAGNITUDE) - np.uint64(1)).min()
            return block.score.min(), block.score.max(), int(least)

        lows, highs, gaps = zip(*each(bounds, blocks, threads=threads), strict=True)
        ends = np.array([max(-min(lows), 0.0), max(max(highs), 0.0)]) + 0.0
        gap = min(*gaps, int(_MAGNITUDE))
        below, above = (max(int(end) - gap, 0) for end in ends.view(np.uint64))
        return cls(gap, below, below + above + 1)

    def encode(self, scores: Array) -> Array:
        codes = np.maximum(scores.view(np.uint64) & _MAGNITUDE, np.uint64(self.gap))
        codes -= np.uint64(self.gap)
        return np.where(scores < 0, self.zero - codes, self.zero + codes) if self.zero else codes

    def decode(self, codes: Array) -> Array:
        is_negative = codes < self.zero
        size = np.where(is_negative, self.zero - codes, codes - self.zero)
        scores = np.where(size > 0, size + np.uint64(self.gap), 0).view(np.float64)
        return np.where(is_negative, -scores, scores)


@dataclass(frozen=True, eq=False)
class Side:
    """The positive or the negative rows, by ascending group and score."""

    keys: Array
    # Where each group starts, and where the last ends.
    starts: Array
    weight: Array | None
    square: Array | None

    @cached_property
    def _running(self) -> Array | None:
        return None if self.weight is None else np.concatenate([[0], np.cumsum(self.weight)])

    def before(self, places: Array) -> Array:
        """The weight of the rows before these places."""
        return places if self._running is None else self._running[places]

    def search(self, keys: Array, side: Literal["left", "right"] = "left") -> Array:
        """Where these sorted keys would go. Searching only their stretch keeps it in cache."""
        start, end = self.keys.searchsorted(keys[0]), self.keys.searchsorted(keys[-1], "right")
        return self.keys[start:end].searchsorted(keys, side) + start

    @cached_property
    def totals(self) -> Array:
        return np.diff(self.before(self.starts)).astype(float)

    def spread(self, by_group: Array) -> Array:
        return by_group if len(by_group) == 1 else np.repeat(by_group, np.diff(self.starts))

    def sum(self, values: Array) -> Array:
        sums, has_rows = np.zeros(len(self.starts) - 1), np.diff(self.starts) > 0
        sums[has_rows] = np.add.reduceat(values, self.starts[:-1][has_rows], dtype=float)
        return sums

    def added(self, of_rows: Callable[[int, Side], list[Array]], threads: int) -> Any:
        """The sum of a function of each stretch of rows and its start, over all stretches."""
        step = max(_STRETCH, 16 * len(self.starts))

        def of_stretch(start: int) -> list[Array]:
            keys, *amounts = (
                None if item is None else item[start : start + step]
                for item in (self.keys, self.weight, self.square)
            )
            assert keys is not None
            return of_rows(start, Side(keys, (self.starts - start).clip(0, len(keys)), *amounts))

        return np.sum(each(of_stretch, range(0, len(self.keys), step), threads=threads), axis=0)


@dataclass(frozen=True, eq=False)
class Ranking:
    """A key is its group's place in `groups`, times the coding's span, plus the score's code."""

    groups: Array
    positives: Side
    negatives: Side
    coding: Coding

    def distinct(self) -> Array:
        keys = np.sort(np.concatenate([self.positives.keys, self.negatives.keys]))
        return keys[run_starts(keys)]

    def split(self, keys: Array) -> tuple[Array, Array]:
        """The place of each key's group, and its score."""
        places = keys // np.uint64(self.coding.span)
        return places.astype(np.intp), self.coding.decode(
            keys - places * np.uint64(self.coding.span)
        )

    def points(self) -> pl.DataFrame:
        """One row a group and distinct score, with the weights and their squares on each side."""
        keys = self.distinct()
        places, scores = self.split(keys)
        columns = {"group": self.groups[places], "low": scores, "high": scores}
        for name, side in (("positive", self.positives), ("negative", self.negatives)):
            rows = np.searchsorted(keys, side.keys)
            columns[name] = np.bincount(rows, side.weight, len(keys)).astype(float)
            columns[f"{name}_squared"] = np.bincount(rows, side.square, len(keys)).astype(float)
        return pl.DataFrame(columns)


def _only(block: Block, rows: Array | slice) -> Block:
    return Block(*(None if column is None else column[rows] for column in block))  # type: ignore[arg-type]


def _countable(block: Block) -> Block:
    """Rows with no score or no weight are on no curve."""
    is_out = (
        np.isnan(block.score)
        if block.weight is None
        else np.isnan(block.score) | (block.weight == 0)
    )
    return _only(block, ~is_out) if is_out.any() else block


def rank(blocks: Sequence[Block], threads: int) -> Iterator[Ranking]:
    """As many groups at a time as fit into 64 bits beside the scores."""
    blocks = [block for block in each(_countable, blocks, threads=threads) if len(block.score)]
    if not blocks:
        return
    coding = Coding.of(blocks, threads)
    occurs = np.zeros(max(int(block.group.max()) for block in blocks) + 1, bool)
    each(lambda block: occurs.put(block.group, True), blocks, threads=threads)
    groups, place = np.flatnonzero(occurs), (np.cumsum(occurs) - 1).astype(np.uint64)
    capacity = max(((1 << 64) - 1) // (2 * coding.span), 1)
    if len(groups) <= capacity:
        yield _sorted(blocks, groups, place, coding, threads)
        return
    columns: list[Any] = [
        None if own[0] is None else np.concatenate(own) for own in zip(*blocks, strict=True)
    ]
    whole = Block(*columns)
    batches = (place // np.uint64(capacity)).astype(np.min_scalar_type(len(groups) // capacity))[
        whole.group
    ]
    order, within = np.argsort(batches, kind="stable"), place % np.uint64(capacity)
    ends = np.cumsum(np.bincount(batches))
    for batch, rows in enumerate(np.split(order, ends[:-1])):
        yield _sorted(
            [_only(whole, rows)], groups[batch * capacity :][:capacity], within, coding, threads
        )


def _sorted(
    blocks: Sequence[Block], groups: Array, place: Array, coding: Coding, threads: int
) -> Ranking:
    width = len(groups) * coding.span
    starts = np.cumsum([0, *(len(block.score) for block in blocks)])
    keys, offsets = np.empty(starts[-1], np.uint64), place * np.uint64(coding.span)
    # Scores from −1e300 to 1e300 leave no bit for the label.
    has_room = 2 * width < 1 << 64

    def fill(block: Block, start: int) -> None:
        own = keys[start : start + len(block.score)]
        own[:] = coding.encode(block.score)
        if len(groups) > 1:
            own += look_up(offsets, block.group)
        if has_room:
            own += block.is_positive * np.uint64(width)

    each(fill, blocks, starts[:-1], threads=threads)
    cut = len(keys) - sum(np.count_nonzero(block.is_positive) for block in blocks)
    weight = square = None
    if blocks[0].weight is None and has_room:
        # Parted between the sides first, so that each can be sorted on a core of its own.
        keys.partition(min(cut, len(keys) - 1))
        each(np.ndarray.sort, (keys[:cut], keys[cut:]), threads=threads)
    else:
        is_positive = np.concatenate([block.is_positive for block in blocks])
        order = np.argsort(keys) if has_room else np.lexsort((keys, is_positive))
        keys = keys[order]
        weight, square = (
            None if own[0] is None else np.concatenate(own)[order]
            for own in zip(*((block.weight, block.square) for block in blocks), strict=True)
        )
    keys[cut:] -= np.uint64(width * has_room)
    edges = np.arange(len(groups) + 1, dtype=np.uint64) * np.uint64(coding.span)
    positives, negatives = (
        Side(
            keys[rows],
            np.searchsorted(keys[rows], edges),
            *(None if item is None else item[rows] for item in (weight, square)),
        )
        for rows in (slice(cut, None), slice(cut))
    )
    return Ranking(groups, positives, negatives, coding)
