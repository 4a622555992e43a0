"""The classes of an evaluation: their names, the positive one, and what each raw label means."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from batcheval.arrays.codes import SMALL, distinct, translate
from batcheval.errors import InputError, listing, option, quote
from batcheval.labels import spelling
from batcheval.labels.order import ordered
from batcheval.labels.spelling import Spellings, as_whole, tidy
from batcheval.logs.values.label_sets import MEMBER, SCORED, SET, without_affixes
from batcheval.logs.values.plain import NO_VALUE
from batcheval.options import Options

_WRITTEN_LIST = re.compile(r"\s*\[.*\]\s*", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Labels:
    # Each raw label's class, or None for no value. In a multilabel task, each member's.
    spellings: Spellings
    classes: pl.Enum
    positive: str | None = None
    # The classes that averages cover, if not each group's own.
    covered: tuple[str, ...] = ()
    multilabel: bool = False
    separator: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    # Each score column's class.
    scored: Mapping[str, str] = field(default_factory=dict)
    # The classes that occur in the truth, and those that a history already had.
    true: frozenset[str] = frozenset()
    known: frozenset[str] = frozenset()

    @cached_property
    def _known(self) -> dict[str, str]:
        """Every way to name a class, the most literal last so that it wins."""
        names = {name: name for name in self.classes.categories}
        written = {tidy(raw): name for raw, name in self.spellings.items() if name is not None}
        exact = {tidy(old): tidy(new) for old, new in self.rename.items()} | written | names
        return {_loosely(key): name for key, name in exact.items()} | exact

    @cached_property
    def _are_as_written(self) -> bool:
        return all(raw == name for raw, name in self.spellings.items())

    def name(self, label: str) -> str:
        """The class that the user means by this label, in any of its spellings."""
        text = tidy(label)
        return self._known.get(text) or self._known.get(_loosely(text)) or text

    def refuse_multilabel(self, what: str) -> None:
        if self.multilabel:
            raise InputError(f"{what} has no meaning where a row can have several labels.")

    def table(self, raw: pl.Series) -> pl.Series:
        """The class of each of these distinct raw labels. For multilabel, a JSON list."""
        if not self.multilabel:
            return pl.Series(
                [self.spellings.get(label) for label in raw.to_list()], dtype=self.classes
            )
        names = pl.element().replace_strict(self.spellings, default=None, return_dtype=pl.String)
        members = _members(raw, self.separator).list.eval(names.cast(self.classes).drop_nulls())
        as_json = pl.struct(v=pl.first().list.unique().list.sort().cast(pl.List(pl.String)))
        text = members.to_frame().select(as_json.struct.json_encode()).to_series()
        text = text.str.strip_prefix('{"v":').str.strip_suffix("}")
        # Text that is only a missing label is no answer, where an empty list is one.
        missing = [
            label for label, name in self.spellings.items() if name is None and label.strip()
        ]
        return text.set(raw.cast(pl.String).is_in(missing), None)

    def contain(self, cells: pl.Series, name: str) -> pl.Series:
        """Whether each settled label is this class, or in a multilabel task has it."""
        return self.members(cells).list.contains(name) if self.multilabel else cells == name

    def members(self, cells: pl.Series) -> pl.Series:
        """Settled multilabel cells as lists of classes."""
        return self.sets(cells.dtype).gather(cells.to_physical()).alias(cells.name)

    def sets(self, settled: Any) -> pl.Series:
        """The classes in each value of the Enum that settled multilabel cells have."""
        return settled.categories.str.json_decode(pl.List(pl.String)).cast(pl.List(self.classes))

    def apply(self, columns: Sequence[pl.Series], settled: bool = False) -> list[pl.Series]:
        """Columns of labels, raw or already settled, as columns of one Enum."""
        if (
            not self.multilabel
            and len(columns[0]) < SMALL // 10
            and (settled or self._are_as_written)
        ):
            return [column.cast(pl.String).cast(self.classes, strict=False) for column in columns]
        old = pl.concat(list(map(distinct, columns))).unique()
        new = old.cast(pl.String) if settled else self.table(old)
        new = new.cast(
            pl.Enum(new.drop_nulls().unique().sort()) if self.multilabel else self.classes
        )
        return [translate(column, old, new) for column in columns]


def _loosely(label: str) -> str:
    return as_whole(label) or spelling.plainly_spaced(label).casefold()


def _members(raw: pl.Series, separator: str | None) -> pl.Series:
    text = raw.cast(pl.String)
    if separator is not None:
        # Lists as Python and JSON write them into text: ['a', 'b'].
        is_written = text.str.contains(r"(?s)^\s*\[.*\]\s*$")
        bare = text.str.strip_chars().str.strip_chars("[]")
        quoted = rf"""["']?\s*{pl.escape_regex(separator)}\s*["']?"""
        bare = bare.str.replace_all(quoted, MEMBER).str.strip_chars("\"' ")
        split = bare.zip_with(is_written, text.str.replace_all(separator, MEMBER, literal=True))
        text = text.zip_with(text.str.starts_with(SET), split)
    return text.str.strip_prefix(SET).str.split(MEMBER)


def spellings_in(raw: pl.Series, options: Options) -> tuple[list[str], pl.Series | None]:
    """The single labels among these distinct raw ones and, if they come in sets, each one's."""
    text = raw.cast(pl.String)
    if options.label_separator is None and not text.str.starts_with(SET).any():
        return text.to_list(), None
    lists = _members(text, options.label_separator)
    return lists.explode().drop_nulls().unique().to_list(), lists


def settle(
    true: Collection[str],
    predicted: Collection[str],
    options: Options,
    *,
    multilabel: bool = False,
    indicators: Sequence[str] = (),
    score_columns: Sequence[str] = (),
    known: Collection[str] = (),
) -> Labels:
    given = [label for label in predicted if not label.startswith(SCORED)]
    if not multilabel:
        _refuse_written_lists([*true, *given], options)
    spellings = spelling.settle([*true, *indicators], given, options, known)
    names = {name for name in spellings.values() if name is not None}
    labels = Labels(
        spellings,
        ordered(names),
        multilabel=multilabel,
        separator=options.label_separator,
        rename=options.rename,
        true=frozenset(filter(None, map(spellings.get, true))),
        known=frozenset(known),
    )
    covered = tuple(dict.fromkeys(map(labels.name, options.labels or indicators)))
    if covered and names and not names & set(covered):
        raise InputError(
            f"None of {option('labels')} ({listing(covered)}) is in the logs, which have"
            f" {listing(labels.classes.categories)}. Give each label separately."
        )
    positive = _positive(labels, names | set(covered), options, is_made=len(given) < len(predicted))
    labels = replace(labels, positive=positive, covered=covered)
    scored = _score_classes(score_columns, labels, set(labels.true))
    made = {SCORED + column: name for column, name in scored.items()}
    if SCORED in predicted or (len(scored) == 1 and len(given) < len(predicted) and not multilabel):
        made[SCORED] = _other_class(next(iter(scored.values())), labels)
    every = {*names, *covered, *made.values(), *filter(None, [positive])}
    classes = labels.classes if every == names else ordered(every)
    return replace(labels, spellings=spellings | made, classes=classes, scored=scored)


def _refuse_written_lists(labels: list[str], options: Options) -> None:
    written = [label for label in labels if label.strip().lower() not in NO_VALUE]
    are_lists = all(map(_WRITTEN_LIST.fullmatch, written)) and not options.labels
    if are_lists and (example := next((label for label in written if "," in label), None)):
        raise InputError(
            f"The labels look like lists, such as {quote(example)}. Set {option('label_separator')}"
            f" to a comma, or, if they are classes, list them in {option('labels')}."
        )


def _positive(labels: Labels, names: set[str], options: Options, is_made: bool) -> str | None:
    if options.positive is not None:
        name = labels.name(options.positive)
        if names <= {"0", "1"} and names:
            name = as_whole(name) or name
        elif names <= spelling.BOOLEANS.keys() and names and as_whole(name) in ("0", "1"):
            name = "true" if as_whole(name) == "1" else "false"
        # A night with no fraud has one class. With more, a positive class that is absent is a typo.
        if name not in names and len(names) > 1:
            raise InputError(
                f"The logs have no class {quote(options.positive)} (they have:"
                f" {listing(labels.classes.categories)}). Correct {option('positive')},"
                f" or list it in {option('labels')} if it is only absent."
            )
        return name
    if labels.multilabel or not (names or is_made):
        return None
    if names and names <= spelling.BOOLEANS.keys():
        return "true"
    if len(names) > 2:
        return None
    one, zero = labels.name("1"), labels.name("0")
    return one if names <= {one, zero} and one != zero else None


def _score_classes(columns: Sequence[str], labels: Labels, true: set[str]) -> dict[str, str]:
    if len(columns) == 1:
        return {columns[0]: _class_of_score(columns[0], labels, true)}
    if not columns:
        return {}
    shared = os.path.commonprefix(list(columns))
    readings = [without_affixes(columns)]
    readings += [[column[cut:] for column in columns] for cut in range(len(shared) + 1)]
    names = max(
        ([*map(labels.name, names)] for names in readings), key=lambda names: len(true & {*names})
    )
    if lacking := true - set(names):
        raise InputError(
            f"No column among {listing(columns)} is named after the class {quote(min(lacking))}."
            f" Give {option('y_score')} one column for each class, or the positive class's alone."
        )
    if len(set(names)) < len(names):
        raise InputError(f"Two of {listing(columns)} score one class. Correct {option('y_score')}.")
    return dict(zip(columns, names, strict=True))


def _class_of_score(column: str, labels: Labels, true: set[str]) -> str:
    endings = [column[match.end() :] for match in re.finditer(r"^|[\W_]+", column)]
    named = next((name for name in map(labels.name, endings) if name in true), None)
    if named and labels.positive not in (None, named):
        raise InputError(
            f"The column {quote(column)} is named after the class {quote(named)}, but the positive"
            f" class is {quote(labels.positive)}."
            f" Correct {option('y_score')} or {option('positive')}."
        )
    if found := named or labels.positive:
        return found
    raise InputError(
        f"It is not clear which class ({listing(labels.classes.categories)}) the column"
        f" {quote(column)} scores. Name it with {option('positive')}."
    )


def _other_class(scored: str, labels: Labels) -> str:
    others = [name for name in labels.classes.categories if name != scored]
    if len(others) > 1:
        raise InputError(
            f"One score cannot choose among {listing(labels.classes.categories)}. Give"
            f" {option('y_score')} a column for each, or merge classes with {option('rename')}."
        )
    opposites = {"1": "0", "0": "1", "true": "false", "false": "true"}
    return others[0] if others else labels.name(opposites.get(scored, f"not {scored}"))
