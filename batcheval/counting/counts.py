"""Counts: how often each model, run, slice, true label and predicted label occurred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from batcheval.arrays.factorise import sum_by
from batcheval.columns import LABELS, MEASURES, named
from batcheval.errors import InputError, listing, notice, option, plural, quote
from batcheval.labels.classes import Labels
from batcheval.options import OwnMetric

POOLED = "all"


def merged(frame: pl.DataFrame) -> pl.DataFrame:
    """Equal cells added up. Without a column `n`, each row counts once."""
    keys = [name for name in frame.columns if name not in MEASURES]
    return sum_by(frame, keys, None if "n" in frame.columns else "n")


@dataclass(frozen=True, eq=False)
class Counts:
    """Keys and labels are Enums in natural order, and both frames are sorted by them.

    `cells` has the keys, y_true, y_pred and the measures. A null label is a missing one; a
    multilabel cell holds JSON lists. `pairs` has the keys, baseline, y_true, y_pred, y_baseline
    and the measures, over the examples that a model shares with a baseline.
    """

    cells: pl.DataFrame
    keys: tuple[str, ...]
    labels: Labels
    pairs: pl.DataFrame | None = None
    zero_division: str = "0"
    own_metrics: tuple[OwnMetric, ...] = ()
    reweighted: bool = False
    # The keys that have been added up, which can be pooled again to no effect.
    pooled: frozenset[str] = frozenset()
    # Why the predictions mean nothing, if they came from scores that have no threshold.
    undecided: str | None = None

    @property
    def slices(self) -> tuple[str, ...]:
        return self.keys[2:]

    @property
    def amount(self) -> str:
        """The column that metrics are computed from."""
        return "weight" if "weight" in self.cells.columns else "n"

    def table(self) -> pl.DataFrame:
        """One row a confusion cell."""
        cells = (
            self.cells.filter(pl.col("n") > 0)
            if "unpredicted" in self.cells.columns
            else self.cells
        )
        return as_text(cells.select(named(*self.keys, *LABELS, *dict.fromkeys(["n", self.amount]))))

    def filter(self, condition: pl.Expr) -> Counts:
        pairs = None if self.pairs is None else self.pairs.filter(condition)
        return replace(self, cells=self.cells.filter(condition), pairs=pairs)

    def pool(self, keys: Sequence[str]) -> Counts:
        """Adds counts over these keys. A slice goes; `model` and `run` stay, as `all`."""
        keys = [key for key in keys if key not in self.pooled]
        for key in keys:
            if key not in self.keys:
                raise InputError(f"{option('pool')} takes {listing(self.keys)}, not {quote(key)}.")
        if not keys:
            return self
        pairs = None if self.pairs is None or "model" in keys else merged(pooled(self.pairs, keys))
        left = self.keys[:2] + tuple(key for key in self.slices if key not in keys)
        return replace(
            self,
            cells=merged(pooled(self.cells, keys)),
            keys=left,
            pairs=pairs,
            pooled=self.pooled | set(keys),
        )

    def by_slice(self, name: str) -> Counts:
        return self.pool([other for other in self.slices if other != name])

    def reweight(self, prevalence: Mapping[str, float]) -> Counts:
        """The same classifier, had the true classes come in these proportions."""
        self.labels.refuse_multilabel("reweight")
        shares = self._shares(prevalence)
        group, amount = pl.struct(named(*self.keys)), pl.col(self.amount).cast(pl.Float64)
        is_labelled = pl.col("y_true").is_not_null()
        share = (
            pl.col("y_true")
            .cast(pl.String)
            .replace_strict(shares, default=None, return_dtype=pl.Float64)
        )
        # Classes that were not named keep their proportions, within what is left.
        within = amount / amount.sum().over(
            group, is_labelled, share.is_null(), pl.when(share.is_not_null()).then("y_true")
        )
        weight = pl.when(is_labelled).then(
            (share.fill_null(1 - sum(shares.values())) * within).fill_nan(0)
        )
        cells = self.cells.with_columns(weight=weight.fill_null(0)).drop(
            "weight_squared", strict=False
        )
        is_whole = (pl.col("weight").sum().over(group) - 1).abs() < 1e-9
        rows = pl.col("n").filter(is_labelled).sum().over(group)
        if lacking := cells.filter(~is_whole & (rows > 0)).select(group).n_unique():
            notice(
                f"Metrics are null for {plural(lacking, 'group')} with no rows of a class to"
                " reweight."
            )
        cells = cells.with_columns(
            weight=pl.when(is_whole).then(pl.col("weight") * rows).otherwise(0)
        )
        return replace(self, cells=cells, pairs=None, reweighted=True)

    def _shares(self, prevalence: Mapping[str, float]) -> dict[str, float]:
        true_classes = self.cells["y_true"].unique().drop_nulls().sort().to_list()
        shares = {self.labels.name(label): share for label, share in prevalence.items()}
        for label, share in shares.items():
            if label not in true_classes or share < 0:
                raise InputError(
                    f"{option('prevalence')} takes shares from 0 up for the true classes"
                    f" ({listing(true_classes)}), not {share:g} for {quote(label)}."
                )
        total = sum(shares.values())
        if len(shares) == len(true_classes) and total > 0:
            return {label: share / total for label, share in shares.items()}
        if not 0 < total <= 1:
            raise InputError(
                f"The shares in {option('prevalence')} add up to {total:g}."
                " Name every class, or keep them above 0 and within 1."
            )
        return shares


def pooled(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    one = pl.lit(POOLED, pl.Enum([POOLED]))
    kept = [key for key in keys if key in ("model", "run")]
    return frame.drop(named(*set(frame.columns) & set(keys) - set(kept))).with_columns(
        one.alias(key) for key in kept
    )


def as_text(table: pl.DataFrame) -> pl.DataFrame:
    """A table as users get it. Gathering from the names is several times as fast as a cast."""
    return table.with_columns(
        pl.lit(dtype.categories).gather(named(name).to_physical()).alias(name)
        if table.height > 10_000
        else table[name].cast(pl.String)
        for name, dtype in table.schema.items()
        if isinstance(dtype, pl.Enum)
    )
