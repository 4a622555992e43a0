"""A row counts once, though a copy or a compaction lies beside its log."""

import polars as pl
import pytest

import batcheval as be
from batcheval.counting import copies
from tests.support import random_log, refused, write

LOG = random_log(rows=300, runs=["r1", "r2"]).with_columns(pl.format("e{}", "id").alias("id"))
SHARDS = {f"part-{place}.parquet": rows for place, rows in enumerate(LOG.iter_slices(170))}


def folder(files):
    for name, rows in files.items():
        write(f"logs/{name}", rows)
    return "logs"


@pytest.mark.parametrize(
    "more",
    [
        {"compacted.parquet": LOG.reverse()},
        {"z.csv": LOG},
        {"some.parquet": LOG[:340]},
        {"compacted-0.parquet": LOG[::2], "compacted-1.parquet": LOG[1::2]},
        {"part-3.jsonl": SHARDS["part-3.parquet"]},
        {"part-3-fixed.csv": SHARDS["part-3.parquet"].with_columns(y_pred="y_true")},
    ],
)
def test_a_compaction_beside_its_shards_is_refused(more):
    with refused("has the same ids and labels as other logs", "`duplicates=` to first"):
        be.evaluate(folder(SHARDS | more), by="country")
    assert be.evaluate("logs", duplicates="first").summary()["n"].sum() == LOG.height


def test_shards_alone_have_no_id_read(monkeypatch):
    monkeypatch.setattr(copies, "scan", None)
    assert be.evaluate(folder(SHARDS)).summary()["n"].sum() == LOG.height


@pytest.mark.parametrize("ids", [{"id": [3, 4]}, {"id": [2, 1]}, {"uid": [1, 2], "uuid": 1}, {}])
def test_equal_counts_of_other_rows_are_no_copy(ids):
    labels = {"y_true": [0, 1], "y_pred": [0, 1]}
    first = pl.DataFrame(labels | {"id": [1, 2]})
    logs = [first if "id" in ids else first.with_columns(id=9), pl.DataFrame(labels | ids)]
    assert be.evaluate(logs).summary()["n"].item() == 4


def test_a_compaction_that_comes_nights_later_is_refused():
    history = be.History("history.duckdb")
    history.ingest(folder(SHARDS))
    with refused("compacted.parquet has the same ids", "`on_overlap=` replace"):
        history.ingest(folder({"compacted.parquet": LOG}))
    history.ingest("logs/compacted.parquet", on_overlap="replace")
    history.ingest("logs")
    assert history.sql("SELECT sum(n) FROM summary").item() == LOG.height
