import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import batcheval as be
from batcheval.tables import TABLES
from tests.support import ROOT, assert_same, only, random_log, refused, write

DAYS = ["2026-12-30", "2026-12-31", "2027-01-01", "2027-01-04"]
LOG = random_log(runs=DAYS)
OPTIONS = {"by": "country", "positive": "fox", "y_score": "p"}
VIEWS = sorted(path.stem for path in (ROOT / "queries").glob("*.sql"))


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    history = be.History(tmp_path_factory.mktemp("views") / "history.duckdb")
    for day in (DAYS[3], *DAYS[:3]):
        history.ingest(LOG.filter(run=day), baseline="a", **OPTIONS)
    return history


@pytest.fixture(scope="module")
def evaluation():
    return be.evaluate(LOG, **OPTIONS)


def test_runs_are_ordered_by_date_and_otherwise_by_arrival(history):
    assert history.sql("SELECT run FROM runs WHERE model = 'a'")["run"].to_list() == DAYS
    other = be.History("other.duckdb")
    other.ingest(random_log(models="a", runs=["v10", "v9"]))
    other.ingest(random_log(models="a", runs=["hotfix"]))
    assert other.sql("SELECT run FROM runs")["run"].to_list() == ["v9", "v10", "hotfix"]


def test_latest_and_leaderboard(history, evaluation):
    expected = evaluation.pool("country").summary().filter(run=DAYS[-1])
    assert_same(history.sql("FROM latest").drop("time"), expected)
    board = history.sql("SELECT model, rank, lift FROM leaderboard WHERE run = ?", [DAYS[-1]])
    assert board.rows() == [("b", 1, expected["mcc"][1]), ("a", 2, expected["mcc"][0])]


def test_slices(history, evaluation):
    for view, table in (("summary", evaluation.summary()), ("classes", evaluation.classes())):
        found = (
            history.sql(f"FROM slice_{view}")
            .drop("time")
            .drop("slice")
            .rename({"value": "country"})
        )
        assert_same(found, table)


def test_periods_come_from_summed_counts(history):
    for view, every in (("weekly", "week"), ("monthly", "month")):
        expected = be.evaluate(LOG.rename({"run": "day"}), time="day", every=every, positive="fox")
        assert_same(history.sql(f"FROM {view}").drop("time"), expected.summary())


def test_changes(history):
    def mcc(days):
        return be.evaluate(LOG.filter(pl.col("run").is_in(days), model="a").drop("run")).summary()[
            "mcc"
        ][0]

    row = only(history.sql("FROM changes"), model="a", run=DAYS[3], metric="mcc")
    assert row["change"] == approx(mcc(DAYS[3:]) - mcc(DAYS[2:3]))
    assert row["change_from_week"] == approx(mcc(DAYS[3:]) - mcc(DAYS[:3]))


def test_confusions_and_class_mix(history):
    rows = LOG.filter(model="a", run=DAYS[0])
    errors = rows.filter(pl.col("y_true") != pl.col("y_pred")).group_by("y_true", "y_pred").len()
    assert history.sql("FROM top_confusions")["n"][0] == errors["len"].max()
    mix = only(history.sql("FROM class_mix"), model="a", run=DAYS[0], **{"class": "fox"})
    assert mix["predicted_share"] == approx((rows["y_pred"] == "fox").mean())


def test_findings_and_scores_equal_the_python_tables(history, evaluation):
    overall = evaluation.pool("country")
    assert_same(history.sql("FROM findings").drop("time"), evaluation.findings().drop("country"))
    assert_same(history.sql("FROM auc").drop("time").drop("roc_auc_error"), overall.auc())
    assert_same(history.sql("FROM calibration").drop("time"), overall.calibration())
    assert_same(history.sql("FROM thresholds").drop("time"), overall.thresholds())
    stored = be.evaluate(history).pool("run").thresholds(maximize="f1")
    assert_same(stored, overall.pool("run").thresholds(maximize="f1"))


def test_every_view_is_a_listed_table_with_the_time_of_its_run(history):
    assert sorted(TABLES) == VIEWS
    for view in VIEWS:
        rows = history.sql(f"FROM {view}")
        assert (rows["time"].dt.to_string("%F") == rows["run"]).all(), view


@pytest.mark.parametrize("name", sorted(TABLES.keys() - {"counts", "findings"}))
def test_every_view_is_a_method_and_a_flag(history, name, cli):
    by = ["country"] if name.startswith("slice_") else []
    baseline = ["a"] if name == "comparison" else []
    view = history.sql(f"FROM {name}")
    logs = be.evaluate(LOG, **OPTIONS | {"by": by, "baseline": baseline})
    for evaluation in (be.evaluate(history, by=by, baseline=baseline), logs):
        table = getattr(evaluation, TABLES[name].method)()
        shared = [it for it in table.columns if it not in ("sources", "ingested_at")]
        assert {*view.columns} - {*table.columns} <= {"time", "roc_auc_error"}
        assert_same(table[shared], view[shared])
    flags = [*(f"--by={it}" for it in by), *(f"--baseline={it}" for it in baseline)]
    assert cli("score", history.path, "--table", name, *flags, "-o", "t.parquet").status == 0
    assert_same(pl.read_parquet("t.parquet")[shared], view[shared])


@pytest.mark.parametrize("zero_division", ["0", "1", "skip"])
@pytest.mark.parametrize(
    "more", [{}, {"weight": "w", "labels": ["0", "x"]}, {"label_separator": "."}]
)
def test_roll_ups_in_sql_equal_the_metrics_of_summed_counts(zero_division, more):
    log = random_log(rows=9, runs=[*DAYS, "2027-02-02"], classes=["0", "1", "2", "1.2", "3", "4"])
    log = log.with_columns(
        y_true=pl.when((pl.col("run") < "2027-02") & (pl.col("w") > 0.5)).then("y_true"),
        y_pred=pl.when(pl.col("w") < 2.7).then("y_pred"),
    )
    options = more | {"zero_division": zero_division}
    sliced = be.evaluate(log, by="country", **options)
    for view, every in (("weekly", "week"), ("monthly", "month")):
        expected = be.evaluate(log.rename({"run": "day"}), time="day", every=every, **options)
        assert_same(getattr(sliced, view)().drop("time"), expected.summary())
    for table in ("summary", "classes"):
        found = getattr(sliced, f"slice_{table}")().drop("slice", "time")
        assert_same(found.rename({"value": "country"}), getattr(sliced, table)())


def test_a_table_that_would_be_empty_says_what_it_needs():
    plain = be.evaluate(random_log(runs=["v1"]))
    with refused("needs slices", "`by=`"):
        plain.slice_summary()
    with refused("named by date"):
        plain.weekly()


def test_a_slice_may_be_called_time():
    history = be.History("history.duckdb")
    history.ingest(LOG.rename({"country": "time"}), by="time")
    assert set(history.sql("SELECT time FROM counts")["time"]) == {"de", "fr", "us"}


def test_macros_are_the_same_formulas(history):
    query = """SELECT bool_and(abs(f1 - f1(tp, fp, fn)) + abs(mcc - mcc(tp, fp, fn, tn))
        + abs(precision - "precision"(tp, fp)) + abs(f1 - f_beta(tp, fp, fn, 1)) < 1e-12)
        FROM classes"""
    assert history.sql(query).item()
    edges = history.sql("SELECT mcc(90000, 10000, 10000, 90000), f1(0, 0, 0), mcc(0, 0, 5, 5)")
    assert edges.row(0) == (approx(0.8), None, 0)


@pytest.mark.parametrize("spread", [1, 30])
def test_a_stored_auc_is_within_its_bound_even_where_scores_crowd(spread):
    rng = np.random.default_rng(0)
    y_true = rng.random(100_000) < 0.1
    score = 1 / (1 + np.exp(-(rng.normal(y_true, 1) - 0.5) * spread / 4 - spread / 3))
    log = pl.DataFrame({"run": "r", "y_true": y_true, "p": score})
    history = be.History("history.duckdb")
    history.ingest([log[:30_000], log[30_000:]], y_score="p")
    row = only(history.sql("FROM auc"))
    exact = be.evaluate(log, y_score="p").auc()["roc_auc"].item()
    assert abs(row["roc_auc"] - exact) <= row["roc_auc_error"] < 0.001
    assert history.sql("SELECT count(*) FROM _store.score_bins").item() <= 2 * 4096


PLAIN_CLIENT = """
import duckdb, json, sys
from polars.testing import assert_frame_equal
path, views = sys.argv[1], sys.argv[2:]
direct, other = duckdb.connect(path, read_only=True), duckdb.connect()
other.execute(f"ATTACH '{path}' AS other (READ_ONLY)")
for view in views:
    assert_frame_equal(direct.sql(f"FROM {view}").pl(), other.sql(f"FROM other.{view}").pl())
assert other.execute("SELECT other.f1(1, 1, 1)").fetchall() == [(0.5,)]
assert "batcheval" not in sys.modules
query = '''SELECT table_name, column_name FROM duckdb_columns()
    WHERE table_name IN ? AND schema_name = 'main' AND comment IS NULL'''
print(json.dumps(direct.execute(query, [views]).fetchall()))
"""


def test_every_view_works_in_a_plain_client_and_has_comments(history):
    command = [sys.executable, "-c", PLAIN_CLIENT, shutil.copy(history, "copy.duckdb"), *VIEWS]
    assert json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) == []
    assert history.views().drop_nulls()["view"].to_list() == VIEWS


@pytest.mark.parametrize("query", ["DROP VIEW summary", "SELECT 1; COPY summary TO 'x.csv'", ""])
def test_sql_is_read_only(history, query):
    with refused("read-only"):
        history.sql(query)


@pytest.mark.parametrize(
    "query",
    [
        "EXPLAIN ANALYZE COPY summary TO 'kept.csv'",
        "EXPLAIN ANALYZE COPY summary TO 'parts' (PARTITION_BY model)",
        *(
            f"EXPLAIN ANALYZE COPY summary TO '{{history}}{end}' (FORMAT csv, USE_TMP_FILE false)"
            for end in ("", ".wal", ".wal.checkpoint")
        ),
        "FROM enable_logging(storage = 'file', storage_path = 'queries'); FROM runs",
        "FROM enable_profiling(format = 'json', save_location = 'kept.csv'); FROM runs",
        "EXPLAIN ANALYZE SET log_query_path = 'kept.csv'; FROM runs",
        "SET temp_directory = 'spill'; FROM runs",
        "DELETE FROM _store.cells",
        "USE memory; DETACH history; ATTACH '{history}' AS again; DELETE FROM again._store.cells",
        "ATTACH 'new.duckdb'",
        "EXPORT DATABASE 'export'",
        "FROM 'kept.csv'",
    ],
)
def test_sql_reaches_no_file(history, query):
    def files():
        found = [*Path().iterdir(), *history.path.parent.iterdir()]
        return {file: file.stat().st_mtime_ns for file in found}

    write("kept.csv", "a\n1\n")
    before = files()
    with refused():
        history.sql(query.format(history=history.path))
    assert files() == before


def test_sql_can_still_explain_and_pivot(history):
    assert history.sql("EXPLAIN ANALYZE FROM latest").height == 1
    assert history.sql("PIVOT (SELECT model, n FROM summary) ON model USING sum(n)").row(0) == (
        800,
        800,
    )


def test_names_with_sql_in_them_stay_text():
    name = 'x\'); DROP TABLE "cells"; -- $first ? *'
    log = {"model": [name], "run": [name], name: [name], "y_true": [name], "y_pred": [name]}
    history = be.History(write("it's here/.keep", "").replace(".keep", "a'b.duckdb"))
    history.ingest(log, by=name, baseline=name, positive=name)
    assert history.sql("FROM counts").rows(named=True) == [
        dict.fromkeys(log, name) | {"n": 1, "time": None}
    ]
    assert be.evaluate(history, by=name).summary()[name].item() == name
    assert history.forget(model=name).height == 1


def test_gates_on_a_history_check_each_models_latest_labelled_run(history):
    checked = history.check("mcc > 0.99")
    assert checked.failures.select("model", "run").rows() == [("a", DAYS[-1]), ("b", DAYS[-1])]
    assert history.check("n > 0", only="country = 'de'").rows == 2
    assert history.check("paired", table="comparison")
    assert history.check("roc_auc > 0", table="auc", by="country").rows == 2
    assert be.evaluate(history, since=DAYS[2]).check("n > 0").rows == 4


def test_slices_are_pooled_before_they_are_reweighted(evaluation):
    recall = evaluation.reweight({"fox": 0.01}).latest()["recall"]
    assert recall.to_list() == approx(evaluation.latest()["recall"].to_list())
