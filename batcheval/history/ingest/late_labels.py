"""Tell which runs a separate truth has new labels for."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import duckdb
import polars as pl

from batcheval.counting.job import Job
from batcheval.counting.raw import check_limits
from batcheval.logs.log import Log
from batcheval.logs.scan import scan
from batcheval.logs.shaping import Rows
from batcheval.logs.values.predicate import OFFLINE, registered

CHECKSUMS = pl.Schema({"run": pl.String, "checksum": pl.String})
# MD5, because the engines' own hashes may change with any release.
_SUMS = """
    SELECT run, sum((md5_number(line) >> 64)::UBIGINT) AS checksum, count(y_true) AS labels
    FROM lines GROUP BY run
"""


def state_of(truth: Sequence[Log]) -> str | None:
    """Equal only if the truth's files are untouched. None where that cannot be known."""
    if any(log.data is not None for log in truth):
        return None
    files = [(log.size, log.stamp, log.path.rpartition("/")[2], log.keys) for log in truth]
    return hashlib.sha256(repr(files).encode()).hexdigest()


def checksums(job: Job) -> pl.DataFrame:
    """One for each run of the truth, and how many `labels` it has. A truth with no runs has one.

    The order of the rows counts only where it decides an example's label.
    """
    assert job.truth_spec
    spec, options = replace(job.truth_spec, ids_as_written=True), job.spec.options
    is_ordered = options.align == "rows" or options.duplicates in ("first", "last")
    before = pl.DataFrame(schema={"run": pl.String, "rows": pl.Int64})
    sums = []
    with duckdb.connect(config=OFFLINE | {"threads": options.cores}) as engine:
        for lines in scan(job.truth, spec, _as_lines):
            check_limits(lines.select("y_true"), options)
            if is_ordered:
                lines, before = _numbered(lines, before)
            with registered(engine, "lines", lines):
                sums.append(pl.DataFrame(engine.sql(_SUMS)))
    return pl.concat(sums).group_by("run").sum().cast(CHECKSUMS)


def _as_lines(rows: Rows) -> pl.DataFrame:
    frame = rows.frame if rows.apart is None else rows.apart.frame()
    values = [frame[name].cast(pl.String).fill_null("") for name in sorted(frame.columns)]
    return frame.select(
        pl.col("run").cast(pl.String), "y_true", line=pl.concat_str(values, separator="\0")
    )


def _numbered(lines: pl.DataFrame, before: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The lines with their place in their run, and how many each run has had so far."""
    lines = lines.join(before, on="run", how="left", nulls_equal=True, maintain_order="left")
    place = pl.col("rows").fill_null(0) + pl.int_range(1, pl.len() + 1).over("run")
    lines = lines.with_columns(line=pl.format("{} {}", place, "line"), rows=place)
    return lines, pl.concat([before, lines.select("run", "rows")]).group_by("run").max()
