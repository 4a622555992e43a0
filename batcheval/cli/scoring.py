"""The commands that evaluate a source: score, compare, check and report."""

from typing import TYPE_CHECKING, Any

import click

import batcheval
from batcheval.cli import flags, printing
from batcheval.cli.config import config, configured_gates
from batcheval.errors import InputError, notice, option
from batcheval.options import GATED_TABLES

if TYPE_CHECKING:
    from batcheval.api.evaluation import Evaluation

# What each table takes, besides the options of every command.
_TABLES = {
    "summary": ("metrics", "intervals", "across_runs"),
    "classes": ("metrics", "intervals"),
    "counts": (),
    "baselines": ("metrics",),
    "findings": (),
    "auc": ("metrics", "intervals"),
    "thresholds": ("metrics", "points", "maximize", "subject_to", "fp_cost", "fn_cost"),
    "calibration": ("bins",),
}


def _evaluate(source: tuple[str, ...], output: str | None, given: dict[str, Any]) -> "Evaluation":
    printing.refuse_overwriting(output, source)
    pool, prevalence = given.pop("pool"), given.pop("prevalence")
    options = flags.given(given)
    evaluation = batcheval.evaluate(source, **options).pool(pool)
    return evaluation.reweight(prevalence) if prevalence else evaluation


@click.command(epilog="\b\nExample: batcheval score 'logs/*.parquet' --by country --positive fraud")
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
@flags.log_options(besides=["baseline"])
def score(
    source: tuple[str, ...], table: str | None, format: str | None, output: str | None, **given: Any
) -> None:
    """Rank the models in logs or a history, beside the dummies."""
    asked = {name: given.pop(name) for name in dict.fromkeys(sum(_TABLES.values(), ()))}
    asked = {
        name: value
        for name, value in asked.items()
        if value is not False and value not in (None, ())
    }
    is_for_people = not output and format in (None, "table")
    if table is None and (not is_for_people or asked.keys() - {"metrics", "intervals"}):
        table = next(
            (name for name, takes in _TABLES.items() if asked.keys() <= {*takes}), "summary"
        )
    for name in asked.keys() - {*_TABLES[table or "summary"]}:
        if (
            click.get_current_context().get_parameter_source(name)
            == click.core.ParameterSource.COMMANDLINE
        ):
            raise InputError(f"{option(name)} does not apply to the {table} table. Leave it out.")
        del asked[name]
    evaluation = _evaluate(source, output, given)
    if table is None:
        click.echo(
            evaluation.leaderboard(**asked, width=printing.width(), colour=printing.has_colour())
        )
    else:
        printing.show(getattr(evaluation, table)(**asked), format, output)


@click.command(epilog="\b\nExample: batcheval compare logs/ --baseline champion --metric mcc")
@flags.sources
@flags.log_options(["baseline"])
@flags.metric
@click.option("--per-class", is_flag=True, help="Compare on each class.")
@flags.across_runs
@flags.reshaping
@flags.output
@config
@flags.log_options(besides=["baseline"])
def compare(
    source: tuple[str, ...],
    metrics: tuple[str, ...],
    per_class: bool,
    across_runs: bool,
    format: str | None,
    output: str | None,
    **given: Any,
) -> None:
    """Test every model against a baseline, or against the dummies."""
    table = _evaluate(source, output, given).compare(
        metrics, per_class=per_class, across_runs=across_runs
    )
    from batcheval.report import comparison

    for note in comparison.notes(table):
        notice(note)
    printing.show(
        table if output or format not in (None, "table") else comparison.compact(table),
        format,
        output,
    )


@click.command(epilog="\b\nExample: batcheval check history.duckdb --require 'recall_low >= 0.8'")
@flags.sources
@click.option(
    "--require", multiple=True, metavar="SQL", help="What must hold on every row of the table."
)
@click.option(
    "--table",
    type=click.Choice(GATED_TABLES),
    default="summary",
    metavar="NAME",
    help=f"One of {', '.join(GATED_TABLES)}.",
)
@click.option("--only", metavar="SQL", help="Check only these rows of the table.")
@click.option("--max-age", metavar="AGE", help="Fail a model whose last run is older, such as 2d.")
@flags.metric
@flags.reshaping
@flags.output
@config
@flags.log_options()
def check(
    source: tuple[str, ...],
    require: tuple[str, ...],
    format: str | None,
    output: str | None,
    **given: Any,
) -> None:
    """Test gates, and exit with 1 if one fails.

    With no --require and no --max-age, tests the [[gate]] entries of the config file.
    """
    flags.given({"threads": given["threads"]})
    fields = {name: given.pop(name) for name in ("table", "only", "max_age", "metrics")}
    max_age = fields.pop("max_age")
    gates = [batcheval.Gate(rule, **fields) for rule in require]
    gates += [batcheval.Gate(max_age=max_age, **fields)] if max_age else []
    gates = gates or configured_gates() or [batcheval.Gate()]
    printing.show_gates(_evaluate(source, output, given).check(*gates), format, output)


@click.command(
    epilog="\b\nExample: batcheval report history.duckdb --baseline champion -o report.html"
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
def report(source: tuple[str, ...], output: str | None, format: str | None, **given: Any) -> None:
    """Write one page that works offline, with any configured gates."""
    format = format or ("markdown" if (output or "").endswith(".md") else "html")
    text = _evaluate(source, output, given).report(output, gates=configured_gates(), format=format)
    if not output:
        click.echo(text.encode(), nl=False)
