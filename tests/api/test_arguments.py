"""An argument acts or is refused."""

import enum
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import batcheval as be
from batcheval.options import parse_keywords
from tests.support import only, random_log, refused

LOG = random_log(runs=["r1", "r2", "r3", "r4"], classes=[0, 1])
GATE = be.Gate("mcc > 0")


@pytest.fixture(scope="module")
def evaluation():
    return be.evaluate(LOG, y_score="p")


def test_the_mean_across_runs_gets_students_interval(evaluation):
    values = evaluation.summary("mcc").filter(model="a")["mcc"].to_numpy()
    table = evaluation.summary("mcc", across_runs=True, intervals=True, confidence=0.9)
    row = only(table, model="a")
    expected = stats.t.interval(0.9, 3, values.mean(), stats.sem(values))
    assert (row["mean_low"], row["mean_high"]) == approx(expected)


def test_that_interval_keeps_to_the_metrics_range_and_needs_two_runs():
    log = {"model": list("aab"), "run": list("121"), "y_true": [1, 1, 1], "y_pred": [1, 0, 1]}
    table = be.evaluate(log).summary("accuracy", across_runs=True, intervals=True)
    assert table.select("mean_low", "mean_high").rows() == [(0, 1), (None, None)]


@pytest.mark.parametrize(
    ("method", "arguments", "named"),
    [
        *((name, {"confidence": 0.9}, "confidence") for name in ("summary", "classes", "auc")),
        *((name, {"intervals": "false"}, "intervals") for name in ("summary", "overview")),
        *((name, {"metrics": {"f1": 1}}, "metrics") for name in ("baselines", "compare", "auc")),
        ("summary", {"across_runs": "no"}, "across_runs"),
        ("compare", {"per_class": "false"}, "per_class"),
        ("auc", {"metrics": "brier", "intervals": True}, "intervals"),
        ("thresholds", {"maximize": "f1", "points": 5}, "points"),
        ("thresholds", {"maximize": "f1,recall"}, "maximize"),
        ("thresholds", {"maximize": "f1", "subject_to": 0.9}, "subject_to"),
        ("thresholds", {"fp_cost": "dear", "fn_cost": 1}, "fp_cost"),
        ("calibration", {"bins": True}, "bins"),
        ("reweight", {"prevalence": ["1=0.1", "1=0.2"]}, "prevalence"),
        ("overview", {"width": "wide"}, "width"),
        ("classification_report", {"digits": -1}, "digits"),
        ("report", {"path": 1}, "path"),
        ("check", {"require": True}, "require"),
        ("check", {"require": "n > 0", "max_age": ""}, "max_age"),
        ("check", {"require": "n > 0", "metrics": "f1"}, "metrics"),
    ],
)
def test_an_evaluation_refuses(evaluation, method, arguments, named):
    with refused(f"`{named}=`"):
        getattr(evaluation, method)(**arguments)


def test_keywords_that_no_rule_would_get_are_refused(evaluation):
    with refused("`only=`", "Gate"):
        evaluation.check(GATE, only="model = 'a'")
    with refused("`require=`"):
        evaluation.check("mcc > 2", require="mcc > 0")
    with refused("`across_runs=`"):
        evaluation.pool("run").compare(across_runs=True)


def test_a_report_takes_one_gate_and_its_format_from_the_path(evaluation):
    text = evaluation.report(Path("report.md"), gates="mcc > 2")
    assert "Gates failed" in text
    assert "<html" not in text
    with refused("report.csv", ".html"):
        evaluation.report("report.csv")


@pytest.mark.parametrize(
    ("method", "arguments", "named"),
    [
        ("ingest", {"source": LOG, "dry_run": "false"}, "dry_run"),
        ("ingest", {"source": LOG, "restore": "no"}, "restore"),
        ("forget", {"model": None, "run": "r1"}, "model"),
        ("sql", {"query": "FROM runs", "threads": 0}, "threads"),
        ("sql", {"query": "SELECT ?", "parameters": 1}, "parameters"),
        ("sql", {"query": None}, "query"),
        ("check", {"require": "mcc > 0", "confidence": 0.9}, "confidence"),
        ("check", {"require": "mcc > 0", "after": "r1"}, "after"),
    ],
)
def test_a_history_refuses(method, arguments, named):
    with refused(f"`{named}=`"):
        getattr(be.History("history.duckdb"), method)(**arguments)


class Animal(enum.Enum):
    CAT = "cat"
    OWL = "búho".encode()


def test_labels_in_options_are_spelled_as_those_in_logs():
    given = {
        "positive": Animal.OWL,
        "labels": Animal,
        "missing": b"n/a",
        "rename": {b"kitten": Animal.CAT},
        "truth_default": np.array(0),
    }
    assert parse_keywords(given) == {
        "positive": "búho",
        "labels": ("cat", "búho"),
        "missing": ("n/a",),
        "rename": {"kitten": "cat"},
        "truth_default": "0",
    }
    with refused("`positive=`", "UTF-8"):
        parse_keywords({"positive": b"\xff"})
