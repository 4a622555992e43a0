"""The facts that every overview states, in words."""

from collections.abc import Iterator

import polars as pl

from batcheval.analysis.gates import Checked
from batcheval.analysis.overview import Overview
from batcheval.errors import listing, plural, quote
from batcheval.report.cells import cell


def facts(overview: Overview, columns: dict[str, list[str]]) -> dict[str, str]:
    return {
        "Columns": _columns_used(columns),
        "Rows": rows_scored(overview),
        "Task": task(overview),
    }


def _columns_used(columns: dict[str, list[str]]) -> str:
    used = (
        role if names == [role] else f"{role} = {listing(names, 3)}"
        for role, names in columns.items()
    )
    return "; ".join(used)


def rows_scored(overview: Overview) -> str:
    board, runs = overview.board, overview.runs
    text = f"{plural(int(board['n'].sum()), 'row')} scored, {plural(board.height, 'model')}"
    shown = board["run"].unique().to_list()
    if len(runs) > 1 and overview.latest is None:
        text += f", {len(runs):,} runs pooled ({cell(runs[0])} to {cell(runs[-1])})"
    elif len(runs) > 1:
        latest = f"latest run {cell(shown[0])}" if len(shown) == 1 else "each in its latest run"
        text += f", {latest} (of {len(runs):,})"
    elif shown != ["all"]:
        text += f", run {cell(shown[0])}"
    for name, words in (
        ("unlabelled", "unlabelled, left out"),
        ("unanswered", "unanswered"),
        ("unpredicted", "unpredicted"),
    ):
        if count := board[name].sum():
            text += f"; {count:,} {words}"
    if overview.counts.reweighted:
        return text + "; classes reweighted"
    return text + ("; weighted" if overview.scored.weighted else "")


def task(overview: Overview) -> str:
    labels = overview.counts.labels
    count = len(labels.classes.categories)
    kind = (
        plural(count, "label") + ", several a row" if labels.multilabel else plural(count, "class")
    )
    if labels.positive is not None:
        return f"{kind}; the positive class is {quote(labels.positive)}"
    return (
        kind
        + (f" ({listing(labels.classes.categories)})" if count == 2 else "")
        + "; no positive class"
    )


def top_findings(overview: Overview, most: int) -> Iterator[tuple[str, str]]:
    """The leader's worst finding, then the worst of each kind. Models that share one are joined."""
    ranks = overview.board.select("model").with_row_index("rank")
    found = overview.findings.select(
        "model", "kind", "message", seriousness=pl.col("kind").rle_id()
    )
    found = found.join(ranks, on="model", nulls_equal=True, maintain_order="left")
    found = found.sort("seriousness", "rank", maintain_order=True)
    found = found.group_by("message", maintain_order=True).agg("model", pl.first("kind", "rank"))
    is_first = (pl.col("rank") == 0) & ((pl.col("rank") == 0).cum_sum() == 1)
    found = found.sort(~is_first, pl.int_range(pl.len()).over("kind") // 2, maintain_order=True)
    for message, models in found.select("message", "model").head(most).rows():
        yield listing(map(cell, models), 3), cell(message)


def gate_verdict(checked: Checked) -> str:
    runs = checked.runs["run"].unique(maintain_order=True).to_list()
    names = f" in {'run' if len(runs) == 1 else 'runs'} {listing(runs, 5)}"
    outcome = "passed" if checked else f"failed, with {plural(checked.failures.height, 'failure')}"
    place = "" if runs in ([], ["all"]) else names
    return f"Gates {outcome}: {plural(checked.rows, 'result')} checked{place}."


def gate_failures(checked: Checked, most: int) -> Iterator[str]:
    for failure in checked.failures.head(most).iter_rows():
        model, run, row, values, rule = (part and cell(part) for part in failure)
        place = ", ".join(filter(None, [model, run and f"run {run}", row]))
        yield f"{place}: {values}; required: {rule}" if values else f"{place}; required: {rule}"
