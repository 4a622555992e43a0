"""Summaries of scores that add across logs: sums by probability bin, and histograms for curves."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from batcheval.analysis.curves.scores import Block
from batcheval.arrays.factorise import sum_by
from batcheval.arrays.tally import Array, Codes, run_starts, tally
from batcheval.arrays.threads import each

# Bins beside those from 0 up, for rows with no score and for scores that are no probability.
UNSCORED, OUTSIDE = -1, -2
MOST_BINS = 4096
STORED_BINS = 10
SUMS = ("n", "weight", "positive", "score", "log_loss", "brier")
AMOUNTS = ("positive", "negative", "positive_squared", "negative_squared")
_EPSILON = np.finfo(float).eps


def sums(
    blocks: Sequence[Block], bins: int, threads: int, wanted: Collection[str] = SUMS
) -> pl.DataFrame:
    """One row a group and bin.

    Bins are equally wide and hold their upper edge, as in scikit-learn.
    """
    edges = np.linspace(0, 1, bins + 1)[1:-1]

    def of_block(block: Block) -> pl.DataFrame:
        score, size = block.score, len(block.score)
        is_probability = (score >= 0) & (score <= 1)
        place = np.zeros(size, np.min_scalar_type(-bins))
        for edge in edges if bins <= 32 else ():
            place += (score > edge).view(np.int8)
        place = place if bins <= 32 else np.searchsorted(edges, score)
        if not is_probability.all():
            place = np.where(is_probability, place, np.where(np.isnan(score), UNSCORED, OUTSIDE))
            score = np.where(is_probability, score, 0.5)
        values = {"n": block.n, "weight": block.weight, "positive": block.is_positive}
        values |= {"score": score} if "score" in wanted else {}
        if "brier" in wanted or "log_loss" in wanted:
            miss = np.abs(block.is_positive - score)
            chance = np.abs(~block.is_positive - score).clip(_EPSILON, 1 - _EPSILON)
            values |= {"log_loss": -np.log(chance), "brier": miss * miss}
        given = {name: value for name, value in values.items() if value is not None}
        weighted = [
            value
            if name in SUMS[:2]
            else value.astype(float, copy=False)
            if block.weight is None
            else value * block.weight
            for name, value in given.items()
        ]
        low = int(block.group.min())
        columns = [
            Codes(block.group, int(block.group.max()) - low + 1, low),
            Codes(place, bins + 2, OUTSIDE),
        ]
        found = tally(columns, size, weighted)
        result = dict(zip(given, found.sums, strict=True))
        n = result.pop("n", found.counts)
        keys = {
            "group": found.codes[0].astype(np.uint32) + low,
            "bin": found.codes[1].astype(np.int32) + OUTSIDE,
        }
        return pl.DataFrame(keys | {"n": n, "weight": n.astype(float)} | result)

    parts = each(of_block, [block for block in blocks if len(block.score)], threads=threads)
    blank = {"group": pl.UInt32, "bin": pl.Int32, "n": pl.Int64} | dict.fromkeys(
        SUMS[1:], pl.Float64
    )
    return sum_by(pl.concat(parts or [pl.DataFrame(schema=blank)]), ["group", "bin"])


@np.errstate(all="ignore")
def _position(scores: Array) -> Array:
    """An integer that rises with the score, and spreads out probabilities near 0 and near 1."""
    inside = np.arcsinh(np.log(scores) - np.log1p(-scores)).clip(-7.5, 7.5)
    outside = np.where(scores < 0, np.arcsinh(scores) - 8, np.arcsinh(scores - 1) + 8)
    return ((np.where((scores < 0) | (scores > 1), outside, inside) + 1024) * 2.0**40).astype(
        np.int64
    )


def _level_apart(first: Array, second: Array) -> Array:
    """The number of low bits to drop before two positions fall into one bin."""
    return np.frexp(first ^ second)[1]


def coarsen(bins: pl.DataFrame) -> pl.DataFrame:
    """At most MOST_BINS bins a group, from bins sorted by group and `low`.

    Bins are halved and doubled on one fixed grid, so the result does not depend on how the rows
    were split into logs.
    """
    if bins.is_empty():
        return bins
    group = bins["group"].rle_id().to_numpy().astype(np.intp)
    firsts = run_starts(group)
    low, high = (_position(bins[end].to_numpy()) for end in ("low", "high"))
    apart = _level_apart(low, np.roll(low, 1))
    apart[firsts] = 63
    tallies = np.bincount(group * 64 + apart, minlength=64 * len(firsts)).reshape(-1, 64)
    bins_left = tallies.sum(1, keepdims=True) - tallies.cumsum(1)
    level = np.maximum(
        (bins_left <= MOST_BINS).argmax(1), np.maximum.reduceat(_level_apart(low, high), firsts)
    )
    starts = np.flatnonzero(apart > level[group])
    return bins[starts].with_columns(
        *(pl.Series(name, np.add.reduceat(bins[name].to_numpy(), starts)) for name in AMOUNTS),
        high=np.maximum.reduceat(bins["high"].to_numpy(), starts),
    )
