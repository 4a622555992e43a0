"""Find a log that holds the same rows as others, as a compaction does beside its shards.

A log's signature is a sum over its rows, so a copy's is the sum of its originals'. The counts give
one for free. Only logs that it puts in doubt are read again, for one that covers their ids.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from batcheval.columns import ID, LOG, MEASURES, RUN, TIME, named
from batcheval.counting.collectors.base import FrameCollector
from batcheval.counting.matching.id_spellings import with_rest
from batcheval.errors import InputError, option, printable, quote
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log
from batcheval.logs.scan import scan
from batcheval.logs.shaping import Source
from batcheval.logs.spec import ReadSpec

# A compaction is larger than its shards, so only each run's largest logs are tried as one.
_LARGEST = 8


class Signatures(FrameCollector):
    """Each log's counts without the predictions, which are all that `signatures` needs."""

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return spec.seeks_copies

    def add(self, batch: Batch) -> None:
        if LOG in batch.cells.columns:
            self.keep(self.reduce(batch.totals.select(named(LOG, *self.spec.keys, "y_true", "n"))))


def signatures(cells: pl.DataFrame, ignoring: Sequence[str] = ("y_pred",)) -> pl.DataFrame:
    """One row a log, model and run. Rows with no column `n` count once.

    Predictions are left out, so that a corrected log has its original's signature.
    """
    content = sorted(set(cells.columns) - {LOG, *RUN, *MEASURES, *ignoring})
    hashes = pl.lit(cells.select(named(*content)).hash_rows()).cast(pl.Int128)
    signature = hashes * pl.col("n") if "n" in cells.columns else hashes
    return cells.select(LOG, *RUN, signature=signature).group_by(LOG, *RUN).sum()


def _in_doubt(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The log, model and run of those that add up as others do, and one `copy` for each run."""
    own, total = pl.col("signature"), pl.col("total")
    logs = pl.concat(parts).group_by(LOG, *RUN).sum().filter(pl.len().over(RUN) > 1, own > 0)
    if logs.is_empty():
        return logs
    logs = logs.sort(LOG).with_columns(total=own.cum_sum().over(RUN))
    twins = logs.filter(pl.struct(*RUN, own).is_duplicated())
    # Two compactions or more, which sort before their shards or after them.
    halves = logs.filter(2 * total == total.max().over(RUN))
    # A stretch of neighbouring logs adds up to the difference of two running totals.
    largest = logs.filter(own.rank("ordinal", descending=True).over(RUN) <= _LARGEST)
    starts = logs.select(*RUN, start=total - own, first=own)
    sums = largest.join(starts, on=RUN, nulls_equal=True).filter(pl.col("first") < own)
    sums = sums.with_columns(total=pl.col("start") + own).join(
        logs, on=[*RUN, "total"], how="semi", nulls_equal=True
    )
    sums = sums.select(logs.columns).sort(LOG)
    wholes = logs.join(pl.concat([halves, sums]), on=RUN, how="semi", nulls_equal=True)
    involved = pl.concat([twins, wholes]).unique()
    copies = pl.concat([halves, twins, sums]).group_by(RUN).agg(copy=pl.last(LOG))
    return involved.join(copies, on=RUN, nulls_equal=True).sort(*RUN, LOG)


def refuse_copies(
    counts: pl.DataFrame | None,
    find: Callable[[int], Log | None],
    spec: ReadSpec,
    remedy: str,
    ignoring: Sequence[str] = ("y_pred",),
) -> None:
    """`counts` are by log, and `find` gives each log that can still be read."""
    if counts is None or (doubted := _in_doubt([signatures(counts)])).is_empty():
        return
    only = doubted.select(LOG, pl.col(RUN).cast(pl.Categorical))
    spec = replace(spec.with_any_ids(), per_log=True, scores=False, only=only)

    def with_ids(_: Source, batches: list[Batch]) -> list[pl.DataFrame]:
        frames = (with_rest(own.without(TIME).frame()) for own in batches if ID in own.rows.columns)
        frames = (frame.drop_nulls(ID).cast({ID: pl.Int64}) for frame in frames)
        kept = (spec.key_names.applied(frame.filter(spec.keeps(frame))) for frame in frames)
        return [signatures(frame, ignoring) for frame in kept]

    logs = list(filter(None, map(find, only[LOG].unique().sort())))
    parts = list(chain.from_iterable(scan(logs, spec, with_ids)))
    confirmed = _in_doubt(parts) if parts else doubted.clear()
    for row in confirmed.head(1).iter_rows(named=True):
        copy = next(log for log in logs if log.number == row["copy"])
        raise InputError(
            f"{printable(copy.name)} has the same ids and labels as other logs of model"
            f" {quote(row['model'])} in run {quote(row['run'])}, as a copy, a"
            " compaction or a correction would."
            f" {remedy}, or set {option('duplicates')} to first."
        )
