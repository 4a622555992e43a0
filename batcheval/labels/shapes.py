"""Lists that are not sets of labels. Scored as sets, most would come out nearly perfect.

Judged on the distinct lists of all the logs together, so that no piece decides.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from batcheval.arrays.codes import bounds, translate
from batcheval.columns import LABELS
from batcheval.errors import InputError, option, quote
from batcheval.labels.spelling import as_whole
from batcheval.logs.values.label_sets import MEMBER, NESTED_REMEDY, SET
from batcheval.logs.values.plain import NO_VALUE
from batcheval.options import Options

# The text of an object, or of a list within a list. [MASK] is a label.
_NESTED = (
    rf"""\{{\s*["'][^"']*["']\s*:|^\s*\[\s*[\[(]|[{SET}{MEMBER}]\[([-\d"'\[][^{MEMBER}]*)?\]"""
)
_FLAGS = (r"[01](\.0*)?|true|false", r"-?1(\.0*)?")
_NUMBER = r"-?(\d*\.?\d+(e[+-]?\d+)?|inf)"
_TAG = r"o|[biluse]-.+"
# So many wrong rows of just the right length are no accident.
_ENOUGH_MISTAKES = 10
# Up to this share of the rows, a repeated member is a slip.
_ODD_SHARE = 0.05


class Lists(NamedTuple):
    """The distinct lists of one column, as read and as lists, and their members in lower case."""

    role: str
    raw: pl.Series
    lists: pl.Series
    members: set[str]

    @classmethod
    def of(cls, raw: pl.Series, lists: pl.Series, members: Sequence[str]) -> Lists:
        # An empty list splits into one empty member.
        if "" in members:
            lists = lists.list.filter(pl.element() != "")
        return cls(raw.name, raw, lists, set(map(_simple, members)) - set(NO_VALUE))

    def error(self, fact: str, remedy: str, among: pl.Series | None = None) -> InputError:
        lists = self.lists.filter(self.lists.list.len() > 0 if among is None else among)
        example = f"[{lists.list.join(', ').min()!s}]"
        return InputError(f"The rows of {self.role}, such as {quote(example)}, {fact}. {remedy}")

    def all_match(self, pattern: str) -> bool:
        return all(re.fullmatch(pattern, member) for member in self.members)

    def repeats(self) -> pl.Series:
        return self.lists.list.n_unique() < self.lists.list.len()


def _simple(label: str) -> str:
    return label.strip().lower()


def check_sets(sides: Sequence[Lists], cells: pl.DataFrame, options: Options) -> None:
    """`sides` are the label columns that hold lists."""
    shortest, longest = bounds(pl.concat(side.lists.list.len() for side in sides))
    is_matrix = shortest == longest > 1
    sides = [side for side in sides if side.members]
    # Listed classes may look like objects or scores. A listed 0 or 1 shows nothing of the kind.
    listed = {_simple(label) for label in options.labels if as_whole(label) is None}
    for side in sides:
        if not side.members & listed:
            _refuse_objects(side)
            _refuse_scores(side, is_matrix)
        if _are_flags(side, is_matrix):
            raise side.error(
                "look like 0/1 flags, not sets of labels",
                f"Give {option('y_true')} and {option('y_pred')} one column a label or, if each row"
                " has a single 1, the class that it marks.",
            )
    if len(sides) == len(LABELS) and _are_sequences(sides[0], sides[1], cells):
        raise sides[0].error(
            "look like sequences, where position matters, not sets of labels",
            "Give each position a row of its own or, if they are sets, remove the repeats.",
            repeats if (repeats := sides[0].repeats()).any() else None,
        )


def _refuse_objects(side: Lists) -> None:
    if (is_nested := side.raw.cast(pl.String).str.contains(_NESTED)).any():
        raise side.error("hold objects or lists, not labels", NESTED_REMEDY, is_nested)


def _refuse_scores(side: Lists, is_matrix: bool) -> None:
    """Codes such as 250.1 are labels, unless every row has equally many."""
    if not side.all_match(_NUMBER):
        return
    numbers = list(map(float, side.members))
    if not all(map(float.is_integer, numbers)) and (is_matrix or max(map(abs, numbers)) <= 1):
        raise side.error(
            "look like scores, not sets of labels",
            f"Give {option('y_score')} one column a class or, if they are classes, list them in"
            f" {option('labels')}.",
        )


def _are_flags(side: Lists, is_matrix: bool) -> bool:
    """Sets of the classes 0 and 1 differ in length, and hold each class once."""
    if not any(map(side.all_match, _FLAGS)):
        return False
    lengths = side.lists.list.len()
    widths = lengths.filter(lengths > 0)
    if widths.n_unique() > 1 or widths[0] == 1:
        return False
    # One model may give both classes to every row, but then always in the same words.
    return is_matrix or len(widths) > 1 or side.repeats().any()


def _are_sequences(true: Lists, predicted: Lists, cells: pl.DataFrame) -> bool:
    """Sequences repeat their members, and a prediction is as long as its truth."""
    sides = (true, predicted)
    are_tags = all(side.all_match(_TAG) for side in sides) and "o" in true.members
    repeats = [side.repeats() for side in sides]
    if not (are_tags or any(map(pl.Series.any, repeats))):
        return False
    cells = cells.drop_nulls(LABELS)
    lengths = [translate(cells[side.role], side.raw, side.lists.list.len()) for side in sides]
    n = cells["n"] * ((lengths[0] > 0) & (lengths[1] > 0))
    rows = int(n.sum()) or 1
    fewer, more = sorted(
        int(n.filter(translate(cells[side.role], side.raw, has_repeat)).sum()) / rows
        for side, has_repeat in zip(sides, repeats, strict=True)
    )
    if fewer > 0.5 or (are_tags and n.filter(lengths[0] > 1).sum() > 0):
        return True
    if n.filter(lengths[0] != lengths[1]).sum():
        return False
    mistakes = n.filter(cells["y_true"] != cells["y_pred"]).sum()
    return more > (_ODD_SHARE if mistakes >= _ENOUGH_MISTAKES else 0.5)
