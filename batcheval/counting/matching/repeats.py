"""Ids that occur more than once for one model and run."""

from collections.abc import Sequence

import polars as pl

from batcheval.arrays.join import Lookup
from batcheval.arrays.numbering import Numbering
from batcheval.arrays.tally import Array, look_up, rank_keys
from batcheval.arrays.threads import each
from batcheval.columns import ID, LOG, RUN, named
from batcheval.counting.collectors.base import FrameCollector
from batcheval.counting.counts import merged
from batcheval.errors import InputError, option, printable, quote
from batcheval.lazy import np
from batcheval.logs.batch import Batch, common_cells, together
from batcheval.logs.spec import ReadSpec


class Overruled(FrameCollector):
    """By model, run and slice: the rows that gave way to a row of their id in another slice."""


def has_repeats(batches: Sequence[Batch], examples: Numbering, threads: int) -> bool:
    models, of_cells = common_cells(batches, "model")
    with_ids, step = sum(batch.rows[ID].count() for batch in batches), examples.size + 1

    def keys(place: int) -> Array:
        offsets = batches[place].spread(of_cells[place].astype(np.intp) * step)
        return np.add(examples.numbers[place], offsets, dtype=np.intp)

    if models.height * step > 32 * with_ids:
        every = np.concatenate(each(keys, range(len(batches)), threads=threads))
        every = np.sort(every[every % step < examples.size])
        return bool((every[1:] == every[:-1]).any())
    seen = np.zeros(models.height * step, bool)

    def mark(place: int) -> None:
        seen[keys(place)] = True

    each(mark, range(len(batches)), threads=threads)
    seen[examples.size :: step] = False
    return int(np.count_nonzero(seen)) < with_ids


class Repeats:
    """All the rows as one batch, in the order in which they count."""

    def __init__(self, batches: Sequence[Batch], examples: Numbering, spec: ReadSpec) -> None:
        self._spec, self._size = spec, examples.size
        whole, numbers = together(batches), np.concatenate(examples.numbers)
        if spec.only is not None:
            logs = spec.only[LOG].unique(maintain_order=True)
            turns = whole.cells[LOG].replace_strict(logs, range(len(logs)), default=0).to_numpy()
            order = np.argsort(look_up(turns, whole.places), kind="stable")
            whole, numbers = whole.take(order), numbers[order]
        models, (of_cells,) = common_cells([whole], "model")
        keys = numbers.astype(np.uint64) * models.height + look_up(of_cells, whole.places)
        distinct, self._keys = rank_keys(keys, (examples.size + 1) * models.height)
        self._whole, self._numbers, self._distinct = whole, numbers, len(distinct)

    def _winners(self, keep: str) -> Array:
        """For each row, the first or last one of its model and example."""
        rows, chosen = np.arange(len(self._keys)), Lookup(self._distinct, len(self._keys))
        chosen.put(self._keys, rows, keep)
        return np.where(self._numbers < self._size, chosen.get(self._keys), rows)

    def example(self) -> pl.DataFrame:
        winners = self._winners("first")
        return self._whole.take(winners[winners != np.arange(len(winners))][:1]).frame()

    def settle(self, duplicates: str, overruled: Overruled) -> tuple[Batch, Numbering]:
        """The rows that stay, and their examples."""
        whole, numbers, size = self._whole, self._numbers, self._size
        if duplicates == "keep":
            # The second row of an id is paired with the baseline's second row of that id.
            turn = pl.DataFrame({"key": self._keys}).select(pl.int_range(pl.len()).over("key"))
            turns = turn.to_series().to_numpy() * (numbers < size)
            most = int(turns.max()) + 1
            keys = np.append(numbers.astype(np.int64) * most + turns, size * most)
            places = rank_keys(keys.astype(np.uint64), (size + 1) * most)[1]
            return whole, Numbering([places[:-1]], int(places[-1]))
        winners = self._winners(duplicates)
        if slices := self._spec.options.by:
            own = look_up(common_cells([whole], *slices)[1][0], whole.places)
            crossed = whole.take(np.flatnonzero(own != own[winners]))
            overruled.keep(merged(pl.DataFrame(map(crossed.column, (*RUN, *slices)))))
        kept = np.flatnonzero(winners == np.arange(len(winners)))
        return whole.take(kept), Numbering([numbers[kept]], size)


def refuse_restarting_ids(
    crossed: pl.DataFrame, cells: pl.DataFrame, slices: Sequence[str]
) -> None:
    """A slice that loses most of its rows to others has ids of its own, and not repeats."""
    keys = named("model", "run", *slices)
    both = merged(crossed).join(
        merged(cells.select(keys, "n")), on=keys, how="left", nulls_equal=True
    )
    lost = both.filter(pl.col("n") > pl.col("n_right").fill_null(1)).drop_nulls(named(*slices))
    for row in lost.sort(keys).head(1).iter_rows(named=True):
        name = ", ".join(f"{printable(name)} {quote(row[name])}" for name in slices)
        raise InputError(
            f"Most rows of {name} have the ids of another slice, so {option('duplicates')} would"
            " drop them. If ids restart in each slice, set it to keep, or make them unique; if"
            f" these rows are to go, leave them out with {option('where')}."
        )
