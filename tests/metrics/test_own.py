"""A user's own metric goes wherever a metric's name does."""

import io

import numpy as np
import polars as pl
import pytest
from pytest import approx

import batcheval as be
from tests.support import assert_same, from_cells, only, random_log, refused, write

COST = be.Metric("cost", lambda c: (c.fp + 20 * c.fn, c.total), higher_is_better=False)
LOG = random_log(runs=["2027-01-01", "2027-01-02"], classes=["ok", "fraud"], rows=400)
CONFIG = """
source = "log.csv"
positive = "fraud"
history = "h.duckdb"
[metric.cost]
formula = "(fp + 20 * fn) / (tp + fp + fn + tn)"
[[gate]]
require = "cost_high < 0.01"
"""


def test_it_is_a_column_of_each_table():
    evaluation = from_cells({(1, 1): 5, (1, 0): 2, (0, 1): 3, (0, 0): 10})
    row = only(evaluation.summary([COST, "macro_cost", "micro_cost"]))
    assert (row["cost"], row["macro_cost"], row["micro_cost"]) == approx((2.15, 2.625, 2.625))
    assert evaluation.classes(COST)["cost"].to_list() == approx([3.1, 2.15])
    assert only(evaluation.baselines(COST), baseline="always_positive")["cost"] == approx(0.65)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}])
@pytest.mark.parametrize("paired", [True, False])
def test_a_total_is_compared_at_its_own_scale_and_in_its_own_direction(options, paired):
    total = be.Metric("total_cost", "fp + 20 * fn")
    log = LOG if paired else LOG.drop("id")
    evaluation = be.evaluate(log, positive="fraud", baseline="a", **options).pool("run")
    row, summary = only(evaluation.compare(total)), evaluation.summary(total, intervals=True)
    assert [row["baseline_value"], row["value"]] == approx(summary["total_cost"].to_list())
    assert row["delta_low"] < row["delta"] < row["delta_high"] < 0
    assert (row["verdict"], row["paired"]) == ("better", paired)
    assert (summary["total_cost_high"] > summary["total_cost"]).all()


def test_intervals_cover_the_true_value():
    rng, chances = np.random.default_rng(0), [0.04, 0.03, 0.02, 0.91]
    counts = rng.multinomial(1000, chances, 2000)
    cells = {"y_true": [1, 0, 1, 0] * 2000, "y_pred": [1, 1, 0, 0] * 2000}
    log = pl.DataFrame(cells | {"run": np.arange(8000) // 4, "k": counts.ravel()})
    found = be.evaluate(log, count="k").summary(COST, intervals=True)
    assert 0.93 < ((found["cost_low"] < 0.43) & (found["cost_high"] > 0.43)).mean() < 0.97


def test_it_chooses_a_threshold_as_costs_do():
    evaluation = be.evaluate(LOG, positive="fraud", y_score="p")
    by_metric = evaluation.thresholds(maximize=COST, subject_to="cost < 9")
    assert_same(by_metric[["tp", "fp"]], evaluation.thresholds(fp_cost=1, fn_cost=20)[["tp", "fp"]])


def test_what_is_divided_by_zero_is_null_and_left_out_of_averages():
    ratio = be.Metric("hits_a_miss", "tp / fn")
    evaluation = from_cells({(1, 1): 5, (0, 1): 2, (0, 0): 8}, own_metrics=ratio)
    assert evaluation.classes()["hits_a_miss"].to_list() == [4, None]
    assert evaluation.summary("macro_hits_a_miss")["macro_hits_a_miss"].item() == 4
    assert not evaluation.check("hits_a_miss > 0")


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        ("recall", "tp", "already use"),
        ("support", "tp", "already use"),
        ("My cost", "tp", "lower case"),
        ("x", "__import__('os').getcwd()", "Cannot use the formula"),
        ("x", "tp +", "Cannot use the formula"),
        ("x", "tp / 0", "Cannot use the formula"),
        ("x", "9 ** 9 ** 9 ** 9", "Cannot use the formula"),
        ("x", "tps / total", "tps is not allowed"),
        ("x", "predicted / total", "Set higher_is_better"),
        ("x", lambda c: (max(c.tp, c.fp), 1), "a numerator and a denominator"),
        ("x", lambda c: (c.tp if c.fn else 0, 1), "a numerator and a denominator"),
    ],
)
def test_a_bad_definition_is_refused(name, formula, message):
    with refused(message):
        be.Metric(name, formula)


def test_one_in_the_config_file_serves_commands_gates_and_the_history(cli):
    write("log.csv", LOG), write("batcheval.toml", CONFIG)
    expected = be.evaluate(LOG, positive="fraud").summary(COST)["cost"].to_list()
    printed = pl.read_csv(io.StringIO(cli("score", "--metric", "cost", "--format", "csv").out))
    assert printed["cost"].to_list() == approx(expected)
    assert "cost" in cli("score", "--metric", "cost", "--intervals").out
    assert "better" in cli("compare", "--baseline", "a", "--metric", "cost").out
    for command in ("check", "ingest"):
        status, out, _ = cli(command)
        assert (status, "cost_high = " in out) == (1, True)
    history = be.History("h.duckdb")
    assert history.sql("FROM summary")["cost"].to_list() == approx(expected)
    assert history.sql("SELECT max(abs(cost - cost(tp, fp, fn, tn))) FROM classes").item() < 1e-12
    assert history.sql("FROM weekly")["cost"][0] == approx(np.mean(expected[:2]))
    write("batcheval.toml", CONFIG.replace("20 *", "0 *"))
    assert "change or go, in all runs: cost" in cli("ingest").err
    assert history.sql("SELECT max(cost) FROM summary").item() < 1
    assert be.evaluate(history).summary("cost")["cost"].max() < 1
    write("batcheval.toml", CONFIG.partition("[metric")[0] + "[metric]")
    assert "in all runs: cost" in cli("ingest").err
    assert "cost" not in history.sql("FROM latest").columns


def test_one_that_is_an_option_is_shown_by_default():
    evaluation = be.evaluate(LOG, positive="fraud", y_score="p", baseline="a", own_metrics=COST)
    assert "cost" in repr(evaluation)
    assert "cost" in evaluation.report()
    assert "cost" in evaluation.compare()["metric"]
    assert "cost" in evaluation.thresholds().columns
    assert evaluation.thresholds(fp_cost=1, fn_cost=20)["cost"].min() > 20
    with refused("a column called cost"):
        evaluation.thresholds("cost", fp_cost=1, fn_cost=20)


def test_one_named_like_a_function_of_sql_leaves_that_alone():
    history = be.History("h.duckdb")
    history.ingest(LOG, positive="fraud", own_metrics=be.Metric("sum", lambda c: c.fp / c.total))
    assert history.sql('SELECT sum("sum") FROM weekly').item() > 0
