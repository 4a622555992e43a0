"""Decide what new logs do to the runs that a history already has."""

from collections.abc import Iterable

import polars as pl

from batcheval.counting.raw import RawCounts
from batcheval.errors import option, printable, quote
from batcheval.history.ledger import Ledger
from batcheval.logs.log import LOG

RUN = ["model", "run"]
HELD = ["log", *RUN]
HOLDINGS = pl.Schema(
    {"log": pl.UInt32, "model": pl.String, "run": pl.String}
    | dict.fromkeys(("first_time", "last_time"), pl.Datetime("us"))
    | {"replaced": pl.Boolean}
)


def matching(rows: pl.DataFrame, others: pl.DataFrame, on: list[str] | str = RUN) -> pl.DataFrame:
    return rows.join(others, on=on, how="semi", nulls_equal=True, maintain_order="left")


def besides(rows: pl.DataFrame, others: pl.DataFrame, on: list[str] | str = RUN) -> pl.DataFrame:
    return rows.join(others, on=on, how="anti", nulls_equal=True, maintain_order="left")


def of_logs(rows: pl.DataFrame, numbers: Iterable[int]) -> pl.DataFrame:
    return rows.filter(pl.col("log").is_in(list(numbers)))


def holdings_of(raw: RawCounts) -> pl.DataFrame:
    """The models and runs that each counted log holds, and when."""
    held = raw.all_cells().select(LOG, *RUN).unique()
    if raw.spans:
        spans = (
            pl.concat(raw.spans).group_by(LOG, *RUN).agg(pl.min("first_time"), pl.max("last_time"))
        )
        held = held.join(spans, on=[LOG, *RUN], how="left", nulls_equal=True)
    held = held.rename({LOG: "log"}).with_columns(pl.col(RUN).cast(pl.String), replaced=False)
    return pl.concat([pl.DataFrame(schema=HOLDINGS), held], how="diagonal").sort(HELD)


def gone(holdings: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Those whose log is no longer there."""
    return of_logs(
        holdings, (number for number in holdings["log"].unique() if not ledger.find(number))
    )


def apply_rules(
    old: pl.DataFrame,
    new: pl.DataFrame,
    forgotten: pl.DataFrame,
    ledger: Ledger,
    on_overlap: str | None,
) -> pl.DataFrame:
    """The holdings after the new logs have joined them."""
    # A log that has grown keeps what its beginning had: its place, and its corrections.
    heirs = of_logs(old, ledger.superseded).with_columns(pl.col("log").replace(ledger.superseded))
    corrected = heirs.filter("replaced")
    new = pl.concat(
        [besides(new, corrected, HELD), matching(new, corrected, HELD).with_columns(replaced=True)]
    )
    old = old.filter(~pl.col("log").is_in(list(ledger.superseded)))

    fresh = besides(new.filter(~pl.col("log").is_in(heirs["log"].to_list())), forgotten)
    earlier = matching(old.filter(~pl.col("replaced")), fresh)
    ends = matching(earlier, gone(earlier, ledger)).group_by(RUN).agg(end=pl.max("last_time"))
    clashes = fresh.join(ends, on=RUN, nulls_equal=True, maintain_order="left")
    clashes = clashes.filter(~(pl.col("first_time") > pl.col("end")).fill_null(False))
    if clashes.height and on_overlap is None:
        number, model, run = clashes.select(HELD).row(0)
        lost = ledger.entries[gone(matching(earlier, clashes.head(1)), ledger)["log"][0]]
        raise ledger.new[number].error(
            f"has rows for model {quote(model)} in run {quote(run)}, which the history has from"
            f" {printable(lost.name)}, since changed or gone. Nothing was written. Set"
            f" {option('on_overlap')} to add (a late shard) or replace (a correction of the whole"
            " run)."
        )
    if on_overlap == "replace":
        # The run becomes what this call's sources hold of it.
        given_up = matching(old, clashes).filter(~pl.col("log").is_in(list(ledger.seen)))
        old = pl.concat([besides(old, given_up, HELD), given_up.with_columns(replaced=True)])
        # A log that is gone and counts for nothing is news again if it returns.
        void = set(gone(besides(given_up, old.filter(~pl.col("replaced")), "log"), ledger)["log"])
        ledger.drop(void)
        old = old.filter(~pl.col("log").is_in(list(void)))
    return pl.concat([old, new])
