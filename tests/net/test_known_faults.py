"""Where the product and its docs disagree. KNOWN_FAULTS in matrix.py keeps the matrix clear."""

import polars as pl
import pytest

import batcheval as be
from tests.net.sources import SOURCES
from tests.support import assert_same, cells, write


def fault(reason):
    return pytest.mark.xfail(strict=True, reason=reason)


def logs_with_a_file_that_where_empties():
    write("logs/a.csv", "run,id,y_pred,size\nr,1,a,9\n")
    write("logs/b.csv", "run,id,y_pred,size\nr,2,b,1\n")
    return {"truth": write("truth.csv", "run,id,y_true\nr,1,a\nr,2,b\n"), "where": "size > 5"}


@fault("A file is read only for the runs in which `where` keeps some of its rows.")
def test_rows_that_where_drops_are_not_unpredicted_in_a_history():
    history = be.History("history.duckdb")
    history.ingest("logs", **logs_with_a_file_that_where_empties())
    assert history.sql("SELECT n, unpredicted FROM summary").rows() == [(1, 0)]


@fault("A file is read only for the runs in which `where` keeps some of its rows.")
@pytest.mark.xdist_group("net_cluster")
def test_rows_that_where_drops_are_not_unpredicted_on_a_cluster(client, tmp_path):
    options = logs_with_a_file_that_where_empties()
    options["truth"] = tmp_path / options["truth"]
    summary = be.evaluate(tmp_path / "logs", cluster=client, **options).summary()
    assert summary.select("n", "unpredicted").rows() == [(1, 0)]


@fault("The digest of a frame looks for the truth's columns among the frame's own.")
def test_a_frame_is_ingested_with_slices_from_the_truth():
    history = be.History("history.duckdb")
    truth = {"id": [1], "y_true": ["a"], "country": ["de"]}
    history.ingest({"run": ["r"], "id": [1], "y_pred": ["a"]}, truth=truth, by="country")
    assert history.sql("SELECT country, n FROM counts").rows() == [("de", 1)]


@fault("Polars is handed a list of NumPy arrays, and crashes on an empty or a missing one.")
@pytest.mark.parametrize("labels", [[["a"], []], [[], ["a"], None]])
def test_label_sets_in_pandas_equal_those_in_polars(labels):
    frame = pl.DataFrame({"y_true": labels, "y_pred": labels})
    assert cells(frame.to_pandas()) == cells(frame)


@fault("`duplicates` has the ids read, and then they are used for pairing.")
def test_counts_are_compared_unpaired_whatever_happens_to_duplicates():
    log = {"model": ["a", "b"], "id": [1, 1], "y_true": [1, 1], "y_pred": [1, 0], "k": [5, 900]}
    compared = be.evaluate(log, count="k", baseline="a", duplicates="first").compare("accuracy")
    assert compared["paired"].to_list() == [False]


@fault("Among a truth's repeats, an empty value is taken for no label, not for the empty set.")
def test_an_empty_set_in_text_can_be_the_first_truth():
    log, truth = write("log.csv", "id,y_pred\n1,a\n"), write("truth.csv", "id,y_true\n1,\n1,a\n")
    assert cells(log, truth=truth, label_separator="|", duplicates="first") == {("[]", '["a"]'): 1}


@fault("A class whose rows all weigh 0 is in the summary's average, and not in a paired one.")
def test_a_paired_comparison_of_all_rows_shows_the_value_of_the_summary():
    log = {"model": [*"aabb"], "id": [1, 2] * 2, "y_true": [*"xy"] * 2, "w": [1, 0] * 2}
    evaluation = be.evaluate(log | {"y_pred": log["y_true"]}, weight="w", baseline="a")
    assert evaluation.compare("macro_f1")["value"][0] == evaluation.summary()["macro_f1"][1]


@fault("Numbers in a workbook are rounded to 9 decimals.")
def test_small_scores_in_a_workbook_keep_their_order():
    log = pl.DataFrame({"y_true": [0, 1], "p": [1e-12, 1e-11]})
    assert be.evaluate(SOURCES["xlsx"].make(log, "log"), y_score="p").auc()["roc_auc"][0] == 1


@fault("With one row on a side, DeLong's variance is 0/0, or a rounding error over 0.")
def test_the_scale_of_weights_changes_no_interval_of_roc_auc():
    def auc(weight):
        log = {"y_true": [1, 0, 0], "p": [0.5, 0.4, 0.6], "w": [weight] * 3}
        return be.evaluate(log, y_score="p", weight="w").auc("roc_auc", intervals=True)

    assert_same(auc(0.1), auc(1.0))
