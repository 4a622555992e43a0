"""scikit-learn's classification_report, from the summary and classes tables."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from batcheval.report.cells import cell, number

_METRICS = ("precision", "recall", "f1")


def classification_report(
    summary: pl.DataFrame, classes: pl.DataFrame, keys: Sequence[str], has_labels: bool, digits: int
) -> str:
    by_group = classes.rows_by_key(list(keys), named=True)
    reports = []
    for group in summary.iter_rows(named=True):
        title = ", ".join(f"{cell(key)} = {cell(group[key])}" for key in keys)
        own = by_group[tuple(group[key] for key in keys)]
        reports.append(f"{title}\n\n{_one(group, own, has_labels, digits)}")
    return "\n".join(reports)


def _one(
    group: dict[str, Any], classes: list[dict[str, Any]], has_labels: bool, digits: int
) -> str:
    width = max([len("weighted avg"), digits, *(len(cell(row["class"])) for row in classes)])

    def line(name: str, *texts: str) -> str:
        return f"{name:>{width}} " + "".join(f" {text:>9}" for text in texts) + "\n"

    def values(name: str, row: dict[str, Any], prefix: str, support: float) -> str:
        metrics = (number(row[prefix + metric], digits=digits) for metric in _METRICS)
        return line(name, *metrics, number(support, digits=digits).replace(",", ""))

    total = sum(row["support"] for row in classes)
    text = line("", "precision", "recall", "f1-score", "support") + "\n"
    text += "".join(values(cell(row["class"]), row, "", row["support"]) for row in classes) + "\n"
    # The micro averages all equal accuracy, unless some rows or classes are not in them.
    if "accuracy" in group and not group["unanswered"] and not has_labels:
        text += line(
            "accuracy",
            "",
            "",
            number(group["accuracy"], digits=digits),
            number(total, digits=digits).replace(",", ""),
        )
    else:
        text += values("micro avg", group, "micro_", total)
    return (
        text
        + values("macro avg", group, "macro_", total)
        + values("weighted avg", group, "weighted_", total)
    )
