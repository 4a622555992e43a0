import random

import polars as pl
import pytest

import batcheval as be
from batcheval.logs.values.predicate import holds
from batcheval.logs.values.where import meets
from tests.support import cells, refused

NUMBERS = ["7", "007", "99", "100", "99.5", "1e3", "9007199254740993", "NaN", None]
WORDS = ["A1", "cat", "true", "FALSE", "2027-01-02", "2027-01-02T03:00Z", "2027-01-02 05:00"]


def kept(where, zone="UTC", **columns):
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return table.filter(meets(where, table, zone)).to_series().to_list()


@pytest.mark.parametrize(
    "where",
    [
        "v >= '100'",
        "v IN ('7', 'cat') OR n // 2 = 49",
        "v = 'true' OR n = 9007199254740992",
        "v < '2027-01-02 04:00'",
        "length(v) > 2 AND n > 50",
        "v IS NULL OR n IS NULL",
        "v = n",
        "v < n",
    ],
)
def test_splitting_the_rows_changes_no_verdict(where):
    rng = random.Random(where)
    columns = {"v": rng.sample((NUMBERS + WORDS) * 2, 32), "n": rng.choices(NUMBERS, k=32)}
    table = pl.DataFrame(columns).select(
        name for name in columns if name in where.split() or f"({name})" in where
    )
    whole = meets(where, table, "Europe/Paris").to_list()
    assert any(whole)
    for size in (1, 7):
        parts = [meets(where, part, "Europe/Paris") for part in table.iter_slices(size)]
        assert pl.concat(parts).to_list() == whole


@pytest.mark.parametrize(
    ("where", "values", "expected"),
    [
        ("v >= '100'", ["99", "99.5", "200", "A1", "NA"], ["200", "A1"]),
        ("v > '9.5'", ["9", "10", "9.75"], ["10", "9.75"]),
        ("v = '1.10'", ["1", "1.1", "1.10"], ["1.10"]),
        ("v <> 'de'", ["de", "NA", "7", None], ["NA", "7"]),
        ("v > 5", ["NA", "5", "5.5", "", None], ["5.5"]),
        ("v = 9007199254740993", ["9007199254740992", "0.5"], []),
        ("lower(v) IN ('na', '07')", ["NA", "07", "7"], ["NA", "07"]),
        ("v::VARCHAR = '07'", ["07", "7"], ["07"]),
        ("v", ["TRUE", "false", "null"], ["TRUE"]),
        ("year(v) = 2027", ["2027-01-02", "NA", "2026-01-02T00:00Z"], ["2027-01-02"]),
        ("v >= '2027-01'", ["2026-12-31", "2027-01-02"], ["2027-01-02"]),
        ("v IS NOT NULL AND v <> 'NA'", ["NA", "1", None], ["1"]),
    ],
)
def test_each_value_is_compared_as_what_it_holds(where, values, expected):
    assert kept(where, v=values) == expected


def test_two_columns_are_compared_as_numbers_where_both_hold_one():
    assert kept("a < b", a=["9", "10", "7", "NA"], b=["10", "9.5", "cat", "1"]) == ["9", "7"]


def test_times_with_and_without_an_offset_may_share_a_column():
    times = ["2027-01-02T03:30Z", "2027-01-02T03:30"]
    assert kept("v < '2027-01-02 04:00'", "Europe/Paris", v=times) == times[1:]


def test_a_value_with_no_one_reading_is_named():
    with refused("Cannot evaluate", "'A1' in column 'v' is text"):
        kept("v > 5", v=["7", "A1"])
    with refused("'NA' in column 'v'", "`where=`"):
        kept("v IS NULL", v=["NA"])


def test_a_column_may_hold_only_nulls():
    log = {"y_true": [1], "y_pred": [1], "v": [None]}
    assert cells(log, where="v IS NULL OR lower(v) = 'a'") == {("1", "1"): 1}
    with refused("no rows that meet"):
        be.evaluate(log, where="v > 5")
    assert holds("v > 5", pl.DataFrame(log), "require").to_list() == [None]
