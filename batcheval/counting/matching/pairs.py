"""Joint counts of the truth, a model's prediction and a baseline's, over shared examples."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.columns import LISTED, private
from batcheval.counting.counts import merged
from batcheval.counting.matching.numbering import Numbering, Ranks
from batcheval.counting.matching.truth import note_clashes
from batcheval.counting.raw import RawCounts, count_kinds
from batcheval.logs.batch import Batch
from batcheval.logs.roles import ReadSpec

_SHARED = private("shared")


class _ByExample:
    """One label for each example: its place in `table`, whose first row stands for none."""

    def __init__(self, pieces: Sequence[Batch], column: str, examples: Numbering) -> None:
        self._column, self._ranks = column, Ranks([piece.cells[column] for piece in pieces])
        values = self._ranks.values
        self.table = pl.concat([values.clear(1), values])
        self.codes = np.zeros(examples.size + 1, np.min_scalar_type(len(self.table)))

    def of(self, piece: Batch) -> Array:
        return (self._ranks.of(piece.cells[self._column]) + 1).astype(self.codes.dtype)

    def learn(self, piece: Batch, numbers: Array, is_told: pl.Series) -> None:
        if is_told.any():
            rows = np.flatnonzero(look_up(is_told.fill_null(False).to_numpy(), piece.kind))
            self.codes[numbers[rows]] = look_up(self.of(piece), piece.kind[rows])
            self.codes[-1] = 0


def count_pairs(
    pieces: Sequence[Batch], examples: Numbering, baselines: Sequence[str], spec: ReadSpec
) -> RawCounts:
    """Scatters each baseline's labels by example, then gathers them for every row."""
    raw, threads = RawCounts(), spec.options.cores
    truths = _ByExample(pieces, "y_true", examples)
    answers = {name: _ByExample(pieces, "y_pred", examples) for name in baselines}

    def scatter(piece: Batch, numbers: Array) -> None:
        for name, answer in answers.items():
            answer.learn(piece, numbers, is_baseline := piece.cells["model"] == name)
            truths.learn(piece, numbers, is_baseline & piece.cells["y_true"].is_not_null())

    def count(piece: Batch, numbers: Array) -> tuple[list[pl.DataFrame], bool]:
        numbers, joints = numbers.astype(np.intp), []
        for answer in answers.values():
            table = answer.table.to_frame("y_baseline").with_columns(
                (pl.int_range(pl.len()) > 0).alias(_SHARED)
            )
            joints.append(count_kinds(piece, spec, table, look_up(answer.codes, numbers)))
        # All models must agree on an example's truth. Usually the baseline has told it already.
        agrees = (
            spec.options.truth is not None
            or (look_up(truths.codes, numbers) == piece.spread(truths.of(piece))).all()
        )
        return joints, bool(agrees)

    each(scatter, pieces, examples.numbers, threads=threads)
    counted, agreements = zip(*each(count, pieces, examples.numbers, threads=threads), strict=True)
    for name, parts in zip(baselines, zip(*counted, strict=True), strict=True):
        joint = merged(pl.concat(parts))
        raw.cells = raw.cells or [merged(joint.drop("y_baseline", _SHARED))]
        joint = joint.filter(_SHARED, pl.col("model").ne_missing(name)).drop(
            _SHARED, LISTED, strict=False
        )
        raw.pairs.append(joint.with_columns(baseline=pl.lit(name, pl.Categorical)))
    doubtful = [
        item for item in zip(pieces, examples.numbers, agreements, strict=True) if not item[2]
    ]
    for piece, numbers, _ in doubtful:
        is_new = look_up(truths.codes, numbers) == 0
        truths.learn(
            piece, np.where(is_new, numbers, examples.size), piece.cells["y_true"].is_not_null()
        )
        note_clashes(piece, truths.table, look_up(truths.codes, numbers), raw)
    return raw
