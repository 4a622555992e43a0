"""The report's charts, named `section/subject`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from batcheval.analysis.briefing import Briefing, Curves, Detail
from batcheval.report import grids
from batcheval.report.canvas import COLOURS, DASHES, INK, MUTED, canvas, legend, short, styled
from batcheval.report.cells import number

Charts = Iterator[tuple[str, Figure]]
_VERDICTS = {"better": (COLOURS[0], "^"), "worse": (COLOURS[5], "v"), "unclear": (MUTED, "o")}
_UNIT = (-0.02, 1.02)
_LEAST_BIN = 10


def charts(briefing: Briefing) -> dict[str, Figure]:
    with styled():
        found = [*_leaderboard(briefing), *_differences(briefing), *_trends(briefing)]
        for detail in briefing.details:
            if detail.cells.height and detail.classes.height <= grids.MOST_CLASSES:
                found.append((f"confusion/{detail.model}", _heat_map(detail)))
        if briefing.curves:
            found += _curves(briefing, briefing.curves)
    return dict(found)


def _rows_of_intervals(title: str, rows: pl.DataFrame, name: str) -> tuple[Figure, Axes]:
    figure, axes = canvas(title, 0.75 + 0.23 * rows.height)
    axes.set_yticks(range(rows.height), list(map(short, rows["model"])))
    axes.set_ylim(rows.height - 0.4, -0.6)
    axes.grid(False, axis="y")
    if f"{name}_low" in rows.columns:
        axes.hlines(
            range(rows.height),
            rows[f"{name}_low"],
            rows[f"{name}_high"],
            color=MUTED,
            linewidth=1.2,
        )
    return figure, axes


def _leaderboard(briefing: Briefing) -> Charts:
    overview = briefing.overview
    rows = overview.board.head(grids.MOST_MODELS)
    # Accuracy stands beside the ranking metric, to show what it hides.
    for statistic in (overview.statistics[0], overview.statistics[-1]):
        name = statistic.name
        if not rows[name].count():
            continue
        figure, axes = _rows_of_intervals(name, rows, name)
        axes.plot(rows[name].to_numpy(), range(rows.height), "o", color=COLOURS[0], markersize=5.5)
        floors = overview.floors.drop_nulls(name)
        floors = floors.sort(
            name, descending=statistic.metric.higher_is_better, maintain_order=True
        )
        for dummy, floor in floors.select("baseline", name).head(1).rows():
            line = axes.axvline(floor, color=COLOURS[5], linestyle="--", linewidth=1.2)
            legend(figure, [(line, f"best dummy: {number(floor)} ({dummy})")])
        yield f"leaderboard/{name}", figure


def _differences(briefing: Briefing) -> Charts:
    if (table := briefing.against_baselines) is None:
        return
    table = grids.in_board_order(table.drop_nulls("delta"), briefing.overview)
    for baseline in briefing.options.baseline[:2]:
        for metric in table["metric"].unique(maintain_order=True).head(2):
            rows = table.filter(baseline=baseline, metric=metric).head(grids.MOST_MODELS)
            if rows.is_empty():
                continue
            figure, axes = _rows_of_intervals(f"{metric} minus {short(baseline)}'s", rows, "delta")
            axes.axvline(0, color=INK, linewidth=1)
            entries = []
            for verdict, (colour, marker) in _VERDICTS.items():
                if places := (rows["verdict"] == verdict).arg_true().to_list():
                    marks = axes.plot(rows["delta"].gather(places), places, marker, color=colour)
                    entries.append((marks[0], verdict))
            legend(figure, entries)
            yield f"differences/{baseline}/{metric}", figure


def _by_model(briefing: Briefing, rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame, Any]]:
    """Each model has the same look in every chart."""
    for place, model in enumerate(briefing.followed):
        own = rows.filter(pl.col("model").eq_missing(model))
        if own.height:
            look = {"color": COLOURS[place], "linestyle": DASHES[place], "zorder": 3 - place / 10}
            yield short(model), own, look


def _trends(briefing: Briefing) -> Charts:
    if briefing.trends is None:
        return
    runs, step = briefing.overview.runs, briefing.runs_a_point
    places = pl.DataFrame({"run": runs}).with_row_index("place")
    rows = places.join(briefing.trends, on="run", nulls_equal=True, maintain_order="left")
    width = min(max(len(short(run)) for run in runs), 16)
    ticks = np.unique(np.linspace(0, len(runs) - 1, min(44 // (width + 2), 8)).round().astype(int))
    for name in (item.name for item in briefing.overview.statistics[:2] if rows[item.name].count()):
        figure, axes = canvas(f"{name} by run" + f", {step} pooled to a point" * (step > 1))
        entries = []
        for model, own, look in _by_model(briefing, rows):
            x = own["place"].to_numpy()
            look |= {"marker": "o", "markersize": 3} if own.height < 20 else {"linewidth": 1.3}
            entries.append((axes.plot(x, own[name].to_numpy(), **look)[0], model))
            if f"{name}_low" in own.columns:
                low, high = (own[f"{name}_{end}"].to_numpy() for end in ("low", "high"))
                axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
        axes.set_xticks(ticks, [short(runs[place], width) for place in ticks])
        legend(figure, entries)
        yield f"trend/{name}", figure


def _heat_map(detail: Detail) -> Figure:
    true: Sequence[str | None] = detail.classes["class"].to_list()
    predicted = [*true, *[None] * detail.cells["y_pred"].has_nulls()]
    is_small = len(predicted) <= 6
    title = (
        "Rows, shaded by their share of the true class" if is_small else "Percent of the true class"
    )
    figure, axes = canvas(title, min(1.5 + 0.45 * len(true), 4.9), "predicted", "true")
    cells = {(y_true, y_pred): (0, 0) for y_true in true for y_pred in predicted if is_small}
    cells |= {row[:2]: row[2:] for row in detail.cells.drop_nulls("share_of_class").rows()}
    for (y_true, y_pred), (n, share) in cells.items():
        x, y = predicted.index(y_pred), true.index(y_true)
        shade = 0.06 + 0.94 * share**0.75
        axes.add_artist(
            Rectangle((x - 0.48, y - 0.48), 0.96, 0.96, color=COLOURS[0], alpha=shade, lw=0)
        )
        if is_small or share >= 0.005:
            text = number(n) if is_small else f"{100 * share:.0f}"
            look = {"color": "white" if shade > 0.7 else INK, "size": 9.5 if len(true) < 5 else 7}
            axes.text(x, y, text, look, ha="center", va="center", in_layout=False)
    names = [short("no answer" if name is None else name, 14) for name in predicted]
    is_crowded = max(map(len, names)) * len(names) > 40
    axes.set_xticks(range(len(names)), names, rotation=90 * is_crowded)
    axes.set_yticks(range(len(true)), names[: len(true)])
    axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(true) - 0.5, -0.5), frame_on=False)
    axes.grid(False)
    return figure


def _curves(briefing: Briefing, curves: Curves) -> Charts:
    for name in curves.thresholds["class"].unique(maintain_order=True):
        areas, points, bins = (table.filter(pl.col("class") == name) for table in curves)
        if bins.height:
            bins = bins.filter(pl.col("n") >= _LEAST_BIN)
        prevalence = grids.in_board_order(areas, briefing.overview)["prevalence"][0]
        kinds = {
            "precision_recall": (
                "Precision and recall",
                points,
                "recall",
                "precision",
                [prevalence] * 2,
            ),
            "roc": ("ROC", points, "fpr", "recall", [0, 1]),
            "calibration": (
                f"Calibration (bins of {_LEAST_BIN}+ rows)",
                bins,
                "mean_score",
                "positive_rate",
                [0, 1],
            ),
        }
        for kind, (title, rows, x, y, reference) in kinds.items():
            if rows.is_empty():
                continue
            figure, axes = canvas(f"{title} for '{short(name, 16)}'", x=x, y=y)
            entries = []
            for model, own, look in _by_model(briefing, rows):
                start = [0] * (kind == "roc")
                if kind == "precision_recall":
                    look |= {"drawstyle": "steps-pre"}
                if kind == "calibration" or own.height == 1:
                    look |= {"marker": "o", "markersize": 3.5}
                line = axes.plot(
                    *(np.append(start, own[axis].to_numpy()) for axis in (x, y)), **look
                )
                entries.append((line[0], model))
            line = axes.plot([0, 1], np.array(reference, float), color=MUTED, linewidth=0.8)
            axes.set(xlim=_UNIT, ylim=_UNIT)
            legend(figure, [*entries, (line[0], "perfect" if kind == "calibration" else "dummy")])
            yield f"{kind}/{name}", figure
        model, own, _ = next(_by_model(briefing, points))
        figure, axes = canvas(f"Thresholds of {model} for '{short(name, 12)}'", x="threshold")
        entries = []
        for metric, colour, dashes in zip(
            ("precision", "recall", "f1"), COLOURS, DASHES, strict=False
        ):
            values = (own[column].to_numpy() for column in ("threshold", metric))
            entries.append(
                (
                    axes.plot(*values, color=colour, linestyle=dashes, drawstyle="steps-post")[0],
                    metric,
                )
            )
        axes.set_ylim(_UNIT)
        legend(figure, entries)
        yield f"thresholds/{name}", figure
