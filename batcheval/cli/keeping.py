"""The commands that keep a history: ingest, sql and forget."""

from typing import Any, Literal

import click

import batcheval
from batcheval.cli import applying, flags, printing
from batcheval.cli.config import config, configured_gates
from batcheval.errors import listing, plural


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval ingest logs/ --history history.duckdb --by country",
)
@flags.sources
@click.option("--history", required=True, metavar="FILE", help="The history to add to, or to make.")
@click.option(
    "--on-overlap",
    type=click.Choice(["add", "replace"]),
    help="Whether a log that overlaps a run is a late shard or a correction.",
)
@click.option("--restore", is_flag=True, help="Bring back forgotten runs that these logs hold.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@config
@flags.log_options(besides=["since", "until"])
def ingest(
    source: tuple[str, ...],
    history: str,
    on_overlap: Literal["add", "replace"] | None,
    restore: bool,
    dry_run: bool,
    **given: Any,
) -> None:
    """Add what is new in the logs to a history, then test any configured gates."""
    options = flags.given(given)
    gates = configured_gates()
    applying.leave_out_unused_confidence(options, gates)
    kept, confidence = batcheval.History(history), options.pop("confidence", None)
    # A first ingest is a backfill, whose old runs are nothing to raise an alarm about.
    is_first = not kept.path.exists()
    done = kept.ingest(source, on_overlap=on_overlap, restore=restore, dry_run=dry_run, **options)
    click.echo(done)
    # There is no history until some log has rows.
    if gates and not dry_run and kept.path.exists():
        after, by = None if is_first else done, options.get("by", ())
        printing.show_gates(kept.check(*gates, after=after, by=by, confidence=confidence))


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval sql history.duckdb 'SELECT model, run, mcc FROM latest'",
)
@click.argument("file")
@click.argument("query", required=False)
@flags.output
@flags.log_options(["threads"])
def sql(file: str, query: str | None, **given: Any) -> None:
    """Run a read-only query on a history. With no query, list its views."""
    options = flags.given(given)
    format, output = printing.destination(options, [file])
    history = batcheval.History(file)
    printing.show(
        history.views() if query is None else history.sql(query, **options), format, output
    )


@click.command(
    cls=flags.Command,
    epilog="\b\nExample: batcheval forget history.duckdb --model old --run 2027-01-02",
)
@click.argument("file")
@click.option(
    "--model", multiple=True, metavar="NAME", help="A model to forget; all, if only runs are named."
)
@click.option(
    "--run", multiple=True, metavar="NAME", help="A run to forget; all, if only models are named."
)
def forget(file: str, model: tuple[str, ...], run: tuple[str, ...]) -> None:
    """Remove runs from a history, until ingest --restore."""
    gone = batcheval.History(file).forget(model=model, run=run)
    click.echo(
        f"Forgot {plural(gone['run'].n_unique(), 'run')} of"
        f" {listing(gone['model'].unique(maintain_order=True), 5)}."
    )
