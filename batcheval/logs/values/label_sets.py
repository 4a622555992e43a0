"""Raw labels that take more than one value to make: lists, 0/1 columns, and scores.

Each becomes one text, so that it is counted like any other label. Marks that no label holds
say how to read it, once the classes are known.
"""

import os
import re
from collections.abc import Sequence

import polars as pl

from batcheval.arrays.codes import distinct, recode
from batcheval.errors import InputError, listing, option, quote, shorten
from batcheval.logs.values.plain import NO_VALUE, as_text, bad_value
from batcheval.options import Options

# A set is SET and then its members, joined by MEMBER.
SET = "\x1e"
MEMBER = "\x1f"
# SCORED and a column's name: the class of that score column. SCORED alone: the other class.
SCORED = "\x01"

NESTED_REMEDY = "Give each row a flat list of the labels alone."

_FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def has_sets(column: pl.Series) -> bool:
    """Whether these labels are lists, or the text that has been made of lists."""
    if column.dtype == pl.Categorical:
        return distinct(column).cast(pl.String).str.starts_with(SET).any()
    return column.dtype.is_nested()


def too_many_classes(role: str, example: object, options: Options) -> InputError:
    return InputError(
        f"The logs have more than {options.max_classes:,} classes in {role}, such as"
        f" {quote(example)}. If these are ids or scores, correct {option(role)} (scores go to"
        f" {option('y_score')}); otherwise raise {option('max_classes')}."
    )


def refuse_measurements(role: str, column: pl.Series, options: Options) -> None:
    """Before millions of scores or ids are made into text, which takes a gigabyte."""
    start = column.head(2 * options.max_classes)
    is_suspect = column.dtype.is_numeric() and len(start) > options.max_classes
    if is_suspect and start.drop_nulls().n_unique() > options.max_classes:
        raise too_many_classes(role, start.drop_nulls()[0], options)


def from_lists(column: pl.Series) -> pl.Series:
    lists = column.arr.to_list() if column.dtype == pl.Array else column
    if (inner := lists.dtype.inner).is_nested():  # type: ignore[attr-defined]
        raise InputError(f"The labels are lists of {shorten(inner)}. {NESTED_REMEDY}")
    return SET + lists.cast(pl.List(pl.String)).list.join(MEMBER)


def _from_flags(flags: dict[str, pl.Series]) -> pl.Series:
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(flags.values())])
    members = (pl.when(pl.nth(index)).then(pl.lit(name)) for index, name in enumerate(flags))
    joined = SET + pl.concat_str(members, separator=MEMBER, ignore_nulls=True)
    return frame.select(pl.when(pl.all_horizontal(pl.all().is_not_null())).then(joined)).to_series()


def from_indicators(columns: Sequence[pl.Series]) -> pl.Series:
    names = without_affixes([column.name for column in columns])
    flags = dict(zip(names, (recode(column, _as_flags) for column in columns), strict=True))
    sets = _from_flags(flags)
    for column, flag in zip(columns, flags.values(), strict=True):
        if flag.null_count() < sets.null_count():
            raise InputError(
                f"has rows with a value in column {quote(column.name)} and none for another label."
                " Fill all of a row's labels, or none."
            )
    return sets


def _as_flags(values: pl.Series) -> pl.Series:
    text = as_text(values).str.strip_chars().str.to_lowercase()
    if (is_bad := ~text.is_in([*_FLAGS, *NO_VALUE])).any():
        remedy = f"If these are scores, use {option('y_score')}."
        raise bad_value(values, is_bad, f"but one column a label takes only 0 and 1. {remedy}")
    return text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def without_affixes(names: Sequence[str]) -> list[str]:
    """`true_cat` and `true_dog` are `cat` and `dog`. Only whole words are taken off."""
    before = re.sub(r"[^\W_]*$", "", os.path.commonprefix(list(names)))
    rests = [name.removeprefix(before) for name in names]
    after = re.sub(r"[^\W_]*$", "", os.path.commonprefix([rest[::-1] for rest in rests]))[::-1]
    return [rest.removesuffix(after) for rest in rests]


def from_scores(
    scores: Sequence[pl.Series], models: pl.Series, options: Options, as_set: bool
) -> pl.Series:
    """Predictions: each class at or over its threshold, or else the top class."""
    names = [SCORED + column.name for column in scores]
    if len(scores) > 1 and not as_set:
        if options.threshold:
            raise InputError(
                "has one score a class, so the top class is predicted."
                f" To use {option('threshold')},"
                f" give only the positive class's column to {option('y_score')}."
            )
        row = pl.concat_arr(pl.all())
        top = pl.when(pl.all_horizontal(pl.all().is_not_null())).then(row.arr.arg_max())
        places = pl.DataFrame(scores).select(top).to_series()
        return pl.Series(names, dtype=pl.Categorical).gather(places)
    flags = [column >= _thresholds(models, options).cast(column.dtype) for column in scores]
    if as_set:
        return _from_flags(dict(zip(names, flags, strict=True)))
    return pl.Series([SCORED, *names], dtype=pl.Categorical).gather(flags[0].cast(pl.UInt32))


def why_undecided(scores: Sequence[pl.Series], options: Options, as_set: bool) -> str | None:
    """Scores that are no probabilities predict nothing without a threshold, but still rank."""
    for column in () if options.threshold or (len(scores) > 1 and not as_set) else scores:
        if (is_outside := ~column.is_between(0, 1)).any():
            fact = f"so it is no probability. To predict from it, give a {option('threshold')}."
            return bad_value(column, is_outside, fact).args[0]
    return None


def _thresholds(models: pl.Series, options: Options) -> pl.Series:
    given = options.threshold
    if not given:
        return pl.Series([0.5])
    if list(given) == [None]:
        return pl.Series([given[None]])

    def look_up(names: pl.Series) -> pl.Series:
        values = [given.get(name, given.get(None)) for name in names]
        if lacking := [name for name, value in zip(names, values, strict=True) if value is None]:
            raise InputError(f"has models with no {option('threshold')}: {listing(lacking)}.")
        return pl.Series(values, dtype=pl.Float64)

    each = recode(models, look_up)
    return each.fill_null(given[None]) if None in given else each
