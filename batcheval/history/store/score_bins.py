"""Scores in a history: histograms of bounded size for each log, model, run and class."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from batcheval.analysis.curves import histograms
from batcheval.analysis.curves.histograms import AMOUNTS, STORED_BINS, SUMS
from batcheval.analysis.curves.ranking import rank
from batcheval.analysis.curves.scores import Block, LogScores, Scored
from batcheval.arrays.factorise import sum_by
from batcheval.columns import LOG, named
from batcheval.counting.counts import Counts, merged, pooled
from batcheval.counting.raw import RawCounts
from batcheval.errors import InputError, option
from batcheval.history.store.file import Store, among

_KEYS = (LOG, "model", "run")


def bins_to_store(raw: RawCounts, counts: Counts) -> dict[str, pl.DataFrame]:
    """Pooled over the slices, which would multiply their size."""
    cells = merged(counts.cells.select(named(*_KEYS, "y_true", "y_pred", "n")))
    groups, threads = (
        cells.select(named(*_KEYS)).unique(maintain_order=True),
        raw.job.spec.options.cores,
    )
    bins, sums = [], []
    for scored in LogScores.of(raw, replace(counts, cells=cells, keys=_KEYS)).parts(groups):
        name = pl.lit(scored.name).alias("class")
        sums.append(histograms.sums(scored.blocks, STORED_BINS, threads).with_columns(name))
        for ranking in rank(scored.blocks, threads):
            own = [histograms.coarsen(part.points()) for part in ranking.parts()]
            whole = histograms.coarsen(pl.concat(own).sort("group", "low")) if own[1:] else own[0]
            bins.append(whole.with_columns(name))

    def keyed(parts: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(parts or [pl.DataFrame(schema={"group": pl.UInt32})])
        return groups[rows["group"]].hstack(rows.drop("group"))

    unused = () if raw.job.spec.options.weight else AMOUNTS[2:]
    return {"score_bins": keyed(bins).drop(unused, strict=False), "score_sums": keyed(sums)}


@dataclass(frozen=True, eq=False)
class StoredScores:
    """Each bin counts as so many rows at its lowest score."""

    bins: pl.DataFrame
    sums: pl.DataFrame
    classes: tuple[str, ...]
    reweighted: bool = False

    @classmethod
    def load(
        cls, store: Store, classes: Iterable[str], runs: Iterable[str | None] | None = None
    ) -> StoredScores:
        chosen = "true" if runs is None else among("run", runs)
        squares = ", ".join(
            f"coalesce({side}_squared, {side}) AS {side}_squared" for side in AMOUNTS[:2]
        )
        bins = store.frame(f"SELECT * REPLACE ({squares}) FROM _store.score_bins WHERE {chosen}")
        return cls(
            bins.drop("log"),
            store.frame(f"SELECT * EXCLUDE (log) FROM _store.score_sums WHERE {chosen}"),
            tuple(classes),
        )

    def after(self, step: str, keys: Sequence[str], before: Counts, after: Counts) -> StoredScores:
        if step == "drop runs":
            is_kept = ~pl.col("run").is_in(keys).fill_null(False)
            return replace(self, bins=self.bins.filter(is_kept), sums=self.sums.filter(is_kept))
        own = [key for key in keys if key in ("model", "run")]
        return replace(
            self,
            bins=pooled(self.bins, own),
            sums=pooled(self.sums, own),
            reweighted=after.reweighted,
        )

    def parts(self, groups: pl.DataFrame) -> Iterator[Scored]:
        if self.reweighted:
            raise InputError(
                f"A history's scores cannot be reweighted. Leave out {option('prevalence')},"
                " or evaluate the logs."
            )
        numbered = groups.cast(pl.String).with_row_index("group")
        for name in self.classes:
            bins, sums = (
                rows.filter(pl.col("class").eq_missing(name))
                .with_columns(pl.col("model", "run").cast(pl.String))
                .join(numbered, on=["model", "run"], nulls_equal=True)
                for rows in (self.bins, self.sums)
            )
            bins = histograms.coarsen(
                bins.select("group", "low", "high", *AMOUNTS).sort("group", "low", *AMOUNTS)
            )
            yield Scored(
                name,
                _blocks(bins),
                sum_by(sums.select("group", "bin", *SUMS), ["group", "bin"]),
                _errors(bins),
            )


def _blocks(bins: pl.DataFrame) -> list[Block]:
    group, score = bins["group"].to_numpy(), bins["low"].to_numpy()
    return [
        Block(
            group,
            np.full(len(group), side == "positive"),
            score,
            None,
            bins[side].to_numpy(),
            bins[f"{side}_squared"].to_numpy(),
        )
        for side in AMOUNTS[:2]
    ]


def _errors(bins: pl.DataFrame) -> pl.DataFrame:
    """A pair within one bin counts as a tie, and so is off by at most a half."""
    positive, negative = pl.col("positive"), pl.col("negative")
    doubtful = (positive * negative).filter(pl.col("high") > pl.col("low")).sum()
    return bins.group_by("group").agg(
        roc_auc_error=(doubtful / 2 / (positive.sum() * negative.sum())).fill_nan(None)
    )
