"""Run work on every core. The engines let go of Python's lock while they work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

# Once it has freed a block this large, glibc reuses smaller ones instead of mapping each anew.
bytes(31 << 20)


def in_order[T](tasks: Iterable[Callable[[], T]], threads: int) -> Iterator[T]:
    """Runs tasks only a little ahead of whoever takes the results."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if threads == 1 or len(first) < 2:
        yield from (task() for task in chain(first, tasks))
        return
    pool = ThreadPoolExecutor(threads, "batcheval")
    try:
        running: deque[Future[T]] = deque()
        for task in chain(first, tasks):
            running.append(pool.submit(task))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def each[T](function: Callable[..., T], *arguments: Iterable[object], threads: int) -> list[T]:
    calls = (partial(function, *call) for call in zip(*arguments, strict=True))
    return list(in_order(calls, threads))
