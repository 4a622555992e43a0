"""The forms in which the same rows can be given to the product."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

SEPARATOR, NO_SET = "|", "?"


class Source(NamedTuple):
    """`make` takes a frame and a path with no suffix, and returns what `evaluate` takes."""

    make: Callable
    is_in_memory: bool = False
    holds_lists: bool = True


def frame_of(rows, source):
    frame = pl.DataFrame(rows, infer_schema_length=None)
    if source.holds_lists:
        return frame
    # In text, an empty value is the empty set, so a missing set needs a word.
    return frame.with_columns(pl.col(pl.List(pl.String)).list.join(SEPARATOR).fill_null(NO_SET))


def reading_options(rows, source):
    has_sets = any(isinstance(value, list) for row in rows for value in row.values())
    is_joined = has_sets and not source.holds_lists
    return {"label_separator": SEPARATOR, "missing": NO_SET} if is_joined else {}


def file(suffix, write, **keywords):
    def make(frame, stem):
        path = Path(f"{stem}.{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write(frame, path, **keywords)
        return str(path)

    return make


def _write_gzip_tsv(frame, path):
    path.write_bytes(
        gzip.compress(frame.write_csv(separator="\t", line_terminator="\r\n").encode())
    )


def _write_zstd_json_lines(frame, path):
    path.write_bytes(pa.compress(frame.write_ndjson().encode(), "zstd", asbytes=True))


def _write_parquet(frame, path, **keywords):
    pq.write_table(frame.to_arrow(), path, **keywords)


def _write_batches(frame, path):
    table = _categorical(frame).to_arrow()
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=25)


def _write_workbook(frame, path):
    # A cell cannot hold a time zone.
    frame = frame.with_columns(pl.col(pl.Datetime("us", "*")).dt.to_string("%+"))
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as workbook:
        sheet = workbook.add_worksheet()
        for place, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(place, 0, row)


def _categorical(frame):
    return frame.with_columns(pl.col(pl.String).cast(pl.Categorical))


def _pandas(frame, _):
    # Integers with a null would otherwise be floats, which is a matter of untidy keys.
    integers = [column.name for column in frame if column.dtype.is_integer() and column.has_nulls()]
    return frame.to_pandas().astype(dict.fromkeys(integers, "Int64"))


def _relation(frame, _):
    return duckdb.connect().from_arrow(frame.to_arrow())


def _arrays(frame, _):
    def array(column):
        is_plain = column.dtype.is_numeric() and not column.has_nulls()
        return column.to_numpy() if is_plain else column.to_list()

    return {column.name: array(column) for column in frame}


def _chunked_table(frame, _):
    return pa.concat_tables(part.to_arrow() for part in frame.iter_slices(37))


csv = file("csv", pl.DataFrame.write_csv)
json_lines = file("jsonl", pl.DataFrame.write_ndjson)
parquet = file("parquet", _write_parquet)
arrow_ipc = file("arrow", _write_batches)
gzip_tsv = file("tsv.gz", _write_gzip_tsv)


def folder(rows_a_file, *formats):
    """Files are named in the order of their rows, which `duplicates` depends on."""

    def make(frame, stem):
        for place, part in enumerate(frame.iter_slices(rows_a_file)):
            formats[place % len(formats)](part, f"{stem}/part-{place:03}")
        return str(stem)

    return make


def _hive(frame, stem):
    keys = [name for name in ("model", "run") if name in frame.columns]
    if not keys:
        return folder(50, parquet)(frame, stem)
    for values, part in frame.group_by(keys, maintain_order=True):
        names = ("__HIVE_DEFAULT_PARTITION__" if item is None else quote(item) for item in values)
        folders = (f"{key}={name}" for key, name in zip(keys, names, strict=True))
        parquet(part.drop(keys), Path(stem, *folders, "part"))
    return str(stem)


def _text(make):
    return Source(make, holds_lists=False)


def _in_memory(make):
    return Source(make, is_in_memory=True)


SOURCES = {
    "csv": _text(csv),
    "semicolons": _text(
        file(
            "csv",
            pl.DataFrame.write_csv,
            separator=";",
            decimal_comma=True,
            quote_style="non_numeric",
        )
    ),
    "gzip_tsv": _text(gzip_tsv),
    "json_lines": Source(json_lines),
    "zstd_json_lines": Source(file("jsonl.zst", _write_zstd_json_lines)),
    "json_array": Source(file("json", pl.DataFrame.write_json)),
    "parquet": Source(parquet),
    "plain_parquet": Source(file("parquet", _write_parquet, use_dictionary=False)),
    "row_groups": Source(file("parquet", _write_parquet, row_group_size=11)),
    "arrow_ipc": Source(arrow_ipc),
    "xlsx": _text(file("xlsx", _write_workbook)),
    "polars": _in_memory(lambda frame, _: frame),
    "lazy_polars": _in_memory(lambda frame, _: _categorical(frame).lazy()),
    "pandas": _in_memory(_pandas),
    "arrow_table": _in_memory(_chunked_table),
    "duckdb": _in_memory(_relation),
    "arrays": _in_memory(_arrays),
    "small_csv_files": _text(folder(9, csv)),
    "small_parquet_files": Source(folder(9, parquet)),
    "hive": Source(_hive),
    "mixed_formats": _text(folder(20, csv, parquet, json_lines, gzip_tsv, arrow_ipc)),
}
