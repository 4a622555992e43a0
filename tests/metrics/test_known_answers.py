"""Worked examples, and inputs on which users have reported faults in other tools."""

import numpy as np
import pytest
from pytest import approx

import batcheval as be
from tests.support import from_cells, only, refused, scored

PETS = {("dog", "dog"): 18, ("dog", "cat"): 2, ("cat", "cat"): 1, ("cat", "dog"): 3}


def values(evaluation, *names):
    return evaluation.summary().select(names).row(0)


def test_never_predicting_the_rare_class_is_accurate_and_useless():
    evaluation = from_cells({(0, 0): 90, (1, 0): 10})
    found = values(evaluation, "accuracy", "recall", "precision", "f1", "mcc")
    assert found == (0.9, 0, None, 0, 0)
    assert "never predicts '1'" in only(evaluation.findings(), kind="never_predicted")["message"]


def test_always_predicting_the_rare_class():
    assert values(from_cells({(0, 1): 90, (1, 1): 10}), "recall", "precision") == (1, 0.1)


def test_f1_is_not_the_mean_of_precision_and_recall():
    evaluation = from_cells({(0, 0): 90, (1, 0): 9, (1, 1): 1})
    assert values(evaluation, "precision", "recall", "f1") == approx((1, 0.1, 2 / 11))


@pytest.mark.parametrize(
    ("positive", "expected"), [("dog", (18 / 21, 0.9, 36 / 41)), ("cat", (1 / 3, 1 / 4, 2 / 7))]
)
def test_the_positive_class_moves_f1_but_not_mcc(positive, expected):
    evaluation = from_cells(PETS, positive=positive)
    assert values(evaluation, "precision", "recall", "f1") == approx(expected)
    assert values(evaluation, "mcc")[0] == approx(0.169031, abs=1e-6)


def test_reweighting_moves_precision_but_not_recall_or_n():
    evaluation = from_cells(PETS, positive="dog").reweight({"cat": 400, "dog": 20})
    assert values(evaluation, "accuracy", "precision", "n") == approx((118 / 420, 18 / 318, 24))
    assert evaluation.classes()["recall"].to_list() == approx([0.25, 0.9])
    with refused("reweighting"):
        evaluation.summary(intervals=True)
    with refused("reweighting"):
        evaluation.compare()


def test_classes_that_reweighting_does_not_name_share_the_rest():
    evaluation = scored("aabbbbbbcc", "aabbbbbbcc").reweight({"a": 0.6})
    assert evaluation.classes()["support"].to_list() == approx([6, 3, 1])


def test_true_negatives_move_only_mcc():
    before, after = (
        values(from_cells(PETS | {("cat", "cat"): tn}, positive="dog"), "precision", "f1", "mcc")
        for tn in (1, 100)
    )
    assert before[:2] == after[:2]
    assert after[2] > before[2]


@pytest.mark.parametrize(
    ("right", "wrong", "mcc"), [(90_000, 10_000, 0.8), (1, 3, -0.5), (9 * 10**12, 10**12, 0.8)]
)
def test_mcc_does_not_overflow_or_lose_its_sign(right, wrong, mcc):
    evaluation = from_cells({(0, 0): right, (1, 1): right, (0, 1): wrong, (1, 0): wrong})
    assert values(evaluation, "mcc")[0] == approx(mcc, abs=1e-12)


def test_counts_past_32_bits_are_exact():
    evaluation = from_cells({(1, 1): 2**40 + 1, (0, 1): 2**33 + 1})
    assert values(evaluation, "n") == (2**40 + 2**33 + 2,)
    assert only(evaluation.classes(), **{"class": "1"})["tp"] == 2**40 + 1


@pytest.mark.parametrize("rows", [1, 60_000])
def test_small_integer_types_do_not_wrap(rows):
    labels = np.tile(np.arange(20, dtype=np.uint8), rows)
    counts = be.evaluate({"y_true": labels, "y_pred": labels}).counts()
    assert counts.row(-1)[2:] == ("19", "19", rows)


def test_zero_division_does_not_lift_a_defined_f1():
    assert values(scored([1, 1, 0, 0, 0], [0, 0, 1, 0, 0], zero_division=1), "f1") == (0,)


def test_one_true_class_has_no_mcc():
    assert values(scored([1, 1, 1], [1, 1, 1]), "accuracy", "mcc") == (1, None)


def test_an_absent_positive_class_has_null_metrics():
    found = values(scored([0, 0, 0], [0, 0, 0]), "n", "positive", "precision", "recall")
    assert found == (3, "1", None, None)


def test_averages_count_a_class_that_is_never_found():
    assert values(scored("aabc", "aabb"), "macro_f1")[0] == approx(5 / 9)


def test_averages_count_a_class_that_is_only_predicted():
    found = values(scored("aabb", "aabz"), "macro_f1", "macro_recall", "balanced_accuracy")
    assert found == approx((5 / 9, 0.5, 0.75))


def test_an_undefined_error_rate_counts_as_the_worst():
    assert scored("aabb", "aabz").summary("macro_fnr")["macro_fnr"].item() == approx(0.5)


def test_unlabelled_rows_are_counted_and_not_scored():
    evaluation = scored([1, 0, np.nan, np.nan], [1, 1, 0, 1])
    assert values(evaluation, "n", "unlabelled", "accuracy") == (2, 2, 0.5)
    assert evaluation.classes()["class"].to_list() == ["0", "1"]


def test_unanswered_rows_are_misses_and_make_no_class():
    evaluation = scored("abba", ["a", "b", None, None])
    found = values(evaluation, "accuracy", "unanswered", "mcc", "kappa", "micro_precision")
    assert found == approx((0.5, 2, 0.447214, 1 / 3, 1), abs=1e-6)
    assert evaluation.classes()["class"].to_list() == ["a", "b"]


def test_a_log_with_no_labels_has_null_metrics():
    assert values(scored([None, None], "ab"), "n", "unlabelled", "macro_f1") == (0, 2, None)


def test_a_mistaken_metric_is_explained():
    with refused("no metric 'acuracy'", "Did you mean 'accuracy'"):
        scored("ab", "ab").summary("acuracy")
    with refused("positive class", "macro_f1"):
        scored("ab", "ab").summary("f1")
