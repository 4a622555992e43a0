"""Join a separate truth to the predictions, and count the examples that a model left out."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from batcheval.arrays.join import Lookup
from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.columns import ID, LISTED, MEASURES, WHERE, WITNESS, named, private
from batcheval.counting.collectors.base import Collectors, FrameCollector
from batcheval.counting.counts import merged
from batcheval.counting.matching.clashes import Clashes
from batcheval.counting.matching.examples import number_examples
from batcheval.lazy import np
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.plain import NO_VALUE
from batcheval.logs.values.predicate import columns_in
from batcheval.logs.values.where import meets

_FOUND, _WANTED = private("found"), private("wanted")


class Listed(FrameCollector):
    """How many examples the truth lists, by run and by the truth's slices."""


class Predicted(FrameCollector):
    """How many of the listed examples each model has a row for."""


def with_truth(
    batches: Sequence[Batch], truth: Batch, spec: ReadSpec, stride: int, found: Collectors
) -> list[Batch]:
    """Every row comes back once, with y_true and the truth's slices. `spec` is the truth's."""
    options, keys = spec.options, ["run", *spec.slices]
    numbers, size = number_examples([truth, *batches], spec.by_run, stride, options.cores)
    rows = _speaking_rows(truth, numbers[0], size, spec, found[Clashes])
    # Two more cells stand for the examples that the truth does not list, and for rows with no id.
    height = truth.cells.height
    others = np.array([height, height + 1], np.min_scalar_type(height + 1))
    cell_of = look_up(np.concatenate([truth.places.astype(others.dtype), others]), rows.values)
    cells = truth.cells.with_columns(_are_wanted(truth.cells, spec))
    listed = Batch(cells, pl.DataFrame(), cell_of[cell_of < height]).totals
    found[Listed].keep(listed.filter(_WANTED).select(named(*keys, "n")))
    y_true = pl.Series([options.truth_default, None], dtype=pl.Categorical)
    unlisted = pl.DataFrame({"y_true": y_true, _FOUND: False, _WANTED: False})
    table = cells.drop("run").with_columns(pl.lit(True).alias(_FOUND))
    table = pl.concat([table, unlisted], how="diagonal", rechunk=True)
    carried = truth.rows.select(pl.col(f"^(weight.*|{WITNESS})$").extend_constant(0, len(others)))

    def label(batch: Batch, examples: Array) -> tuple[Batch, pl.DataFrame]:
        if carried.width:
            batch = replace(batch, rows=batch.rows.hstack(carried[rows.get(examples)]))
        batch = batch.joined(table, look_up(cell_of, examples))
        if options.duplicates:
            matched = batch.frame().with_columns(pl.Series(ID, examples))
        else:
            matched = replace(batch, rows=pl.DataFrame()).totals
        matched = matched.filter(_WANTED).select(
            named("model", *keys, ID if options.duplicates else "n")
        )
        is_listed = (pl.col(_FOUND) & pl.col("y_true").is_not_null()).alias(LISTED)
        cells = batch.cells.with_columns([is_listed] * found.spec.per_log).drop(_FOUND, _WANTED)
        return replace(batch, cells=cells), matched

    joined, matched = zip(*each(label, batches, numbers[1:], threads=options.cores), strict=True)
    predicted = pl.concat(matched)
    found[Predicted].keep(merged(predicted.unique().drop(ID) if options.duplicates else predicted))
    return list(joined)


def _are_wanted(cells: pl.DataFrame, spec: ReadSpec) -> pl.Series:
    """An example is missed only if `where` could keep a prediction for it."""
    options = spec.options
    if not options.where or not spec.filters_after_join:
        return pl.repeat(True, cells.height, eager=True).alias(_WANTED)
    unknown = columns_in(options.where).keys() - spec.from_truth
    columns = where_columns(cells).with_columns(
        pl.lit(None, pl.String).alias(name) for name in unknown
    )
    test = f"({options.where}\n) IS NOT FALSE" if unknown else options.where
    return meets(test, columns, options.timezone).alias(_WANTED)


def _speaking_rows(
    truth: Batch, examples: Array, size: int, spec: ReadSpec, clashes: Clashes
) -> Lookup:
    """The row of the truth that speaks for each example: one with a label, if there is one.

    The two numbers after the last row stand for an example that is not listed, and for none.
    """
    options, rows = spec.options, Lookup(size + 1, len(truth))
    rows.put(examples, np.arange(len(truth)))
    if rows.filled() < len(truth):
        text = truth.cells["y_true"].cast(pl.String)
        is_label = ~text.str.to_lowercase().is_in(NO_VALUE) & ~text.is_in(options.missing)
        is_label |= (text == "") & (options.label_separator is not None)
        labelled = np.flatnonzero(look_up(is_label.fill_null(False).to_numpy(), truth.places))
        rows.put(examples[labelled], labelled, "first" if options.duplicates == "first" else "last")
        if options.duplicates not in ("first", "last"):
            chosen = look_up(truth.places, rows.get(examples))
            others = np.where(examples < size, chosen, truth.places)
            clashes.compare(truth, truth.cells["y_true"], others)
    rows.values[size] = len(truth) + 1
    return rows


def with_unpredicted(
    cells: pl.DataFrame, listed: pl.DataFrame, predicted: pl.DataFrame
) -> pl.DataFrame:
    """With a cell of no rows for each group in which a model has left examples out."""
    keys = named(*predicted.drop("n").columns)
    expected = (
        cells.select("model", "run").unique().join(merged(listed), on="run", nulls_equal=True)
    )
    lacking = (
        expected.join(merged(predicted), on=keys, how="left", nulls_equal=True)
        .select(keys, unpredicted=pl.col("n") - pl.col("n_right").fill_null(0))
        .filter(pl.col("unpredicted") > 0)
    )
    both = pl.concat([cells, lacking], how="diagonal")
    return both.with_columns(
        pl.col([name for name in MEASURES if name in both.columns]).fill_null(0)
    )


def where_columns(cells: pl.DataFrame) -> pl.DataFrame:
    """Those that came along for a `where` that needs both sides, under their own names."""
    carried = (column for column in cells if column.name.startswith(WHERE))
    return pl.DataFrame([column.alias(column.name.removeprefix(WHERE)) for column in carried])
