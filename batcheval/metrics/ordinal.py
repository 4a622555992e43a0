"""Kappa for ordered classes: 1 − observed distance / the distance expected by chance."""

from typing import NamedTuple

import polars as pl

from batcheval.columns import GROUP, TOTAL
from batcheval.errors import InputError, listing, option
from batcheval.labels.spelling import as_whole
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.formulas import Outcomes


class OrdinalKappa(NamedTuple):
    # One value a group, and for each cell how one more row in it would move that value.
    values: pl.Series
    influence: pl.Series


def ordinal_kappa(confusion: Confusion, name: str) -> OrdinalKappa:
    assert confusion.cells is not None
    power = 1 if name.startswith("linear") else 2
    outcomes = Outcomes(*map(pl.col, Outcomes._fields))
    rows = _placed(confusion, name).select(
        GROUP,
        "class",
        "place",
        to_predicted=_mean_distance(outcomes.predicted, power),
        to_true=_mean_distance(outcomes.support, power),
    )

    def side(label: str, distance: str) -> pl.DataFrame:
        return rows.select(
            GROUP, distance, pl.col("class").alias(label), pl.col("place").alias(f"{label}_place")
        )

    cells = confusion.cells
    for label, mean in (("y_true", "to_predicted"), ("y_pred", "to_true")):
        cells = cells.join(side(label, mean), on=[GROUP, label], how="left", maintain_order="left")
    amount, distance = (
        pl.col("amount"),
        (pl.col("y_true_place") - pl.col("y_pred_place")).abs() ** power,
    )
    observed, by_chance = (
        (amount * term).sum().over(GROUP) for term in (distance, pl.col("to_predicted"))
    )
    ratio = (
        pl.when(distance.is_not_null().all().over(GROUP)).then(observed / by_chance).fill_nan(None)
    )
    moves = (
        ratio * (pl.col("to_predicted") + pl.col("to_true"))
        - distance
        - observed / amount.sum().over(GROUP)
    )
    cells = cells.select(GROUP, value=1 - ratio, influence=moves / by_chance)
    groups = confusion.groups.select(GROUP, TOTAL).join(
        cells.unique(GROUP), on=GROUP, how="left", maintain_order="left"
    )
    return OrdinalKappa(groups["value"], cells["influence"].fill_nan(0).fill_null(0))


def _placed(confusion: Confusion, name: str) -> pl.DataFrame:
    """Each class's place in the order: that of `labels`, or else of its number."""
    labels = confusion.labels
    classes = labels.classes.categories.to_list()
    order = list(labels.covered or classes)
    is_clear = labels.covered or len(classes) <= 2 or all(map(as_whole, classes))
    if not is_clear or set(classes) - set(order):
        raise InputError(
            f"{name} needs the classes' order."
            f" List all of {listing(classes)} in {option('labels')}."
        )
    place = (
        pl.col("class")
        .cast(pl.String)
        .replace_strict(order, range(len(order)), return_dtype=pl.Int64)
    )
    rows = confusion.rows.filter(
        pl.col("class").is_not_null(), pl.col("own") | bool(labels.covered)
    )
    return rows.with_columns(place=place.rank().over(GROUP).cast(pl.Float64)).sort(GROUP, "place")


def _mean_distance(mass: pl.Expr, power: int) -> pl.Expr:
    """From each class to a random row of `mass`, by running sums and no table of distances."""
    place, share = pl.col("place"), mass / mass.sum().over(GROUP)
    mean = (share * place).sum().over(GROUP)
    if power == 2:
        return (place - mean) ** 2 + (share * (place - mean) ** 2).sum().over(GROUP)
    below, moment = (term.cum_sum().over(GROUP) for term in (share, share * place))
    return 2 * (place * below - moment) + mean - place
