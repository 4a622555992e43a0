import polars as pl
import pytest

import batcheval as be
from batcheval.counting import spill
from tests.support import assert_same, cells, only, random_log, refused, write

LOG = pl.DataFrame({"id": [1, 2, 3], "y_pred": ["a", "b", "b"]})
TRUTH = pl.DataFrame({"id": [2, 1, 9], "y_true": ["a", "a", "b"]})
JOINED = {("a", "a"): 1, ("a", "b"): 1, (None, "b"): 1}


def test_every_prediction_and_example_is_accounted_for():
    row = only(be.evaluate(LOG, truth=TRUTH).summary())
    assert (row["n"], row["unlabelled"], row["unpredicted"]) == (2, 1, 1)
    assert cells(LOG, truth=TRUTH) == JOINED


def test_both_sides_may_use_one_name_and_different_id_types():
    log = write("log.parquet", LOG.rename({"y_pred": "label"}))
    truth = write("truth.csv", TRUTH.rename({"y_true": "label"}))
    assert cells(log, truth=truth) == JOINED
    assert cells(LOG, truth=TRUTH.cast(pl.String)) == JOINED
    assert cells(LOG.cast({"id": pl.Float64}), truth=TRUTH) == JOINED


def test_a_default_labels_the_examples_that_the_truth_omits():
    row = only(be.evaluate(LOG, truth=TRUTH, truth_default="b").summary())
    assert (row["n"], row["unlabelled"], row["unpredicted"]) == (3, 0, None)


def test_a_join_never_multiplies_rows():
    assert cells(LOG, truth=pl.concat([TRUTH, TRUTH])) == JOINED
    other = pl.DataFrame({"id": [1], "y_true": ["b"]})
    with refused("id '1' has two true labels"):
        be.evaluate(LOG, truth=[TRUTH, other])
    assert cells(LOG, truth=[TRUTH, other], duplicates="first") == JOINED
    assert ("b", "a") in cells(LOG, truth=[TRUTH, other], duplicates="last")


@pytest.mark.parametrize(
    ("duplicates", "expected"),
    [
        ("first", {("a", "a"): 1}),
        ("last", {("a", "b"): 1}),
        ("keep", {("a", "a"): 1, ("a", "b"): 1}),
    ],
)
def test_a_repeated_id_needs_a_decision(duplicates, expected):
    log = pl.DataFrame({"id": [1, 1], "y_pred": ["a", "b"]})
    with refused("more than once", "`duplicates=`"):
        be.evaluate(log, truth=TRUTH)
    assert cells(log, truth=TRUTH, duplicates=duplicates) == expected


def test_rows_without_an_id_match_nothing():
    log, truth = ({"id": [None, None], name: ["a", "a"]} for name in ("y_pred", "y_true"))
    assert cells(log, truth=truth) == {(None, "a"): 2}


def test_rows_that_where_drops_are_not_unpredicted():
    evaluation = be.evaluate(LOG, truth=TRUTH, where="id > 1")
    assert evaluation.summary().select("n", "unpredicted").row(0) == (1, 1)


def test_files_line_up_by_position_on_request():
    write("truth.txt", "a\nb\nb\n")
    write("models/one.txt", "a\nb\na\n")
    write("models/two.txt", "a\nb\nb\n")
    options = {"truth": "truth.txt", "align": "rows", "columns": "y_pred"}
    table = be.evaluate("models/{model}.txt", **options).summary()
    assert table.select("model", "accuracy").rows() == [("one", 2 / 3), ("two", 1)]
    write("models/three.txt", "a\nb\n")
    with refused("three.txt has 2 rows", "truth.txt has 3"):
        be.evaluate("models/{model}.txt", **options)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("ids", [pl.col("id"), pl.col("id") * 10**12, pl.format("user-{}", "id")])
def test_a_truth_kept_apart_scores_as_one_kept_within(ids, on_disk, monkeypatch):
    log = random_log(rows=40, runs=["r1", "r2"]).with_columns(ids.alias("id"))
    options = {"by": "country", "baseline": "a", "y_score": "p", "positive": "fox"}
    within = be.evaluate(log, **options)
    expected = within.summary().drop("unpredicted"), within.compare(), within.auc()
    if on_disk:
        monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    truth = log.select("run", "id", "country", "y_true").unique()
    shuffled = log.drop("y_true", "country").sample(fraction=1, shuffle=True, seed=0)
    apart = be.evaluate(shuffled, truth=truth, **options)
    assert apart.summary()["unpredicted"].sum() == 0
    assert_same(apart.summary().drop("unpredicted"), expected[0])
    assert_same(apart.compare(), expected[1])
    assert_same(apart.auc(), expected[2])
