"""Tell which runs a separate truth has new labels for."""

import hashlib
from collections.abc import Sequence

import polars as pl

from batcheval.counting.job import Job
from batcheval.logs.log import Log
from batcheval.logs.rows import Rows
from batcheval.logs.scan import scan

CHECKSUMS = pl.Schema({"run": pl.String, "checksum": pl.String})


def state_of(truth: Sequence[Log]) -> str | None:
    """Equal only if the truth's files are untouched. None where that cannot be known."""
    if any(log.data is not None for log in truth):
        return None
    return hashlib.sha256(repr(sorted((log.size, log.stamp) for log in truth)).encode()).hexdigest()


def checksums(job: Job) -> pl.DataFrame:
    """One for each run of the truth, whatever the order of its rows.

    A truth with no runs has one.
    """
    assert job.truth_plan

    def of_piece(rows: Rows) -> pl.DataFrame:
        text = rows.frame.cast(pl.String)
        hashes = text.hash_rows().cast(pl.Int128)
        return text.select("run", checksum=hashes).group_by("run").sum()

    sums = pl.concat(scan(job.truth, job.truth_plan, of_piece)).group_by("run").sum()
    return sums.cast(CHECKSUMS)
