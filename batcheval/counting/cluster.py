"""Send the counting function to Dask workers, and add up the small tables that come back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from batcheval.columns import LOG
from batcheval.counting.counts import merged
from batcheval.counting.job import Job
from batcheval.counting.raw import RawCounts, add_up
from batcheval.counting.workers import Workers, connected
from batcheval.errors import option
from batcheval.logs.log import Log
from batcheval.options import Options

Count = Callable[[Job], RawCounts]

_TASKS_A_THREAD = 3
_MOST_BYTES_A_TASK = 1 << 30
_FAN_IN = 8


def count_on_cluster(job: Job, count: Count) -> RawCounts:
    options = job.spec.options
    if in_memory := [log for log in [*job.logs, *job.truth] if log.data is not None]:
        raise in_memory[0].error(
            f"is not a file that workers can read. Leave out {option('cluster')}."
        )
    with connected(options.cluster) as workers:
        tasks = _TASKS_A_THREAD * workers.threads()
        # Dask already runs one task a core.
        for_workers = replace(options, cluster=None, threads=1, truth=options.truth and "")
        job = job.with_spec(options=for_workers, scores=False)
        if job.truth_spec:
            theirs = replace(job.truth_spec.options, cluster=None, threads=1, truth="")
            job = replace(job, truth_spec=replace(job.truth_spec, options=theirs))
        if not job.spec.ids:
            return _run(workers, count, _by_bytes(job, tasks), for_workers)
        if options.align == "rows":
            return _run(workers, count, [job], for_workers)
        survey = Job(job.logs, replace(job.spec, ids=False, per_log=True, keys_only=True))
        runs = _run(workers, count, _by_bytes(survey, tasks), for_workers).all_cells()
        names = job.spec.key_names.meeting([runs], ["model", "run"])
        job, runs = job.with_key_names(names), names.applied(runs)
        return _run(workers, count, list(_by_run(job, runs, tasks)) or [job], for_workers)


def _run(workers: Workers, count: Count, jobs: Sequence[Job], options: Options) -> RawCounts:
    """Workers also do the adding, in a tree. Dask repeats whatever a lost worker held."""
    submit = partial(workers.client.submit, pure=False)
    futures = [submit(_count_compactly, count, job) for job in jobs]
    while len(futures) > 1:
        batches = (futures[start : start + _FAN_IN] for start in range(0, len(futures), _FAN_IN))
        futures = [submit(_add_compactly, batch, options) for batch in batches]
    raw: RawCounts = workers.result(futures[0])
    return raw


def _count_compactly(count: Count, job: Job) -> RawCounts:
    return _add_compactly([count(job)], job.spec.options)


def _add_compactly(parts: Sequence[RawCounts], options: Options) -> RawCounts:
    raw = add_up(parts, options)
    raw.compact()
    return raw


def _by_bytes(job: Job, tasks: int) -> list[Job]:
    """Jobs of about equal size. Large Parquet files are shared out by row group."""
    target = min(sum(log.size for log in job.logs) // tasks + 1, _MOST_BYTES_A_TASK)
    bundles: list[list[Log]] = [[]]
    held = 0
    for log in job.logs:
        shares = max(log.size // target, 1) if log.path.endswith(".parquet") else 1
        for share in range(shares):
            if held >= target or share:
                bundles.append([])
                held = 0
            bundles[-1].append(log._replace(share=(share, shares)))
            held += log.size // shares
    return [replace(job, logs=bundle) for bundle in bundles]


def _by_run(job: Job, cells: pl.DataFrame, tasks: int) -> Iterator[Job]:
    """Jobs of whole runs, each reading only the logs that hold them."""
    runs = merged(cells.select("run", "n")).sort(pl.col("run").cast(pl.String))
    task = (pl.col("n").cum_sum() - pl.col("n")) * tasks // pl.col("n").sum()
    for some in runs.with_columns(task=task).partition_by("task"):
        only = some.select("run")
        numbers = set(cells.join(only, on="run", how="semi", nulls_equal=True)[LOG])
        if job.spec.only is not None:
            only = job.spec.only.join(only, on="run", how="semi", nulls_equal=True)
        part = replace(job, logs=[log for log in job.logs if log.number in numbers]).with_spec(
            only=only
        )
        if job.truth_spec and job.truth_spec.by_run:
            part = replace(part, truth_spec=replace(job.truth_spec, only=some.select("run")))
        yield part
