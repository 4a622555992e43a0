"""Have Dask workers collect and match, and merge what they send back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from operator import getitem
from typing import Any

from batcheval.counting.collectors.base import Collectors
from batcheval.counting.collectors.stages import collect
from batcheval.counting.collectors.waiting import Waiting, bucket_by_id
from batcheval.counting.matching.match import Matching
from batcheval.counting.spill import Spill, split
from batcheval.counting.workers import Workers
from batcheval.errors import option
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log
from batcheval.logs.spec import ReadSpec

_TASKS_A_THREAD = 3
_MOST_BYTES_A_TASK = 1 << 30
# Of the logs, where a task has to hold their rows.
_MOST_BYTES_HELD = 1 << 26


class Cluster:
    """Waiting rows stay on the workers, in buckets by id. `size` is that of all that is read."""

    def __init__(self, workers: Workers, size: int) -> None:
        self._workers, self._submit = workers, partial(workers.client.submit, pure=False)
        self._threads = workers.threads()
        least = max(size // _MOST_BYTES_HELD, self._threads, 3)
        # A prime, so that ids in steps of 2 or 10 spread evenly.
        self._buckets = next(n for n in count(least) if all(n % d for d in range(2, n)))
        # The tasks that have read the logs, and the truth.
        self._readers: dict[bool, list[Any]] = {False: [], True: []}

    def collect(self, logs: Sequence[Log], spec: ReadSpec) -> Collectors:
        for log in (log for log in logs if log.data is not None):
            raise log.error(f"is not a file that workers can read. Leave out {option('cluster')}.")
        most = _MOST_BYTES_HELD if spec.ids or spec.scores else _MOST_BYTES_A_TASK
        target = min(sum(log.size for log in logs) // (_TASKS_A_THREAD * self._threads) + 1, most)
        # A row's place is known only to a task that has read all before it.
        shares = [list(logs)] if spec.options.align == "rows" else _shares(logs, target)
        tasks = [self._submit(_collect, own, _for_workers(spec), self._buckets) for own in shares]
        found = Collectors(spec)
        for own in self._workers.results([self._submit(getitem, task, -1) for task in tasks]):
            found.merge(own)
        self._readers[spec.is_truth] += tasks if spec.ids else []
        return found

    def match(self, matching: Matching, logs: Waiting, truth: Waiting) -> Iterator[Collectors]:
        job = matching.job
        truth_spec = job.truth_spec and _for_workers(job.truth_spec)
        job = replace(job, spec=_for_workers(job.spec), truth_spec=truth_spec)
        match = partial(_match, replace(matching, job=job), self._buckets)

        def of_bucket(bucket: int) -> Any:
            sides = self._readers.values()
            rows = ([self._submit(getitem, task, bucket) for task in side] for side in sides)
            return self._submit(match, *rows)

        return self._workers.results(list(map(of_bucket, range(self._buckets))))


def _for_workers(spec: ReadSpec) -> ReadSpec:
    """Dask already runs one task a core."""
    truth = None if spec.options.truth is None else ""
    return replace(spec, options=spec.options.but(cluster=None, threads=1, truth=truth))


def _collect(logs: Sequence[Log], spec: ReadSpec, buckets: int) -> list[Any]:
    """The waiting rows of each bucket, and then all else."""
    found, rows = collect(logs, spec), [list[Batch]() for _ in range(buckets)]
    waiting, found[Waiting].rows = found[Waiting].rows, Spill()
    for batch in waiting:
        for bucket, part in split(batch, bucket_by_id, buckets):
            rows[bucket].append(part)
    return [*rows, found.shrink()]


def _match(
    matching: Matching, buckets: int, logs: list[list[Batch]], truth: list[list[Batch]]
) -> Collectors:
    return matching.count(chain(*logs), chain(*truth), buckets).shrink()


def _shares(logs: Sequence[Log], target: int) -> list[list[Log]]:
    """Of about `target` bytes each. Large Parquet files are shared out by row group."""
    bundles: list[list[Log]] = [[]]
    held = 0
    for log in logs:
        is_shared = log.path.endswith(".parquet") and log.span is None
        shares = max(log.size // target, 1) if is_shared else 1
        for share in range(shares):
            if held >= target or share:
                bundles.append([])
                held = 0
            bundles[-1].append(log._replace(share=(share, shares)))
            held += log.size // shares
    return bundles
