"""Join a separate truth to the predictions, and count the examples that a model left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from batcheval.counting.counts import LISTED, merged
from batcheval.counting.numbering import number, with_rest
from batcheval.counting.raw import RawCounts
from batcheval.counting.spill import together
from batcheval.logs.factored import Factored
from batcheval.logs.log import ID, ID_REST, LOG, NO_VALUE, named
from batcheval.logs.roles import Plan
from batcheval.logs.tally import Array, look_up
from batcheval.logs.threads import each

_FOUND = "\x01found"


class Truth:
    """Joins part by part, and remembers what it needs for `unpredicted`."""

    def __init__(self, plan: Plan, per_log: bool) -> None:
        self._plan, self._per_log = plan, per_log
        self._keys = ["run", *plan.slices]
        self._listed: list[pl.DataFrame] = []
        self._predicted: list[pl.DataFrame] = []

    def join(
        self, pieces: Sequence[Factored], truths: Sequence[Factored], stride: int, raw: RawCounts
    ) -> list[Factored]:
        """Every row comes back once, with y_true and the truth's slices."""
        options, truth = self._plan.options, together(truths)
        numbers, size = number([truth, *pieces], self._plan.by_run, stride, options.cores)
        chosen = self._choose(truth, numbers[0], size, raw)
        listed = Factored(truth.kinds, chosen[chosen < truth.kinds.height], pl.DataFrame()).summed(
            []
        )
        self._listed.append(listed.select(named(*self._keys, "n")))
        # Two more rows stand for the examples that the truth does not list, and for rows with no
        # id.
        others = {
            "y_true": pl.Series([options.truth_default, None], dtype=pl.Categorical),
            _FOUND: False,
        }
        table = truth.kinds.drop("run").with_columns(pl.lit(True).alias(_FOUND))
        table = pl.concat([table, pl.DataFrame(others)], how="diagonal", rechunk=True)

        def label(piece: Factored, examples: Array) -> Factored:
            return piece.joined(table, look_up(chosen, examples))

        joined = each(label, pieces, numbers[1:], threads=options.cores)
        found = named("model", *self._keys)
        if options.duplicates:
            rows = (
                piece.frame()
                .filter(_FOUND)
                .select(found, pl.Series(ID, own).filter(piece.kinds[_FOUND].gather(piece.kind)))
                for piece, own in zip(joined, numbers[1:], strict=True)
            )
            self._predicted.append(merged(pl.concat(rows).unique().drop(ID)))
        else:
            cells = each(lambda piece: piece.summed([]), joined, threads=options.cores)
            self._predicted.append(merged(pl.concat(cells).filter(_FOUND).select(found, "n")))
        is_listed = [
            (pl.col(_FOUND) & pl.col("y_true").is_not_null()).alias(LISTED)
        ] * self._per_log
        return [
            replace(piece, kinds=piece.kinds.with_columns(is_listed).drop(_FOUND))
            for piece in joined
        ]

    def _choose(self, truth: Factored, examples: Array, size: int, raw: RawCounts) -> Array:
        """The kind of the row that speaks for each example: one with a label, if there is one."""
        options, kinds = self._plan.options, truth.kinds.height
        chosen = np.full(size + 1, kinds, np.min_scalar_type(kinds + 1))
        chosen[examples] = truth.kind
        if np.count_nonzero(chosen < kinds) < len(truth):
            text = truth.kinds["y_true"].cast(pl.String)
            is_label = ~text.str.to_lowercase().is_in(NO_VALUE) & ~text.is_in(options.missing)
            labelled = np.flatnonzero(look_up(is_label.fill_null(False).to_numpy(), truth.kind))
            rows, own = np.zeros(size + 1, np.intp), examples[labelled]
            rows[own] = labelled
            (np.minimum if options.duplicates == "first" else np.maximum).at(rows, own, labelled)
            chosen[own] = truth.kind[rows[own]]
            if options.duplicates not in ("first", "last"):
                others = np.where(examples < size, chosen[examples], truth.kind)
                note_clashes(truth, truth.kinds["y_true"], others, raw)
        chosen[size] = kinds + 1
        return chosen

    @property
    def matches_nothing(self) -> bool:
        listed, found = (
            sum(part["n"].sum() for part in parts) for parts in (self._listed, self._predicted)
        )
        return bool(listed and not found)

    def add_unpredicted(self, raw: RawCounts) -> None:
        """Only where the truth says which examples a run has."""
        has_runs = any(roles.has_runs for roles in raw.roles)
        if not self._plan.by_run and (has_runs or self._plan.options.truth_default is not None):
            return
        keys = named("model", *self._keys)
        listed, predicted = (merged(pl.concat(parts)) for parts in (self._listed, self._predicted))
        expected = (
            raw.all_cells().select("model", "run").unique().join(listed, on="run", nulls_equal=True)
        )
        lacking = (
            expected.join(predicted, on=keys, how="left", nulls_equal=True)
            .select(keys, unpredicted=pl.col("n") - pl.col("n_right").fill_null(0))
            .filter(pl.col("unpredicted") > 0)
        )
        raw.cells.append(lacking.with_columns([pl.lit(None, pl.UInt32).alias(LOG)] * self._per_log))


def note_clashes(piece: Factored, labels: pl.Series, places: Array, raw: RawCounts) -> None:
    """Keeps one example of each pair of spellings, to be judged once the classes are known."""
    both = piece.joined(labels.to_frame("second"), places)
    both = both.where((both.kinds["y_true"] != both.kinds["second"]).fill_null(False))
    if len(both):
        clashes = with_rest(both.frame()).select(
            "run", pl.col(ID).cast(pl.Int64), ID_REST, "second", first="y_true"
        )
        raw.clashes.append(clashes.unique(["first", "second"], keep="first", maintain_order=True))
