"""Scores in order within each group, from a sort of integers that hold group and score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from batcheval.analysis.curves.scores import Block, within_budget
from batcheval.arrays import disk
from batcheval.arrays.tally import Array, look_up, run_starts
from batcheval.arrays.threads import each, in_order

_STRETCH = 1 << 16
_BLOCK = 1 << 18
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
        if self.weight is None:
            return None
        running = disk.empty(len(self.weight) + 1, float)
        running[0] = 0
        np.cumsum(self.weight, out=running[1:])
        return running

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
            return of_rows(start, self.stretch(start, step))

        return np.sum(each(of_stretch, range(0, len(self.keys), step), threads=threads), axis=0)

    def stretch(self, start: int, rows: int) -> Side:
        keys = self.keys[start : start + rows]
        weight, square = (
            None if own is None else own[start : start + rows] for own in (self.weight, self.square)
        )
        return Side(keys, (self.starts - start).clip(0, len(keys)), weight, square)


@dataclass(frozen=True, eq=False)
class Ranking:
    """A key is its group's place in `groups`, times the coding's span, plus the score's code."""

    groups: Array
    positives: Side
    negatives: Side
    coding: Coding

    def parts(self) -> Iterator[Ranking]:
        """Itself; or, if it is too long for memory, stretches of one side at a time."""
        positives, negatives, step = self.positives, self.negatives, max(disk.MOST_ROWS // 8, 1)
        if len(positives.keys) + len(negatives.keys) <= disk.MOST_ROWS:
            yield self
            return
        none = positives.stretch(0, 0)
        for start in range(0, len(positives.keys), step):
            yield replace(self, positives=positives.stretch(start, step), negatives=none)
        for start in range(0, len(negatives.keys), step):
            yield replace(self, positives=none, negatives=negatives.stretch(start, step))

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


def _countable(block: Block) -> Block:
    """Rows with no score or no weight are on no curve."""
    is_out = np.isnan(block.score)
    is_out |= False if block.weight is None else block.weight == 0
    return block.changed(itemgetter(~is_out)) if is_out.any() else block


def rank(blocks: Sequence[Block], threads: int) -> Iterator[Ranking]:
    """As many groups at a time as fit into 64 bits beside the scores."""
    countable = in_order((partial(_countable, block) for block in blocks), threads)
    if not (blocks := within_budget(block for block in countable if len(block.score))):
        return
    coding = Coding.of(blocks, threads)
    occurs = np.zeros(max(int(block.group.max()) for block in blocks) + 1, bool)
    each(lambda block: occurs.__setitem__(block.group, True), blocks, threads=threads)
    groups, place = np.flatnonzero(occurs), (np.cumsum(occurs) - 1).astype(np.uint64)
    capacity = max(((1 << 64) - 1) // coding.span, 1)
    if len(groups) <= capacity:
        yield _sorted(blocks, groups, place, coding, threads)
        return
    turn_of = (place // np.uint64(capacity)).astype(np.min_scalar_type(len(groups) // capacity))
    given = {
        name: own for name, *own in zip(Block._fields, *blocks, strict=True) if own[0] is not None
    }
    columns = list(map(disk.joined, given.values()))
    turns = disk.empty(len(columns[0]), turn_of.dtype)
    for start in range(0, len(turns), _STRETCH):
        look_up(turn_of, columns[0][start : start + _STRETCH], turns[start : start + _STRETCH])
    turns, *columns = disk.sort_together(turns, columns)
    whole = Block(**dict(zip(given, columns, strict=True)))
    edges = turns.searchsorted(np.arange(int(turns[-1]) + 1, dtype=turns.dtype))
    for turn, (first, last) in enumerate(pairwise([*edges, len(turns)])):
        stretches = (
            slice(start, min(start + _BLOCK, last)) for start in range(first, last, _BLOCK)
        )
        own = [whole.changed(itemgetter(rows)) for rows in stretches]
        some = groups[turn * capacity :][:capacity]
        yield _sorted(own, some, place % np.uint64(capacity), coding, threads)


def _sorted(
    blocks: Sequence[Block], groups: Array, place: Array, coding: Coding, threads: int
) -> Ranking:
    """The two sides are parted first, so that each can be sorted on a core of its own."""
    offsets = place * np.uint64(coding.span)
    positives = [np.count_nonzero(block.is_positive) for block in blocks]
    negatives = [len(block.score) - own for block, own in zip(blocks, positives, strict=True)]
    starts = [np.cumsum([0, *sizes]) for sizes in (positives, negatives)]
    amounts = [name for name in ("weight", "square") if getattr(blocks[0], name) is not None]
    types = [np.uint64] + [np.float64] * len(amounts)
    sides = [[disk.empty(int(own[-1]), dtype) for dtype in types] for own in starts]

    def fill(number: int) -> None:
        block = blocks[number]
        keys = coding.encode(block.score)
        if len(groups) > 1:
            keys += look_up(offsets, block.group)
        columns = [keys, *(getattr(block, name) for name in amounts)]
        for side, own, is_in in zip(
            sides, starts, (block.is_positive, ~block.is_positive), strict=True
        ):
            rows = np.flatnonzero(is_in)
            for target, column in zip(side, columns, strict=True):
                look_up(column, rows, target[own[number] : own[number + 1]])

    def ordered(columns: list[Array]) -> Side:
        keys, *others = disk.sort_together(columns[0], columns[1:])
        edges = np.arange(len(groups) + 1, dtype=np.uint64) * np.uint64(coding.span)
        found = dict(zip(amounts, others, strict=True))
        return Side(keys, keys.searchsorted(edges), found.get("weight"), found.get("square"))

    each(fill, range(len(blocks)), threads=threads)
    first, second = each(ordered, sides, threads=threads)
    return Ranking(groups, first, second, coding)
