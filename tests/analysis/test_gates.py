import gzip
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import batcheval as be
from batcheval.analysis import runs as current_runs
from batcheval.logs.values.times import date_of
from batcheval.options import Options
from tests.support import DIGITS, ROOT, only, random_log, refused, write


@pytest.fixture(scope="module")
def digits():
    return be.evaluate(DIGITS, baseline="shallow_tree", y_score="score")


def test_a_failure_gives_the_row_value_and_rule(digits):
    assert digits.check("accuracy > 0.5")
    checked = digits.check("recall_low >= 0.99", table="classes", only="class = '1'")
    failure = only(checked.failures, model="never_nine")
    assert (failure["row"], failure["values"]) == ("class 1", "recall_low = 0")
    assert failure["rule"] == "recall_low >= 0.99"


def test_a_null_fails(digits):
    assert only(digits.check("precision >= 0").failures)["values"] == "precision = null"


def test_a_gate_that_matches_no_row_fails(digits):
    assert only(digits.check("f1 >= 0", only="model = 'x'").failures)["row"] == "no row to check"


def test_any_table_and_metric_can_be_gated(digits):
    best = {"only": "model = 'logistic'"}
    assert digits.check("f2 > 0.8 AND macro_specificity > 0.8", **best)
    assert digits.check("verdict = 'better'", table="comparison", **best)
    assert digits.check("roc_auc_low > 0.9", table="auc", **best)
    assert not digits.check("verdict = 'better'", table="comparison")


def test_a_gate_on_findings_passes_where_there_are_none():
    healthy = be.evaluate({"y_true": [0, 1] * 50, "y_pred": [0, 1] * 50})
    assert healthy.check("kind <> 'never_predicted'", table="findings")


def test_a_mistaken_rule_is_an_error_and_not_a_failure(digits):
    with refused("no column 'recal'"):
        digits.check("recal > 0.5")
    with refused("Cannot evaluate"):
        digits.check("f1 > 0; SELECT 1")


def test_a_model_that_stopped_logging_fails():
    today = str(datetime.now(UTC).date())
    logs = [
        random_log(models=["old"], runs=["2020-01-01"]),
        random_log(models=["new"], runs=[today]),
    ]
    assert only(be.evaluate(logs).check(max_age="2d").failures)["model"] == "old"


def day(offset):
    return str(datetime.now(UTC).date() + timedelta(offset))


def log_of(runs):
    """From {run: (right rows, wrong rows)}."""
    rows = [
        (run, 1, int(row < right))
        for run, (right, wrong) in runs.items()
        for row in range(right + wrong)
    ]
    return pl.DataFrame(rows, ["run", "y_true", "y_pred"], orient="row")


@pytest.mark.parametrize(
    ("sizes", "gated", "options"),
    [
        ({"2026-03-09": 90, "2026-03-10": 90}, 1, {}),
        ({"2026-03-09": 90, "2026-03-10": 90, "2026-03-11": 90}, 2, {}),
        ({"2026-03-09": 90, "2026-03-10": 90, "2026-03-11": 2, "2026-03-12": 1}, 3, {}),
        ({"2026-03-01": 90, "2026-03-02": 90, "2026-03-03": 2}, 2, {}),
        ({"2026-03-01": 90, "2026-03-02": 2, "2026-03-03": 2}, 3, {}),
        ({"2026-01": 90, "2026-02": 90, "2026-03": 90}, 2, {}),
        ({"2026-W09": 90, "2026-W10": 90, "2026-W11": 90}, 2, {}),
        ({"2026-03-11T10:00": 90, "2026-03-11T11:00": 90}, 1, {}),
        ({"2026-03-11T11:00": 90, "2026-03-11T12:00": 90}, 2, {}),
        ({"2026-03-02": 90, "2026-03-09": 90}, 2, {"every": "week"}),
        ({"v1": 90, "v2": 2}, 1, {}),
    ],
)
def test_gates_reach_back_to_the_last_whole_run(monkeypatch, sizes, gated, options):
    monkeypatch.setattr(current_runs, "now", lambda _: datetime(2026, 3, 11, 12, 30))
    times = pl.Series(map(date_of, sizes), dtype=pl.Datetime("us"))
    runs = pl.DataFrame(
        {"model": "m", "run": list(sizes), "n": list(sizes.values()), "time": times}
    )
    found = current_runs.gated_runs(runs, Options(**options), None)
    assert found["run"].to_list() == list(sizes)[-gated:]


def test_a_row_in_the_future_hides_no_failure_and_no_silence():
    history = be.History("history.duckdb")
    history.ingest(log_of({day(-9): (1, 9), day(400): (10, 0)}))
    assert only(history.check("accuracy > 0.9").failures)["run"] == day(-9)
    for source in (history, log_of({day(-9): (1, 0), day(400): (1, 0)})):
        assert only(be.evaluate(source).check(max_age="2d").failures)["run"] == day(-9)
    history.forget(run=day(-9))
    assert "future" in only(history.check("accuracy > 0.9").failures)["values"]


def test_a_row_in_the_future_is_not_pooled_for_a_gate_nor_the_latest():
    log = log_of({day(-9): (2, 8), day(400): (99, 0)})
    log = log.with_columns(p=pl.col("y_pred").cast(pl.Float64))
    history = be.History("history.duckdb")
    history.ingest(log, y_score="p")
    assert history.sql("SELECT run FROM latest").item() == day(-9)
    for whole in (be.evaluate(log, y_score="p"), be.evaluate(history)):
        assert whole.pool("run").summary()["n"].item() == 109
        assert whole.check("n = 10", pool="run")
        assert whole.pool("run").check("n = 10", table="auc")


def test_ingest_gates_what_it_changes_but_not_a_backfill(cli):
    write(
        "batcheval.toml",
        'source = "logs"\nhistory = "h.duckdb"\n[[gate]]\nrequire = "accuracy > 0.9"',
    )
    write("logs/1.csv", log_of({day(-9): (0, 10), day(-5): (10, 0)}))
    assert cli("ingest").status == 0
    unlabelled = log_of({day(-3): (10, 0)}).with_columns(y_true=pl.lit(None, pl.Int64))
    write("logs/2.csv", pl.concat([log_of({day(-7): (0, 10), day(-4): (10, 0)}), unlabelled]))
    status, out, _ = cli("ingest")
    assert (status, out.count("FAIL")) == (1, 1)
    assert f"FAIL model, run {day(-7)}" in out
    assert cli("ingest").status == 0


def test_a_history_of_the_first_format_is_checked_as_it_is():
    content = gzip.decompress((ROOT / "tests/history/store/formats/1.duckdb.gz").read_bytes())
    history = be.History(write("history.duckdb", content))
    assert history.check("n > 0").runs.rows() == [("new", "2027-01-03"), ("old", "2027-01-03")]
    assert history.path.read_bytes() == content
