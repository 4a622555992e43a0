"""Logs to test with, and ways to compare tables."""

import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import batcheval as be
from batcheval.counting.reading import Reading

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "examples" / "digits.csv"
COMMAND = [sys.executable, "-m", "batcheval"]


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, pl.DataFrame):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        content.write_parquet(path)
    elif path.suffix == ".jsonl":
        content.write_ndjson(path)
    else:
        content.write_csv(path)
    return str(path)


def scored(y_true, y_pred, **options):
    return be.evaluate({"y_true": list(y_true), "y_pred": list(y_pred)}, **options)


def from_cells(cells, **options):
    """An evaluation of {(y_true, y_pred): n}."""
    rows = [(*cell, n) for cell, n in cells.items()]
    frame = pl.DataFrame(rows, ["y_true", "y_pred", "n"], orient="row")
    return be.evaluate(frame, count="n", **options)


def only(table, **values):
    """The one row of a table that has these values."""
    for name, value in values.items():
        table = table.filter(pl.col(name) == value)
    assert table.height == 1, table
    return table.row(0, named=True)


def cells(source, **options):
    """{(y_true, y_pred): n} over all groups."""
    counts = be.evaluate(source, **options).counts()
    totals = counts.group_by("y_true", "y_pred").agg(pl.sum("n"))
    return {(true, predicted): n for true, predicted, n in totals.rows()}


def refused(*parts):
    """An InputError whose message holds these texts, in this order."""
    return pytest.raises(be.InputError, match="(?s)" + ".*".join(map(re.escape, parts)))


def assert_same(first, second, **how):
    assert_frame_equal(first, second, **{"rel_tol": 1e-10, "abs_tol": 1e-12} | how)


def predict(rng, truth, accuracy, classes):
    return np.where(rng.random(len(truth)) < accuracy, truth, rng.choice(classes, len(truth)))


def random_log(
    seed=0, rows=200, models=("a", "b"), runs=("2027-01-01",), classes=("cat", "dog", "fox")
):
    """Every model answers the same examples. Later models are more accurate."""
    rng, parts = np.random.default_rng(seed), []
    for run in runs:
        truth = rng.choice(classes, rows)
        shared = {
            "run": run,
            "id": np.arange(rows),
            "country": rng.choice(["de", "fr", "us"], rows),
            "w": rng.uniform(0.1, 3, rows),
            "y_true": truth,
        }
        for place, model in enumerate(models):
            y_pred = predict(rng, truth, 0.5 + 0.4 * place / len(models), classes)
            score = (rng.random(rows) + (y_pred == classes[-1])) / 2
            parts.append(pl.DataFrame({"model": model, **shared, "y_pred": y_pred, "p": score}))
    return pl.concat(parts)


def before_the_next_read(monkeypatch, deed):
    """After the logs have been listed."""
    read = Reading.read

    def once(*arguments, **changes):
        monkeypatch.setattr(Reading, "read", read)
        deed()
        return read(*arguments, **changes)

    monkeypatch.setattr(Reading, "read", once)
