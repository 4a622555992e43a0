import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics as sk

import batcheval as be
from benchmarks import coverage
from tests.support import assert_same, from_cells, only, random_log, scored


@pytest.mark.parametrize(
    ("hits", "rows", "expected"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_proportions_get_newcombes_wilson_intervals(hits, rows, expected):
    row = only(from_cells({(1, 1): hits, (1, 0): rows - hits}).summary(intervals=True))
    for name in ("accuracy", "recall", "micro_recall"):
        assert (row[f"{name}_low"], row[f"{name}_high"]) == approx(expected, abs=5e-5)


def test_f1_gets_wilsons_interval_through_jaccard():
    evaluation = from_cells({(1, 1): 81, (1, 0): 100, (0, 1): 82, (0, 0): 5000})
    row = only(evaluation.summary("f1", intervals=True))
    expected = [2 * end / (1 + end) for end in (0.2553, 0.3662)]
    assert [row["f1_low"], row["f1_high"]] == approx(expected, abs=1e-4)


def test_a_perfect_score_on_few_rows_is_not_certain():
    evaluation = scored([0, 1] * 10, [0, 1] * 10)
    for table in (evaluation.summary(intervals=True), evaluation.classes(intervals=True)):
        lows = table.select(pl.selectors.ends_with("_low")).to_numpy()
        assert ((lows > 0.3) & (lows < 0.9)).all()


def test_intervals_depend_on_neither_other_models_nor_the_scale_of_weights():
    log = random_log()
    both = be.evaluate(log, weight="w").summary(intervals=True)
    alone = log.filter(model="b").with_columns(pl.col("w") * 1000)
    assert_same(both.filter(model="b"), be.evaluate(alone, weight="w").summary(intervals=True))


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize("weight", [None, "w"])
def test_intervals_agree_with_a_bootstrap_of_rows(weight):
    log = random_log(rows=1500, models=["a"], classes=[0, 1, 2])
    rng = np.random.default_rng(0)
    draws = log[rng.integers(0, 1500, 1500 * 600)].with_columns(run=pl.int_range(pl.len()) // 1500)
    names = ["mcc", "macro_f1", "weighted_precision", "balanced_accuracy", "quadratic_kappa"]
    resampled = be.evaluate(draws, weight=weight).summary(names)
    row = only(be.evaluate(log, weight=weight).summary(names, intervals=True))
    first = draws.head(1500)
    assert resampled["mcc"][0] == approx(
        sk.matthews_corrcoef(first["y_true"], first["y_pred"], sample_weight=weight and first["w"])
    )
    for name in names:
        expected = np.quantile(resampled[name], [0.025, 0.975])
        assert [row[f"{name}_low"], row[f"{name}_high"]] == approx(expected, abs=0.008), name


@pytest.mark.parametrize("task", coverage.ENOUGH_DATA)
def test_95_percent_intervals_cover_93_to_98_percent(task):
    for name, share in coverage.of_intervals(coverage.ENOUGH_DATA[task], 4000).items():
        assert 0.93 <= share <= 0.98, name


def test_macro_f1_is_covered_on_many_small_classes():
    assert coverage.of_intervals(coverage.MANY_CLASSES, 150, ["macro_f1"])["macro_f1"] >= 0.9
