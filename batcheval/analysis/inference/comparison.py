"""The `comparison` table: every model against each baseline, with a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from batcheval.analysis.baselines import dummies_for
from batcheval.analysis.inference.differences import AgainstDummy, Difference, Paired, unpaired
from batcheval.analysis.inference.intervals import estimate, units_of, z_of
from batcheval.analysis.inference.sample import Sample
from batcheval.arrays.threads import each
from batcheval.columns import GROUP, named, private
from batcheval.counting.counts import Counts
from batcheval.errors import InputError, listing, option, quote, suggestion
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.stages import selection
from batcheval.metrics.statistics import Statistic
from batcheval.metrics.tables import beside

_BATCH_CELLS = 50_000
_COLUMNS = (
    *("baseline", "metric", "value", "baseline_value", "delta", "delta_low", "delta_high"),
    *("p_value", "p_adjusted", "paired", "n", "left_out", "verdict"),
)


def baselines_of(counts: Counts, names: Sequence[str]) -> tuple[str, ...]:
    choices = [*models_of(counts), *dummies_for(counts.labels)]
    for name in names:
        if name not in choices:
            raise InputError(
                f"There is no model or dummy {quote(name)}.{suggestion(name, choices)}"
                f" {option('baseline')} takes {listing(choices)}."
            )
    return tuple(names or dummies_for(counts.labels))


def models_of(counts: Counts) -> list[str]:
    return counts.cells["model"].unique().drop_nulls().sort().to_list()


@np.errstate(all="ignore")
def compare(
    counts: Counts,
    confusion: Confusion,
    names: Sequence[str],
    statistics: Sequence[Statistic],
    confidence: float,
    threads: int,
    per_class: bool = False,
) -> pl.DataFrame:
    """One row a group (and class), baseline and metric."""
    table = _Table(counts, confusion, statistics, z_of(confidence), per_class, threads)
    dummies = set(dummies_for(counts.labels)) - set(models_of(counts))
    rows = pl.concat(
        (table.against_dummy(name) if name in dummies else table.against_model(name)).with_columns(
            baseline=pl.lit(name, pl.Enum(names))
        )
        for name in names
    )
    rows = rows.sort(named(*table.keys, "baseline", "metric"), nulls_last=True)
    rows = with_verdicts(
        rows.with_columns(delta=pl.col("value") - pl.col("baseline_value")), statistics, confidence
    )
    return beside(rows.select(named(*table.keys)), rows.select(_COLUMNS))


def with_verdicts(
    rows: pl.DataFrame, statistics: Sequence[Statistic], confidence: float
) -> pl.DataFrame:
    """Holm's correction over all rows of one run and metric, and the verdict that follows it."""
    family, p = ("run", "metric"), pl.col("p_value")
    scaled = (p * (p.count() - p.rank("ordinal") + 1)).over(family)
    rows = rows.with_columns(p_adjusted=scaled.clip(upper_bound=1))
    adjusted = pl.col("p_adjusted").cum_max().over(family, order_by="p_value")
    rising = [statistic.name for statistic in statistics if statistic.metric.higher_is_better]
    is_better = (pl.col("delta") > 0) == pl.col("metric").is_in(rising)
    is_clear = (pl.col("p_adjusted") < 1 - confidence) & (pl.col("delta") != 0)
    verdict = (
        pl.when(is_clear & is_better).then(pl.lit("better")).when(is_clear).then(pl.lit("worse"))
    )
    return rows.with_columns(p_adjusted=adjusted).with_columns(
        verdict=verdict.otherwise(pl.lit("unclear"))
    )


def _is_model(name: str) -> pl.Expr:
    return pl.col("model").cast(pl.String).eq_missing(name)


class _Table:
    def __init__(
        self,
        counts: Counts,
        confusion: Confusion,
        statistics: Sequence[Statistic],
        z: float,
        per_class: bool,
        threads: int,
    ) -> None:
        self._counts, self._confusion, self._statistics = counts, confusion, statistics
        self._z, self._per_class, self._threads = z, per_class, threads
        self._sample = Sample(counts, confusion)
        self.keys = (*counts.keys, *(["class"] if per_class else []))

    def _places(self, confusion: Confusion) -> pl.DataFrame:
        """The keys and n of each row of the summary, or of the classes table."""
        groups = confusion.groups.select(named(*confusion.keys, "n"))
        if not self._per_class:
            return groups
        rows = confusion.rows.filter(selection("shown", confusion.labels))
        return beside(groups[rows[GROUP]], rows.select("class"))

    def _rows(
        self, places: pl.DataFrame, difference: Callable[[Statistic], Difference]
    ) -> pl.DataFrame:
        names = pl.Enum([statistic.name for statistic in self._statistics])
        return pl.concat(
            places.with_columns(
                *(
                    pl.Series(*column, nan_to_null=True)
                    for column in difference(statistic)._asdict().items()
                ),
                metric=pl.lit(statistic.name, names),
            )
            for statistic in self._statistics
        )

    def _of(self, test: AgainstDummy | Paired, confusion: Confusion) -> pl.DataFrame:
        def difference(statistic: Statistic) -> Difference:
            units = units_of(statistic, confusion, self._per_class)
            return Difference(*(array[units] for array in test.difference(statistic, self._z)))

        return self._rows(self._places(confusion), difference).with_columns(paired=True)

    def against_dummy(self, name: str) -> pl.DataFrame:
        rows = self._of(AgainstDummy(self._counts, self._sample, name), self._confusion)
        return rows.with_columns(left_out=pl.lit(0, pl.Int64))

    def against_model(self, name: str) -> pl.DataFrame:
        """Paired wherever the two share examples, and unpaired elsewhere."""
        counts, keys = self._counts, named(*self._counts.keys)
        if counts.pairs is None:
            return self._unpaired(name)
        joint = counts.pairs.filter(counts.pairs["baseline"].cast(pl.String) == name)
        if joint.is_empty():
            return self._unpaired(name)

        def paired(cells: pl.DataFrame) -> pl.DataFrame:
            test = Paired(replace(counts, cells=cells))
            return self._of(test, test.confusion).with_columns(pl.col("n") // 2)

        # A few models at a time stay in the processor's cache.
        starts = pl.int_range(joint.height, eager=True).to_frame("start").hstack([joint["model"]])
        batch = starts.select(pl.min("start").over("model") // _BATCH_CELLS).to_series()
        batches = joint.with_columns(batch.alias(GROUP)).partition_by(GROUP, include_key=False)
        rows = pl.concat(each(np.errstate(all="ignore")(paired), batches, threads=self._threads))
        own = self._confusion.groups.select(keys, pl.col("n").alias(private("own")))
        theirs = (
            own.filter(_is_model(name)).drop("model").rename({private("own"): private("theirs")})
        )
        rows = rows.join(own, on=keys, nulls_equal=True)
        rows = rows.join(theirs, on=named(*counts.keys[1:]), how="left", nulls_equal=True)
        unshared = (
            pl.col(private("own"))
            - pl.col("n")
            + (pl.col(private("theirs")) - pl.col("n")).clip(0).fill_null(0)
        )
        rows = rows.with_columns(left_out=unshared).drop(private("own"), private("theirs"))
        covered = rows.select(keys).unique()
        if covered.height == own.height - theirs.height:
            return rows
        return pl.concat(
            [rows, self._unpaired(name).join(covered, on=keys, how="anti", nulls_equal=True)]
        )

    def _unpaired(self, name: str) -> pl.DataFrame:
        places = self._places(self._confusion)
        others = named(*self.keys[1:])
        theirs = (
            places.with_row_index(private("place"))
            .filter(_is_model(name))
            .select(others, private("place"))
        )
        found = places.join(theirs, on=others, how="left", nulls_equal=True, maintain_order="left")
        partner = found[private("place")].cast(pl.Int64).fill_null(-1).to_numpy()

        def difference(statistic: Statistic) -> Difference:
            units = units_of(statistic, self._confusion, self._per_class)
            own = estimate(statistic, self._sample.whole).take(units)
            return unpaired(own, own.take(partner), self._z)

        rows = self._rows(places, difference).filter(~_is_model(name))
        return rows.with_columns(paired=False, left_out=pl.lit(0, pl.Int64))
