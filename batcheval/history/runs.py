"""The table of runs: their order, their sources, and each model's latest."""

import polars as pl

from batcheval.analysis.current_runs import future_starts
from batcheval.history.store.file import Store
from batcheval.labels.order import natural
from batcheval.logs.values.times import date_of

_LAST = "\U0010ffff"
_QUERY = """
    WITH sources AS (
        SELECT model, run, list(name ORDER BY name, log) AS sources
        FROM _store.holdings JOIN _store.logs USING (log)
        WHERE NOT replaced GROUP BY ALL
    )
    SELECT summary.model, summary.run, place, n, n + unlabelled AS rows,
        sources, arrival, ingested_at, stale
    FROM _store.summary
    JOIN _store.states
        ON (states.model, states.run) IS NOT DISTINCT FROM (summary.model, summary.run)
    JOIN sources ON (sources.model, sources.run) IS NOT DISTINCT FROM (summary.model, summary.run)
"""


def sort_key(column: pl.Series) -> pl.Series:
    names = column.cast(pl.String)
    keys = {name: natural(name) for name in names.unique().drop_nulls()}
    return names.replace_strict(keys, default=_LAST, return_dtype=pl.String)


def placed(table: pl.DataFrame) -> pl.DataFrame:
    """Adds what the views sort by: a text for the model and run, and the order within them."""
    groups = table.select("model", "run").unique()
    groups = groups.with_columns(
        place=(sort_key(groups["model"]) + "\x01" + sort_key(groups["run"])).cast(pl.Categorical)
    )
    return table.join(
        groups, on=["model", "run"], nulls_equal=True, maintain_order="left"
    ).with_columns(line=pl.int_range(pl.len(), dtype=pl.UInt32))


def ordered_runs(store: Store, zone: str) -> pl.DataFrame:
    """By date where the name is one; other runs come first, in the order of their arrival."""
    rows = store.frame(_QUERY)
    names = rows.group_by("run").agg(pl.min("arrival"))
    names = names.with_columns(
        time=pl.Series(map(date_of, names["run"]), dtype=pl.Datetime("us")),
        key=sort_key(names["run"]),
    )
    names = names.sort(
        pl.col("run").is_not_null(),
        "time",
        pl.when(pl.col("time").is_null()).then("arrival"),
        "key",
    )
    names = names.select("run", "time", position=pl.int_range(1, pl.len() + 1))
    rows = rows.join(names, on="run", nulls_equal=True).sort("position", "place")
    has_labels, position = pl.col("n") > 0, pl.col("position")

    def previous(name: str) -> pl.Expr:
        return (
            pl.when(has_labels & pl.col("run").is_not_null())
            .then(name)
            .shift()
            .forward_fill()
            .over("model")
        )

    is_due = (pl.col("time") <= future_starts(zone)).fill_null(True)
    tests = (has_labels & is_due, is_due, has_labels, pl.lit(True))
    latest = pl.coalesce(pl.when(test).then(position).max() for test in tests).over("model")
    return rows.with_columns(
        previous_run=previous("run"), previous_place=previous("place"), is_latest=position == latest
    ).drop("arrival")
