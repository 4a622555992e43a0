"""Join a separate truth to the predictions, and count the examples that a model left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.columns import ID, ID_REST, LISTED, LOG, WHERE, WITNESS, named, private
from batcheval.counting.counts import merged
from batcheval.counting.matching.id_spellings import with_rest
from batcheval.counting.matching.numbering import number
from batcheval.counting.raw import RawCounts
from batcheval.counting.spill import together
from batcheval.logs.batch import Batch
from batcheval.logs.log import NO_VALUE
from batcheval.logs.roles import ReadSpec
from batcheval.logs.values.predicate import columns_in
from batcheval.logs.values.where import meets

_FOUND, _WANTED = private("found"), private("wanted")


class Truth:
    """Joins part by part, and remembers what it needs for `unpredicted`."""

    def __init__(self, spec: ReadSpec, per_log: bool) -> None:
        self._spec, self._per_log = spec, per_log
        self._keys = ["run", *spec.slices]
        self._listed: list[pl.DataFrame] = []
        self._predicted: list[pl.DataFrame] = []

    def join(
        self, pieces: Sequence[Batch], truths: Sequence[Batch], stride: int, raw: RawCounts
    ) -> list[Batch]:
        """Every row comes back once, with y_true and the truth's slices."""
        options, truth = self._spec.options, together(truths)
        numbers, size = number([truth, *pieces], self._spec.by_run, stride, options.cores)
        rows = self._choose(truth, numbers[0], size, raw)
        kinds = truth.cells.height
        others = np.array([kinds, kinds + 1], np.min_scalar_type(kinds + 1))
        chosen = look_up(np.concatenate([truth.kind.astype(others.dtype), others]), rows)
        truth = replace(truth, cells=truth.cells.with_columns(self._are_wanted(truth.cells)))
        listed = Batch(truth.cells, chosen[chosen < kinds], pl.DataFrame()).summed([])
        self._listed.append(listed.filter(_WANTED).select(named(*self._keys, "n")))
        # Two more rows stand for the examples that the truth does not list, and for rows with no
        # id.
        unlisted = {
            "y_true": pl.Series([options.truth_default, None], dtype=pl.Categorical),
            _FOUND: False,
            _WANTED: False,
        }
        table = truth.cells.drop("run").with_columns(pl.lit(True).alias(_FOUND))
        table = pl.concat([table, pl.DataFrame(unlisted)], how="diagonal", rechunk=True)

        carried = pl.col(f"^(weight.*|{WITNESS})$")
        weights = truth.rows.select(carried.extend_constant(0, len(others)))

        def label(piece: Batch, examples: Array) -> Batch:
            if weights.width:
                own = weights[look_up(rows, examples)]
                piece = replace(piece, rows=piece.rows.hstack(own))
            return piece.joined(table, look_up(chosen, examples))

        joined = each(label, pieces, numbers[1:], threads=options.cores)
        found = named("model", *self._keys)
        if options.duplicates:
            matched = (
                piece.frame().with_columns(pl.Series(ID, own)).filter(_WANTED).select(found, ID)
                for piece, own in zip(joined, numbers[1:], strict=True)
            )
            self._predicted.append(merged(pl.concat(matched).unique().drop(ID)))
        else:
            cells = each(lambda piece: piece.summed([]), joined, threads=options.cores)
            self._predicted.append(merged(pl.concat(cells).filter(_WANTED).select(found, "n")))
        is_listed = [
            (pl.col(_FOUND) & pl.col("y_true").is_not_null()).alias(LISTED)
        ] * self._per_log
        return [
            replace(piece, cells=piece.cells.with_columns(is_listed).drop(_FOUND, _WANTED))
            for piece in joined
        ]

    def _are_wanted(self, kinds: pl.DataFrame) -> pl.Series:
        """An example is missed only if `where` could keep a prediction for it."""
        options = self._spec.options
        if not options.where or not self._spec.filters_after_join:
            return pl.repeat(True, kinds.height, eager=True).alias(_WANTED)
        unknown = columns_in(options.where).keys() - self._spec.from_truth
        columns = where_columns(kinds).with_columns(
            pl.lit(None, pl.String).alias(name) for name in unknown
        )
        test = f"({options.where}\n) IS NOT FALSE" if unknown else options.where
        return meets(test, columns, options.timezone).alias(_WANTED)

    def _choose(self, truth: Batch, examples: Array, size: int, raw: RawCounts) -> Array:
        """The row that speaks for each example: one with a label, if there is one.

        The two numbers after the last row stand for an example that is not listed, and for none.
        """
        options, count = self._spec.options, len(truth)
        rows = np.full(size + 1, count, np.min_scalar_type(count + 1))
        rows[examples] = np.arange(count, dtype=rows.dtype)
        if np.count_nonzero(rows < count) < count:
            text = truth.cells["y_true"].cast(pl.String)
            is_label = ~text.str.to_lowercase().is_in(NO_VALUE) & ~text.is_in(options.missing)
            is_label |= (text == "") & (options.label_separator is not None)
            labelled = np.flatnonzero(look_up(is_label.fill_null(False).to_numpy(), truth.kind))
            own, labelled = examples[labelled], labelled.astype(rows.dtype)
            rows[own] = labelled
            (np.minimum if options.duplicates == "first" else np.maximum).at(rows, own, labelled)
            if options.duplicates not in ("first", "last"):
                chosen: Array = look_up(truth.kind, rows[examples])
                others = np.where(examples < size, chosen, truth.kind)
                note_clashes(truth, truth.cells["y_true"], others, raw)
        rows[size] = count + 1
        return rows

    @property
    def matches_nothing(self) -> bool:
        listed, found = (
            sum(part["n"].sum() for part in parts) for parts in (self._listed, self._predicted)
        )
        return bool(listed and not found)

    def add_unpredicted(self, raw: RawCounts) -> None:
        """Only where the truth says which examples a run has."""
        has_runs = any(roles.has_runs for roles in raw.roles)
        if not self._spec.by_run and (has_runs or self._spec.options.truth_default is not None):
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


def where_columns(kinds: pl.DataFrame) -> pl.DataFrame:
    """Those that came along for a `where` that needs both sides, under their own names."""
    carried = (column for column in kinds if column.name.startswith(WHERE))
    return pl.DataFrame([column.alias(column.name.removeprefix(WHERE)) for column in carried])


def note_clashes(piece: Batch, labels: pl.Series, places: Array, raw: RawCounts) -> None:
    """Keeps one example of each pair of spellings, to be judged once the classes are known."""
    both = piece.joined(labels.to_frame("second"), places)
    both = both.where((both.cells["y_true"] != both.cells["second"]).fill_null(False))
    if len(both):
        clashes = with_rest(both.frame()).select(
            "run", pl.col(ID).cast(pl.Int64), ID_REST, "second", first="y_true"
        )
        raw.clashes.append(clashes.unique(["first", "second"], keep="first", maintain_order=True))
