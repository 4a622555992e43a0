"""The sentences that open a report."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from batcheval.analysis.briefing import Briefing
from batcheval.errors import listing, plural
from batcheval.report.cells import cell, number, span
from batcheval.report.sentences import gate_verdict


class Line(NamedTuple):
    text: str
    # `good`, `bad` or `unsure`.
    tone: str


def headline(briefing: Briefing) -> str:
    board = briefing.overview.board
    leader = board.row(0, named=True)
    if leader[metric := briefing.overview.ranking] is None:
        return "No row has any weight" if leader["n"] else "No row has a true label yet"
    value = f"{metric} {number(leader[metric])}"
    if board.height == 1:
        return f"{cell(leader['model'])} scores {value}"
    is_tied = board[metric][1] == leader[metric]
    return f"{cell(leader['model'])} {'shares the lead' if is_tied else 'leads'}, with {value}"


def lines(briefing: Briefing) -> Iterator[Line]:
    is_leader = pl.col("model").eq_missing(briefing.leaders[0])
    if (table := briefing.against_baselines) is not None and table.height:
        first = table.filter(pl.col("metric") == table["metric"][0])
        for (name,), rows in first.group_by("baseline", maintain_order=True):
            own = rows.filter(is_leader).rows(named=True)
            yield _against_baseline(cell(name), own[0] if own else None, rows)
    if (table := briefing.against_dummies) is not None:
        yield from _against_dummies(table.filter(is_leader).drop_nulls("delta"))
    if briefing.checked is not None:
        yield Line(gate_verdict(briefing.checked), "good" if briefing.checked else "bad")


def _against_baseline(name: str, leader: dict[str, Any] | None, rows: pl.DataFrame) -> Line:
    better, worse = (int((rows["verdict"] == verdict).sum()) for verdict in ("better", "worse"))
    tally = (
        f" Of {plural(rows.height, 'model')} compared on {rows['metric'][0]},"
        f" {better:,} better, {worse:,} worse and {rows.height - better - worse:,} unclear."
    )
    if leader is None:
        return Line(f"It is the baseline.{tally}", "unsure")
    if leader["delta"] is None:
        return Line(f"It cannot be compared with the baseline {name} in this run.", "unsure")
    words, tone = {
        "better": ("is better than", "good"),
        "worse": ("is worse than", "bad"),
        "unclear": ("is not clearly different from", "unsure"),
    }[leader["verdict"]]
    margin = span(leader["delta_low"], leader["delta_high"], "delta")
    facts = f"{leader['metric']} {number(leader['delta'], 'delta')} ({margin})"
    unpaired = "" if leader["paired"] else ", unpaired"
    return Line(
        f"It {words} the baseline {name}: {facts}{unpaired}.{tally * (rows.height > 1)}", tone
    )


def _against_dummies(rows: pl.DataFrame) -> Iterator[Line]:
    doubtful = rows.filter(pl.col("verdict") != "better")
    metrics = rows["metric"].unique(maintain_order=True)
    if cleared := [name for name in metrics if name not in doubtful["metric"]]:
        yield Line(f"It clears every dummy on {listing(cleared)}.", "good")
    nearest = doubtful.sort("delta", maintain_order=True).unique("metric", maintain_order=True)
    for row in nearest.iter_rows(named=True):
        yield Line(
            f"On {row['metric']} it"
            f" {'does not beat' if row['delta'] <= 0 else 'is not clearly above'}"
            f" the dummy {row['baseline']}:"
            f" {number(row['value'])} against {number(row['baseline_value'])}.",
            "bad" if row["delta"] <= 0 else "unsure",
        )
