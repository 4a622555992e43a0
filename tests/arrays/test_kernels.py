"""The kernels give what the plain library call gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batcheval.arrays import disk
from batcheval.arrays.factorise import distinct_rows
from batcheval.arrays.join import Lookup

SMALL_NUMBERS = st.lists(st.integers(0, 9), min_size=1, max_size=200)


@given(SMALL_NUMBERS, st.sampled_from([1, 1000]), st.integers(2, 40))
def test_sorting_on_disk_keeps_rows_together(numbers, values, most):
    rows = np.arange(len(numbers))
    keys = (np.array(numbers) * values + rows * 7 % values).astype(np.uint64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "MOST_ROWS", most)
        ordered, moved = disk.sort_together(disk.stored(keys), [disk.stored(rows)])
    assert ordered.tolist() == sorted(keys) == keys[moved].tolist()
    assert sorted(moved) == rows.tolist()


@given(st.lists(st.none() | st.integers(-2, 2), min_size=1), st.sampled_from([1, 10**5, 10**15]))
def test_distinct_rows_are_distinct_however_far_apart(numbers, step):
    frame = pl.DataFrame({"a": numbers, "b": numbers[::-1]}, {"a": pl.Int64, "b": pl.Int64}) * step
    distinct, places = distinct_rows(frame)
    assert distinct.height == frame.n_unique()
    assert distinct[places].equals(frame)


@given(SMALL_NUMBERS, st.sampled_from([("first", min), ("last", max)]))
def test_a_lookup_keeps_the_value_that_is_asked_for(keys, rule):
    lookup = Lookup(10, len(keys))
    lookup.put(np.array(keys), np.arange(len(keys)), rule[0])
    rows = ([row for row, own in enumerate(keys) if own == key] for key in range(10))
    assert lookup.get(np.arange(10)).tolist() == [rule[1](own, default=len(keys)) for own in rows]
