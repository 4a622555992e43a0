"""One model, run or slice value is one group, however it is spelled."""

import unicodedata

import polars as pl
import pytest

import batcheval as be
from tests.support import refused

TWINS = [
    ("Orléans", " Orléans\t"),
    ("Orléans", unicodedata.normalize("NFD", "Orléans")),
    ("New York", "New\xa0York"),
    ("A1", "\uff21\uff11"),
    (1, 1.0),
    (True, "True"),
    ("2027-01-02", "2027-01-02 00:00:00"),
]


def log_of(key, value, **more):
    return pl.DataFrame(
        {"model": "m", "run": "r", "city": "c", "y_pred": [1, 0], key: value} | more
    )


@pytest.mark.parametrize("key", ["model", "run", "city"])
@pytest.mark.parametrize(("name", "twin"), TWINS)
def test_spellings_of_one_key_are_one_group(key, name, twin):
    logs = [log_of(key, value, y_true=[1, 0], p=[0.6, 0.1]) for value in (twin, name)]
    evaluation = be.evaluate(logs, by="city", y_score="p")
    expected = [("true" if name is True else str(name), 4)]
    assert evaluation.summary().select(key, "n").rows() == expected
    assert evaluation.auc().select(key, "n").rows() == expected


@pytest.mark.parametrize("names", [["1.1", "1.10"], ["007", "7"], ["1.0", "2.0"], ["NA", "a b"]])
def test_other_keys_stay_as_written(names):
    summary = be.evaluate(log_of("model", names, y_true=1)).summary()
    assert sorted(summary["model"]) == names


def test_rows_meet_under_any_spelling():
    logs = [log_of("model", model, run=run, id=[1, 2]) for model, run in ((1.0, 3), ("new ", 3.0))]
    truth = {"run": ["3 "] * 2, "id": [1, 2], "y_true": [1, 0]}
    table = be.evaluate(logs, truth=truth, baseline="1").compare("accuracy")
    assert table.select("model", "run", "n", "paired").rows() == [("new", "3", 2, True)]


def test_a_threshold_finds_its_model_under_any_spelling():
    log = {"model": [2.0], "y_true": [1], "p": [0.3]}
    summary = be.evaluate(log, y_score="p", threshold=[0.9, "2=0.2"]).summary()
    assert summary.select("model", "recall").rows() == [("2", 1)]


def test_keys_that_differ_only_in_case_are_a_question():
    log = log_of("city", ["Lyon", "LYON"], y_true=1)
    with refused("'LYON' and 'Lyon' of city differ only in case", "`case=`"):
        be.evaluate(log, by="city")
    for case, sizes in (("fold", [2]), ("keep", [1, 1])):
        assert be.evaluate(log, by="city", case=case).summary()["n"].to_list() == sizes


@pytest.mark.parametrize("options", [{}, {"id": "id"}])
def test_later_logs_take_the_spellings_of_the_history(options):
    history, options = be.History("history.duckdb"), options | {"by": "city", "on_overlap": "add"}
    history.ingest(log_of("model", 1.0, city="Lyon", id=[1, 2], y_true=1), **options)
    history.ingest(log_of("model", 1, city="Lyon ", id=[3, 4], y_true=1), **options)
    later = log_of("model", 1, city="LYON", id=[5, 6], y_true=1)
    with refused("differ only in case"):
        history.ingest(later, **options)
    history.ingest(later, case="fold", **options)
    assert history.sql("SELECT model, value, n FROM slice_summary").rows() == [("1.0", "Lyon", 6)]


def test_keys_that_differ_in_a_full_stop_are_pointed_out(caplog):
    log = {"model": ["best", "best."], "y_true": [0, 1], "y_pred": [0, 1]}
    assert be.evaluate(log).summary().height == 2
    assert "'best.' and 'best' of model differ only in a full stop" in caplog.text
