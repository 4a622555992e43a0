"""The names of our own columns. A frame may also hold slices, under any names that users give."""

from typing import Any

import polars as pl

RUN = ["model", "run"]
LABELS = ("y_true", "y_pred")
# How much a row counts. Without a column `n`, it counts once.
AMOUNTS = ("n", "weight", "weight_squared")


def private(name: str) -> str:
    """A name that no column of a user's can collide with."""
    return f"\x01{name}"


# In a reader's batch: how many equal rows a cell stands for, and the mark of a repeated column.
ROWS = private("rows")
TWIN = private("twin")
# The number of the log that a row is from.
LOG = private("log")
# An id as one or two integers, and as one that is the same in every release.
ID = private("id")
ID_REST = private("id rest")
WITNESS = private("witness")
TIME = private("time")
# Whether a row meets `where`, and the start of the names of the columns that have yet to tell.
KEPT = private("kept")
WHERE = private("where:")
# The starts of the names of a baseline's answer, of whether it has a row at all, and of scores.
BASELINE = private("baseline:")
SHARED = private("shared:")
SCORE = private("score:")
# The rows that a separate truth lists, as against those that took its default.
LISTED = private("listed")
# The number of a model, run and slice, and the weight of its labelled rows.
GROUP = private("group")
TOTAL = private("total")

# The columns of counts that add.
MEASURES = (*AMOUNTS, "unpredicted", LISTED)


def named(*names: str) -> Any:
    """These columns. `pl.col` would read a user's `*` or `^x$` as a pattern."""
    return pl.selectors.by_name(names).as_expr()
