"""What is timed: a task on a log, beside the peers that can do it."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.logs import Log

M = 1_000_000
ENGINES = ("duckdb", "polars")
BINARY = {"classes": 2, "labels": "integer"}
ONE_GROUP = {"models": 1, "runs": 1}


class Workload(NamedTuple):
    name: str
    task: str
    log: Log
    peers: tuple[str, ...] = ENGINES


def _main() -> Iterator[Workload]:
    yield Workload("10 classes, in order", "counts", Log(20 * M, shuffled=False))
    yield Workload("10 classes, shuffled", "counts", Log(20 * M))
    yield Workload("10 classes, by PyArrow", "counts", Log(20 * M, form="pyarrow"))
    yield Workload("1,000 classes", "counts", Log(20 * M, classes=1000))


def _targets() -> Iterator[Workload]:
    yield Workload("summary", "summary", Log(20 * M))
    yield Workload("integer labels", "counts", Log(20 * M, labels="integer"))
    yield Workload("boolean labels", "counts", Log(20 * M, classes=2, labels="boolean"))
    yield Workload("CSV", "counts", Log(10 * M, form="csv"))
    yield Workload("CSV, 20 columns", "counts", Log(4 * M, form="csv", extras=("padding",)))
    yield Workload("JSON Lines", "counts", Log(4 * M, form="jsonl"))
    yield Workload("2,000 small files", "counts", Log(2 * M, files=2000, shuffled=False))
    for order, shuffled in (("in order", False), ("shuffled", True)):
        for kind, column in (("integer", "id"), ("text", "text_id")):
            log = Log(20 * M, shuffled=shuffled, extras=(column,))
            yield Workload(f"paired, {kind} ids, {order}", "paired", log)
    for name, groups in (("one group", ONE_GROUP), ("100 groups", {})):
        log = Log(20 * M, **BINARY, **groups, extras=("score",))
        yield Workload(f"ROC AUC, {name}", "roc_auc", log, ("rapidstats", "polars_ds"))
    in_memory = Log(M, **BINARY, **ONE_GROUP, form="numpy")
    yield Workload("intervals", "intervals", in_memory, ("rapidstats",))
    small = Log(1000, **ONE_GROUP, form="numpy")
    yield Workload("classification report", "classification_report", small, ("sklearn",))


def _shapes(rows: int) -> Iterator[Workload]:
    shapes = {
        "5,000 groups": {"models": 50, "runs": 100},
        "20,000 classes": {"classes": 20_000},
        "long labels": {"labels": "long"},
        "UUID labels": {"labels": "uuid", "classes": 100},
        "integer labels": {"labels": "integer", "classes": 100},
        "nulls": {"nulls": 0.1},
        "by DuckDB": {"form": "duckdb"},
        "no dictionaries": {"form": "plain"},
        "row groups of 2,000": {"form": "pyarrow", "row_group": 2000},
        "three slices": {"slices": (10, 5, 3)},
        "CSV": {"form": "csv"},
        "Polars frame": {"form": "frame"},
        "pandas frame": {"form": "pandas"},
        "Arrow table": {"form": "arrow"},
        "NumPy arrays": {"form": "numpy", "labels": "integer"},
    }
    for name, shape in shapes.items():
        yield Workload(name, "counts", Log(rows, seed=1, **shape))
    features = {
        "100 model columns": ("wide", {"models": 100, "shuffled": False, "extras": ("wide",)}),
        "where": ("where", {"slices": (10,)}),
        "weights": ("weighted", {"extras": ("weight",)}),
        "runs from times": ("by_day", {"extras": ("time",)}),
        "truth kept apart": ("truth", {"extras": ("truth",)}),
        "paired": ("paired", {"extras": ("id",)}),
        "calibration": ("calibration", BINARY | {"extras": ("score",)}),
    }
    for name, (task, shape) in features.items():
        yield Workload(name, task, Log(rows, seed=1, **shape))
    scored = Log(rows, seed=1, **BINARY, extras=("score",))
    yield Workload("ROC AUC", "roc_auc", scored, ("rapidstats", "polars_ds"))
    yield Workload("best threshold", "best_threshold", scored, ("polars",))
    yield Workload("multilabel", "multilabel", Log(rows, seed=1, extras=("lists",)), ("duckdb",))


SUITES = {
    "main": list(_main()),
    "targets": list(_targets()),
    "sklearn": [Workload("summary", "summary", Log(20 * M), ("sklearn",))],
    "1k": list(_shapes(1000)),
    "1m": list(_shapes(M)),
    "50m": list(_shapes(50 * M)),
}
