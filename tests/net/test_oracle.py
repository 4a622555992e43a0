"""The oracle gives answers that are known without it, and its check can fail."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest
from pytest import approx

import batcheval as be
from tests.net.agreement import assert_agrees
from tests.net.oracle import Oracle, Where
from tests.support import write

GROUP = ("model", "all")


def rows(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def picked(row, names):
    return {name: row[name] for name in names}


@pytest.mark.parametrize(
    ("y_true", "y_pred", "known"),
    [
        ("aabc", "aabb", {"macro_f1": 0.555556, "accuracy": 0.75, "weighted_f1": 2 / 3}),
        ("aabb", "aabz", {"macro_f1": 0.555556, "macro_recall": 0.5, "balanced_accuracy": 0.75}),
        ("aaa", "aaa", {"accuracy": 1, "mcc": None}),
        ("9xxxxxxxxx", "x" * 10, {"accuracy": 0.9, "mcc": 0}),
        ([1, 0, None, None], [1, 1, 0, 1], {"n": 2, "unlabelled": 2, "accuracy": 0.5}),
        ("abba", [*"ab", None, None], {"unanswered": 2, "mcc": 0.447214, "micro_precision": 1}),
        (
            [["a"], ["a", "b"], []],
            [["a"], ["b"], ["b"]],
            {"subset_accuracy": 1 / 3, "hamming_loss": 2 / 6, "micro_f1": 2 / 3},
        ),
    ],
)
def test_summaries_equal_known_answers(y_true, y_pred, known):
    summary = Oracle(rows(y_true=y_true, y_pred=y_pred)).summary()[GROUP]
    assert picked(summary, known) == approx(known, abs=1e-6)


@pytest.mark.parametrize(("amount", "n"), [("weight", 4), ("count", 24)])
def test_weights_and_counts_stand_for_rows(amount, n):
    pets = rows(y_true="ddcc", y_pred="dcdc", k=[18, 2, 3, 1])
    summary = Oracle(pets, positive="d", **{amount: "k"}).summary()[GROUP]
    known = {"n": n, "precision": 18 / 21, "recall": 0.9, "f1": 36 / 41, "mcc": 0.169031}
    assert picked(summary, known) == approx(known, abs=1e-6)


def test_scores_give_known_areas_curves_and_bins():
    oracle = Oracle(rows(y_true=[0, 1, 0, 1], s=[0.2, 0.6, 0.6, 0.9]), y_score="s", positive=1)
    known = {"roc_auc": 0.875, "average_precision": 5 / 6, "brier": 0.1425, "log_loss": 0.438905}
    assert picked(oracle.auc()[*GROUP, "1"], known) == approx(known, abs=1e-6)
    assert oracle.thresholds()[*GROUP, "1", 0.6] == {"tp": 2, "fp": 1, "fn": 0, "tn": 1}
    middle = {"n": 2, "mean_score": 0.6, "positive_rate": 0.5, "ece": 0.125}
    assert oracle.calibration()[*GROUP, "1", 6] == approx(middle)
    assert oracle.summary()[GROUP]["accuracy"] == 0.75


def test_mcnemar_equals_its_published_value():
    answers = {"old": "y" * 65 + "n" * 96, "new": "y" * 59 + "n" * 6 + "y" * 16 + "n" * 81}
    log = [
        {"model": model, "id": place, "y_true": "y", "y_pred": label}
        for model, labels in answers.items()
        for place, label in enumerate(labels)
    ]
    found = Oracle(log, baseline="old").comparison()["new", "all", "accuracy"]
    known = {"p_value": 0.052479, "delta": 10 / 161, "n": 161, "left_out": 1}
    assert picked(found, known) == approx(known, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "known"),
    [
        ({"duplicates": "first"}, {"n": 2, "unlabelled": 1, "unpredicted": 1, "accuracy": 1}),
        ({"duplicates": "last"}, {"n": 2, "accuracy": 0.5}),
        ({"duplicates": "keep", "truth_default": "a"}, {"n": 4, "unpredicted": None}),
        ({"where": Where("y_pred = 'a'", lambda row: row["y_pred"] == "a")}, {"unpredicted": 1}),
    ],
)
def test_a_truth_is_joined_on_the_id(options, known):
    log, truth = rows(id=[1, 1, 2, 4], y_pred="abba"), rows(id=[1, 2, 3], y_true="abb")
    assert picked(Oracle(log, truth, **options).summary()[GROUP], known) == known


@pytest.mark.parametrize(
    ("every", "run"),
    [("hour", "2027-02-03T05:00"), ("day", "2027-02-03"), ("week", "2027-02-01")],
)
def test_runs_begin_in_their_zone(every, run):
    log = rows(y_true="a", y_pred="a", t=[datetime(2027, 2, 2, 20, 30, tzinfo=UTC)])
    summary = Oracle(log, time="t", every=every, timezone="Asia/Tokyo").summary()
    assert list(summary) == [("model", run)]


@pytest.mark.parametrize("change", [{"y_pred": "a"}, {"s": 0.3}, {"run": "r2"}, {"id": 9}])
def test_one_changed_value_breaks_the_agreement(change):
    log = rows(model="mmnn", run="rrrr", id=[1, 2] * 2, y_true="abab", y_pred="aaab", s=[0.25] * 4)
    oracle = Oracle(log, positive="a", y_score="s", baseline="m")
    path, history = write("log.csv", pl.DataFrame(log)), be.History("history.duckdb")
    history.ingest(path, **oracle.options())
    for result in be.evaluate(path, **oracle.options()), history:
        assert_agrees(result, oracle)
        with pytest.raises(AssertionError, match="differs"):
            assert_agrees(result, replace(oracle, rows=[*log[:3], log[3] | change]))
