"""The tuned readers count exactly what a plain group-by does."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batcheval as be
from batcheval.logs.formats import arrow
from tests.support import assert_same, cells, random_log, refused

KEYS = ["model", "run", "region", "y_true", "y_pred"]
WRITERS = {
    "polars": lambda log, path, rows: log.write_parquet(path, row_group_size=rows),
    "pyarrow": lambda log, path, rows: pq.write_table(log.to_arrow(), path, row_group_size=rows),
    "plain": lambda log, path, rows: pq.write_table(
        log.to_arrow(), path, row_group_size=rows, use_dictionary=False, write_statistics=False
    ),
    "overflowing": lambda log, path, rows: pq.write_table(
        log.to_arrow(), path, dictionary_pagesize_limit=16, write_batch_size=rows
    ),
    "duckdb": lambda log, path, rows: duckdb.from_arrow(log.to_arrow()).write_parquet(path),
}
LABELS = [
    lambda column: column,
    lambda column: column.cast(pl.Int16) - 2,
    lambda column: column * 10**15,
    lambda column: column % 2 == 0,
    lambda column: "class " + column.cast(pl.String),
    lambda column: ("class " + column.cast(pl.String)).cast(pl.Categorical),
    lambda column: "x" * 300 + column.cast(pl.String),
]


def made_up(seed, rows, classes, nulls, in_order, label):
    rng = np.random.default_rng(seed)
    sizes = dict(zip(KEYS, (3, 1, classes, classes, classes), strict=True))
    log = pl.DataFrame({name: rng.integers(0, size, rows) for name, size in sizes.items()})
    log = log.select(pl.when(pl.Series(rng.random(rows) >= nulls)).then(name) for name in KEYS)
    log = log.with_columns(label(pl.col("y_true", "y_pred")).name.keep())
    log = log.with_columns(model="m" * 70 + pl.col("model").cast(pl.String), extra=0.5)
    log = log.with_columns(run="r" + pl.col("run").cast(pl.String))
    return log.sort(KEYS) if in_order else log


def assert_counts(source, log):
    plain = log.select(pl.col(KEYS).cast(pl.String)).group_by(KEYS).agg(n=pl.len().cast(pl.Int64))
    assert_same(be.evaluate(source, by="region").counts(), plain, check_row_order=False)


@given(
    st.integers(0, 99),
    st.sampled_from([1, 3, 300]),
    st.sampled_from([0, 0.2]),
    st.booleans(),
    st.sampled_from(LABELS),
    st.lists(
        st.tuples(st.sampled_from(list(WRITERS)), st.integers(7, 400)), min_size=1, max_size=7
    ),
)
def test_parquet(seed, classes, nulls, in_order, label, files):
    log = made_up(seed, 300 * len(files), classes, nulls, in_order, label)
    paths = [f"{place}.parquet" for place in range(len(files))]
    for path, part, (writer, rows) in zip(paths, log.iter_slices(300), files, strict=True):
        WRITERS[writer](part, path, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "SLAB_ROWS", 64)
        assert_counts(paths, log)


@pytest.mark.parametrize("label", LABELS[:6])
@pytest.mark.parametrize(("classes", "nulls"), [(4, 0), (30_000, 0.1)])
def test_logs_large_enough_for_every_fast_path(label, classes, nulls):
    log = made_up(0, 60_000, classes, nulls, False, label)
    log.write_parquet("log.parquet")
    for source in ("log.parquet", log, log.to_arrow()):
        assert_counts(source, log)


@given(
    st.integers(0, 99),
    st.sampled_from([2, 300]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(
        [*LABELS, lambda column: pl.concat_list(column, column % 3).list.head(column % 3)]
    ),
    st.sampled_from(list(WRITERS)),
    st.sampled_from(
        [
            {},
            {"weight": "w"},
            {"time": "at", "every": "hour"},
            {"baseline": "a"},
            {"where": "w > 1"},
        ]
    ),
)
def test_parquet_counts_as_a_frame_does_whatever_else_is_read(
    seed, classes, nulls, label, writer, options
):
    log = random_log(seed, classes=range(classes))
    log = log.with_columns(
        label(pl.when(pl.col("w") > 3 * nulls).then(name)).alias(name) for name in KEYS[3:]
    )
    log = log.with_columns(at=pl.when(pl.col("id") > 0).then(pl.col("id") * 99 + 1_800_000_000))
    WRITERS[writer](log, "log.parquet", 70)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "SLAB_ROWS", 64)
        found, expected = (
            be.evaluate(source, by="country", **options) for source in ("log.parquet", log)
        )
    assert_same(found.counts(), expected.counts())
    assert_same(found.compare("micro_f1"), expected.compare("micro_f1"), rel_tol=1e-6)


def test_keys_too_wide_to_pack():
    rng = np.random.default_rng(0)
    names = [*"abcde", "y_true", "y_pred"]
    log = pl.DataFrame({name: rng.integers(0, 30_000, 60_000) for name in names})
    log.write_parquet("log.parquet")
    counts = be.evaluate("log.parquet", by=names[:5]).counts()
    assert_same(counts.select(names), log.cast(pl.String), check_row_order=False)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda log: log.to_pandas().astype(object),
        lambda log: log.to_pandas().astype({"y_true": "category"}).set_index("model"),
        lambda log: log.to_arrow().to_reader(50),
        lambda log: duckdb.from_arrow(log.to_arrow()),
        lambda log: log.to_dict(as_series=False),
        lambda log: {column.name: column.to_numpy() for column in log},
    ],
)
@pytest.mark.parametrize("options", [{}, {"weight": "w", "baseline": "a"}])
def test_every_table_in_memory_counts_alike(convert, options):
    log = random_log()
    assert_same(be.evaluate(convert(log), **options).counts(), be.evaluate(log, **options).counts())


def test_nested_fields_are_columns():
    table = pa.table({"tags": [[1], []], "y_true": ["a", "b"], "out": [{"n": 1, "label": "a"}] * 2})
    pq.write_table(table, "log.parquet")
    for source in (table, pl.DataFrame(table), "log.parquet"):
        found = cells(source, y_pred="out.label", where="out.n = 1")
        assert found == {("a", "a"): 1, ("b", "a"): 1}


def test_missing_values_of_pandas():
    log = pd.DataFrame({"y_true": pd.array([1, None], "Int64"), "y_pred": [np.nan, 1.0]})
    assert cells(log) == {("1", None): 1, (None, "1"): 1}


def test_what_is_not_a_table_is_refused():
    with refused("type ndarray"):
        be.evaluate(np.zeros(3))
    with refused("unequal lengths"):
        be.evaluate({"y_true": [1], "y_pred": [1, 0]})
