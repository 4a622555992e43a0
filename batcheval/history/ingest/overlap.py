"""Decide what new logs do to the runs that a history already has."""

from collections.abc import Collection, Iterable

import polars as pl

from batcheval.columns import LOG, RUN
from batcheval.errors import InputError, option, printable, quote
from batcheval.history.ingest.growth import Growth
from batcheval.history.ingest.ledger import Ledger

HELD = ["log", *RUN]
HOLDINGS = pl.Schema(
    {"log": pl.UInt32, "model": pl.String, "run": pl.String}
    | dict.fromkeys(("first_time", "last_time"), pl.Datetime("us"))
    | {"replaced": pl.Boolean}
)


def matching(rows: pl.DataFrame, others: pl.DataFrame, on: list[str] | str = RUN) -> pl.DataFrame:
    others = _typed_as(rows, others.select(on))
    return rows.join(others, on=on, how="semi", nulls_equal=True, maintain_order="left")


def besides(rows: pl.DataFrame, others: pl.DataFrame, on: list[str] | str = RUN) -> pl.DataFrame:
    others = _typed_as(rows, others.select(on))
    return rows.join(others, on=on, how="anti", nulls_equal=True, maintain_order="left")


def _typed_as(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """New counts keep their Enums, which take a tenth of the room of text."""
    for name in keys.columns:
        if isinstance(kind := rows.schema[name], pl.Enum):
            is_known = pl.col(name).is_in(kind.categories.implode()).fill_null(True)
            keys = keys.filter(is_known).cast({name: kind})
    return keys


def runs_in(*frames: pl.DataFrame) -> pl.DataFrame:
    """Each pair of model and run once."""
    return pl.concat(frame.select(RUN) for frame in frames).unique()


def of_logs(rows: pl.DataFrame, numbers: Iterable[int]) -> pl.DataFrame:
    return rows.filter(pl.col("log").is_in(list(numbers)))


def counting(holdings: pl.DataFrame) -> pl.DataFrame:
    return holdings.filter(~pl.col("replaced"))


def flagged(holdings: pl.DataFrame, chosen: pl.DataFrame, replaced: bool) -> pl.DataFrame:
    changed = matching(holdings, chosen, HELD).with_columns(replaced=replaced)
    return pl.concat([besides(holdings, chosen, HELD), changed])


def as_holdings(collected: pl.DataFrame) -> pl.DataFrame:
    """The models and runs that each log holds, and when, as the history keeps them."""
    held = collected.drop("n").rename({LOG: "log"})
    held = held.with_columns(pl.col(RUN).cast(pl.String), replaced=False)
    return pl.concat([pl.DataFrame(schema=HOLDINGS), held], how="diagonal").sort(HELD)


def gone(holdings: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Those whose log is no longer there."""
    return of_logs(
        holdings, (number for number in holdings["log"].unique() if not ledger.find(number))
    )


def refuse_overlaps(old: pl.DataFrame, new: pl.DataFrame, ledger: Ledger) -> None:
    """New rows for a run whose logs are gone could be a late shard or a correction."""
    earlier = matching(counting(old), new)
    ends = matching(earlier, gone(earlier, ledger)).group_by(RUN).agg(end=pl.max("last_time"))
    clashes = new.join(ends, on=RUN, nulls_equal=True, maintain_order="left")
    clashes = clashes.filter(~(pl.col("first_time") > pl.col("end")).fill_null(False))
    if clashes.height:
        lost = ledger.entries[gone(matching(earlier, clashes.head(1)), ledger)["log"][0]]
        raise _overlap(
            clashes,
            ledger,
            f"which the history has from {printable(lost.name)}, since changed or gone. Nothing was"
            f" written. Set {option('on_overlap')} to add (a late shard) or replace (a correction"
            " of the whole run).",
        )


def refuse_more_of_replaced(
    old: pl.DataFrame, tails: pl.DataFrame, growth: Growth, ledger: Ledger
) -> None:
    """A log counts for a run whole or not at all."""
    as_grown = tails.with_columns(tail="log", log=growth.rejoined_log)
    if (clashes := matching(as_grown, old.filter("replaced"), HELD)).height:
        raise _overlap(
            clashes.with_columns(log="tail"),
            ledger,
            "appended after a correction replaced its earlier ones. Nothing was written. Pass the"
            f" logs that make up the run, with {option('on_overlap')} set to replace.",
        )


def _overlap(clashes: pl.DataFrame, ledger: Ledger, rest: str) -> InputError:
    number, model, run = clashes.select(HELD).row(0)
    return ledger.new[number].error(
        f"has rows for model {quote(model)} in run {quote(run)}, {rest}"
    )


def replaced_by(
    holdings: pl.DataFrame, logs: Collection[int], runs: pl.DataFrame, ledger: Ledger
) -> pl.DataFrame:
    """The holdings once these runs are what these logs hold of them."""
    concerned = matching(holdings, runs)
    wanted = of_logs(concerned, logs)
    given_up = counting(besides(concerned, wanted, HELD))
    holdings = flagged(flagged(holdings, given_up, True), wanted, False)
    # A log that is gone and counts for nothing is news again if it returns.
    void = gone(besides(given_up, counting(holdings), "log"), ledger)
    ledger.drop(set(void["log"]))
    return besides(holdings, void, "log")


def rejoined(holdings: pl.DataFrame, growth: Growth) -> pl.DataFrame:
    """With each tail under the number of its beginning."""
    return (
        holdings.with_columns(growth.rejoined_log)
        .group_by(HELD, maintain_order=True)
        .agg(pl.min("first_time"), pl.max("last_time"), pl.col("replaced").any())
    )
