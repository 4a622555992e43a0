"""The one pass from logs to counts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from batcheval.arrays.codes import distinct
from batcheval.counting.copies import refuse_copies
from batcheval.counting.counts import Counts
from batcheval.counting.idle_options import refuse_idle_options, refuse_unused_constants
from batcheval.counting.job import Job, find_sources, prepare, revised
from batcheval.counting.raw import (
    RawCounts,
    Vocabulary,
    add_up,
    check_clashes,
    check_limits,
    count_rows,
    to_counts,
)
from batcheval.errors import InputError, listing, notice, option, printable
from batcheval.labels.classes import Labels
from batcheval.labels.spelling import announce_unused_renames
from batcheval.logs.log import Log
from batcheval.logs.roles import ReadSpec
from batcheval.logs.scan import find_day_order, scan
from batcheval.logs.shaping import DEFAULT_KEYS, Rows
from batcheval.logs.values.label_sets import NoThresholdError
from batcheval.logs.values.times import DayOrderNeededError, runs_in_window
from batcheval.options import Options

if TYPE_CHECKING:
    from batcheval.logs.batch import Batch


class Counted(NamedTuple):
    counts: Counts
    # The columns that played each role.
    columns: dict[str, list[str]]
    job: Job


def count_here(job: Job) -> RawCounts:
    """The counting function: the same on this machine and on a cluster's workers."""
    spec = job.spec
    if spec.ids:
        from batcheval.counting.matching.examples import count_examples

        return count_examples(job)

    def of_piece(rows: Rows) -> tuple[RawCounts, list[Batch]]:
        scored = rows.factored() if job.scores else []
        return count_rows(rows, spec), [piece.where(spec.keeps(piece.cells)) for piece in scored]

    def counted() -> Iterator[RawCounts]:
        for raw, scored in scan(job.logs, spec, of_piece):
            for piece in scored:
                job.keep_scores(piece)
            yield raw

    return add_up(counted(), spec.options)


def count_raw(job: Job) -> tuple[RawCounts, Job]:
    """The counts, and the job with all that reading has settled."""
    options = job.spec.options
    if job.spec.scores and options.cluster is None:
        from batcheval.counting.spill import Kept

        job = replace(job, scores=Kept())
    try:
        if options.cluster is None:
            raw = count_here(job)
        else:
            from batcheval.counting.cluster import count_on_cluster

            raw = count_on_cluster(job, count_here)
    except DayOrderNeededError:
        return count_raw(job.with_spec(day_first=find_day_order(job.logs, job.spec)))
    if other := revised(job, raw.roles, raw.truth_roles):
        return count_raw(other)
    check_limits(raw.all_cells(), options)
    names = job.spec.key_names.meeting([raw.all_cells()], ("model", "run", *options.by))
    names.announce_stops(job.spec.key_names)
    raw.rename_keys(names)
    return raw, job.with_key_names(names)


def count(source: object, options: Options) -> Counted:
    logs, truth = find_sources(source, options)
    refuse_idle_options([*logs, *truth], options)
    spec = ReadSpec(options, scores=bool(options.y_score), seeks_copies=len(logs) > 1)
    job, undecided = prepare(logs, truth, spec), None
    try:
        raw, job = count_raw(job)
    except NoThresholdError as error:
        # The tables of scores need no predictions, so any threshold will do for them.
        undecided = error.args[0]
        raw, job = count_raw(job.with_spec(options=replace(options, threshold={None: 0})))
    refuse_unused_constants(raw.roles, options)
    # Logs that name no model or no run may be several models' or seeds' answers to one test set.
    pooled = _pooled_keys(raw, logs)
    ignoring = () if pooled else ("y_pred",)
    refuse_copies(raw.signatures, logs.__getitem__, job.spec, "Pass each row once", ignoring)
    if raw.all_cells().is_empty():
        raise _no_rows(logs, options)
    for key in pooled:
        notice(
            f"{len(logs):,} logs are pooled; those with no {key} column count as the {key}"
            f" '{DEFAULT_KEYS[key]}'. To tell them apart,"
            f" use {option(key)} or put {{{key}}} in the path."
        )
    if doubt := unused_thresholds(raw, options):
        raise InputError(doubt)
    keep_window(raw, options)
    labels = Vocabulary.of(raw, options).settle(options)
    announce_unused_renames(labels.spellings, options)
    check_clashes(raw, labels)
    keys = ("model", "run", *options.by)
    counts = to_counts(raw.all_cells(), raw.all_pairs(), keys, labels, options)
    refuse_confidence(job, labels)
    return Counted(replace(counts, undecided=undecided), raw.columns(), job)


def refuse_confidence(job: Job, labels: Labels) -> None:
    """A threshold leaves the log's own predictions unread. High scores get a look at them."""
    options = job.spec.options
    if not (options.threshold and job.scores):
        return
    from batcheval.counting.score_kinds import check_score, has_only_high_scores

    if has_only_high_scores(job.scores, labels):
        with suppress(InputError):
            raw, job = count_raw(job.with_spec(options=replace(options, threshold={})))
            labels = Vocabulary.of(raw, options).settle(options)
        check_score(job.scores or (), labels)


def _no_rows(logs: Sequence[Log], options: Options) -> InputError:
    name = printable(logs[0].name) if len(logs) == 1 else f"The source ({len(logs):,} logs)"
    if options.where:
        return InputError(f"{name} has no rows that meet {option('where')}. Loosen it.")
    return InputError(f"{name} has no rows to score.")


def _pooled_keys(raw: RawCounts, logs: Sequence[Log]) -> list[str]:
    lacks = {
        "model": any(not (roles.model or roles.wide) for roles in raw.roles),
        "run": any(not roles.has_runs for roles in raw.roles),
    }
    # Files that differ by their paths' keys are not pooled by accident.
    is_told_apart = len({tuple(log.keys.items()) for log in logs}) == len(logs)
    return [key for key in DEFAULT_KEYS if lacks[key] and not is_told_apart]


def unused_thresholds(raw: RawCounts, options: Options) -> str | None:
    if not (named := options.threshold.keys() - {None}):
        return None
    models = distinct(raw.all_cells()["model"]).to_list()
    if unknown := sorted(map(str, named - {*models})):
        known = listing(sorted(models))
        return f"{option('threshold')} names {listing(unknown)}, but the logs' models are {known}."
    return None


def keep_window(raw: RawCounts, options: Options) -> None:
    if options.since or options.until:
        runs = distinct(raw.all_cells()["run"]).to_list()
        in_window = pl.col("run").is_in(runs_in_window(runs, options))
        raw.cells = [cells.filter(in_window) for cells in raw.cells]
        raw.pairs = [pairs.filter(in_window) for pairs in raw.pairs]
