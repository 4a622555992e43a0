"""The nightly job and the views, on a year of history.

Run: python -m benchmarks.history [usual] [files] [classes] [tenfold]
"""

import shutil
import sys
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

import batcheval as be
from benchmarks.logs import DATA, Log
from benchmarks.timing import command, in_turn, python, seconds, show

NIGHT = Log(274_000, models=50, runs=1, slices=(10,))
YEARS = {
    "usual": NIGHT,
    "classes": replace(NIGHT, classes=1000, slices=()),
    "tenfold": replace(NIGHT, rows=2_740_000, models=500),
}
QUERIES = {
    "latest": "FROM latest",
    "leaderboard": "FROM leaderboard",
    "a model's year": "FROM summary WHERE model = 'model_7'",
}


def _nights(name: str) -> list[Path]:
    """Seven different logs, under the folders of 365 days."""
    days = (date(2026, 1, 1) + timedelta(day) for day in range(365))
    paths = [DATA / f"year-{name}" / f"run={day}" / "log.parquet" for day in days]
    for day, path in enumerate(paths):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if day < 7:
                replace(YEARS[name], seed=day).frame().drop("run").write_parquet(path)
            else:
                path.hardlink_to(paths[day % 7])
    return paths


def _query(history: Path, sql: str) -> None:
    with duckdb.connect(history, read_only=True) as connection:
        connection.sql(sql).pl()


def year(name: str) -> None:
    nights, folder = _nights(name), DATA / "histories"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    early, late, copy = (folder / f"{stage}.duckdb" for stage in ("early", "late", "copy"))
    be.History(early).ingest(nights[0], by=YEARS[name].by)
    months = (nights[:-1][start : start + 28] for start in range(0, 364, 28))
    backfill = sum(
        seconds(partial(be.History(late).ingest, logs, by=YEARS[name].by)) for logs in months
    )
    cells = be.History(late).sql("SELECT count(*) FROM counts").item()
    print(
        f"{name}: {cells:,} counts, {late.stat().st_size >> 20} MB, backfilled in {backfill:.3g} s"
    )

    def next_night(history: Path, logs: list[Path]) -> None:
        copy.unlink(missing_ok=True)
        copy.hardlink_to(history)
        command("ingest", *logs, "--history", copy)()

    calls = {
        "night 2": partial(next_night, early, nights[:2]),
        "night 365": partial(next_night, late, nights),
        "one copy": python(
            "-c",
            f"import os, shutil; os.fsync(os.open(shutil.copy('{late}', '{folder}/x'), 0));"
            f" os.remove('{folder}/x')",
        ),
    }
    show("ingest", in_turn(calls, 3))
    logs = nights[0].parents[1] / "*" / "*.parquet"
    count = f"SELECT model, run, y_true, y_pred, count(*) FROM '{logs}' GROUP BY ALL"
    calls = {title: partial(_query, late, sql) for title, sql in QUERIES.items()}
    show(
        "SQL, with connecting",
        in_turn(
            calls | {"counting the logs": lambda: duckdb.sql(count).pl()},
            3 if name == "usual" else 1,
        ),
    )
    if name == "usual":
        calls = {
            "sql": command("sql", late, "FROM latest"),
            "score": command("score", late),
            "check": command("check", late, "--require", "mcc > 0"),
            "report": command("report", late, "-o", folder / "report.html"),
        }
        show("commands", in_turn(calls, 3))


def files() -> None:
    folder = DATA / "known-files"
    for number in range(0 if folder.exists() else 10_000):
        (folder / f"run={number // 50}").mkdir(parents=True, exist_ok=True)
        log = pl.DataFrame({"model": f"model_{number % 50}", "y_true": [0, 1], "y_pred": [1, 1]})
        log.write_parquet(folder / f"run={number // 50}" / f"{number}.parquet")
    calls = {
        "nothing new": command("ingest", folder, "--history", DATA / "known-files.duckdb"),
        "importing Polars and DuckDB": python("-c", "import polars, duckdb"),
    }
    show("10,000 known files", in_turn(calls, 11))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["usual", "files"]:
        files() if part == "files" else year(part)
