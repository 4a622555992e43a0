import numpy as np
import polars as pl
import pytest

import batcheval as be
from tests.support import from_cells, only, predict


def told(evaluation):
    return dict(evaluation.findings().select("kind", "message").rows())


def test_a_healthy_model_has_no_findings():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 60_000)
    log = {"run": np.arange(60_000) % 5, "city": rng.integers(0, 40, 60_000), "y_true": truth}
    assert told(be.evaluate(log | {"y_pred": predict(rng, truth, 0.9, 3)}, by="city")) == {}


def test_the_most_serious_come_first():
    kinds = list(told(from_cells({(0, 0): 90, (1, 0): 10})))
    assert kinds == [
        "constant_prediction",
        "never_predicted",
        "no_better_than_majority",
        "low_support",
    ]


@pytest.mark.parametrize(
    ("cells", "kind", "words"),
    [
        ({(1, 1): 40, (0, 1): 10, (1, 0): 160, (0, 0): 900}, "false_negatives", "160 against 10"),
        (
            {(1, 1): 40, (0, 1): 160, (1, 0): 10, (0, 0): 900},
            "false_positives",
            "precision is 0.200",
        ),
        ({(0, 0): 99, (1, 1): 99, (2, 2): 40, (2, 1): 50, (2, 0): 5}, "false_negatives", "as '1'"),
        ({(0, 0): 50, (1, 1): 50, (1, 2): 3}, "unknown_class", "'2' for 3 of 103 rows"),
        ({(1, 1): 50}, "one_true_class", "Every labelled row (50)"),
        ({(0, 0): 50, (1, 1): 50, (None, 1): 25}, "unlabelled", "25 of 125 rows (20.0%)"),
        ({(0, 0): 50, (1, 1): 49, (1, None): 1}, "unanswered", "1 of 100"),
    ],
)
def test_each_finding_gives_its_numbers(cells, kind, words):
    assert words in told(from_cells(cells))[kind]


def with_key(name, **parts):
    rows = [(key, *cell, n) for key, cells in parts.items() for cell, n in cells.items()]
    return pl.DataFrame(rows, [name, "y_true", "y_pred", "n"], orient="row")


USUAL = {(0, 0): 4750, (0, 1): 250, (1, 1): 3500, (1, 0): 1500}
WORSE = USUAL | {(0, 0): 4000, (0, 1): 1000}
OTHER_MIX = {(0, 0): 950, (0, 1): 50, (1, 1): 6300, (1, 0): 2700}


def test_a_slice_is_weak_by_its_errors_and_not_by_its_class_mix():
    log = with_key("city", a=USUAL, b=USUAL, c=WORSE, d=OTHER_MIX)
    row = only(be.evaluate(log, count="n", by="city").findings(), kind="weak_slice")
    assert row["city"] == "c"
    assert "0.800 on 5,000 rows" in row["message"]


def test_with_weights_a_weak_slice_is_told_in_real_rows_and_the_runs_own_recall():
    log = with_key("city", a=USUAL, b=USUAL, c=WORSE).with_columns(w=pl.int_range(12) % 5 + 0.5)
    evaluation = be.evaluate(log, count="n", weight="w", by="city")
    recall = evaluation.pool("city").classes()["recall"][0]
    found = evaluation.findings().filter(kind="weak_slice", city="c")["message"].item()
    assert f"on 5,000 rows, against {recall:.3f}" in found


def test_a_fall_is_split_into_class_mix_and_the_rest():
    mixed = told(be.evaluate(with_key("run", r1=USUAL, r2=OTHER_MIX), count="n"))["fall"]
    assert (
        "from 0.825 to 0.725 since run r1: the new class mix explains -0.100, and +0.000" in mixed
    )
    worse = told(be.evaluate(with_key("run", r1=USUAL, r2=WORSE), count="n"))["fall"]
    assert "class mix explains +0.000, and -0.063" in worse
