"""Joint counts of the truth, a model's prediction and a baseline's, over shared examples."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from batcheval.counting.counts import LISTED, merged
from batcheval.counting.numbering import Numbering, each
from batcheval.counting.raw import RawCounts, count_frame
from batcheval.counting.truth import note_clashes
from batcheval.logs.log import ID
from batcheval.logs.roles import Plan
from batcheval.logs.tally import Array

# A label travels as its code plus 2, which leaves room for these.
_UNSHARED, _NULL = 0, 1


def count_pairs(
    frames: Sequence[pl.DataFrame], examples: Numbering, baselines: Sequence[str], plan: Plan
) -> RawCounts:
    """Scatters each baseline's labels by example, then gathers them for every row."""
    raw, threads = RawCounts(), plan.options.cores
    truths = np.zeros(examples.size + 1, np.uint32)
    answers = {name: np.zeros(examples.size + 1, np.uint32) for name in baselines}

    def scatter(frame: pl.DataFrame, numbers: Array) -> None:
        for name, answer in answers.items():
            rows = (frame["model"] == name).arg_true()
            own = numbers.take(rows.to_numpy())
            answer[own] = _travelling(frame["y_pred"].gather(rows))
            _scatter_truth(truths, own, frame["y_true"].gather(rows))

    each(scatter, frames, examples.numbers, threads=threads)
    for array in (truths, *answers.values()):
        array[-1] = _UNSHARED

    def count(frame: pl.DataFrame, numbers: Array) -> list[pl.DataFrame]:
        rows = frame.drop(ID)
        return [
            count_frame(rows.with_columns(y_baseline=pl.Series(answer.take(numbers))), plan)
            for answer in answers.values()
        ]

    for joint in each(count, frames, examples.numbers, threads=threads):
        raw.cells.append(merged(joint[0].drop("y_baseline")))
        raw.pairs += map(_shared, joint, baselines)
    if plan.options.truth is None:
        _compare_truths(frames, examples, truths, raw, threads)
    return raw


def _travelling(labels: pl.Series) -> Array:
    return (labels.to_physical() + 2).fill_null(_NULL).to_numpy()


def _arrived(codes: pl.Series) -> pl.Series:
    return (codes.set(codes < 2, None) - 2).cat.to(pl.Categorical)


def _scatter_truth(truths: Array, numbers: Array, labels: pl.Series) -> None:
    codes = _travelling(labels)
    known = codes > _NULL if labels.has_nulls() else slice(None)
    truths[numbers[known]] = codes[known]


def _shared(joint: pl.DataFrame, baseline: str) -> pl.DataFrame:
    joint = joint.filter(pl.col("y_baseline") != _UNSHARED, pl.col("model").ne_missing(baseline))
    return joint.drop(LISTED, strict=False).with_columns(
        y_baseline=_arrived(joint["y_baseline"]), baseline=pl.lit(baseline, pl.Categorical)
    )


def _compare_truths(
    frames: Sequence[pl.DataFrame], examples: Numbering, truths: Array, raw: RawCounts, threads: int
) -> None:
    """All models must agree on an example's truth. Usually the baseline has told it already."""

    def agrees(frame: pl.DataFrame, numbers: Array) -> bool:
        return np.array_equal(truths.take(numbers), _travelling(frame["y_true"]))

    if all(each(agrees, frames, examples.numbers, threads=threads)):
        return
    for frame, numbers in zip(frames, examples.numbers, strict=True):
        _scatter_truth(truths, numbers, frame["y_true"])
    truths[-1] = _UNSHARED
    for frame, numbers in zip(frames, examples.numbers, strict=True):
        note_clashes(frame, _arrived(pl.Series(truths.take(numbers))), raw)
