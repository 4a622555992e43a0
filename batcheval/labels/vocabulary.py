"""All that the rules for labels need to know of the logs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from batcheval.arrays.codes import distinct
from batcheval.columns import LABELS
from batcheval.errors import InputError, option
from batcheval.labels import classes as label_rules
from batcheval.labels.classes import Labels
from batcheval.labels.shapes import Lists, check_sets
from batcheval.logs.roles import Roles
from batcheval.logs.values.label_sets import SCORED, too_many_classes, without_affixes
from batcheval.options import Options


def check_classes(role: str, labels: Sequence[str], options: Options) -> None:
    if len(labels) > options.max_classes:
        raise too_many_classes(role, labels[0], options)


@dataclass(frozen=True)
class Vocabulary:
    """The distinct raw labels. Vocabularies add, as counts do."""

    true: frozenset[str] = frozenset()
    predicted: frozenset[str] = frozenset()
    indicators: frozenset[str] = frozenset()
    score_columns: frozenset[str] = frozenset()
    multilabel: bool = False

    @classmethod
    def of(
        cls,
        cells: pl.DataFrame,
        also_true: Sequence[pl.Series],
        roles: Collection[Roles],
        options: Options,
    ) -> Vocabulary:
        """Refuses lists that are not sets, which only the whole lists can show."""
        true, predicted = (distinct(cells[name]) for name in LABELS)
        if also_true:
            true = distinct(pl.concat([true, *also_true]))
        spellings, sets = [], []
        for side in (true, predicted):
            members, lists = label_rules.spellings_in(side, options)
            spellings.append(frozenset(members))
            sets += [] if lists is None else [Lists.of(side, lists, members)]
        if sets and predicted.cast(pl.String).str.starts_with(SCORED).any():
            raise InputError(
                "Only some true labels are lists, so it is unclear what the scores predict. Set"
                f" {option('label_separator')} to have each label decided by its own score."
            )
        columns = [role.y_true for role in roles if role.indicators and role.y_true]
        # Sets that were made from one column a label are sets whatever they look like.
        if sets and not all(role.indicators for role in roles):
            check_sets(sets, cells, options)
        return cls(
            spellings[0],
            spellings[1],
            frozenset(name for names in columns for name in without_affixes(names)),
            frozenset(name for role in roles for name in role.scores),
            bool(sets),
        )

    @property
    def given(self) -> frozenset[str]:
        """The predictions that were not made from scores."""
        return frozenset(label for label in self.predicted if not label.startswith(SCORED))

    def __or__(self, other: Vocabulary) -> Vocabulary:
        return Vocabulary(
            **{name: value | getattr(other, name) for name, value in vars(self).items()}
        )

    def settle(self, options: Options, known: Sequence[str] = ()) -> Labels:
        check_classes("y_true", list(self.true), options)
        check_classes("y_pred", list(self.predicted), options)
        return label_rules.settle(
            self.true,
            self.predicted,
            options,
            multilabel=self.multilabel,
            indicators=sorted(self.indicators),
            score_columns=sorted(self.score_columns),
            known=known,
        )
