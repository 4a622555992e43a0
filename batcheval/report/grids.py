"""The report's tables, as text that is ready to show. Each says what it has cut."""

from typing import NamedTuple

import polars as pl

from batcheval.analysis.briefing import Briefing, Detail
from batcheval.analysis.overview import Overview
from batcheval.columns import named
from batcheval.errors import plural, shorten
from batcheval.report.cells import cell, span

MOST_MODELS, MOST_CLASSES, MOST_MISTAKES, MOST_SLICES = 25, 20, 12, 8
_LONGEST_TEXT = 120


class Cell(NamedTuple):
    text: str
    interval: str
    is_number: bool


class Grid(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]
    note: str = ""
    # The number of rows at the end that are dummies.
    dummies: int = 0


def grid(table: pl.DataFrame, most: int, noun: str, order: str = "first") -> Grid:
    """The ends of an interval go with their value."""
    ends = {f"{name}_{end}" for name in table.columns for end in ("low", "high")}
    kinds = {name: dtype.is_numeric() for name, dtype in table.schema.items() if name not in ends}
    rows = [
        [
            Cell(
                shorten(cell(row[name], name), _LONGEST_TEXT),
                span(row.get(f"{name}_low"), row.get(f"{name}_high"), name),
                is_number,
            )
            for name, is_number in kinds.items()
        ]
        for row in table.head(most).iter_rows(named=True)
    ]
    note = f"The {order} {most} of {plural(table.height, noun)}." * (table.height > most)
    return Grid([Cell(cell(name), "", is_number) for name, is_number in kinds.items()], rows, note)


def _with_ends(table: pl.DataFrame, *names: str) -> pl.DataFrame:
    wanted = (name + end for name in names for end in ("", "_low", "_high"))
    return table.select(named(*(name for name in wanted if name in table.columns)))


def board(overview: Overview) -> Grid:
    runs = ["run"] * (overview.board["run"].n_unique() > 1)
    columns = ("model", *runs, *(item.name for item in overview.statistics), "n")
    models = _with_ends(overview.board, *columns)
    floors = _with_ends(
        overview.floors.with_columns(model=pl.format("{} (dummy)", "baseline")), *columns
    )
    best = grid(models, MOST_MODELS, "model", "best")
    dummies = grid(floors, floors.height, "dummy").rows
    return best._replace(rows=best.rows + dummies, dummies=len(dummies))


def in_board_order(table: pl.DataFrame, overview: Overview) -> pl.DataFrame:
    models = overview.board.select("model")
    return models.join(table, on="model", nulls_equal=True, maintain_order="left_right")


def differences(briefing: Briefing) -> Grid | None:
    if (table := briefing.against_baselines) is None or table.is_empty():
        return None
    rows = in_board_order(table.filter(pl.col("metric") == table["metric"][0]), briefing.overview)
    notable = ["paired"] * (not rows["paired"].all()) + ["left_out"] * bool(rows["left_out"].sum())
    columns = ("model", "baseline", "metric", "delta", "p_adjusted", "verdict", *notable)
    return grid(_with_ends(rows, *columns), MOST_MODELS, "comparison")


def classes(detail: Detail) -> Grid:
    rows = detail.classes
    if rows.height > MOST_CLASSES:
        rows = rows.sort("f1", -pl.col("support"), maintain_order=True, nulls_last=True)
    columns = ("class", "support", "precision", "recall", "f1", "fp", "fn")
    return grid(_with_ends(rows, *columns), MOST_CLASSES, "class", "weakest")


def mistakes(detail: Detail) -> Grid | None:
    """In place of a heat map, where classes are many."""
    rows = detail.cells.filter(pl.col("y_true").ne_missing(pl.col("y_pred")))
    if rows.is_empty() or detail.classes.height <= MOST_CLASSES:
        return None
    return grid(rows, MOST_MISTAKES, "confusion", "most frequent")


def slices(detail: Detail, overview: Overview) -> dict[str, Grid]:
    metrics = [item.name for item in overview.statistics]
    return {
        f"Weakest values of {cell(name)}, by {telling.name}": grid(
            rows.select(named(name, *metrics, "n")), MOST_SLICES, "value", "weakest"
        )
        for name, (rows, telling) in detail.slices.items()
    }


def areas(briefing: Briefing) -> Grid | None:
    if briefing.curves is None:
        return None
    rows = in_board_order(briefing.curves.auc, briefing.overview)
    columns = ("model", "class", "roc_auc", "average_precision", "log_loss", "brier", "prevalence")
    return grid(_with_ends(rows, *columns), MOST_MODELS, "row")
