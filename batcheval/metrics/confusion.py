"""From confusion cells to tp, fp, fn and tn for each class. Nothing here is dense in classes²."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from batcheval.arrays.codes import SMALL
from batcheval.arrays.factorise import sum_by
from batcheval.columns import GROUP, TOTAL, named
from batcheval.counting.counts import Counts
from batcheval.labels.classes import Labels

OUTCOMES = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True, eq=False)
class Confusion:
    """`groups` has the keys, n, unlabelled, unanswered and unpredicted; its row number is GROUP.

    `rows` has GROUP, class, the four outcomes as Float64, and `own`: whether the group's truth or
    predictions have the class. An extra row, with a null class, stands for "no answer", or in a
    multilabel task for "exactly right".
    """

    groups: pl.DataFrame
    rows: pl.DataFrame
    keys: tuple[str, ...]
    labels: Labels
    weighted: bool
    # The labelled cells behind it: GROUP, y_true, y_pred and amount. A dummy has none.
    cells: pl.DataFrame | None


def selection(rows: str, labels: Labels) -> pl.Expr:
    """Which rows of a confusion a statistic sums over."""
    name = pl.col("class")
    if rows == "positive":
        return name.eq_missing(labels.positive)
    if rows == "covered":
        return (
            name.is_in(labels.covered).fill_null(False)
            if labels.covered
            else name.is_not_null() & pl.col("own")
        )
    return name.is_null() if rows == "extra" else pl.col(GROUP).is_not_null()


def with_groups(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Numbers the groups of a frame that is sorted by its keys."""
    code = pl.selectors.by_name(keys).as_expr().to_physical()
    return cells.with_columns(
        (pl.any_horizontal(code.ne_missing(code.shift())) | (pl.int_range(pl.len()) == 0))
        .cum_sum()
        .sub(1)
        .alias(GROUP)
    )


def confusion(counts: Counts) -> Confusion:
    labels = counts.labels
    cells = with_groups(counts.cells, counts.keys)
    groups = _groups(cells, counts)
    scored = cells.filter(pl.col("y_true").is_not_null()) if cells["y_true"].has_nulls() else cells
    scored = scored.select_seq(
        GROUP, "y_true", "y_pred", amount=pl.col(counts.amount).cast(pl.Float64)
    )
    parts = [_part(*membership) for membership in memberships(scored, labels)]
    # These classes have a row in every group, so that their metrics are null rather than absent.
    if always := [*labels.covered, *filter(None, [labels.positive])]:
        names = pl.DataFrame({"class": pl.Series(always, dtype=labels.classes)})
        parts.append(_part(None, groups.select(GROUP).join(names, how="cross")))
    rows = sum_by(pl.concat(parts), [GROUP, "class"])
    total = pl.lit(groups[TOTAL]).gather(GROUP)
    tn = total - pl.col("tp") - pl.col("fp") - pl.col("fn")
    weighted = counts.amount == "weight"
    # Subtracting sums of weights leaves a rounding error where there should be nothing.
    rows = rows.with_columns_seq(
        tn=pl.when(tn > total * 1e-13).then(tn).otherwise(0.0) if weighted else tn,
        own=pl.col("own") > 0,
    )
    return Confusion(groups, rows, counts.keys, labels, weighted, scored)


def unweighted(counts: Counts, scored: Confusion) -> Confusion:
    """The same rows as `scored` has, counting rows rather than weights."""
    if not scored.weighted:
        return scored
    return confusion(replace(counts, cells=counts.cells.drop("weight")))


def _groups(cells: pl.DataFrame, counts: Counts) -> pl.DataFrame:
    n, is_labelled = pl.col("n"), pl.col("y_true").is_not_null()
    sums = cells.select_seq(
        GROUP,
        (pl.col(counts.amount).cast(pl.Float64) * is_labelled).alias(TOTAL),
        n=n * is_labelled,
        unlabelled=n * ~is_labelled,
        unanswered=n * (is_labelled & pl.col("y_pred").is_null()),
        **({"unpredicted": pl.col("unpredicted")} if "unpredicted" in cells.columns else {}),
    )
    sums = sum_by(sums, [GROUP])
    if "unpredicted" not in sums.columns:
        sums = sums.with_columns(unpredicted=pl.lit(None, pl.Int64))
    return cells.select(named(*counts.keys))[cells[GROUP].search_sorted(sums[GROUP])].hstack(sums)


def memberships(cells: pl.DataFrame, labels: Labels) -> list[tuple[str, pl.DataFrame]]:
    """For tp, fp and fn: the cells that count so, with the class in place of their labels."""
    is_hit = cells["y_true"].eq_missing(cells["y_pred"])
    hits, misses = cells.filter(is_hit), cells.filter(~is_hit)

    def under(frame: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
        return frame.select_seq(pl.exclude("y_true", "y_pred"), name.alias("class"))

    true, predicted = pl.col("y_true"), pl.col("y_pred")
    if not labels.multilabel:
        return [
            ("tp", under(hits, true)),
            ("fn", under(misses, true)),
            ("fp", under(misses, predicted)),
        ]
    cells = cells.with_columns(
        labels.members(cells[side]).fill_null([]) for side in ("y_true", "y_pred")
    )
    found = {
        "tp": true.list.set_intersection(predicted),
        "fp": predicted.list.set_difference(true),
        "fn": true.list.set_difference(predicted),
    }
    extra = pl.lit(None, labels.classes)
    return [
        ("tp", under(hits, extra)),
        ("fn", under(misses, extra)),
        *(
            (outcome, under(cells, sets).explode("class").drop_nulls("class"))
            for outcome, sets in found.items()
        ),
    ]


def _part(outcome: str | None, frame: pl.DataFrame) -> pl.DataFrame:
    """Rows for the sum over classes.

    Those with no outcome only make sure that a class has a row.
    """
    if frame.height > SMALL:
        frame = sum_by(frame, [GROUP, "class"])
    amounts = (
        pl.col("amount").alias(name) if name == outcome else pl.lit(0.0).alias(name)
        for name in OUTCOMES[:3]
    )
    return frame.select_seq(GROUP, "class", *amounts, own=pl.lit(outcome is not None, pl.Int64))
