"""Compressed files, and files that change while they are read."""

import gzip
import os
import struct

import polars as pl
import pyarrow as pa
import pytest

import batcheval as be
from tests.support import before_the_next_read, cells, refused, write

FIRST, SECOND = b"y_true,y_pred\na,a\n", b"b,a\n"


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(FIRST + SECOND) + bytes(1000),
        gzip.compress(FIRST) + bytes(3) + gzip.compress(SECOND),
        zstd(FIRST) + zstd(SECOND),
        struct.pack("<II", 0x184D2A5E, 2) + b"hi" + zstd(FIRST + SECOND),
    ],
    ids=["padded", "members", "frames", "skippable"],
)
def test_archives_are_read_as_their_formats_allow(content):
    assert cells(write("log.csv.gz", content)) == {("a", "a"): 1, ("b", "a"): 1}


@pytest.mark.parametrize("spoil", [lambda data: data[:-5], lambda data: data + b"a,b\n" * 9])
def test_a_damaged_archive_is_refused(spoil):
    with refused("log.csv.gz cannot be read"):
        be.evaluate(write("log.csv.gz", spoil(gzip.compress(FIRST))))


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_file_that_is_replaced_during_a_read_is_an_error(name, monkeypatch):
    log = pl.DataFrame({"y_true": ["a"], "y_pred": ["a"]})
    other = write(f"other-{name}", pl.concat([log] * 9))
    before_the_next_read(monkeypatch, lambda: os.replace(other, name))
    with refused(f"{name} changed while it was read"):
        be.evaluate(write(name, log))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_that_grows_during_a_read_counts_as_it_was_listed(pack, monkeypatch):
    def append():
        with open("log", "ab") as file:
            file.write(pack(SECOND)[:-2])

    before_the_next_read(monkeypatch, append)
    assert cells(write("log", pack(FIRST))) == {("a", "a"): 1}
