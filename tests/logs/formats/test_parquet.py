"""Parquet and Arrow columns mean what their writers meant, whatever stands beside them."""

import subprocess
import uuid
from datetime import UTC, datetime

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batcheval as be
from batcheval.logs.formats import arrow
from batcheval.logs.formats.choose import open_reader
from batcheval.logs.formats.reader import Request
from batcheval.logs.log import Log
from batcheval.options import Options
from tests.support import COMMAND, ROOT, cells, refused, write

LABELS = {"y_true": [True, True, False], "y_pred": [True, False, False]}
EXPECTED = {("true", "true"): 1, ("true", "false"): 1, ("false", "false"): 1}
BANDS = pd.arrays.IntervalArray.from_breaks([0, 18, 65, 99], closed="left")
MONTHS = pd.PeriodIndex(["2026-12", None, "2026-12"], freq="M")


def parquet(table, path="log.parquet", **how):
    pq.write_table(pa.table(table), path, **how)
    return path


def stream(table, path="log.arrows"):
    table = pa.table(table)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 2)
    return path


def copies(table, **how):
    return [parquet(table, f"{number}.parquet", **how) for number in range(12)]


def groups(source, key, **options):
    return dict(be.evaluate(source, **options).summary().select(key, "n").rows())


def pieces(path, request, **about):
    with open(path, "rb") as file:
        log = Log(path, path, **{"size": len(file.read())} | about)
    return [
        piece().frame() for piece in open_reader(log, Options(), lambda _: True).pieces(request)
    ]


@pytest.mark.parametrize(
    "unused",
    [
        pa.array(BANDS),
        pa.array(MONTHS),
        pa.StructArray.from_arrays([pa.array(BANDS), pa.array([1, 2, 3])], ["band", "k"]),
        pa.array(
            [[("k", {"a": 1, "b": 2})]] * 3, pa.map_("string", pa.struct({"a": "i1", "b": "i1"}))
        ),
        pa.array([[{"a": 1, "b": [2]}]] * 3),
        pa.array([[{"a": 1, "b": 2}]] * 3, pa.list_(pa.struct({"a": "i1", "b": "i1"}), 1)),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 2))),
        pa.array([["x"]] * 3, pa.large_list_view(pa.string())),
        pa.array([1, 2, 3], pa.decimal256(50)),
        pa.array([1, 2, 3], pa.timestamp("s", "-03:30")),
    ],
    ids=lambda array: str(array.type)[:20],
)
def test_an_unused_column_changes_nothing(unused):
    table = {"unused": unused, "decoy": [False] * 3} | LABELS
    assert cells(parquet(table)) == cells(stream(table)) == EXPECTED
    assert cells(copies(table)) == dict.fromkeys(EXPECTED, 12)


@pytest.mark.parametrize("save", [parquet, stream])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (BANDS, {"[0, 18)": 1, "[18, 65)": 1, "[65, 99)": 1}),
        (MONTHS, {"2026-12": 2, None: 1}),
        (pa.array([uuid.UUID(int=171).bytes] * 3, pa.uuid()), {str(uuid.UUID(int=171)): 3}),
    ],
    ids=["interval", "period", "uuid"],
)
def test_an_extension_column_is_named_as_its_library_names_it(save, column, expected):
    assert groups(save(LABELS | {"run": pa.array(column)}), "run") == expected


def test_pandas_types_are_known_where_pandas_is_not_imported(monkeypatch):
    frame = pd.DataFrame(LABELS | {"band": BANDS, "run": MONTHS})
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [*COMMAND, "score", *copies(frame), "--by", "band", "--format", "csv"]
    assert '2026-12,"[65, 99)",12' in subprocess.check_output(command, text=True)


def test_bins_in_an_arrow_table_are_named():
    table = pa.table(pd.DataFrame(LABELS | {"run": pd.cut([1, 2, 7], [0, 5, 9])}))
    assert groups(table, "run") == {"(0, 5]": 2, "(5, 9]": 1}


def test_bins_that_pandas_cannot_read_back_are_refused_by_name():
    pd.DataFrame(LABELS | {"run": pd.cut([1, 2, 7], [0, 5, 9])}).to_feather("log.feather")
    with refused("log.feather", "bins of pandas.cut", "Parquet"):
        be.evaluate("log.feather")


def test_uuids_match_their_text():
    duckdb.sql("SELECT uuid() AS id, range % 2 AS y_pred FROM range(4)").write_parquet("p.parquet")
    duckdb.sql("SELECT id, y_pred AS y_true FROM 'p.parquet'").write_csv("truth.csv")
    assert cells("p.parquet", truth="truth.csv") == {("0", "0"): 2, ("1", "1"): 2}


@pytest.mark.parametrize("files", [1, 12])
@pytest.mark.parametrize("damaged", ["y_true", "y_pred", "model"])
def test_a_page_that_fails_its_checksum_is_refused(damaged, files):
    table = {"y_true": [True, False], "y_pred": ["1", "0"], "model": ["m", "m"]}
    paths = copies(table, compression="none", write_page_checksum=True)[:files]
    assert groups(paths, "model") == {"m": 2 * files}
    chunk = pq.read_metadata(paths[-1]).row_group(0).column(list(table).index(damaged))
    with open(paths[-1], "r+b") as file:
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        file.seek(start + chunk.total_compressed_size - 1)
        file.write(b"\x07")
    with refused(paths[-1], "checksum"):
        be.evaluate(paths)


def test_int96_times_are_instants_in_any_year():
    times = [datetime(year, 3, 1, 22, tzinfo=UTC) for year in (2027, 2027, 2300)]
    table = LABELS | {"event": [{"at": time} for time in times]}
    paths = copies(table, use_deprecated_int96_timestamps=True)
    for source, n in ((paths[0], 1), (paths, 12)):
        runs = groups(source, "run", time="event.at", timezone="Asia/Tokyo")
        assert runs == {"2027-03-02": 2 * n, "2300-03-02": n}


@pytest.mark.parametrize("save", [parquet, stream])
def test_times_with_a_fixed_offset_are_instants(save):
    times = pa.array([datetime(2027, 3, 1, 1, tzinfo=UTC)] * 3, pa.timestamp("ms", "-03:30"))
    assert groups(save(LABELS | {"at": times}), "run", time="at") == {"2027-03-01": 3}


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_text_alone_and_among_other_files(encoding):
    table = {"y_true": ["cat", "car"], "y_pred": ["cat", None]}
    delta = parquet(table, "delta.parquet", use_dictionary=False, column_encoding=encoding)
    assert cells(delta) == {("cat", "cat"): 1, ("car", None): 1}
    for paths in ([delta, *copies(table)], [*copies(table)[:5], delta]):
        assert cells(paths) == {("cat", "cat"): len(paths), ("car", None): len(paths)}


@pytest.mark.parametrize("save", [lambda table: parquet(table, row_group_size=2), stream])
def test_a_named_range_index_is_a_column_unless_the_rows_have_changed(save, monkeypatch):
    monkeypatch.setattr(arrow, "SLAB_ROWS", 2)
    frame = pd.DataFrame({"y_pred": list("abcdefg")}, pd.RangeIndex(70, 0, -10, name="id"))
    truth = {"id": list(frame.index)[::-1], "y_true": list("gfedcba")}
    table = pa.Table.from_pandas(frame)
    assert cells(save(table), truth=truth) == {(label, label): 1 for label in "abcdefg"}
    with refused("no column of example ids"):
        be.evaluate(save(table[1:]), truth=truth)


def test_each_small_file_has_its_own_range_index():
    paths = [
        parquet(pd.DataFrame(LABELS, pd.RangeIndex(3 * at, 3 * at + 3, name="id")), f"{at}.parquet")
        for at in range(12)
    ]
    assert sum(cells(paths, where="id >= 30").values()) == 6


def test_a_stream_ends_at_its_listed_size_and_hides_no_second_stream():
    with open(stream(pa.table(LABELS)[:2]), "rb") as file:
        first = file.read()
    # The last eight bytes only mark the end.
    (rows,) = pieces(stream(LABELS), Request(("y_pred",), False), size=len(first) - 8)
    assert rows.height == 2
    with refused("goes on after its Arrow stream ends"):
        be.evaluate(write("two.arrows", first * 2))


@pytest.mark.parametrize("group", [100, 4000])
@pytest.mark.parametrize("encoding", [None, "DELTA_BINARY_PACKED"])
def test_rows_that_do_not_merge_come_in_small_pieces(group, encoding, monkeypatch):
    monkeypatch.setattr(arrow, "SLAB_ROWS", 50)
    monkeypatch.setattr(arrow, "PIECE_VALUES", 3200)
    how = {"row_group_size": group, "use_dictionary": not encoding, "column_encoding": encoding}
    found = pieces(parquet({"k": np.arange(4000)}, **how), Request(("k",), True))
    assert max(map(len, found)) <= 400
    assert [key for piece in found for key in sorted(piece["k"])] == list(range(4000))
