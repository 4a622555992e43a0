"""What `batcheval score` prints when no table is asked for."""

from collections.abc import Iterator

import polars as pl

from batcheval.analysis.overview import Overview
from batcheval.analysis.runs import only_runs
from batcheval.report import sentences
from batcheval.report.cells import cell, number
from batcheval.report.terminal import Column, blocks, bold, dim, trend_line, wrapped

_MOST_MODELS, _MOST_SLICES, _MOST_FINDINGS, _SLICED_MODELS = 20, 12, 4, 4


def leaderboard(overview: Overview, columns: dict[str, list[str]], width: int, colour: bool) -> str:
    facts = sentences.facts(overview, columns)
    lines = [
        line for name, fact in facts.items() for line in wrapped(fact, width, f"{name:9}", " " * 9)
    ]
    lines += _board(overview, width, colour)
    for name in overview.counts.slices:
        lines += _slices(overview, name, width, colour)
    if overview.findings.height:
        lines += ["", bold("Findings", colour)]
        for models, message in sentences.top_findings(overview, _MOST_FINDINGS):
            lines += wrapped(f"{models}: {message}", width, "• ", "  ")
        if (rest := overview.findings["message"].n_unique() - _MOST_FINDINGS) > 0:
            lines.append(dim(f"… and {rest:,} more; see --table findings.", colour))
    return "\n".join(lines)


def _board(overview: Overview, width: int, colour: bool) -> Iterator[str]:
    board, floors = overview.board.head(_MOST_MODELS), overview.floors
    models, blank = list(map(cell, board["model"])), [""] * floors.height
    columns = [Column("model", models + [f"({name})" for name in floors["baseline"]], False)]
    if board["run"].n_unique() > 1:
        columns.append(Column("run", [*map(cell, board["run"]), *blank], False))
    if board["n"].n_unique() > 1:
        columns.append(Column("n", [*map(cell, board["n"]), *blank], True))
    for statistic in overview.statistics:
        name = statistic.name
        columns.append(
            Column(name, [number(value) for value in (*board[name], *floors[name])], True)
        )
        if f"{name}_low" in board.columns:
            ends = board.select(
                pl.nth(board.get_column_index(name) + step) for step in (1, 2)
            ).rows()
            columns.append(
                Column(
                    "",
                    [f"[{number(low)}, {number(high)}]" * (low is not None) for low, high in ends]
                    + blank,
                    False,
                    True,
                )
            )
    first = overview.ranking
    if len(overview.runs) > 1:
        values = dict(overview.trends.group_by("model").agg(first).rows())
        columns.append(
            Column(
                f"{first} by run",
                [trend_line(values[model]) for model in board["model"]] + blank,
                False,
            )
        )
    for header, *rows in blocks(columns, 1, width):
        yield from ("", bold(header, colour), *rows[: board.height])
        if overview.board.height > board.height:
            yield dim(
                f"… and {overview.board.height - board.height:,} more models; see --table summary.",
                colour,
            )
        yield from (dim(row, colour) for row in rows[board.height :])
    whose = "" if overview.board["n"].n_unique() == 1 else f", on the rows of {models[0]}"
    note = f"Ranked by {first}. In brackets: dummies that ignore the input{whose}."
    yield from ("", *(dim(line, colour) for line in wrapped(note, width)))


def _slices(overview: Overview, name: str, width: int, colour: bool) -> Iterator[str]:
    """The leading models' values in each slice, the leader's weakest first."""
    leaders = overview.board.head(_SLICED_MODELS)
    rows, statistic = overview.slice_summary(name)
    values = {
        model: dict(only_runs(rows, leaders[place]).select(pl.nth(2), statistic.name).rows())
        for place, model in enumerate(leaders["model"])
    }
    order = list(dict.fromkeys(value for found in values.values() for value in found))
    shown = order[:_MOST_SLICES]
    columns = [Column(cell(name), list(map(cell, shown)), False)]
    columns += [
        Column(cell(model), [number(found.get(value)) for value in shown], True)
        for model, found in values.items()
    ]
    yield from ("", f"{statistic.name} by {cell(name)}, weakest first")
    for header, *body in blocks(columns, 1, width):
        yield from (bold(header, colour), *body)
    if len(order) > len(shown):
        yield dim(f"… and {len(order) - len(shown):,} more; see --table summary.", colour)
