"""An option acts, or is refused."""

import polars as pl
import pytest

import batcheval as be
from tests.support import refused, write

LOG = pl.DataFrame({"run": "r", "id": [1, 2], "y_true": [1, 0], "y_pred": [1, 1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_format": "%Y"}, "`time_format=` needs `time=`"),
        ({"sheet": "one"}, "`sheet=` applies only to workbook files"),
        ({"encoding": "cp1251"}, "`encoding=` applies only to text files"),
        ({"columns": "a,b"}, "`columns=` applies only to text and workbook files"),
        ({"align": "rows", "id": "id"}, "need no `id=`"),
        ({"align": "rows", "duplicates": "last"}, "need no `duplicates=`"),
        ({"set": {"modle": "a"}}, "Nothing uses the column 'modle'"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, message):
    log = write("log.parquet", LOG)
    for entry in (be.evaluate, be.History("history.duckdb").ingest):
        with refused(message):
            entry(log, **options)


def test_a_history_takes_its_own_truth_and_no_option_for_logs():
    history, log = be.History("history.duckdb"), write("log.csv", LOG.drop("y_true"))
    history.ingest(log, truth=write("truth.csv", LOG.drop("y_pred")))
    assert be.evaluate(history, truth="./truth.csv").summary()["n"].item() == 2
    for name, value in [
        *(("truth", write("other.csv", LOG)), ("truth", LOG), ("set", "model=a")),
        *(("encoding", "cp1251"), ("cluster", "tcp://127.0.0.1:1")),
    ]:
        with refused(f"`{name}=`"):
            be.evaluate(history, **{name: value})
    with refused("`confidence=` changes no count"):
        history.ingest(log, confidence=0.9)
