import enum
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import batcheval as be
from tests.support import cells, only, refused

TRUE, PREDICTED = [0, 1, 1], [0, 0, 1]
CELLS = {("0", "0"): 1, ("1", "0"): 1, ("1", "1"): 1}
Digit = enum.Enum("Digit", {"ZERO": 0, "ONE": 1})


class Foreign:
    """Offers nothing but the array protocol."""

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return np.array(self._values, dtype)


FORMS = {
    "extension array": lambda values: pd.array(values, "UInt8"),
    "index": pd.Index,
    "categorical": pd.Categorical,
    "categorical of members": lambda values: pd.Categorical(map(Digit, values), list(Digit)),
    "sparse": pd.arrays.SparseArray,
    "pandas frame": pd.DataFrame,
    "polars frame": lambda values: pl.DataFrame({"a": values}),
    "arrow": lambda values: pa.chunked_array([values]),
    "column vector": lambda values: np.c_[values],
    "half floats": lambda values: np.array(values, np.float16),
    "foreign": Foreign,
    "foreign items": lambda values: list(map(Foreign, values)),
    "arrays of no dimension": lambda values: list(map(np.array, values)),
    "members": lambda values: list(map(Digit, values)),
    "bytes": lambda values: np.array(values, "S1"),
    "mixed": lambda values: [b"%d" % values[0], Digit(values[1]), np.int8(values[2])],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_kind_of_array_is_a_column(form):
    assert cells({"y_true": form(TRUE), "y_pred": form(PREDICTED)}) == CELLS
    assert cells({"y_true": TRUE, "y_pred": form(PREDICTED)}) == CELLS


@pytest.mark.parametrize(
    "gapped",
    [
        np.ma.array([1, 0], mask=[False, True]),
        list(np.ma.array([1, 0], mask=[False, True])),
        np.ma.array([["1"], ["0"]], mask=[[False], [True]]),
        pd.Categorical([1, None]),
        pd.arrays.SparseArray([1, np.nan]),
        [Digit.ONE, None],
    ],
)
def test_a_gap_is_no_value(gapped):
    assert cells({"y_true": [1, 0], "y_pred": gapped}) == {("1", "1"): 1, ("0", None): 1}


def test_periods_and_bins_are_named_as_pandas_prints_them():
    frame = pd.DataFrame({"y_true": TRUE, "y_pred": PREDICTED})
    frame["run"] = pd.period_range("2027Q1", periods=3, freq="Q")
    frame["size"] = pd.cut([1, 7, 99], [0, 5, 10])
    table = be.evaluate(frame.set_index("run"), by="size").summary().select("run", "size")
    assert table.rows() == [("2027Q1", "(0, 5]"), ("2027Q2", "(5, 10]"), ("2027Q3", None)]


def test_times_keep_their_instants():
    late = datetime(2027, 1, 2, 1, tzinfo=timezone(timedelta(hours=5, minutes=45)))
    arrow = pa.array([late], pa.timestamp("s", "+05:45"))
    seconds = np.array(["2027-01-01T19:15"], "M8[s]")
    for times in ([late], arrow, pd.Series([late]), pd.arrays.ArrowExtensionArray(arrow), seconds):
        log = {"y_true": [1], "y_pred": [1], "at": times}
        assert (
            only(be.evaluate(log, time="at", every="hour").summary())["run"] == "2027-01-01T19:00"
        )
    mixed = [datetime(2027, 1, 1, 12, tzinfo=UTC), datetime(2027, 1, 1, 23)]
    log = {"y_true": [1, 1], "y_pred": [1, 1], "at": mixed}
    assert only(be.evaluate(log, time="at", timezone="Asia/Tokyo").summary())["run"] == "2027-01-01"


def test_a_half_float_meets_the_threshold_that_it_prints_as():
    log = {"y_true": [1], "p": np.array([0.1], np.float16)}
    assert cells(log, y_score="p", threshold=0.1) == {("1", "1"): 1}


def test_members_of_lists_are_not_typed_by_the_first():
    log = {"y_true": [[1], [2.5], {Digit.ONE}], "y_pred": [(1,), [2], []]}
    assert be.evaluate(log).classes()["class"].to_list() == ["1", "2", "2.5"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (sparse.csr_array(np.eye(3)), "sparse matrix"),
        ({0, 1, 2}, "not an array"),
        (dict(enumerate(TRUE)), "not an array"),
        (np.array(1), "not an array"),
        ([b"\xff"] * 3, "not UTF-8"),
        ([b"\xff", 1, 1], "cannot be read"),
    ],
)
def test_what_is_no_column_is_refused(column, message):
    with refused("The dict", message):
        be.evaluate({"y_true": TRUE, "y_pred": column})


@pytest.mark.parametrize("index", [["a", "b", "c"], range(3)])
def test_one_index_in_two_orders_is_refused(index):
    log = {"y_true": pd.Series(TRUE, index), "y_pred": pd.Series(PREDICTED, index).iloc[[2, 0, 1]]}
    with refused("one index in two orders", "by position"):
        be.evaluate(log)
    assert cells(pd.DataFrame(log)) == CELLS


def test_a_test_split_and_a_fresh_index_are_paired_by_position():
    assert cells({"y_true": pd.Series(TRUE, [8, 0, 1]), "y_pred": pd.Series(PREDICTED)}) == CELLS


def test_records_are_one_log():
    records = [{"id": 0, "out": None, "words": ["a"]}]
    records += [{"id": row + 1, "out": {"label": label}} for row, label in enumerate(PREDICTED)]
    truth = [{"id": row, "y_true": label} for row, label in enumerate([0, *TRUE])]
    for source in (records, [records[:2], records[2:]], (record for record in records)):
        assert cells(source, y_pred="out.label", truth=truth) == CELLS | {("0", None): 1}


def test_dicts_of_lists_are_tables_or_rows_but_never_guessed():
    table = {"y_true": ["a", "b"], "y_pred": ["b", "a"]}
    assert cells(table | {"note": "unused"}) == {("a", "b"): 1, ("b", "a"): 1}
    assert cells([table, table]) == {("a", "b"): 2, ("b", "a"): 2}
    rows = [table | {"id": 1}, {"id": 2, "y_true": ["a"], "y_pred": []}]
    assert only(be.evaluate(rows).summary())["subset_accuracy"] == 0.5
    with refused("a row or a table"):
        be.evaluate(rows[:1])


@pytest.mark.parametrize("labels", [[["a"], []], [[], ["a"], None]])
def test_label_sets_in_pandas_equal_those_in_polars(labels):
    frame = pl.DataFrame({"y_true": labels, "y_pred": labels})
    assert cells(frame.to_pandas()) == cells(frame)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.UInt32, pl.UInt64, pl.Int128, pl.UInt128])
@pytest.mark.parametrize("options", [{}, {"id": "id"}])
def test_many_labels_of_any_integer_type_are_counted(dtype, options):
    top = min(pl.select(dtype.max()).item(), 2**100)
    labels = pl.Series([top - 1, top] * 30_000, dtype=dtype)
    log = pl.DataFrame({"y_true": labels, "y_pred": labels}).with_row_index("id")
    assert cells(log, **options) == {(str(label),) * 2: 30_000 for label in (top - 1, top)}
