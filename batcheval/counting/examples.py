"""Counting that needs ids: repeated examples, a separate truth, and pairs of models."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from batcheval.counting import repeats
from batcheval.counting.job import Job
from batcheval.counting.numbering import Numbering, number, with_one_id_type, with_rest
from batcheval.counting.pairs import count_pairs
from batcheval.counting.raw import RawCounts, add_up, check_limits, count_kinds
from batcheval.counting.spill import BUCKETS, Sides, Spill
from batcheval.counting.truth import Truth
from batcheval.errors import InputError, notice, option, plural, printable, quote
from batcheval.logs.factored import Factored
from batcheval.logs.ids import id_columns
from batcheval.logs.log import ID, ID_REST, KEPT, TIME, Log
from batcheval.logs.roles import Plan
from batcheval.logs.rows import Rows
from batcheval.logs.scan import Opened, scan
from batcheval.logs.tally import Array
from batcheval.logs.threads import each

# Rows read so far: of the truth as a whole under None, and of each log under its number.
Lengths = Counter[int | None]


class Part(NamedTuple):
    """All the rows of some examples, labelled and without the repeats that are to go."""

    pieces: list[Factored]
    examples: Numbering | None


def count_examples(job: Job) -> RawCounts:
    plan, notes, options = job.plan, RawCounts(), job.plan.options
    truth = Truth(job.truth_plan, plan.per_log) if job.truth_plan else None
    baselines = options.baseline_models

    def count(part: Part) -> RawCounts:
        if baselines and part.examples:
            return count_pairs(part.pieces, part.examples, baselines, plan)
        return RawCounts(each(partial(count_kinds, plan=plan), part.pieces, threads=options.cores))

    raw = add_up([add_up(map(count, parts(job, truth, notes)), options), notes], options)
    if truth:
        truth.add_unpredicted(raw)
        # A history expects its labels to come later.
        if truth.matches_nothing and not plan.per_log:
            notice(
                f"No id of the truth is in the logs. Check {option('id')}, and the truth's runs."
            )
    if raw.clashes:
        clashes = pl.concat(raw.clashes).unique(
            ["first", "second"], keep="first", maintain_order=True
        )
        raw.clashes = [_with_written_ids(clashes, job)]
    return raw


def parts(job: Job, truth: Truth | None, notes: RawCounts) -> Iterator[Part]:
    """Rows are bucketed by id, so memory is bounded however large a run or the truth is."""
    lengths: Lengths = Counter()
    blanks: Sides = {}
    with Spill(_bucket) as spill:
        for side, logs, plan in (
            ("truth", job.truth, job.truth_plan),
            ("logs", job.logs, job.plan),
        ):
            for piece in _pieces(logs, plan, notes, lengths) if plan else ():
                spill.add(piece, side)
                blanks[side] = blanks.get(side) or [piece.take(piece.kind[:0].copy())]
        if job.plan.options.align == "rows":
            _check_lengths(job, lengths)
        stride = BUCKETS if spill.on_disk else 1
        for found in spill:
            sides = blanks | found
            both, count = (
                with_one_id_type(sides["logs"] + sides.get("truth", [])),
                len(sides["logs"]),
            )
            pieces = truth.join(both[:count], both[count:], stride, notes) if truth else both
            if KEPT in pieces[0].kinds.columns:
                pieces = [piece.where(piece.kinds[KEPT]) for piece in pieces]
                pieces = [replace(piece, kinds=piece.kinds.drop(KEPT)) for piece in pieces]
            yield _without_repeats(pieces, stride, job)


def _pieces(
    logs: Sequence[Log], plan: Plan, notes: RawCounts, lengths: Lengths
) -> Iterator[Factored]:
    def factored(rows: Rows) -> tuple[Rows, list[Factored]]:
        pieces = [
            replace(piece, rows=piece.rows.drop(TIME, strict=False)) for piece in rows.factored()
        ]
        if not plan.is_truth:
            check_limits(pieces[0].kinds.select(pl.col("^y_(true|pred)$")), plan.options)
        return rows, pieces

    for rows, pieces in scan(logs, plan, factored):
        (notes.truth_roles if plan.is_truth else notes.roles).add(rows.roles)
        owner = None if plan.is_truth else rows.log.number
        start = lengths[owner]
        lengths[owner] += len(pieces[0])
        for piece in pieces:
            if plan.options.align == "rows":
                places = pl.int_range(start, lengths[owner], eager=True).alias(ID)
                piece = replace(piece, rows=pl.DataFrame([places, *piece.rows]))
            yield piece if plan.only is None else piece.where(plan.keeps(piece.kinds))


def _bucket(piece: Factored) -> Array:
    return (piece.rows[ID].fill_null(0) % BUCKETS).to_numpy()


def _check_lengths(job: Job, lengths: Lengths) -> None:
    first = job.truth[0] if job.truth else job.logs[0]
    expected = lengths[None if job.truth else first.number]
    for log in job.logs:
        if (found := lengths[log.number]) != expected:
            raise log.error(
                f"has {plural(found, 'row')} and {printable(first.name)} has {expected:,}, so they"
                " cannot be matched by position. Complete the shorter,"
                f" or join on an {option('id')}."
            )


def _without_repeats(pieces: list[Factored], stride: int, job: Job) -> Part:
    options = job.plan.options
    wants_pairs = bool(options.baseline_models)
    if not wants_pairs and (options.duplicates == "keep" or options.align == "rows"):
        return Part(pieces, None)
    examples = number(pieces, True, stride, options.cores)
    if not repeats.has_repeats(pieces, examples, options.cores):
        return Part(pieces, examples)
    if options.duplicates is None:
        repeat = _with_written_ids(repeats.first_repeat(pieces), job).row(0, named=True)
        raise InputError(
            f"The id {quote(repeat[ID])} occurs more than once for model {quote(repeat['model'])}"
            f" in run {quote(repeat['run'])}. Set {option('duplicates')} to first, last or keep."
        )
    pieces = [repeats.settled(pieces, options.duplicates)]
    return Part(pieces, number(pieces, True, stride, options.cores) if wants_pairs else None)


def _with_written_ids(rows: pl.DataFrame, job: Job) -> pl.DataFrame:
    """Text ids were kept only as hashes, so a message has to look for them in the logs again."""
    keys = rows.select(ID, ID_REST).rows()
    written = {key: str(key[0]) for key in keys if not key[1]}
    sources = [(log, job.truth_plan) for log in job.truth] + [(log, job.plan) for log in job.logs]
    for log, plan in sources:
        if len(written) < len(set(keys)) and plan:
            opened = Opened(log, plan)
            for ids in opened.values(opened.roles.id or ""):
                ids = (
                    ids.cast(pl.String).str.strip_chars() if opened.reader.typed_by_people else ids
                )
                found = with_rest(pl.DataFrame(id_columns(ids))).with_columns(
                    text=ids.cast(pl.String)
                )
                found = found.filter(pl.col(ID).cast(pl.Int64).is_in([key[0] for key in keys]))
                written |= {row[:2]: row[2] for row in found.rows() if row[:2] in keys}
    return rows.with_columns(pl.Series(ID, [written.get(key, "?") for key in keys])).drop(ID_REST)
