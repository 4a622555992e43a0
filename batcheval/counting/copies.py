"""Find a log that holds the same rows as others, as a compaction does beside its shards.

A log's signature is a sum over its rows, so a copy's is the sum of its originals'. The counts give
one for free. Only logs that it puts in doubt are read again, for one that covers their ids.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from batcheval.columns import ID, LOG, MEASURES, TIME, named
from batcheval.errors import InputError, option, printable, quote
from batcheval.logs.log import Log
from batcheval.logs.roles import ReadSpec
from batcheval.logs.scan import scan
from batcheval.logs.shaping import Rows

_RUN = ["model", "run"]
# A compaction is larger than its shards, so only each run's largest logs are tried as one.
_LARGEST = 8


def signatures(cells: pl.DataFrame, ignoring: Sequence[str] = ("y_pred",)) -> pl.DataFrame:
    """One row a log, model and run. Rows with no column `n` count once.

    Predictions are left out, so that a corrected log has its original's signature.
    """
    content = sorted(set(cells.columns) - {LOG, *_RUN, *MEASURES, *ignoring})
    hashes = pl.lit(cells.select(named(*content)).hash_rows()).cast(pl.Int128)
    signature = hashes * pl.col("n") if "n" in cells.columns else hashes
    return cells.select(LOG, *_RUN, signature=signature).group_by(LOG, *_RUN).sum()


def _in_doubt(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The log, model and run of those that add up as others do, and one `copy` for each run."""
    own, total = pl.col("signature"), pl.col("total")
    logs = pl.concat(parts).group_by(LOG, *_RUN).sum().filter(pl.len().over(_RUN) > 1, own > 0)
    if logs.is_empty():
        return logs
    logs = logs.sort(LOG).with_columns(total=own.cum_sum().over(_RUN))
    twins = logs.filter(pl.struct(*_RUN, own).is_duplicated())
    # Two compactions or more, which sort before their shards or after them.
    halves = logs.filter(2 * total == total.max().over(_RUN))
    # A stretch of neighbouring logs adds up to the difference of two running totals.
    largest = logs.filter(own.rank("ordinal", descending=True).over(_RUN) <= _LARGEST)
    starts = logs.select(*_RUN, start=total - own, first=own)
    sums = largest.join(starts, on=_RUN, nulls_equal=True).filter(pl.col("first") < own)
    sums = sums.with_columns(total=pl.col("start") + own).join(
        logs, on=[*_RUN, "total"], how="semi", nulls_equal=True
    )
    sums = sums.select(logs.columns).sort(LOG)
    wholes = logs.join(pl.concat([halves, sums]), on=_RUN, how="semi", nulls_equal=True)
    involved = pl.concat([twins, wholes]).unique()
    copies = pl.concat([halves, twins, sums]).group_by(_RUN).agg(copy=pl.last(LOG))
    return involved.join(copies, on=_RUN, nulls_equal=True).sort(*_RUN, LOG)


def refuse_copies(
    parts: Sequence[pl.DataFrame],
    find: Callable[[int], Log | None],
    spec: ReadSpec,
    remedy: str,
    ignoring: Sequence[str] = ("y_pred",),
) -> None:
    """`parts` are signatures of counts, and `find` gives each log that can still be read."""
    if not parts or (doubted := _in_doubt(parts)).is_empty():
        return
    from batcheval.counting.matching.id_spellings import with_rest

    only = doubted.select(LOG, pl.col(_RUN).cast(pl.Categorical))
    spec = replace(spec.with_any_ids(), per_log=True, scores=False, only=only)

    def with_ids(rows: Rows) -> pl.DataFrame:
        frame = pl.concat(with_rest(piece.frame()) for piece in rows.factored()).drop_nulls(ID)
        frame = frame.drop(TIME, strict=False).with_columns(pl.col(ID).cast(pl.Int64))
        return signatures(frame.filter(spec.keeps(frame)), ignoring)

    logs = list(filter(None, map(find, only[LOG].unique().sort())))
    confirmed = _in_doubt(list(scan(logs, spec, with_ids))) if logs else doubted.clear()
    for row in confirmed.head(1).iter_rows(named=True):
        copy = next(log for log in logs if log.number == row["copy"])
        raise InputError(
            f"{printable(copy.name)} has the same ids and labels as other logs of model"
            f" {quote(row['model'])} in run {quote(row['run'])}, as a copy, a"
            " compaction or a correction would."
            f" {remedy}, or set {option('duplicates')} to first."
        )
