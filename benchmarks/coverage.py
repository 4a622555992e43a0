"""Simulations: how often intervals hold the true value, and how often a verdict is false.

Run: python -m benchmarks.coverage
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

import batcheval as be

METRICS = (
    *("accuracy", "balanced_accuracy", "mcc", "kappa", "quadratic_kappa"),
    *("macro_precision", "macro_recall", "macro_f1", "macro_mcc", "macro_fpr"),
    *("weighted_precision", "weighted_f1", "micro_f1"),
    *("precision", "recall", "f1", "f2", "specificity", "jaccard"),
)


class Task(NamedTuple):
    """The expected rows of each confusion cell."""

    y_true: np.ndarray
    y_pred: np.ndarray
    expected: np.ndarray


def task(support: Sequence[float], recall: Sequence[float]) -> Task:
    """A class's misses are spread over the next few classes."""
    size = len(support)
    others = min(size - 1, 3)
    y_true, step = np.divmod(np.arange(size * (others + 1)), others + 1)
    rate = np.asarray(recall)[y_true]
    expected = np.asarray(support)[y_true] * np.where(step == 0, rate, (1 - rate) / others)
    return Task(y_true, (y_true + step) % size, expected)


# Each class expects at least 10 hits and 10 errors.
ENOUGH_DATA = {
    "2 classes, 40 rows": task([20, 20], [0.5, 0.5]),
    "2 classes, 200 rows, recall 0.9": task([100, 100], [0.9, 0.9]),
    "5% positive, 400 rows": task([380, 20], [0.97, 0.5]),
    "1% positive, 20,000 rows": task([19_800, 200], [0.999, 0.95]),
    "5 uneven classes, 1,000 rows": task([600, 250, 80, 40, 30], [0.9, 0.8, 0.7, 0.6, 0.4]),
    "30 classes of 50 rows": task([50] * 30, [0.75] * 30),
}
MANY_CLASSES = task([50] * 1000, np.linspace(0.5, 0.95, 1000).tolist())
THIN_DATA = {
    "2 classes, 20 rows, recall 0.9": task([10, 10], [0.9, 0.9]),
    "5% positive, 100 rows": task([95, 5], [0.97, 0.6]),
    "5% positive, 400 rows, recall 0.95": task([380, 20], [0.95, 0.95]),
    "30 classes of 10 rows": task([10] * 30, [0.8] * 30),
}


def of_intervals(task: Task, trials: int, names: Sequence[str] = METRICS) -> dict[str, float]:
    """The share of trials, among those where a metric is defined, whose 95% interval holds it."""
    total = task.expected.sum()
    draws = np.random.default_rng(0).multinomial(round(total), task.expected / total, trials)
    cells = pl.DataFrame(task._asdict())
    true = be.evaluate(cells, weight="expected", positive=1).summary(names)
    log = pl.concat([cells] * trials).with_columns(
        run=pl.int_range(pl.len()) // cells.height, n=draws.ravel()
    )
    found = be.evaluate(log, count="n", positive=1).summary(names, intervals=True)
    return found.select(
        pl.lit(true[name].item()).is_between(f"{name}_low", f"{name}_high").mean().alias(name)
        for name in names
    ).row(0, named=True)


def of_verdicts(
    trials: int, rows: int, paired: bool, gain: float = 0
) -> tuple[dict[str, float], dict[str, float]]:
    """50 equal models against a baseline, in 10 slices of `rows` examples each.

    By metric: the share of trials with any false verdict, and the share of slices in which one
    model that is more accurate by `gain` is called better.
    """
    rng, size = np.random.default_rng(0), trials * 10 * rows
    truth = (rng.random(size) < 0.3).astype(np.int8)
    hardness = rng.random(size, np.float32) * 0.3 if paired else 0.15
    log = {"run": np.arange(size) // (10 * rows), "slice": np.arange(size) % 10, "y_true": truth}
    for model in range(51):
        errors = hardness * (1 - gain / 0.15 * (model == 1))
        log[f"m{model}"] = truth ^ (rng.random(size, np.float32) < errors)
    evaluation = be.evaluate(log, y_pred="m*", by="slice", baseline="m0")
    if not paired:
        evaluation = be.evaluate(evaluation.counts(), count="n", by="slice", baseline="m0")
    table = evaluation.compare(["mcc", "f1", "macro_f1", "recall", "accuracy"])
    is_real = (pl.col("model") == "m1") & (gain > 0)
    false = (
        table.filter(~is_real).group_by("metric", "run").agg(pl.col("verdict").ne("unclear").any())
    )
    found = table.filter(is_real).with_columns(pl.col("verdict") == "better")
    shares = [
        part.group_by("metric").agg(pl.mean("verdict")).sort("metric") for part in (false, found)
    ]
    return dict(shares[0].rows()), dict(shares[1].rows())


def main() -> None:
    for name, one in (ENOUGH_DATA | THIN_DATA | {"1,000 classes of 50 rows": MANY_CLASSES}).items():
        shares = of_intervals(one, 1000 if one is MANY_CLASSES else 10_000)
        low, high = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
        print(
            f"{name:36} lowest {shares[low]:.1%} ({low}), highest {shares[high]:.1%} ({high}),"
            f" macro_f1 {shares['macro_f1']:.1%}"
        )
    for paired in (True, False):
        for rows in (50, 200, 1000):
            false, _ = of_verdicts(1000, rows, paired)
            _, found = of_verdicts(50, rows, paired, gain=0.1)
            print(f"{paired=}, {rows} rows a slice: false {false}, found {found}")


if __name__ == "__main__":
    main()
