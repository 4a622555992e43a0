"""Where scikit-learn defines a value, batcheval gives the same."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier

import batcheval as be
from tests.support import only, refused, scored

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

AVERAGED = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "f2": partial(sk.fbeta_score, beta=2),
    "f0.5": partial(sk.fbeta_score, beta=0.5),
    "jaccard": sk.jaccard_score,
}
OVERALL = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
    "linear_kappa": partial(sk.cohen_kappa_score, weights="linear"),
    "quadratic_kappa": partial(sk.cohen_kappa_score, weights="quadratic"),
}
LABEL, WEIGHT = st.integers(0, 4), st.floats(0.01, 100)
ROWS = st.lists(st.tuples(LABEL, LABEL, WEIGHT), min_size=1, max_size=30)


def evaluated(rows, weighted, **options):
    y_true, y_pred, weight = map(list, zip(*rows, strict=True))
    log = {"y_true": y_true, "y_pred": y_pred, "w": weight}
    evaluation = be.evaluate(log, weight="w" if weighted else None, **options)
    return evaluation, y_true, y_pred, weight if weighted else None


@given(ROWS, st.booleans(), st.sampled_from([0, 1]), st.sampled_from([None, [0, 1, 2, 3, 4, 7]]))
def test_averages(rows, weighted, zero_division, labels):
    evaluation, y_true, y_pred, weight = evaluated(
        rows, weighted, zero_division=zero_division, labels=labels
    )
    names = [f"{kind}_{name}" for kind in ("macro", "weighted", "micro") for name in AVERAGED]
    row = only(evaluation.summary(names))
    for name in names:
        kind, metric = name.split("_")
        how = {"labels": labels, "sample_weight": weight, "zero_division": zero_division}
        expected = AVERAGED[metric](y_true, y_pred, average=kind, **how)
        assert row[name] == approx(expected, abs=1e-12), name


@given(ROWS)
def test_skipping_undefined_classes(rows):
    evaluation, y_true, y_pred, _ = evaluated(rows, False, zero_division="skip")
    expected = sk.precision_score(y_true, y_pred, average="macro", zero_division=np.nan)
    assert evaluation.summary()["macro_precision"].item() == approx(expected, abs=1e-12)


@given(ROWS, st.booleans())
def test_overall_metrics(rows, weighted):
    evaluation, y_true, y_pred, weight = evaluated(rows, weighted)
    row = only(evaluation.summary(list(OVERALL)))
    for name, reference in OVERALL.items():
        if (name == "mcc" and len(set(y_true)) == 1) or (
            "kappa" in name and len({*y_true, *y_pred}) == 1
        ):
            assert row[name] is None
        elif name == "mcc" and len(set(y_pred)) == 1:
            assert row[name] == 0
        else:
            assert row[name] == approx(reference(y_true, y_pred, sample_weight=weight), abs=1e-11)


@given(ROWS, st.booleans())
def test_each_class(rows, weighted):
    evaluation, y_true, y_pred, weight = evaluated(rows, weighted)
    table = evaluation.classes(["precision", "recall", "specificity", "npv", "fpr", "fnr"])
    matrices = sk.multilabel_confusion_matrix(y_true, y_pred, sample_weight=weight)
    for row, ((tn, fp), (fn, tp)) in zip(
        table.iter_rows(named=True), matrices.round(11), strict=True
    ):
        assert (row["tp"], row["fp"], row["fn"], row["tn"]) == approx((tp, fp, fn, tn), abs=1e-10)
        rates = {"precision": (tp, fp), "recall": (tp, fn), "specificity": (tn, fp)}
        rates |= {"npv": (tn, fn), "fpr": (fp, tn), "fnr": (fn, tp)}
        for name, (part, rest) in rates.items():
            assert row[name] == (approx(part / (part + rest), abs=1e-8) if part + rest else None)


@given(ROWS)
def test_unanswered_rows_are_a_sentinel_that_averages_leave_out(rows):
    y_true, y_pred, _ = zip(*rows, strict=True)
    row = only(scored(y_true, [label or None for label in y_pred]).summary())
    sentinel = [label or -1 for label in y_pred]
    labels = sorted({*y_true, *sentinel} - {-1})
    for kind in ("macro", "weighted", "micro"):
        expected = sk.f1_score(y_true, sentinel, labels=labels, average=kind, zero_division=0)
        assert row[f"{kind}_f1"] == approx(expected, abs=1e-12)
    assert (row["mcc"] or 0) == approx(sk.matthews_corrcoef(y_true, sentinel), abs=1e-12)


def test_the_classification_report_has_the_familiar_layout():
    y_true, y_pred = list("aaabbbccd"), list("aabbbccda")
    title, body = scored(y_true, y_pred).classification_report().split("\n\n", 1)
    assert title == "model = model, run = all"
    assert body == sk.classification_report(y_true, y_pred)


@pytest.mark.parametrize("strategy", ["most_frequent", "stratified", "uniform"])
def test_a_dummy_scores_what_many_random_draws_would(strategy):
    y_true = np.repeat([0, 1, 2], [140_000, 50_000, 10_000])
    dummy = DummyClassifier(strategy=strategy, random_state=0).fit(y_true, y_true)
    drawn = only(be.evaluate({"y_true": y_true, "y_pred": dummy.predict(y_true)}).summary())
    floor = only(be.evaluate({"y_true": y_true, "y_pred": y_true}).baselines(), baseline=strategy)
    for name in ("accuracy", "balanced_accuracy", "mcc", "macro_f1", "weighted_precision"):
        assert floor[name] == approx(drawn[name], abs=0.005)


def test_always_positive_needs_a_positive_class():
    floor = only(scored([0] * 9 + [1], [0] * 10).baselines(), baseline="always_positive")
    assert (floor["precision"], floor["recall"], floor["mcc"]) == approx((0.1, 1, 0))
    assert "always_positive" not in scored("ab", "ab").baselines()["baseline"]


SETS = st.lists(st.booleans(), min_size=3, max_size=3)


@given(st.lists(st.tuples(SETS, SETS, WEIGHT), min_size=1, max_size=20), st.sampled_from("ltc"))
def test_multilabel_in_each_of_its_forms(rows, form):
    y_true, y_pred, weight = map(np.array, zip(*rows, strict=True))
    sides, names = {"y_true": y_true, "y_pred": y_pred}, np.array(["a", "b", "c"])
    log = {side: [names[row].tolist() for row in flags] for side, flags in sides.items()}
    options = {"labels": names.tolist()}
    if form == "t":
        log = {side: list(map("|".join, lists)) for side, lists in log.items()}
        options["label_separator"] = "|"
    if form == "c":
        log = {f"{side}_{names[i]}": flags[:, i] for side, flags in sides.items() for i in range(3)}
        options = {"y_true": "y_true_*", "y_pred": "y_pred_*"}
    row = only(be.evaluate(log | {"w": weight}, weight="w", **options).summary())
    assert row["n"] == len(rows)
    assert row["subset_accuracy"] == approx(sk.accuracy_score(y_true, y_pred, sample_weight=weight))
    assert row["hamming_loss"] == approx(sk.hamming_loss(y_true, y_pred, sample_weight=weight))
    for kind in ("macro", "weighted", "micro"):
        expected = sk.f1_score(y_true, y_pred, average=kind, sample_weight=weight, zero_division=0)
        assert row[f"{kind}_f1"] == approx(expected, abs=1e-12)


def test_what_has_no_meaning_for_multilabel_is_refused_by_name():
    evaluation = scored([["a"], []], [["a", "b"], []])
    with refused("kappa has no meaning"):
        evaluation.summary("kappa")
    with refused("reweight has no meaning"):
        evaluation.reweight({"a": 0.5})
