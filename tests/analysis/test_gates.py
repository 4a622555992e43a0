from datetime import UTC, datetime

import pytest

import batcheval as be
from tests.support import DIGITS, only, random_log, refused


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
