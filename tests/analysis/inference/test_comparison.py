import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import batcheval as be
from benchmarks import coverage
from tests.support import assert_same, only, random_log, refused, write


def two_models(both, only_new, only_old, neither):
    kinds = [both, only_new, only_old, neither]
    new, old = np.repeat([1, 1, 0, 0], kinds), np.repeat([1, 0, 1, 0], kinds)
    log = {"y_true": np.ones(sum(kinds), int), "new": new, "old": old}
    return only(be.evaluate(log, y_pred=["new", "old"], baseline="old").compare("accuracy"))


def test_accuracy_gets_mcnemars_exact_test():
    row = two_models(59, 6, 16, 80)
    assert row["p_value"] == approx(0.052479, abs=1e-6)
    assert (row["paired"], row["n"], row["verdict"]) == (True, 161, "unclear")
    assert two_models(50, 2, 2, 5)["p_value"] == 1


def test_identical_models_do_not_differ():
    log = random_log(models=["a"])
    twins = be.evaluate([log, log.with_columns(model=pl.lit("b"))], baseline="a")
    for table in (twins.compare(["mcc", "macro_f1", "accuracy"]), twins.compare(per_class=True)):
        assert set(table.select("delta", "p_value", "verdict").rows()) == {(0, 1, "unclear")}
        assert (table["delta_high"] > 0).all()


def test_pairing_depends_on_neither_order_nor_files_nor_layout():
    log = random_log(models=["a", "b", "c"], runs=["r1", "r2"])
    options = {"baseline": "a", "by": "country"}
    expected = be.evaluate(log, **options).compare()
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    files = [write("one.parquet", shuffled[:500]), write("two.csv", shuffled[500:])]
    assert_same(be.evaluate(files, **options).compare(), expected)
    wide = log.pivot("model", index=["run", "id", "country", "y_true"], values="y_pred")
    assert_same(be.evaluate(wide, y_pred=["a", "b", "c"], **options).compare(), expected)


def test_models_are_compared_on_the_examples_that_they_share():
    log = random_log()
    partial = log.filter((pl.col("model") == "a") | (pl.col("id") < 150))
    row = only(be.evaluate(partial, baseline="a").compare("mcc"))
    shared = only(be.evaluate(log, where="id < 150", baseline="a").compare("mcc"))
    assert row == shared | {"left_out": 50}


def test_two_truths_for_one_example_are_an_error():
    log = {"model": ["a", "b"], "id": [7, 7], "y_true": ["x", "y"], "y_pred": ["x", "x"]}
    with refused("id '7' has two true labels"):
        be.evaluate(log, baseline="a")
    assert be.evaluate(log | {"y_true": ["x", "x "]}, baseline="a").compare().height


def test_without_ids_the_comparison_is_unpaired():
    row = only(be.evaluate(random_log(rows=2000).drop("id"), baseline="a").compare("mcc"))
    assert (row["paired"], row["verdict"]) == (False, "better")
    assert row["delta_low"] < row["delta"] < row["delta_high"]


def test_a_lower_error_rate_is_better():
    row = only(be.evaluate(random_log(rows=2000), baseline="a").compare("macro_fnr"))
    assert (row["delta"] < 0, row["verdict"]) == (True, "better")


def test_dummies_are_the_default_baselines():
    evaluation = be.evaluate(random_log())
    table, floors = evaluation.compare("macro_f1"), evaluation.baselines()
    assert table["baseline_value"].to_list() == approx(floors["macro_f1"].to_list())
    assert set(table["verdict"]) == {"better"}
    with refused("no model or dummy 'unifrom'", "Did you mean 'uniform'"):
        be.evaluate(random_log(), baseline="unifrom").compare()


def test_p_values_are_adjusted_by_holm_over_a_run_and_metric():
    log = random_log(models="abcd", runs=["r1", "r2"])
    table = be.evaluate(log, baseline=["a", "uniform"], by="country").compare(per_class=True)
    for family in table.sort("p_value").partition_by("run", "metric"):
        scaled = family["p_value"].to_numpy() * np.arange(family.height, 0, -1)
        assert family["p_adjusted"].to_numpy() == approx(np.maximum.accumulate(scaled).clip(0, 1))
    assert ((table["p_adjusted"] < 0.05) == (table["verdict"] != "unclear")).all()


@pytest.mark.parametrize("weight", [None, "w"])
def test_paired_intervals_agree_with_a_bootstrap_of_rows(weight):
    rows, names = 1500, ["mcc", "macro_f1", "accuracy", "linear_kappa"]
    log = random_log(rows=rows, classes=[0, 1, 2])
    wide = log.pivot("model", index=["id", "w", "y_true"], values="y_pred")
    wide = wide.with_columns(b=pl.when(pl.col("id") % 3 == 0).then("b").otherwise("a"))
    draws = wide[np.random.default_rng(0).integers(0, rows, rows * 600)]
    draws = draws.with_columns(run=pl.int_range(pl.len()) // rows)
    options = {"y_pred": ["a", "b"], "weight": weight}
    old, new = be.evaluate(draws, **options).summary(names).partition_by("model")
    table = be.evaluate(wide, baseline="a", **options).compare(names)
    for name, low, high in table.select("metric", "delta_low", "delta_high").rows():
        expected = np.quantile(new[name] - old[name], [0.025, 0.975])
        assert [low, high] == approx(expected, abs=0.006), name


def test_the_scale_of_weights_changes_no_test():
    log = random_log()
    tables = [
        be.evaluate(log.with_columns(pl.col("w") * scale), weight="w", baseline=["a", "uniform"])
        for scale in (1, 1000)
    ]
    assert_same(*(evaluation.compare() for evaluation in tables), rel_tol=1e-6)


@pytest.mark.parametrize("paired", [True, False])
def test_equal_models_rarely_get_a_verdict_and_real_differences_do(paired):
    false, _ = coverage.of_verdicts(trials=60, rows=200, paired=paired)
    assert max(false.values()) <= 0.1
    _, found = coverage.of_verdicts(trials=3, rows=2000, paired=paired, gain=0.1)
    assert min(found.values()) >= 0.9


def test_across_runs_the_run_is_the_unit():
    evaluation = be.evaluate(random_log(rows=30, runs=range(12)), baseline="a")
    old, new = (part["mcc"] for part in evaluation.summary().partition_by("model"))
    row = only(evaluation.summary("mcc", across_runs=True), model="b")
    expected = (12, new.mean(), new.std(), 1 + (new < old).mean())
    assert (row["runs"], row["mean"], row["sd"], row["mean_rank"]) == approx(expected)
    row = only(evaluation.compare("mcc", across_runs=True))
    assert (row["wins"], row["losses"]) == ((new > old).sum(), (new < old).sum())
    assert row["p_value"] == approx(stats.wilcoxon(new, old).pvalue)


def test_across_runs_keeps_slices_apart():
    evaluation = be.evaluate(random_log(runs=range(3)), baseline="a", by="country")
    assert evaluation.summary("mcc", across_runs=True).height == 6
    assert evaluation.compare("mcc", across_runs=True).height == 3


def test_a_class_whose_rows_weigh_nothing_is_averaged_as_in_the_summary():
    log = {"model": [*"aabb"], "id": [1, 2] * 2, "y_true": [*"xy"] * 2, "w": [1, 0] * 2}
    evaluation = be.evaluate(log | {"y_pred": log["y_true"]}, weight="w", baseline="a")
    assert evaluation.compare("macro_f1")["value"][0] == evaluation.summary()["macro_f1"][1] == 0.5
