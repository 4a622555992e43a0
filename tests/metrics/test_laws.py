"""Laws that hold for every metric."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import batcheval as be
from batcheval.metrics.formulas import METRICS, MULTILABEL_ONLY
from tests.support import assert_same, random_log, refused

SINGLE = [name for name in [*METRICS, "f2"] if name not in MULTILABEL_ONLY]
EVERY = SINGLE + [f"{kind}_{name}" for kind in ("macro", "weighted", "micro") for name in SINGLE]
LABEL = st.sampled_from(["a", "b", "c", None])
LOGS = st.lists(
    st.tuples(st.sampled_from(["m1", "m2"]), st.sampled_from(["r1", "r2", None]), LABEL, LABEL),
    max_size=30,
).map(
    lambda rows: pl.DataFrame(
        [("m1", "r1", "a", "a"), *rows], ["model", "run", "y_true", "y_pred"], orient="row"
    )
)


def summary(source, positive="a", **options):
    return be.evaluate(source, positive=positive, **options).summary(EVERY).drop("positive")


@given(LOGS)
def test_row_order_changes_no_metric(log):
    assert_same(summary(log), summary(log.reverse()))


@given(LOGS, st.integers(0, 30))
def test_splitting_a_log_changes_no_metric(log, cut):
    assert_same(summary(log), summary([log[:cut], log[cut:]]))


@given(LOGS)
def test_renaming_classes_changes_no_metric(log):
    assert_same(summary(log), summary(log, "z", rename={"a": "z", "b": "y", "c": "x"}))


@given(LOGS)
def test_adding_a_model_moves_no_other(log):
    other = pl.DataFrame({"model": "m3", "run": "r1", "y_true": ["q"], "y_pred": ["w"]})
    assert_same(summary(log), summary([log, other]).filter(pl.col("model") != "m3"))


@given(LOGS)
def test_counts_made_elsewhere_score_as_their_rows(log):
    assert_same(summary(log), summary(log.group_by(pl.all()).len("rows"), count="rows"))


@given(LOGS)
def test_equal_weights_change_no_metric(log):
    assert_same(summary(log), summary(log.with_columns(w=0.1), weight="w"))


@given(LOGS)
def test_every_row_is_accounted_for_and_every_value_is_in_range_or_null(log):
    table = summary(log)
    assert table["n"].sum() + table["unlabelled"].sum() == log.height
    for name in EVERY:
        assert table[name].is_between(-1 - 1e-12, 1 + 1e-12).all(), name


def test_pooling_equals_never_having_split():
    log = random_log(runs=["r1", "r2"])
    pooled = be.evaluate(log, by="country").pool("run", "country")
    assert_same(pooled.summary(), be.evaluate(log.drop("run")).summary())
    with refused("`pool=` takes model, run"):
        pooled.pool("city")


def test_tables_sort_naturally_with_missing_keys_last():
    log = {"run": ["run10", None, "run2"], "y_true": [10, 2, -1], "y_pred": [10, 2, -1]}
    evaluation = be.evaluate(log)
    assert evaluation.summary()["run"].to_list() == ["run2", "run10", None]
    assert evaluation.pool("run").classes()["class"].to_list() == ["-1", "2", "10"]
