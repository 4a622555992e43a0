"""Counting that needs ids: repeated examples, a separate truth, and pairs of models."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from batcheval.counting.job import Job
from batcheval.counting.numbering import Numbering, Ranks, each, number, with_one_id_type
from batcheval.counting.pairs import count_pairs
from batcheval.counting.raw import RawCounts, add_up, check_limits, count_frame, take_spans
from batcheval.counting.spill import BUCKETS, Spill, rebatched
from batcheval.counting.truth import Truth
from batcheval.errors import InputError, option, plural, printable, quote
from batcheval.logs.log import ID, KEPT, Log
from batcheval.logs.roles import Plan, Roles
from batcheval.logs.scan import scan
from batcheval.logs.tally import Array
from batcheval.options import DUMMIES


class Part(NamedTuple):
    """All the rows of some examples, labelled and without the repeats that are to go."""

    frames: list[pl.DataFrame]
    examples: Numbering | None


def count_examples(job: Job) -> RawCounts:
    plan, notes = job.plan, RawCounts()
    options = plan.options
    truth = Truth(job.truth_plan, plan.per_log) if job.truth_plan else None
    baselines = [name for name in options.baseline if name not in DUMMIES]

    def count(part: Part) -> RawCounts:
        if baselines and part.examples:
            return count_pairs(part.frames, part.examples, baselines, plan)
        cells = each(
            lambda rows: count_frame(rows.drop(ID), plan), part.frames, threads=options.cores
        )
        return RawCounts(cells)

    raw = add_up(map(count, parts(job, truth, notes)), options)
    raw = add_up([raw, notes], options)
    if truth:
        truth.add_unpredicted(raw)
    return raw


def parts(job: Job, truth: Truth | None, notes: RawCounts) -> Iterator[Part]:
    """Rows are bucketed by id, so memory is bounded however large a run or the truth is."""
    lengths: Counter[tuple[bool, int]] = Counter()
    with Spill(_bucket) as spill:
        blank_truth = pl.DataFrame()
        if job.truth_plan:
            for frame in _frames(job.truth, job.truth_plan, notes.truth_roles, lengths):
                spill.add(frame, "truth")
                blank_truth = frame.clear()
        for frame in _frames(job.logs, job.plan, notes.roles, lengths):
            spill.add(take_spans(frame, notes), "logs")
            blank = frame.clear()
        if job.plan.options.align == "rows":
            _check_lengths(job, lengths)
        stride = BUCKETS if spill.on_disk else 1
        for sides in spill:
            frames = list(rebatched(sides.get("logs") or [take_spans(blank, RawCounts())]))
            truths = sides.get("truth") or [blank_truth] if truth else []
            both = with_one_id_type([*frames, *truths])
            frames, truths = both[: len(frames)], both[len(frames) :]
            if truth:
                frames = truth.join(frames, truths, stride, notes)
            if KEPT in frames[0].columns:
                frames = [frame.filter(KEPT).drop(KEPT) for frame in frames]
            yield _without_repeats(frames, stride, job.plan)


def _frames(
    logs: Sequence[Log], plan: Plan, seen: set[Roles], lengths: Counter[tuple[bool, int]]
) -> Iterator[pl.DataFrame]:
    for rows in scan(logs, plan, lambda rows: rows):
        seen.add(rows.roles)
        owner = (plan.is_truth, 0 if plan.is_truth else rows.log.number)
        start = lengths[owner]
        lengths[owner] += rows.frame.height
        if plan.options.align == "rows":
            rows.frame.insert_column(0, pl.int_range(start, lengths[owner], eager=True).alias(ID))
        for frame in rows.by_model(plan.only):
            if start == 0 and "y_pred" in frame.columns:
                check_limits(frame.select(pl.col("^y_(true|pred)$")), plan.options)
            yield frame


def _bucket(frame: pl.DataFrame) -> pl.Series:
    """An id has one bucket, whether it comes as an integer or as text."""
    ids = frame[ID]
    buckets = ids.cast(pl.Int64, strict=False) % BUCKETS
    return (
        buckets.fill_null((ids.cast(pl.String).hash() % BUCKETS).cast(pl.Int64))
        if buckets.has_nulls()
        else buckets
    )


def _check_lengths(job: Job, lengths: Counter[tuple[bool, int]]) -> None:
    first = job.truth[0] if job.truth else job.logs[0]
    expected = lengths[True, 0] if job.truth else lengths[False, first.number]
    for log in job.logs:
        if (found := lengths[False, log.number]) != expected:
            raise log.error(
                f"has {plural(found, 'row')} and {printable(first.name)} has {expected:,}, so they"
                f" cannot be matched by position. Complete the shorter, or join on an {option('id')}."
            )


def _without_repeats(frames: list[pl.DataFrame], stride: int, plan: Plan) -> Part:
    options = plan.options
    wants_pairs = bool(set(options.baseline) - set(DUMMIES))
    if not wants_pairs and (options.duplicates == "keep" or options.align == "rows"):
        return Part(frames, None)
    examples = number(frames, True, stride, options.cores)
    if not _has_repeats(frames, examples, options.cores):
        return Part(frames, examples)
    rows, same = pl.concat(frames), pl.struct("model", "run", ID)
    if options.duplicates is None:
        repeat = rows.filter(same.is_duplicated() & pl.col(ID).is_not_null()).row(0, named=True)
        raise InputError(
            f"The id {quote(repeat[ID])} occurs more than once for model {quote(repeat['model'])} in"
            f" run {quote(repeat['run'])}. Set {option('duplicates')} to first, last or keep."
        )
    if options.duplicates == "keep":
        # The second row of an id is paired with the baseline's second row of that id.
        occurrence = pl.int_range(pl.len()).over(same)
        rows = rows.with_columns(
            pl.concat_str(
                ID,
                pl.when(occurrence > 0)
                .then(pl.format(" (repeat {})", occurrence))
                .otherwise(pl.lit("")),
            )
        )
    else:
        is_kept = (
            same.is_first_distinct() if options.duplicates == "first" else same.is_last_distinct()
        )
        rows = rows.filter(is_kept | pl.col(ID).is_null())
    return Part([rows], number([rows], True, stride, options.cores) if wants_pairs else None)


def _has_repeats(frames: Sequence[pl.DataFrame], examples: Numbering, threads: int) -> bool:
    models = Ranks([frame["model"] for frame in frames])
    step = examples.size + 1
    with_ids = sum(frame[ID].count() for frame in frames)

    def places(frame: pl.DataFrame, numbers: Array) -> Array:
        return numbers + models.of(frame["model"], step)

    if models.size * step > 32 * with_ids:
        keys = np.concatenate(each(places, frames, examples.numbers, threads=threads))
        keys = np.sort(keys[keys % step < examples.size])
        return bool((keys[1:] == keys[:-1]).any())
    seen = np.zeros((models.size, step), bool)

    def mark(frame: pl.DataFrame, numbers: Array) -> None:
        seen.reshape(-1)[places(frame, numbers)] = True

    each(mark, frames, examples.numbers, threads=threads)
    seen[:, -1] = False
    return int(np.count_nonzero(seen)) < with_ids
