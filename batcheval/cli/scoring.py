"""The commands that evaluate a source: score, compare, check and report."""

from typing import TYPE_CHECKING, Any

import click

import batcheval
from batcheval.cli import applying, flags, printing
from batcheval.cli.config import config, configured_gates
from batcheval.errors import notice
from batcheval.options import FOR_LOGS
from batcheval.tables import GATED, TABLES

if TYPE_CHECKING:
    from batcheval.api.evaluation import Evaluation

_TABLES = {name: table.takes for name, table in TABLES.items()}
_TABLE_FLAGS = tuple(dict.fromkeys(sum(_TABLES.values(), ())))
_EXCLUSIVE = (
    *(("maximize", "fp_cost"), ("maximize", "fn_cost")),
    *(("maximize", "points"), ("fp_cost", "points")),
)


def _destination(
    source: tuple[str, ...], options: dict[str, Any], is_report: bool = False
) -> tuple[str | None, str | None]:
    return printing.destination(options, [*source, *options.get("truth", ())], is_report)


def _take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _is_history(source: tuple[str, ...]) -> bool:
    from batcheval.logs.formats.choose import is_history

    return len(source) == 1 and is_history(source[0])


def _evaluate(source: tuple[str, ...], options: dict[str, Any]) -> Evaluation:
    if _is_history(source):
        applying.drop_configured(options, *FOR_LOGS)
    pool, prevalence = options.pop("pool", ()), options.pop("prevalence", None)
    evaluation = batcheval.evaluate(source, **options).pool(pool)
    return evaluation.reweight(prevalence) if prevalence else evaluation


def _keep_runs_apart(options: dict[str, Any]) -> None:
    if "across_runs" in options and "run" in options.get("pool", ()):
        if applying.is_typed("pool"):
            applying.leave_out(options, ["across_runs"], "to pooled runs")
        else:
            options["pool"] = [key for key in options["pool"] if key != "run"]


def _choose_table(options: dict[str, Any], is_for_people: bool) -> str | None:
    """The table that takes the flags, or else those that were typed. None for the leaderboard."""
    asked = options.keys() & {*_TABLE_FLAGS}
    typed = set(filter(applying.is_typed, asked))
    named: str | None = options.pop("table", None)
    if named and (applying.is_typed("table") or typed <= {*_TABLES[named]}):
        return named
    for wanted in (asked, typed):
        if is_for_people and wanted <= {"metrics", "intervals"}:
            return None
        if fitting := [name for name, takes in _TABLES.items() if wanted <= {*takes}]:
            return fitting[0]
    return "summary"


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval score 'logs/*.parquet' --by country --positive fraud",
)
@flags.sources
@click.option(
    "--table",
    type=click.Choice(list(_TABLES)),
    metavar="NAME",
    help=f"Print one table: {', '.join(_TABLES)}.",
)
@flags.metric
@click.option("--intervals", is_flag=True, help="Add confidence intervals.")
@flags.across_runs
@flags.reshaping
@flags.output
@click.option(
    "--maximize", metavar="METRIC", help="Find the threshold that is best by this metric."
)
@click.option(
    "--subject-to", metavar="SQL", help="Among those where this holds: 'precision >= 0.9'."
)
@click.option(
    "--fp-cost",
    type=float,
    metavar="PRICE",
    help="Find the threshold of least cost, with --fn-cost.",
)
@click.option("--fn-cost", type=float, metavar="PRICE", help="The price of a false negative.")
@click.option(
    "--points", type=click.IntRange(0), metavar="N", help="Thresholds a curve (200); 0 for all."
)
@click.option("--bins", type=click.IntRange(1), metavar="N", help="Calibration bins (10).")
@config
@flags.log_options()
def score(source: tuple[str, ...], **given: Any) -> None:
    """Rank the models in logs or a history, beside the dummies."""
    options = flags.given(given)
    format, output = _destination(source, options)
    _keep_runs_apart(options)
    table = _choose_table(options, not output and format in (None, "table"))
    takes = _TABLES[table] if table else ("metrics", "intervals")
    others = [name for name in _TABLE_FLAGS if name not in takes]
    applying.leave_out(options, others, f"to the {table} table")
    for first, second in _EXCLUSIVE:
        applying.keep_one(options, first, second)
    if "across_runs" not in options:
        applying.keep_one(options, "prevalence", "intervals")
    if table != "comparison":
        applying.leave_out(options, ["baseline"], "without --table comparison")
    if "intervals" not in options and table != "comparison":
        applying.leave_out(options, ["confidence"], "without --intervals")
    if table and TABLES[table].needs_scores and _is_history(source):
        applying.leave_out(options, ["by"], "to a history's scores, which are pooled over slices")
    asked = _take(options, *takes)
    evaluation = _evaluate(source, options)
    if table is None:
        click.echo(
            evaluation.overview(**asked, width=printing.width(), colour=printing.has_colour())
        )
    else:
        printing.show(getattr(evaluation, TABLES[table].method)(**asked), format, output)


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval compare logs/ --baseline champion --metric mcc",
)
@flags.sources
@flags.log_options(["baseline"])
@flags.metric
@click.option("--per-class", is_flag=True, help="Compare on each class.")
@flags.across_runs
@flags.reshaping
@flags.output
@config
@flags.log_options(besides=["baseline"])
def compare(source: tuple[str, ...], **given: Any) -> None:
    """Test every model against a baseline, or against the dummies."""
    options = flags.given(given)
    format, output = _destination(source, options)
    _keep_runs_apart(options)
    applying.drop_configured(options, "prevalence")
    asked = _take(options, "metrics", "per_class", "across_runs")
    table = _evaluate(source, options).compare(**asked)
    from batcheval.report import comparison

    for note in comparison.notes(table):
        notice(note)
    printing.show(
        table if output or format not in (None, "table") else comparison.compact(table),
        format,
        output,
    )


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval check history.duckdb --require 'recall_low >= 0.8'",
)
@flags.sources
@click.option(
    "--require", multiple=True, metavar="SQL", help="What must hold on every row of the table."
)
@click.option(
    "--table",
    type=click.Choice(GATED),
    default="summary",
    metavar="NAME",
    help=f"One of {', '.join(GATED)}.",
)
@click.option("--only", metavar="SQL", help="Check only these rows of the table.")
@click.option("--max-age", metavar="AGE", help="Fail a model whose last run is older, such as 2d.")
@flags.metric
@flags.reshaping
@flags.output
@config
@flags.log_options()
def check(source: tuple[str, ...], **given: Any) -> None:
    """Test gates, and exit with 1 if one fails.

    With no --require and no --max-age, tests the [[gate]] entries of the config file.
    """
    options = flags.given(given)
    format, output = _destination(source, options)
    gates = _gates(options)
    applying.leave_out_unused_confidence(options, gates)
    if not any(gate.table == "comparison" for gate in gates):
        applying.leave_out(options, ["baseline"], "without a gate on the comparison table")
    printing.show_gates(_evaluate(source, options).check(*gates), format, output)


def _gates(options: dict[str, Any]) -> list[batcheval.Gate]:
    """Takes their flags out of `options`. Typed rules replace the [[gate]] entries."""
    rules = [{"require": rule} for rule in options.pop("require", ())]
    rules += [_take(options, "max_age")] if "max_age" in options else []
    is_typed = applying.is_typed("require") or applying.is_typed("max_age")
    entries = [] if is_typed else configured_gates()
    if entries and not rules:
        where = "to the gates of the config file, only to --require and --max-age"
        applying.leave_out(options, ["table", "only", "metrics"], where)
        return entries
    if options["table"] != "comparison":
        applying.drop_configured(options, "metrics")
    fields = _take(options, "table", "only", "metrics")
    return [batcheval.Gate(**rule, **fields) for rule in rules or [{}]] + entries


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval report history.duckdb --baseline champion -o report.html",
)
@flags.sources
@click.option("-o", "--output", metavar="FILE", help="Where to write it; otherwise to stdout.")
@click.option(
    "--format",
    type=click.Choice(["html", "markdown"]),
    help="A page, or a summary for a pull request.",
)
@flags.reshaping
@config
@flags.log_options()
def report(source: tuple[str, ...], **given: Any) -> None:
    """Write one page that works offline, with any configured gates."""
    options = flags.given(given)
    format, output = _destination(source, options, is_report=True)
    applying.keep_one(options, "prevalence", "confidence")
    gates = configured_gates()
    text = _evaluate(source, options).report(output, gates=gates, format=format)
    if not output:
        click.echo(text.encode(), nl=False)
