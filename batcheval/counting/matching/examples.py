"""Counting that needs ids: repeated examples, a separate truth, and pairs of models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from batcheval.arrays.codes import distinct
from batcheval.arrays.tally import Array
from batcheval.arrays.threads import each
from batcheval.columns import ID, ID_REST, KEPT, TIME, WHERE, WITNESS, named
from batcheval.counting import witnesses
from batcheval.counting.job import Job
from batcheval.counting.matching import repeats
from batcheval.counting.matching.id_spellings import has_words, with_one_spelling
from batcheval.counting.matching.numbering import Numbering, number
from batcheval.counting.matching.pairs import count_pairs
from batcheval.counting.matching.truth import Truth, where_columns
from batcheval.counting.raw import RawCounts, add_up, check_limits, count_kinds
from batcheval.counting.spill import BUCKETS, Sides, Spill
from batcheval.errors import InputError, notice, option, plural, printable, quote
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log
from batcheval.logs.roles import ReadSpec
from batcheval.logs.scan import Opened, scan
from batcheval.logs.shaping import DEFAULT_KEYS, Rows
from batcheval.logs.values.ids import id_columns
from batcheval.logs.values.where import meets

# Rows read so far: of the truth as a whole under None, and of each log under `_file_of`.
Lengths = Counter[object]


class Part(NamedTuple):
    """All the rows of some examples, labelled and without the repeats that are to go."""

    pieces: list[Batch]
    examples: Numbering | None
    # By model, run and slice: the rows that gave way to a row of their id in another slice.
    crossed: pl.DataFrame | None = None


def count_examples(job: Job) -> RawCounts:
    spec, notes, options = job.spec, RawCounts(), job.spec.options
    truth = Truth(job.truth_spec, spec.per_log) if job.truth_spec else None
    # A row that stands for many has no one partner.
    baselines = [] if options.count else options.baseline_models

    crossed = []

    def count(part: Part) -> RawCounts:
        crossed.extend([] if part.crossed is None else [part.crossed])
        for piece in part.pieces if job.scores else ():
            job.keep_scores(piece)
        if truth and spec.witnesses is not None:
            notes.witnesses.append(witnesses.sample(witnesses.labelled(part.pieces)))
        if baselines and part.examples:
            return count_pairs(part.pieces, part.examples, baselines, spec)
        return RawCounts(each(partial(count_kinds, spec=spec), part.pieces, threads=options.cores))

    raw = add_up([add_up(map(count, _parts(job, truth, notes)), options), notes], options)
    if crossed:
        repeats.refuse_restarting_ids(pl.concat(crossed), raw.all_cells(), options.by)
    if truth:
        truth.add_unpredicted(raw)
        # A history expects its labels to come later.
        if truth.matches_nothing and not spec.per_log:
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
    options, among_words = job.spec.options, False
    # Slices matter before they are counted only where a row may give way to another.
    keys = ["model", "run", *(options.by if options.duplicates else ())]
    seen: dict[str, list[pl.DataFrame]] = defaultdict(list)
    with Spill(_bucket) as spill:
        for side, logs, spec in (
            ("truth", job.truth, job.truth_spec),
            ("logs", job.logs, job.spec),
        ):
            for piece in _pieces(logs, spec, notes, lengths) if spec else ():
                spill.add(piece, side)
                blanks[side] = blanks.get(side) or [piece.take(piece.kind[:0].copy())]
                seen[side] += (
                    distinct(item).to_frame() for item in piece.cells if item.name in keys
                )
                among_words |= has_words(piece)
        if options.align == "rows":
            _check_lengths(job, lengths)
        # Runs and models must have their one name before their rows meet.
        names = job.spec.key_names.meeting(seen["logs"], keys).meeting(seen["truth"], keys)
        stride = BUCKETS if spill.on_disk else 1
        for found in spill:
            sides = {
                side: [replace(piece, cells=names.applied(piece.cells)) for piece in pieces]
                for side, pieces in with_one_spelling(blanks | found, among_words).items()
            }
            pieces = sides["logs"]
            pieces = truth.join(pieces, sides["truth"], stride, notes) if truth else pieces
            if truth and job.spec.witnesses is not None:
                # Before `where` and `duplicates`, which may drop a row that still has its label.
                notes.witnesses.append(witnesses.labelled(pieces, job.spec.witnesses))
            yield _without_repeats(
                [_meeting_where(piece, job.spec) for piece in pieces], stride, job
            )


def _meeting_where(piece: Batch, spec: ReadSpec) -> Batch:
    if spec.filters_after_join:
        options = spec.options
        piece = piece.where(
            meets(options.where or "", where_columns(piece.cells), options.timezone)
        )
    elif KEPT in piece.cells.columns:
        piece = piece.where(piece.cells[KEPT])
    spent = [name for name in piece.cells.columns if name.startswith((KEPT, WHERE))]
    return replace(piece, cells=piece.cells.drop(named(*spent))) if spent else piece


def _pieces(
    logs: Sequence[Log], spec: ReadSpec, notes: RawCounts, lengths: Lengths
) -> Iterator[Batch]:
    def factored(rows: Rows) -> tuple[Rows, list[Batch]]:
        pieces = [
            replace(piece, rows=piece.rows.drop(TIME, strict=False)) for piece in rows.factored()
        ]
        check_limits(pieces[0].cells.select(pl.col("^y_(true|pred)$")), spec.options)
        return rows, pieces

    # The groups so far, unless a join has yet to say which of these rows count.
    is_final = not (spec.is_truth or spec.filters_after_join)
    groups: list[pl.DataFrame] = []
    check_at = spec.options.max_groups
    for rows, pieces in scan(logs, spec, factored):
        for kinds in (piece.cells for piece in pieces if is_final):
            kept = kinds.filter(KEPT) if KEPT in kinds.columns else kinds
            groups.append(kept.select(named("model", "run", *spec.slices)))
        if sum(map(len, groups)) > check_at:
            groups = [pl.concat(groups).unique()]
            check_limits(groups[0], spec.options)
            check_at = max(check_at, 2 * groups[0].height)
        (notes.truth_roles if spec.is_truth else notes.roles).add(rows.roles)
        owner = None if spec.is_truth else _file_of(rows.log)
        start = lengths[owner]
        lengths[owner] += len(pieces[0])
        for piece in pieces:
            if spec.options.align == "rows":
                places = pl.int_range(start, lengths[owner], eager=True).alias(ID)
                own = [places.alias(WITNESS)] * (spec.is_truth and spec.witnesses is not None)
                piece = replace(piece, rows=pl.DataFrame([places, *own, *piece.rows]))
            yield piece if spec.only is None else piece.where(spec.keeps(piece.cells))


def _file_of(log: Log) -> object:
    """The same for the parts of a log that has grown."""
    return log.number if log.span is None else (log.path, id(log.data), *log.keys.items())


def _bucket(piece: Batch) -> Array:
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


def _without_repeats(pieces: list[Batch], stride: int, job: Job) -> Part:
    options = job.spec.options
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
    sources = [(log, job.truth_spec) for log in job.truth] + [(log, job.spec) for log in job.logs]
    opened = (Opened(log, spec) for log, spec in sources if spec)
    for ids in (ids for log in opened if log.roles.id for ids in log.values(log.roles.id)):
        numbers = id_columns(ids)[ID].cast(pl.Int64)
        is_wanted = numbers.is_in(wanted.implode())
        texts = ids.filter(is_wanted).cast(pl.String).str.strip_chars()
        written = dict(zip(numbers.filter(is_wanted), texts, strict=True)) | written
        if len(written) == wanted.n_unique():
            break
    texts = pl.Series(ID, [written.get(number, str(number)) for number in wanted])
    return rows.with_columns(texts).drop(ID_REST)
