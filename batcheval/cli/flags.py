"""Flags made from the declared options, and those that several commands share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from batcheval import options
from batcheval.cli import process
from batcheval.cli.config import configured_metrics
from batcheval.errors import flag


def together[F: Callable[..., Any]](*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would keep the last of two values, and say nothing of the other."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for item in given:
            is_single = isinstance(item, click.Option) and not (item.multiple or item.is_flag)
            if is_single and given.count(item) > 1:
                raise click.UsageError(f"{item.opts[-1]} takes one value. Give it once.", ctx)
        return super().parse_args(ctx, args)


class LogOption(click.Option):
    """Its value goes on as it is, to be parsed as the keyword of the same name would be."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        return value


def log_options[F: Callable[..., Any]](
    only: Iterable[str] = options.FLAGGED, besides: Iterable[str] = ()
) -> Callable[[F], F]:
    return together(
        *(
            click.option(
                flag(name),
                name,
                cls=LogOption,
                metavar=options.DECLARED[name]["metavar"],
                help=options.DECLARED[name]["help"],
                multiple=options.DECLARED[name]["kind"] in options.REPEATABLE and name != "cluster",
            )
            for name in only
            if name not in besides
        )
    )


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The options that were set. The engine starts here, with its number of threads."""
    chosen = {
        name: value
        for name, value in flags.items()
        if value is not False and value not in (None, ())
    }
    process.start_engine(options.parse_keywords({"threads": chosen.get("threads")}).get("threads"))
    return chosen | configured_metrics()


sources = click.argument("source", nargs=-1, required=True)
metric = click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="A metric to show, such as f2 or macro_recall.",
)
across_runs = click.option(
    "--across-runs", is_flag=True, help="Take the run as the unit, for folds, seeds or days."
)
reshaping = together(
    click.option(
        "--pool", multiple=True, metavar="KEY", help="Add up counts over model, run or a slice."
    ),
    click.option(
        "--prevalence",
        multiple=True,
        metavar="CLASS=SHARE",
        help="Score as if the class had this share.",
    ),
)
output = together(
    click.option(
        "--format",
        type=click.Choice(["table", "csv", "json", "markdown"]),
        help="How to print the table.",
    ),
    click.option(
        "-o", "--output", metavar="FILE", help="Write to a .csv, .json, .md or .parquet file."
    ),
)
