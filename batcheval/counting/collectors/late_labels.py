"""What a history needs in order to see that a separate truth has changed."""

from collections.abc import Sequence

import polars as pl

from batcheval.columns import ID_REST, LISTED, LOG, RUN, WITNESS, named
from batcheval.counting.collectors.base import FrameCollector
from batcheval.lazy import np
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.predicate import select

# For each log, model and run. A loss of 1% of the labels then escapes once in 20,000 times.
MOST_WITNESSES = 1000
_HOLDING = (LOG, *RUN)
# Odd, with well-mixed bits. Stored checksums depend on it.
_MIXER = 0x9E3779B97F4A7C15


class Witnesses(FrameCollector):
    """A sample of the labelled ids. Counts cannot show labels that go as others come."""

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return spec.witnesses is not None and spec.options.truth is not None

    def add(self, batch: Batch) -> None:
        self.keep(self.reduce(_labelled(batch)))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        return sample(frame, _HOLDING, WITNESS)


class StillLabelled(Witnesses):
    """Those of a history's earlier witnesses that the truth still labels."""

    def add(self, batch: Batch) -> None:
        assert self.spec.witnesses is not None
        sought = batch.rows[WITNESS].is_in(self.spec.witnesses.implode()).arg_true()
        self.keep(_labelled(batch.take(sought.to_numpy())))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.unique()


def sample(rows: pl.DataFrame, by: Sequence[str], column: str) -> pl.DataFrame:
    """Chosen by their hashes, so that the samples of parts hold the sample of the whole."""
    chosen = pl.col(column).bottom_k_by(pl.col(column).hash(), MOST_WITNESSES)
    return rows.group_by(by).agg(chosen).explode(column)


def _labelled(batch: Batch) -> pl.DataFrame:
    listed = batch.where(batch.cells[LISTED])
    return pl.DataFrame(map(listed.column, (*_HOLDING, WITNESS)))


class Checksums(FrameCollector):
    """For each run of the truth: its `rows` and `labels`, and two sums over its rows' digests.

    `any_order` is their plain sum. In `in_order`, each is multiplied by its place in the run.
    """

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return spec.is_truth and spec.witnesses is not None

    def add(self, batch: Batch) -> None:
        digests = _digests(batch)
        rows = pl.DataFrame([batch.column("run")]).with_columns(
            rows=pl.lit(1, pl.UInt64),
            labels=batch.column("y_true").is_not_null().cast(pl.Int64),
            any_order=digests,
            in_order=digests,
        )
        self.keep(self.reduce(rows))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        before = pl.col("rows").cum_sum() - pl.col("rows")
        moved = pl.col("in_order") + before * pl.col("any_order")
        return frame.group_by("run").agg(pl.sum("rows", "labels", "any_order"), moved.sum())


def _digests(batch: Batch) -> pl.Series:
    """By MD5 and plain arithmetic, since the engines' own hashes may change with any release."""
    texts = named(*sorted(batch.cells.columns)).cast(pl.String).fill_null("")
    lines = batch.cells.select(line=pl.concat_str(texts, separator="\0"))
    of_cells = select("(md5_number(line) >> 64)::UBIGINT", lines).to_series().to_numpy()
    digests, rows = of_cells[batch.places], batch.rows
    # An even ID_REST tells 007 from 7. An odd one is Polars' hash of a word.
    width = pl.col(ID_REST) * (1 - (pl.col(ID_REST) & 1)) if ID_REST in rows.columns else pl.lit(0)
    for column in rows.select(WITNESS, pl.col("^weight$"), width=width.cast(pl.Int64)):
        digests = (digests + column.fill_null(0).to_numpy().view(np.uint64)) * np.uint64(_MIXER)
        digests ^= digests >> np.uint64(32)
    return pl.Series(digests)
