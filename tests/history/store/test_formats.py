"""A history written by any release opens, whole, in this one.

Run this file to write the history of a new format. Never rewrite that of a released one.
"""

import gzip
import hashlib
import tempfile
from contextlib import chdir
from pathlib import Path

import duckdb
import polars as pl
import pytest

import batcheval as be
from batcheval.history.store.file import FORMAT
from tests.support import ROOT, assert_same, write

FOLDER = Path(__file__).with_name("formats")
OPTIONS = {"by": "country", "positive": "fraud", "y_score": "p", "weight": "w", "time": "at"}


def night(day):
    """By arithmetic, since a random generator's stream may change."""
    row, example = pl.int_range(80), pl.int_range(80) % 40
    score = (row * (7 + day) % 23 + 9 * (example % 4 == 0)) / 32
    return pl.select(
        model=pl.when(row < 40).then(pl.lit("old")).otherwise(pl.lit("new")),
        at=pl.lit(f"2027-01-0{day}T10:00"),
        id=pl.format("tx-{}", example),
        country=pl.format("c{}", example % 3),
        w=1 + example / 8,
        p=score,
    )


def truth(days, examples=38):
    rows = pl.select(id=pl.format("tx-{}", pl.int_range(examples)), number=pl.int_range(examples))
    rows = rows.select("id", y_true=pl.when(pl.col("number") % 4 == 0).then(pl.lit("fraud")))
    runs = pl.DataFrame({"run": [f"2027-01-0{day}" for day in days]})
    return runs.join(rows.fill_null("ok"), how="cross")


def write_history():
    """With late labels, a correction, a vanished log, a stale run and a forgotten one."""
    history = be.History("history.duckdb")
    for day in (1, 2, 3, 4):
        write(f"logs/{day}.csv", night(day + 4 * (day == 2)).with_columns(at=night(day)["at"]))
    history.ingest("logs", truth=write("truth.csv", truth([1, 2])), baseline="old", **OPTIONS)
    Path("logs/4.csv").unlink()
    write("logs/2.csv", night(2))
    write("truth.csv", truth([1, 2, 3, 4]))
    history.ingest("logs", on_overlap="replace")
    history.forget(run="2027-01-01")
    return history


def assert_holds(history, days):
    logs = [night(day) for day in days]
    expected = be.evaluate(logs, truth=truth(days), baseline="old", **OPTIONS)
    window = {"since": "2027-01-01", "until": "2027-01-03", "baseline": "old"}
    assert_same(be.evaluate(history, by="country", **window).summary(), expected.summary())
    overall, stored = expected.pool("country"), be.evaluate(history, **window)
    assert_same(stored.compare(), overall.compare(), rel_tol=1e-6)
    assert_same(stored.auc().drop("roc_auc_error"), overall.auc())
    assert_same(
        history.sql("FROM classes WHERE run <= '2027-01-03'").drop("time", strict=False),
        overall.classes(),
    )
    assert history.sql("SELECT DISTINCT run FROM runs WHERE stale").item() == "2027-01-04"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_history_of_each_format_opens_and_goes_on(version):
    packed = (FOLDER / f"{version}.duckdb.gz").read_bytes()
    history = be.History(write("history.duckdb", gzip.decompress(packed)))
    assert_holds(history, [2, 3])
    for view in ROOT.glob("queries/*.sql"):
        assert history.sql(f"FROM {view.stem}").height, view.stem
    write("truth.csv", truth([1, 2, 3, 4]))
    write("logs/1.csv", night(1))
    assert history.ingest("logs", restore=True).new_logs == 0
    assert_holds(history, [1, 2, 3])


def test_format_1_catches_up_with_labels_that_it_missed():
    """Its checksums saw neither a Parquet truth's ids nor how many rows had each label."""
    packed = (FOLDER / "1.duckdb.gz").read_bytes()
    history = be.History(write("history.duckdb", gzip.decompress(packed)))
    labels = write("truth.parquet", truth([1, 2, 3, 4], examples=40))
    with duckdb.connect("history.duckdb") as old:
        status = Path(labels).stat()
        state = hashlib.sha256(repr([(status.st_size, status.st_mtime_ns)]).encode()).hexdigest()
        old.execute("UPDATE _store.facts SET value = to_json(?) WHERE name = 'truth'", [state])
    write("logs/2.csv", night(2))
    done = history.ingest("logs", truth=labels)
    assert {run for _, run in done.rescored} == {"2027-01-02"}
    assert {run for _, run in done.stale} == {"2027-01-03", "2027-01-04"}
    assert history.sql("SELECT DISTINCT n FROM summary WHERE run = '2027-01-02'").item() == 40


def test_this_release_writes_what_the_fixture_holds():
    assert_holds(write_history(), [2, 3])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        content = write_history().path.read_bytes()
    with open(FOLDER / f"{FORMAT}.duckdb.gz", "xb") as file:
        file.write(gzip.compress(content, mtime=0))
