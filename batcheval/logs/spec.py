"""What to read from each log. Made from the options, before any row is read."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from batcheval.columns import KEPT
from batcheval.logs.values.keys import KeyNames
from batcheval.logs.values.predicate import columns_in
from batcheval.options import Options


@dataclass(frozen=True, eq=False)
class ReadSpec:
    options: Options
    # The slices that these logs have to have, less any that are `optional_slices`.
    slices: tuple[str, ...] = ()
    optional_slices: tuple[str, ...] = ()
    scores: bool = False
    ids: bool = False
    # Whether a log may lack them, as it may where they serve only for pairing.
    ids_are_optional: bool = False
    # Whether there are several logs, of which one could be a copy of others.
    seeks_copies: bool = False
    day_first: bool | None = None
    key_names: KeyNames = field(default_factory=KeyNames)

    # With a separate truth: whether this reads it, and whether it is joined on any run column.
    is_truth: bool = False
    by_run: bool = True
    # The columns of `where` and `weight` that the truth has, and the logs do not.
    from_truth: frozenset[str] = frozenset()
    truth_has_lists: bool = False

    # For a history: count each log apart, and refuse one with no run.
    per_log: bool = False
    needs_run: bool = False
    # The only combinations of log, model and run to count. Repeats go by its order of logs.
    only: pl.DataFrame | None = None
    # The digests of labelled ids to look for, besides a sample of the others.
    witnesses: pl.Series | None = None

    # The roles of each header that has been met, since most logs have the same.
    known_roles: dict[tuple[str, ...], Any] = field(default_factory=dict, init=False)

    @property
    def keys(self) -> tuple[str, ...]:
        return ("model", "run", *self.options.by)

    @property
    def joins(self) -> bool:
        return self.options.truth is not None or self.options.align == "rows"

    @property
    def filters_after_join(self) -> bool:
        where = self.options.where
        return bool(where and self.from_truth.intersection(columns_in(where)))

    def keeps(self, cells: pl.DataFrame) -> pl.Series:
        """Which of these cells `only` allows."""
        if self.only is None:
            return pl.repeat(True, cells.height, eager=True)
        wanted = self.only.unique().with_columns(pl.lit(True).alias(KEPT))
        found = self.key_names.applied(cells.select(self.only.columns)).join(
            wanted, on=self.only.columns, how="left", nulls_equal=True, maintain_order="left"
        )
        return found[KEPT].is_not_null()

    def with_any_ids(self) -> ReadSpec:
        """To tell rows apart by whatever id a log has, and not to match them."""
        options = self.options.but(baseline=())
        return replace(self, options=options, ids=True, ids_are_optional=True)
