"""Tell which runs a separate truth has new labels for."""

import hashlib
from collections.abc import Sequence

import polars as pl

from batcheval.counting.collectors.late_labels import Checksums
from batcheval.counting.reading import Reading
from batcheval.logs.log import Log

CHECKSUMS = pl.Schema({"run": pl.String, "checksum": pl.String})


def state_of(truth: Sequence[Log]) -> str | None:
    """Equal only if the truth's files are untouched. None where that cannot be known."""
    if any(log.data is not None for log in truth):
        return None
    files = [(log.size, log.stamp, log.path.rpartition("/")[2], log.keys) for log in truth]
    return hashlib.sha256(repr(files).encode()).hexdigest()


def checksums(rows: Reading) -> pl.DataFrame:
    """One for each run of the truth, and how many `labels` it has. A truth with no runs has one.

    The order of the rows counts only where it decides an example's label.
    """
    collector, spec = rows.truth[Checksums], rows.job.spec
    found = collector.result()
    assert found is not None
    found = collector.reduce(found.with_columns(spec.key_names.of("run", found["run"])))
    checksum = "in_order" if spec.options.duplicates in ("first", "last") else "any_order"
    return found.select("run", "labels", checksum=checksum).cast(CHECKSUMS)
