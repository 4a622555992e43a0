"""Check that the contenders agree, then time them in turn.

Run: python -m benchmarks.run [SUITE ...] [--only TEXT] [--memory]
"""

import argparse
import os
import platform
import statistics
import time
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.timing import in_new_process, peak_megabytes, seconds
from benchmarks.workloads import SUITES, Workload

_LIBRARIES = (
    "polars",
    "duckdb",
    "pyarrow",
    "numpy",
    "pandas",
    "scikit-learn",
    "rapidstats",
    "polars-ds",
)
_ROUNDS, _SECONDS = 15, 4


def _contender(name: str, workload: Workload) -> Any:
    return getattr(import_module(f"benchmarks.contenders.{name}"), workload.task)


def _comparable(answer: Any, workload: Workload) -> pl.DataFrame:
    """Where a peer only counts, the accuracies that its counts imply."""
    table = pl.DataFrame(answer)
    if "y_true" in table.columns and workload.task in ("summary", "paired"):
        sides = {"value": "y_pred", "baseline_value": "y_baseline"}
        sides = sides if workload.task == "paired" else {"accuracy": "y_pred"}
        table = table.group_by(workload.log.keys).agg(
            (pl.col("n").filter(pl.col("y_true") == pl.col(side)).sum() / pl.sum("n")).alias(name)
            for name, side in sides.items()
        )
    table = table.filter(metric="accuracy") if "metric" in table.columns else table
    return table.with_columns((~pl.selectors.float()).cast(pl.String))


def _check(ours: Any, theirs: Any, workload: Workload) -> None:
    tables = [_comparable(answer, workload) for answer in (ours, theirs)]
    shared = [name for name in tables[0].columns if name in tables[1].columns]
    assert shared
    # A bootstrap's centre is only near the exact value.
    tolerance = 1e-2 if workload.task == "intervals" else 1e-9
    assert_frame_equal(*(table.select(shared).sort(shared) for table in tables), rel_tol=tolerance)


def _time(workload: Workload) -> dict[str, list[float]]:
    source = workload.log.source()
    calls = {name: _contender(name, workload) for name in ("batcheval", *workload.peers)}
    times: dict[str, list[float]] = {name: [] for name in calls}
    ours = calls["batcheval"](source, workload.log)
    for name in workload.peers:
        start = time.perf_counter()
        theirs = calls[name](source, workload.log)
        # A peer that takes minutes is timed on this call, where warming up hardly matters.
        times[name] += [took] if (took := time.perf_counter() - start) > 30 else []
        _check(ours, theirs, workload)
        del theirs
    del ours
    calls = {name: call for name, call in calls.items() if not times[name]}
    for done in range(_ROUNDS):
        if done >= 3 and max(sum(times[name]) for name in calls) > _SECONDS:
            break
        for name, call in calls.items():
            times[name].append(seconds(partial(call, source, workload.log)))
    return times


def _peak(name: str, workload: Workload) -> int:
    _contender(name, workload)(workload.log.source(), workload.log)
    return peak_megabytes()


def _row(workload: Workload, with_memory: bool) -> tuple[str, float]:
    times = in_new_process(_time, workload)
    middle = {name: statistics.median(values) for name, values in times.items()}
    peer = min(workload.peers, key=middle.__getitem__)
    ratios = [theirs / ours for ours, theirs in zip(times["batcheval"], times[peer], strict=False)]
    cells = [
        f"{name} {took:.3g} s"
        + (f", {in_new_process(_peak, name, workload)} MB" if with_memory else "")
        for name, took in middle.items()
    ]
    ratio = middle[peer] / middle["batcheval"]
    return (
        f"| {workload.name} | {ratio:.2f} ({min(ratios):.2f}–{max(ratios):.2f}) |"
        f" {' | '.join(cells)} |",
        ratio,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", action="append", help="workloads with this text in their name")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory")
    arguments = parser.parse_args()
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores; {versions}")
    for suite in arguments.suites or ["main"]:
        print(f"\n{suite}: the fastest peer's median time over ours (and its range), then each")
        ratios = []
        for workload in SUITES[suite]:
            if any(text in workload.name for text in arguments.only or [""]):
                row, ratio = _row(workload, arguments.memory)
                print(row, flush=True)
                ratios.append(ratio)
        print(f"Geometric mean: {statistics.geometric_mean(ratios or [1]):.2f}")


if __name__ == "__main__":
    main()
