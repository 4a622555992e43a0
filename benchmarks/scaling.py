"""Time and peak memory as rows, files, groups, classes and workers grow.

Run: python -m benchmarks.scaling [rows] [shapes] [ids] [workers]
"""

import pickle
import resource
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import batcheval as be
from benchmarks.logs import DATA, Log
from benchmarks.timing import in_new_process, in_turn, peak_megabytes, seconds, show

M = 1_000_000
_CAP = 4 << 30


def _measure(source: Any, table: str, options: dict[str, Any], is_capped: bool) -> str:
    if is_capped:
        resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))

    def call() -> None:
        getattr(be.evaluate(source, **options), table)()

    took = seconds(call) if is_capped else in_turn({"": call}, 3)[""]
    return f"{took:.3g} s, {peak_megabytes()} MB"


def measure(
    title: str, source: Any, table: str = "counts", is_capped: bool = False, **options: Any
) -> None:
    print(f"{title}: {in_new_process(_measure, source, table, options, is_capped)}", flush=True)


def repeated(log: Log, times: int) -> str:
    """One file with the log's rows so many times over, each time with new ids."""
    path = DATA / f"{log.folder.name}x{times}.parquet"
    if not path.exists():
        rows = pl.scan_parquet(log.source())
        parts = (
            rows.with_columns(pl.selectors.matches("^id$") + copy * log.rows // log.models)
            for copy in range(times)
        )
        pl.concat(parts).sink_parquet(path)
    return str(path)


def rows() -> None:
    for times in (1, 10, 100):
        measure(f"{10 * times:,} million rows", repeated(Log(10 * M), times))
    calls = {
        f"{10 * times:,} million": partial(be.evaluate, repeated(Log(10 * M), times))
        for times in (10, 100)
    }
    show("In turn", in_turn(calls))
    measure("100 million rows, one core", repeated(Log(10 * M), 10), threads=1)
    for count in (10, 50):
        measure(f"{count} million rows of CSV", Log(count * M, seed=1, form="csv").source())


def shapes() -> None:
    log = Log(20 * M)
    for files in (1, 100, 10_000):
        measure(f"{files:,} files", replace(log, files=files).source(), "summary")
    for runs in (500, 5000):
        measure(f"{20 * runs:,} groups", replace(log, runs=runs).source(), "summary")
    for classes in (1000, 100_000):
        measure(f"{classes:,} classes", replace(log, classes=classes).source(), "summary")
    for models in (20, 200):
        many = Log(50_000 * models, models=models, runs=1, classes=1000, extras=("id",))
        measure(
            f"compare, {models} models, 1,000 classes", many.source(), "compare", baseline="model_0"
        )


def ids() -> None:
    """200 million rows under a cap of 4 GB on the process's data."""
    path = repeated(Log(10 * M, classes=2, labels="integer", extras=("id", "score")), 20)
    truth = Path(path).with_suffix(".truth.parquet")
    if not truth.exists():
        pl.scan_parquet(path).filter(model="model_0").select("id", "y_true").sink_parquet(truth)
    measure("paired", path, "compare", True, baseline="model_0")
    measure("truth joined", path, "summary", True, truth=str(truth))
    measure("exact AUC", path, "auc", True, y_score="score")


def workers() -> None:
    from distributed import Client, LocalCluster

    from batcheval.counting.collectors.stages import collect
    from batcheval.counting.job import find_sources
    from batcheval.logs.spec import ReadSpec
    from batcheval.options import Options

    path = repeated(Log(10 * M), 100)
    for count in (1, 2):
        local = {
            "host": "127.0.0.1",
            "scheduler_kwargs": {"dashboard": False},
            "dashboard_address": "127.0.0.1:0",
        }
        with (
            LocalCluster(n_workers=count, threads_per_worker=1, **local) as cluster,
            Client(cluster) as client,
        ):
            took = in_turn({"": lambda client=client: be.evaluate(path, cluster=client)}, 3)[""]
            print(f"A billion rows, {count} workers of one core: {took:.3g} s", flush=True)
    raw = collect(find_sources(path, Options())[0], ReadSpec(Options())).shrink()
    print(
        f"A task's result: {len(pickle.dumps(raw)):,} bytes; the file:"
        f" {Path(path).stat().st_size:,}"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["rows", "shapes", "ids", "workers"]:
        {"rows": rows, "shapes": shapes, "ids": ids, "workers": workers}[part]()
