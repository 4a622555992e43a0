"""The comparison table for people."""

from collections.abc import Iterator

import polars as pl

from batcheval.errors import option, plural
from batcheval.report.cells import span


def notes(table: pl.DataFrame) -> Iterator[str]:
    if "paired" not in table.columns:
        return
    if unpaired := table.filter(~pl.col("paired"), pl.col("delta").is_not_null())[
        "model"
    ].n_unique():
        yield (
            f"{plural(unpaired, 'model')} compared unpaired, which finds only larger differences."
            f" Pairing needs an {option('id')} shared with the baseline and, in a history, that"
            f" {option('baseline')} given to ingest."
        )
    if table.height and not table["delta"].count():
        yield "Nothing could be compared: the metrics are undefined, or no row has a true label."
    keys = table.columns[: table.columns.index("metric")]
    if left_out := table.unique([key for key in keys if key != "class"])["left_out"].sum():
        rows = plural(int(left_out), "row")
        yield f"Left out {rows} that a model and the baseline do not share; see left_out."


def compact(table: pl.DataFrame) -> pl.DataFrame:
    """The verdict's own columns, few enough for a terminal."""
    keys = table.columns[: table.columns.index("metric") + 1]
    if "paired" not in table.columns:
        return table.drop("baseline_value", "p_value")
    ends = table.select("delta_low", "delta_high").rows()
    margins = pl.Series(
        "interval", [span(low, high, "delta") or None for low, high in ends], pl.String
    )
    left_out = ["left_out"] if table["left_out"].sum() else []
    return pl.DataFrame(
        [
            *(table[name] for name in (*keys, "value", "delta")),
            margins,
            *(table[name] for name in ("p_adjusted", "verdict", *left_out)),
        ]
    )
