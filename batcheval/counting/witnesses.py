"""A sample of the ids that a separate truth has labelled, by which a history sees them leave it.

Counts alone cannot show labels that go while as many others come.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from batcheval.columns import LISTED, LOG, WITNESS
from batcheval.logs.batch import Batch

# For each log, model and run. A loss of 1% of the labels then escapes once in 20,000 times.
MOST_WITNESSES = 1000
_HOLDING = (LOG, "model", "run")


def sample(rows: pl.DataFrame, by: Sequence[str] = _HOLDING, column: str = WITNESS) -> pl.DataFrame:
    """Chosen by their hashes, so that the samples of parts hold the sample of the whole."""
    digest = pl.col(column)
    chosen = digest.bottom_k_by(digest.hash(), MOST_WITNESSES)
    return rows.group_by(by).agg(chosen).explode(column)


def labelled(pieces: Iterable[Batch], among: pl.Series | None = None) -> pl.DataFrame:
    """The log, model, run and digest of each row that the truth has labelled."""
    if among is not None:
        sought = pl.col(WITNESS).is_in(among.implode()).arg_true()
        pieces = (piece.take(piece.rows.select(sought).to_series().to_numpy()) for piece in pieces)
    listed = (piece.where(piece.cells[LISTED]) for piece in pieces)
    return pl.concat(piece.frame().select(*_HOLDING, WITNESS) for piece in listed)
