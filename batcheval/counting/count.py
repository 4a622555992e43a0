"""The one pass from logs to counts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import polars as pl

from batcheval.counting.counts import Counts
from batcheval.counting.job import Job, find_sources, prepare
from batcheval.counting.raw import (
    RawCounts,
    Vocabulary,
    add_up,
    check_clashes,
    check_limits,
    count_rows,
    to_counts,
)
from batcheval.counting.spelling import announce_unused_renames
from batcheval.errors import InputError, listing, notice, option, printable, quote
from batcheval.logs.coded import distinct
from batcheval.logs.log import Log
from batcheval.logs.roles import Plan
from batcheval.logs.rows import DEFAULT_KEYS
from batcheval.logs.scan import find_day_order, scan
from batcheval.logs.times import DayOrderNeededError, runs_in_window
from batcheval.options import Options


class Counted(NamedTuple):
    counts: Counts
    # The columns that played each role.
    columns: dict[str, list[str]]
    job: Job


def count_here(job: Job) -> RawCounts:
    """The counting function: the same on this machine and on a cluster's workers."""
    if job.plan.ids:
        from batcheval.counting.examples import count_examples

        return count_examples(job)
    return add_up(scan(job.logs, job.plan, partial(count_rows, plan=job.plan)), job.plan.options)


def count_raw(job: Job) -> tuple[RawCounts, Job]:
    """The counts, and the job with all that reading has settled."""
    options = job.plan.options
    try:
        if options.cluster is None:
            raw = count_here(job)
        else:
            from batcheval.counting.cluster import count_on_cluster

            raw = count_on_cluster(job, count_here)
    except DayOrderNeededError:
        return count_raw(job.with_plan(day_first=find_day_order(job.logs, job.plan)))
    check_limits(raw.all_cells(), options)
    return raw, job


def count(source: object, options: Options) -> Counted:
    logs, truth = find_sources(source, options)
    raw, job = count_raw(prepare(logs, truth, Plan(options)))
    if raw.all_cells().is_empty():
        raise _no_rows(logs, options)
    _announce_pooling(raw, logs)
    if doubt := unused_thresholds(raw, options):
        raise InputError(doubt)
    keep_window(raw, options)
    labels = Vocabulary.of(raw, options).settle(options)
    announce_unused_renames(labels.spellings, options)
    check_clashes(raw, labels)
    keys = ("model", "run", *options.by)
    counts = to_counts(raw.all_cells(), raw.all_pairs(), keys, labels, options)
    _announce_twins(counts)
    return Counted(counts, raw.columns(), job)


def _no_rows(logs: Sequence[Log], options: Options) -> InputError:
    name = printable(logs[0].name) if len(logs) == 1 else f"The source ({len(logs):,} logs)"
    if options.where:
        return InputError(f"{name} has no rows that meet {option('where')}. Loosen it.")
    return InputError(f"{name} has no rows to score.")


def _announce_pooling(raw: RawCounts, logs: Sequence[Log]) -> None:
    lacks = {
        "model": any(not (roles.model or roles.wide) for roles in raw.roles),
        "run": any(not roles.has_runs for roles in raw.roles),
    }
    # Files that differ by their paths' keys are not pooled by accident.
    is_told_apart = len({tuple(log.keys.items()) for log in logs}) == len(logs)
    for key in DEFAULT_KEYS:
        if lacks[key] and not is_told_apart:
            notice(
                f"{len(logs):,} logs are pooled; those with no {key} column count as the {key}"
                f" '{DEFAULT_KEYS[key]}'. To tell them apart,"
                f" use {option(key)} or put {{{key}}} in the path."
            )


def unused_thresholds(raw: RawCounts, options: Options) -> str | None:
    if not (named := options.threshold.keys() - {None}):
        return None
    models = distinct(raw.all_cells()["model"]).to_list()
    if unknown := sorted(map(str, named - {*models})):
        known = listing(sorted(models))
        return f"{option('threshold')} names {listing(unknown)}, but the logs' models are {known}."
    return None


def _announce_twins(counts: Counts) -> None:
    """Keys stay as written, but 1 beside 1.0 usually comes from two writers of one column."""
    for key in counts.keys:
        names = set(cast(pl.Enum, counts.cells.schema[key]).categories.to_list())
        if twin := next((name for name in names if name[-2:] == ".0" and name[:-2] in names), None):
            notice(
                f"{printable(key)} has both {quote(twin[:-2])} and {quote(twin)},"
                " which count apart."
            )


def keep_window(raw: RawCounts, options: Options) -> None:
    if options.since or options.until:
        runs = distinct(raw.all_cells()["run"]).to_list()
        in_window = pl.col("run").is_in(runs_in_window(runs, options))
        raw.cells = [cells.filter(in_window) for cells in raw.cells]
        raw.pairs = [pairs.filter(in_window) for pairs in raw.pairs]
