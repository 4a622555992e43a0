"""Counts of raw values, as pieces give them and as they add up, before any label is judged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from batcheval.arrays.codes import bounds, distinct
from batcheval.columns import AMOUNTS, ID, LABELS, LISTED, LOG, MEASURES, ORIGIN, SCORE, TIME, named
from batcheval.counting.copies import signatures
from batcheval.counting.counts import Counts, merged
from batcheval.errors import InputError, listing, option, quote
from batcheval.labels import classes as label_rules
from batcheval.labels.classes import Labels
from batcheval.labels.codings import check_codings, check_stops
from batcheval.labels.order import in_natural_order
from batcheval.labels.shapes import Lists, check_sets
from batcheval.logs.roles import ReadSpec, Roles
from batcheval.logs.shaping import BASELINE, DEFAULT_KEYS, Rows
from batcheval.logs.values.keys import KeyNames
from batcheval.logs.values.label_sets import SCORED, SET, too_many_classes, without_affixes
from batcheval.options import Options

if TYPE_CHECKING:
    from batcheval.arrays.tally import Array
    from batcheval.logs.batch import Batch

_MERGE_FROM = 1 << 23


@dataclass
class RawCounts:
    """Each list holds frames of one layout, which may repeat cells."""

    cells: list[pl.DataFrame] = field(default_factory=list)
    pairs: list[pl.DataFrame] = field(default_factory=list)
    # Two spellings (first, second) of one example's truth. They may yet prove to be one class.
    clashes: list[pl.DataFrame] = field(default_factory=list)
    # The first and last time of each log, model and run.
    spans: list[pl.DataFrame] = field(default_factory=list)
    # What tells whether a log is a copy of others.
    signatures: list[pl.DataFrame] = field(default_factory=list)
    witnesses: list[pl.DataFrame] = field(default_factory=list)
    roles: set[Roles] = field(default_factory=set)
    truth_roles: set[Roles] = field(default_factory=set)

    def all_cells(self) -> pl.DataFrame:
        cells = pl.concat(self.cells, how="diagonal") if len(self.cells) > 1 else self.cells[0]
        if ORIGIN in cells.columns:
            self.signatures.append(signatures(cells.drop_nulls(ORIGIN).rename({ORIGIN: LOG})))
            cells = cells.drop(ORIGIN)
        optional = [name for name in cells.columns if name in MEASURES and cells[name].has_nulls()]
        self.cells = [cells.with_columns(pl.col(optional).fill_null(0)) if optional else cells]
        return self.cells[0]

    def compact(self) -> None:
        self.cells = [merged(self.all_cells())]
        self.pairs = [merged(pl.concat(self.pairs, how="diagonal"))] if self.pairs else []

    def rename_keys(self, names: KeyNames) -> None:
        for frames in (self.cells, self.pairs, self.spans, self.signatures, self.witnesses):
            frames[:] = [names.applied(pl.concat(frames, how="diagonal"))] if frames else []

    def all_pairs(self) -> pl.DataFrame | None:
        return pl.concat(self.pairs, how="diagonal") if self.pairs else None

    def columns(self) -> dict[str, list[str]]:
        """The columns that played each role, in any log."""
        used: dict[str, set[str]] = {}
        for roles in self.roles | self.truth_roles:
            for role, names in roles.used().items():
                used.setdefault(role, set()).update(names)
        order = "y_true y_pred y_score model run time by id weight count".split()  # noqa: SIM905
        return {role: sorted(used[role]) for role in order if role in used}


def count_rows(rows: Rows, spec: ReadSpec) -> RawCounts:
    """One piece, counted. Models that are columns are paired row by row."""
    raw = RawCounts(roles={rows.roles})
    baselines = [name for name in spec.options.baseline if name in rows.predictions]
    for frame in rows.by_model(baselines) if rows.apart is None else ():
        beside = [frame.drop_in_place(BASELINE + name) for name in baselines]
        frame = take_spans(frame, raw).drop(pl.selectors.starts_with(SCORE))
        raw.cells.append(frame if rows.collapsed else _count_frame(frame, spec))
        for name, y_baseline in zip(baselines, beside, strict=True):
            if frame.height and frame["model"][0] != name:
                both = frame.with_columns(
                    baseline=pl.lit(name, pl.Categorical), y_baseline=y_baseline
                )
                raw.pairs.append(_count_frame(both, spec))
    if rows.apart is not None:
        raw.cells.append(count_kinds(rows.apart, spec))
    if spec.only is not None:
        raw.cells, raw.pairs = (
            [item.filter(spec.keeps(item)) for item in found] for found in (raw.cells, raw.pairs)
        )
    check_limits(raw.cells[-1], spec.options)
    raw.pairs = [pairs.drop(ORIGIN, strict=False) for pairs in raw.pairs]
    return raw


def _count_frame(frame: pl.DataFrame, spec: ReadSpec) -> pl.DataFrame:
    cells = merged(frame)
    return cells.filter(pl.col("n") > 0) if spec.options.count else cells


def count_kinds(
    piece: Batch, spec: ReadSpec, table: pl.DataFrame | None = None, places: Array | None = None
) -> pl.DataFrame:
    cells = piece.summed([name for name in AMOUNTS if name in piece.rows.columns], table, places)
    if LISTED in cells.columns:
        cells = cells.with_columns(pl.col(LISTED) * pl.col("n"))
    return cells.filter(pl.col("n") > 0) if spec.options.count else cells


def take_spans(frame: pl.DataFrame, raw: RawCounts) -> pl.DataFrame:
    if TIME not in frame.columns:
        return frame
    times = frame.group_by(LOG, "model", "run")
    raw.spans.append(times.agg(first_time=pl.min(TIME), last_time=pl.max(TIME)))
    return frame.drop(TIME)


def add_up(parts: Iterable[RawCounts], options: Options) -> RawCounts:
    """Merges only when the cells have doubled, so that memory follows the distinct ones."""
    total = RawCounts()
    held, merge_at, check_at = 0, _MERGE_FROM, min(options.max_classes, options.max_groups)
    for part in parts:
        total.cells += part.cells
        total.pairs += part.pairs
        total.clashes += part.clashes
        total.spans += part.spans
        total.signatures += part.signatures
        total.witnesses += part.witnesses
        total.roles |= part.roles
        total.truth_roles |= part.truth_roles
        held += sum(frame.height for frame in part.cells + part.pairs)
        if held > merge_at or len(total.cells) > 256:
            total.compact()
            held = sum(frame.height for frame in total.cells + total.pairs)
            merge_at = max(merge_at, 2 * held)
        if held > check_at:
            check_limits(total.all_cells(), options)
            check_at = 2 * held
    return total


def check_limits(cells: pl.DataFrame, options: Options) -> None:
    if cells.height <= min(options.max_classes, options.max_groups):
        return
    for name in set(LABELS).intersection(cells.columns):
        if _range(cells[name]) > options.max_classes:
            _check_classes(
                name, label_rules.spellings_in(distinct(cells[name]), options)[0], options
            )
    keys = [name for name in cells.columns if name not in (*LABELS, *MEASURES, LOG, ORIGIN)]
    most = 1
    for name in keys:
        most *= _range(cells[name])
    if most > options.max_groups and cells.select(named(*keys)).n_unique() > options.max_groups:
        sizes = listing(f"{name}: {cells[name].n_unique():,}" for name in keys)
        raise InputError(
            f"The logs have more than {options.max_groups:,} groups (so far, {sizes})."
            f" Slice by fewer values, or raise {option('max_groups')}."
        )


def _range(column: pl.Series) -> int:
    """A quick upper bound on the number of distinct values."""
    low, high = bounds(column.to_physical())
    return high - low + 1 + column.has_nulls()


def _check_classes(role: str, labels: Sequence[str], options: Options) -> None:
    if len(labels) > options.max_classes:
        raise too_many_classes(role, labels[0], options)


@dataclass(frozen=True)
class Vocabulary:
    """All that the label rules need to know of the logs. Vocabularies add, as counts do."""

    true: frozenset[str] = frozenset()
    predicted: frozenset[str] = frozenset()
    indicators: frozenset[str] = frozenset()
    score_columns: frozenset[str] = frozenset()
    multilabel: bool = False

    @classmethod
    def of(cls, raw: RawCounts, options: Options) -> Vocabulary:
        """Refuses lists that are not sets, which only the whole lists can show."""
        cells = raw.all_cells()
        true, predicted = (distinct(cells[name]) for name in LABELS)
        if others := [clash[side] for clash in raw.clashes for side in ("first", "second")]:
            true = distinct(pl.concat([true, *others]))
        spellings, sets = [], []
        for side in (true, predicted):
            members, lists = label_rules.spellings_in(side, options)
            spellings.append(frozenset(members))
            sets += [] if lists is None else [Lists.of(side, lists, members)]
        if sets and predicted.cast(pl.String).str.starts_with(SCORED).any():
            raise InputError(
                "Only some true labels are lists, so it is unclear what the scores predict. Set"
                f" {option('label_separator')} to have each label decided by its own score."
            )
        roles = raw.roles | raw.truth_roles
        columns = [role.y_true for role in roles if role.indicators and role.y_true]
        # Sets that were made from one column a label are sets whatever they look like.
        if sets and not all(role.indicators for role in roles):
            check_sets(sets, cells, options)
        return cls(
            spellings[0],
            spellings[1],
            frozenset(name for names in columns for name in without_affixes(names)),
            frozenset(name for role in roles for name in role.scores),
            bool(sets),
        )

    @property
    def given(self) -> frozenset[str]:
        """The predictions that were not made from scores."""
        return frozenset(label for label in self.predicted if not label.startswith(SCORED))

    def __or__(self, other: Vocabulary) -> Vocabulary:
        return Vocabulary(
            **{name: value | getattr(other, name) for name, value in vars(self).items()}
        )

    def settle(self, options: Options, known: Sequence[str] = ()) -> Labels:
        _check_classes("y_true", list(self.true), options)
        _check_classes("y_pred", list(self.predicted), options)
        return label_rules.settle(
            self.true,
            self.predicted,
            options,
            multilabel=self.multilabel,
            indicators=sorted(self.indicators),
            score_columns=sorted(self.score_columns),
            known=known,
        )


def check_clashes(raw: RawCounts, labels: Labels) -> None:
    """Refuses rows whose labels conflict: two codings of two classes, or two truths for one id."""
    check_stops(labels)
    check_codings(raw.all_cells(), labels)
    for clash in raw.clashes:
        first, second = labels.apply([clash["first"], clash["second"]])
        for example in clash.filter(first != second).head(1).iter_rows(named=True):
            one, other = (quote(example[side].removeprefix(SET)) for side in ("first", "second"))
            run = f" in run {quote(example['run'])}" * (example["run"] != DEFAULT_KEYS["run"])
            later = f" To let the later one count, set {option('duplicates')} to last."
            raise InputError(
                f"The id {quote(example[ID])} has two true labels{run}: {one} and {other}. Correct"
                f" one, or name another {option('id')}.{later * bool(raw.truth_roles)}"
            )


def to_counts(
    cells: pl.DataFrame,
    pairs: pl.DataFrame | None,
    keys: Sequence[str],
    labels: Labels,
    options: Options,
    *,
    settled: bool = False,
) -> Counts:
    """Cells under their classes' names, merged and sorted.

    `settled` ones have those names already.
    """
    columns = [cells[name] for name in LABELS]
    if pairs is not None:
        columns += [pairs[name] for name in (*LABELS, "y_baseline")]
    classes = labels.apply(columns, settled)
    key_columns = [cells[key] if key == LOG else in_natural_order(cells[key]) for key in keys]

    def measures(frame: pl.DataFrame) -> list[pl.Series]:
        return [frame[name] for name in MEASURES if name in frame.columns]

    if pairs is not None:
        same = [
            pairs[LOG] if key.name == LOG else in_natural_order(pairs[key.name], key.dtype)
            for key in key_columns
        ]
        pairs = pl.DataFrame(
            [*same, in_natural_order(pairs["baseline"]), *classes[2:], *measures(pairs)]
        )
        pairs = merged(pairs.filter(pl.col("y_true").is_not_null()))
    cells = merged(pl.DataFrame([*key_columns, *classes[:2], *measures(cells)]))
    return Counts(cells, tuple(keys), labels, pairs, options.zero_division)
