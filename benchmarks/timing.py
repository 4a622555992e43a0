"""Clocks and gauges that the benchmarks share."""

import compileall
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import batcheval


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> int:
    """Of this process alone. getrusage would also count what its parent held."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turn(calls: dict[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """The median seconds of each, after one round to warm up."""
    times = [[seconds(call) for call in calls.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(calls, map(statistics.median, zip(*times, strict=True)), strict=True))


def python(*arguments: object) -> Callable[[], object]:
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


@cache
def _compile() -> None:
    """As an installed package is."""
    compileall.compile_dir(Path(batcheval.__file__).parent, quiet=1)


def command(*arguments: object) -> Callable[[], object]:
    _compile()
    return python("-m", "batcheval", *arguments)


def show(title: str, times: dict[str, float]) -> None:
    print(
        f"{title}: " + ", ".join(f"{name} {value:.3g} s" for name, value in times.items()),
        flush=True,
    )
