"""Commands as whole processes, beside a script that only counts with DuckDB or Polars.

Run: python -m benchmarks.commands
"""

from benchmarks.logs import DATA, Log
from benchmarks.timing import command, in_turn, python, show

DUCKDB = """import duckdb
duckdb.sql("SELECT model, run, y_true, y_pred, count(*) FROM '{}' GROUP BY ALL").fetchall()"""
POLARS = """import polars as pl
pl.scan_{}('{}').group_by('model', 'run', 'y_true', 'y_pred').len().collect()"""


def main() -> None:
    small = Log(1000, runs=1, form="csv").source()
    calls = {"import polars": python("-c", "import polars"), "--help": command("--help")}
    show("Start-up", in_turn(calls | {"score, small CSV": command("score", small)}, 21))
    for rows in (1000, 1_000_000, 50_000_000):
        for form, reader in (("polars", "parquet"), ("csv", "csv")):
            path = Log(rows, seed=1, form=form, extras=("id",) * (form != "csv")).source()
            calls = {
                "score --format csv": command("score", path, "--format", "csv"),
                "score": command("score", path),
                "duckdb": python("-c", DUCKDB.format(path)),
                "polars": python("-c", POLARS.format(reader, path)),
            }
            if form != "csv":
                calls["check"] = command("check", path, "--require", "mcc > -1 OR mcc IS NULL")
                calls["compare"] = command("compare", path, "--baseline", "model_0")
                calls["report"] = command("report", path, "-o", DATA / "report.html")
            show(f"{rows:,} rows of {reader}", in_turn(calls, 3))


if __name__ == "__main__":
    main()
