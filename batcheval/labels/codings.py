"""Classes that the truth writes one way and a model another, such as -1/1 against 0/1."""

import polars as pl

from batcheval.errors import InputError, listing, option, quote
from batcheval.labels.classes import Labels
from batcheval.labels.spelling import as_whole
from batcheval.logs.values.label_sets import SCORED

# Usual ways to write no and yes, in that order.
_CODINGS = (
    *(("0", "1"), ("-1", "1"), ("1", "2"), ("false", "true"), ("f", "t"), ("no", "yes")),
    *(("n", "y"), ("negative", "positive"), ("neg", "pos"), ("-", "+"), ("label_0", "label_1")),
)
# In fewer rows, a class may well be absent from one column by chance.
_ENOUGH_ROWS = 20
_RUN = ["model", "run"]

Coding = tuple[str, str]


def check_stops(labels: Labels) -> None:
    """A language model may end its answer as it would a sentence."""
    classes = set(labels.classes.categories)
    for name in sorted(name for name in classes if name.endswith(".") and name[:-1] in classes):
        if name not in labels.covered and not {name, name[:-1]} <= labels.known:
            raise InputError(
                f"The labels {quote(name)} and {quote(name[:-1])} differ only in a full stop. If"
                f" they are one class, use {option('rename')} {quote(f'{name}={name[:-1]}')}; if"
                f" not, list all the classes in {option('labels')}."
            )


def check_codings(cells: pl.DataFrame, labels: Labels) -> None:
    """Each model's predictions, against the classes of the whole truth and of each run's."""
    if labels.multilabel or not 0 < len(labels.true) <= 4 or len(labels.classes.categories) <= 2:
        return
    given = cells.filter(~pl.col("y_pred").cast(pl.String).str.starts_with(SCORED))
    y_true, y_pred = labels.apply([given["y_true"], given["y_pred"]])
    given = given.select(
        pl.col("model", "run").cast(pl.String), y_true, y_pred, given["n"] * y_true.is_not_null()
    ).drop_nulls("y_pred")
    sets = pl.col("y_true", "y_pred").drop_nulls().unique().sort()
    models, runs = (given.group_by(keys).agg(sets, pl.sum("n")) for keys in ("model", _RUN))
    suspects = models.with_columns(y_true=pl.lit(sorted(labels.true), pl.List(labels.classes)))
    suspects = pl.concat([suspects, _changed_midway(runs)], how="diagonal")
    suspects = suspects.filter(pl.col("y_true").list.len() <= 2, pl.col("y_pred").list.len() <= 2)
    suspects = suspects.sort(pl.col("run").is_null(), "n", *_RUN, descending=True)
    for row in suspects.unique(["y_true", "y_pred"], keep="first", maintain_order=True).to_dicts():
        true, predicted = frozenset(row["y_true"]), frozenset(row["y_pred"])
        if _is_other_coding(true, predicted, row["n"], labels):
            whose = f" of {quote(row['model'])}" * (models.height > 1)
            when = f" in run {quote(row['run'])}" * (row["run"] is not None)
            raise InputError(
                f"The true labels ({listing(sorted(true))}) and the predictions{whose}"
                f" ({listing(row['y_pred'])}){when} look like two codings of two classes."
                f" {_remedy(true, predicted)} If they are different classes, list them all in"
                f" {option('labels')}."
            )


def _changed_midway(runs: pl.DataFrame) -> pl.DataFrame:
    """The runs to judge alone: none, if one column of any run shows three classes."""
    true, predicted = pl.col("y_true").list.len(), pl.col("y_pred").list.len()
    is_binary = (true.max() <= 2) & (predicted.max().over("model") <= 2)
    return runs.filter(is_binary, true == 2, predicted == 2, pl.col("n") >= _ENOUGH_ROWS)


def _is_other_coding(
    true: frozenset[str], predicted: frozenset[str], rows: int, labels: Labels
) -> bool:
    every = true | predicted
    if len(every) <= 2 or true ^ predicted <= set(labels.covered):
        return False
    if len(labels.true) > 2 and every <= labels.known:
        return False
    are_pairs = len(true) == len(predicted)
    if _coding_of(true) and _coding_of(predicted):
        # A lone number fits too many codings, and 0, 1 and 2 too many tasks with three classes.
        if (are_pairs and every != {"0", "1", "2"}) or not all(map(as_whole, every)):
            return True
    elif not are_pairs:
        return False
    return rows >= _ENOUGH_ROWS and not every <= labels.known


def _coding_of(classes: frozenset[str]) -> Coding | None:
    """The usual coding that these classes belong to, spelled as they are."""
    names = {name.casefold(): name for name in classes}
    found = ((names.get(no, no), names.get(yes, yes)) for no, yes in _CODINGS)
    return next((coding for coding in found if classes <= set(coding)), None)


def _remedy(true: frozenset[str], predicted: frozenset[str]) -> str:
    old, new = _coding_of(predicted), _coding_of(true)
    if not (old and new):
        stray, unmatched = min(predicted - true), min(true - predicted)
        return f"Match them with {option('rename')}, as in {quote(f'{stray}={unmatched}')}."
    changes = {before: after for before, after in zip(old, new, strict=True) if before != after}
    if shared := changes.keys() & set(new):
        (stray,), (unmatched,) = set(old) - shared, set(new) - shared
        return (
            f"If {quote(min(shared))} means the same in both, {option('rename')}"
            f" {quote(f'{stray}={unmatched}')}; if not, recode one column in the logs."
        )
    renames = " and ".join(quote(f"{before}={after}") for before, after in changes.items())
    return f"Match them with {option('rename')} {renames}."
