"""Counting that needs ids: repeated examples, a separate truth, and pairs of models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from batcheval.counting import repeats, witnesses
from batcheval.counting.id_spellings import has_words, with_one_spelling
from batcheval.counting.job import Job
from batcheval.counting.numbering import Numbering, number
from batcheval.counting.pairs import count_pairs
from batcheval.counting.raw import RawCounts, add_up, check_limits, count_kinds
from batcheval.counting.spill import BUCKETS, Sides, Spill
from batcheval.counting.truth import Truth, where_columns
from batcheval.errors import InputError, notice, option, plural, printable, quote
from batcheval.logs.coded import distinct
from batcheval.logs.factored import Factored
from batcheval.logs.ids import id_columns
from batcheval.logs.log import ID, ID_REST, KEPT, TIME, WHERE, WITNESS, Log, named
from batcheval.logs.roles import Plan
from batcheval.logs.rows import DEFAULT_KEYS, Rows
from batcheval.logs.scan import Opened, scan
from batcheval.logs.tally import Array
from batcheval.logs.threads import each
from batcheval.logs.where import meets

# Rows read so far: of the truth as a whole under None, and of each log under `_file_of`.
Lengths = Counter[object]


class Part(NamedTuple):
    """All the rows of some examples, labelled and without the repeats that are to go."""

    pieces: list[Factored]
    examples: Numbering | None
    # By model, run and slice: the rows that gave way to a row of their id in another slice.
    crossed: pl.DataFrame | None = None


def count_examples(job: Job) -> RawCounts:
    plan, notes, options = job.plan, RawCounts(), job.plan.options
    truth = Truth(job.truth_plan, plan.per_log) if job.truth_plan else None
    # A row that stands for many has no one partner.
    baselines = [] if options.count else options.baseline_models

    crossed = []

    def count(part: Part) -> RawCounts:
        crossed.extend([] if part.crossed is None else [part.crossed])
        for piece in part.pieces if job.scores else ():
            job.keep_scores(piece)
        if truth and plan.witnesses is not None:
            notes.witnesses.append(witnesses.sample(witnesses.labelled(part.pieces)))
        if baselines and part.examples:
            return count_pairs(part.pieces, part.examples, baselines, plan)
        return RawCounts(each(partial(count_kinds, plan=plan), part.pieces, threads=options.cores))

    raw = add_up([add_up(map(count, _parts(job, truth, notes)), options), notes], options)
    if crossed:
        repeats.refuse_restarting_ids(pl.concat(crossed), raw.all_cells(), options.by)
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


def _parts(job: Job, truth: Truth | None, notes: RawCounts) -> Iterator[Part]:
    """Rows are bucketed by id, so memory is bounded however large a run or the truth is."""
    lengths: Lengths = Counter()
    blanks: Sides = {}
    options, among_words = job.plan.options, False
    # Slices matter before they are counted only where a row may give way to another.
    keys = ["model", "run", *(options.by if options.duplicates else ())]
    seen: dict[str, list[pl.DataFrame]] = defaultdict(list)
    with Spill(_bucket) as spill:
        for side, logs, plan in (
            ("truth", job.truth, job.truth_plan),
            ("logs", job.logs, job.plan),
        ):
            for piece in _pieces(logs, plan, notes, lengths) if plan else ():
                spill.add(piece, side)
                blanks[side] = blanks.get(side) or [piece.take(piece.kind[:0].copy())]
                seen[side] += (
                    distinct(item).to_frame() for item in piece.kinds if item.name in keys
                )
                among_words |= has_words(piece)
        if options.align == "rows":
            _check_lengths(job, lengths)
        # Runs and models must have their one name before their rows meet.
        names = job.plan.key_names.meeting(seen["logs"], keys).meeting(seen["truth"], keys)
        stride = BUCKETS if spill.on_disk else 1
        for found in spill:
            sides = {
                side: [replace(piece, kinds=names.applied(piece.kinds)) for piece in pieces]
                for side, pieces in with_one_spelling(blanks | found, among_words).items()
            }
            pieces = sides["logs"]
            pieces = truth.join(pieces, sides["truth"], stride, notes) if truth else pieces
            if truth and job.plan.witnesses is not None:
                # Before `where` and `duplicates`, which may drop a row that still has its label.
                notes.witnesses.append(witnesses.labelled(pieces, job.plan.witnesses))
            yield _without_repeats(
                [_meeting_where(piece, job.plan) for piece in pieces], stride, job
            )


def _meeting_where(piece: Factored, plan: Plan) -> Factored:
    if plan.filters_after_join:
        options = plan.options
        piece = piece.where(
            meets(options.where or "", where_columns(piece.kinds), options.timezone)
        )
    elif KEPT in piece.kinds.columns:
        piece = piece.where(piece.kinds[KEPT])
    spent = [name for name in piece.kinds.columns if name.startswith((KEPT, WHERE))]
    return replace(piece, kinds=piece.kinds.drop(named(*spent))) if spent else piece


def _pieces(
    logs: Sequence[Log], plan: Plan, notes: RawCounts, lengths: Lengths
) -> Iterator[Factored]:
    def factored(rows: Rows) -> tuple[Rows, list[Factored]]:
        pieces = [
            replace(piece, rows=piece.rows.drop(TIME, strict=False)) for piece in rows.factored()
        ]
        check_limits(pieces[0].kinds.select(pl.col("^y_(true|pred)$")), plan.options)
        return rows, pieces

    # The groups so far, unless a join has yet to say which of these rows count.
    is_final = not (plan.is_truth or plan.filters_after_join)
    groups: list[pl.DataFrame] = []
    check_at = plan.options.max_groups
    for rows, pieces in scan(logs, plan, factored):
        for kinds in (piece.kinds for piece in pieces if is_final):
            kept = kinds.filter(KEPT) if KEPT in kinds.columns else kinds
            groups.append(kept.select(named("model", "run", *plan.slices)))
        if sum(map(len, groups)) > check_at:
            groups = [pl.concat(groups).unique()]
            check_limits(groups[0], plan.options)
            check_at = max(check_at, 2 * groups[0].height)
        (notes.truth_roles if plan.is_truth else notes.roles).add(rows.roles)
        owner = None if plan.is_truth else _file_of(rows.log)
        start = lengths[owner]
        lengths[owner] += len(pieces[0])
        for piece in pieces:
            if plan.options.align == "rows":
                places = pl.int_range(start, lengths[owner], eager=True).alias(ID)
                own = [places.alias(WITNESS)] * (plan.is_truth and plan.witnesses is not None)
                piece = replace(piece, rows=pl.DataFrame([places, *own, *piece.rows]))
            yield piece if plan.only is None else piece.where(plan.keeps(piece.kinds))


def _file_of(log: Log) -> object:
    """The same for the parts of a log that has grown."""
    return log.number if log.span is None else (log.path, id(log.data), *log.keys.items())


def _bucket(piece: Factored) -> Array:
    return (piece.rows[ID].fill_null(0) % BUCKETS).to_numpy()


def _check_lengths(job: Job, lengths: Lengths) -> None:
    first = job.truth[0] if job.truth else job.logs[0]
    expected = lengths[None if job.truth else _file_of(first)]
    for log in job.logs:
        if (found := lengths[_file_of(log)]) != expected:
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
        cause = "If the files are different models, put {model} in the path. "
        raise InputError(
            f"The id {quote(repeat[ID])} occurs more than once for model {quote(repeat['model'])}"
            f" in run {quote(repeat['run'])}. "
            + cause * (repeat["model"] == DEFAULT_KEYS["model"] and len(job.logs) > 1)
            + f"Leave out any copy of a log, or set {option('duplicates')} to first, last or keep."
        )
    kept, crossed = repeats.settled(pieces, options.duplicates, options.by)
    return Part(
        [kept], number([kept], True, stride, options.cores) if wants_pairs else None, crossed
    )


def _with_written_ids(rows: pl.DataFrame, job: Job) -> pl.DataFrame:
    """Ids were kept only as numbers, so a message has to look for them in the logs again."""
    wanted = rows[ID].cast(pl.Int64)
    written: dict[int, str] = {}
    sources = [(log, job.truth_plan) for log in job.truth] + [(log, job.plan) for log in job.logs]
    opened = (Opened(log, plan) for log, plan in sources if plan)
    for ids in (ids for log in opened if log.roles.id for ids in log.values(log.roles.id)):
        numbers = id_columns(ids)[ID].cast(pl.Int64)
        is_wanted = numbers.is_in(wanted.implode())
        texts = ids.filter(is_wanted).cast(pl.String).str.strip_chars()
        written = dict(zip(numbers.filter(is_wanted), texts, strict=True)) | written
        if len(written) == wanted.n_unique():
            break
    texts = pl.Series(ID, [written.get(number, str(number)) for number in wanted])
    return rows.with_columns(texts).drop(ID_REST)
