"""What a scan has counted, with one name for each key but with labels still as written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from batcheval.columns import ID, LABELS, LOG, MEASURES
from batcheval.counting.collectors.base import Collectors, FrameCollector
from batcheval.counting.counts import Counts, merged
from batcheval.counting.job import Job
from batcheval.counting.matching.clashes import Clashes
from batcheval.errors import InputError, option, quote
from batcheval.labels.classes import Labels
from batcheval.labels.codings import check_codings, check_stops
from batcheval.labels.order import in_natural_order
from batcheval.labels.vocabulary import Vocabulary
from batcheval.logs.roles import Roles
from batcheval.logs.shaping import DEFAULT_KEYS
from batcheval.logs.values.label_sets import SET
from batcheval.options import Options

_ROLES = ("y_true", "y_pred", "y_score", "model", "run", "time", "by", "id", "weight", "count")


@dataclass(frozen=True, eq=False)
class RawCounts:
    """`cells` and `pairs` may have one cell in several rows."""

    job: Job
    collected: Collectors
    cells: pl.DataFrame
    pairs: pl.DataFrame | None
    roles: set[Roles]
    truth_roles: set[Roles]
    # The runs within `since` and `until`, if either was given.
    window: list[str] | None = None

    def frame(self, kind: type[FrameCollector]) -> pl.DataFrame | None:
        """What any other collector has: named as the cells are, of the same runs, and reduced."""
        if (frame := self.collected.frame(kind, self.job.spec.key_names)) is None:
            return None
        return self.collected[kind].reduce(self._in_window(frame))

    def within(self, runs: list[str]) -> RawCounts:
        raw = replace(self, window=runs)
        pairs = None if self.pairs is None else raw._in_window(self.pairs)
        return replace(raw, cells=raw._in_window(self.cells), pairs=pairs)

    def _in_window(self, frame: pl.DataFrame) -> pl.DataFrame:
        is_whole = self.window is None or "run" not in frame.columns
        return frame if is_whole else frame.filter(pl.col("run").is_in(self.window or []))

    @property
    def _clashes(self) -> pl.DataFrame | None:
        """Of all runs, since one example stands for all that clash in the same way."""
        return self.collected.frame(Clashes, self.job.spec.key_names)

    def columns(self) -> dict[str, list[str]]:
        """The columns that played each role, in any log."""
        used: dict[str, set[str]] = {}
        for roles in self.roles | self.truth_roles:
            for role, names in roles.used().items():
                used.setdefault(role, set()).update(names)
        return {role: sorted(used[role]) for role in _ROLES if role in used}

    def vocabulary(self) -> Vocabulary:
        clashes = self._clashes
        also_true = [] if clashes is None else [clashes["first"], clashes["second"]]
        roles = self.roles | self.truth_roles
        return Vocabulary.of(self.cells, also_true, roles, self.job.spec.options)

    def check(self, labels: Labels) -> None:
        """Refuses labels that conflict: two codings of two classes, or two truths for one id."""
        check_stops(labels)
        check_codings(self.cells, labels)
        if (clashes := self._clashes) is None:
            return
        first, second = labels.apply([clashes["first"], clashes["second"]])
        for example in clashes.filter(first != second).head(1).iter_rows(named=True):
            one, other = (quote(example[side].removeprefix(SET)) for side in ("first", "second"))
            run = f" in run {quote(example['run'])}" * (example["run"] != DEFAULT_KEYS["run"])
            later = f" To let the later one count, set {option('duplicates')} to last."
            raise InputError(
                f"The id {quote(self.job.written_id(example[ID]))} has two true labels{run}: {one}"
                f" and {other}. Correct one, or name another {option('id')}."
                + later
                * bool(self.truth_roles)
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
    return Counts(cells, tuple(keys), labels, pairs, options.zero_division, options.own_metrics)
