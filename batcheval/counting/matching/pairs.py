"""Put each baseline's answer beside every row of the same example."""

from collections.abc import Sequence

import polars as pl

from batcheval.arrays.join import Lookup
from batcheval.arrays.numbering import Numbering
from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.columns import BASELINE, SHARED
from batcheval.counting.matching.clashes import Clashes
from batcheval.lazy import np
from batcheval.logs.batch import Batch, common_cells


class _ByExample:
    """One label for each example: its place in `labels`, whose last row stands for none."""

    def __init__(self, batches: Sequence[Batch], column: str, examples: Numbering) -> None:
        labels, self.of_cells = common_cells(batches, column)
        self.labels = labels.to_series().extend_constant(None, 1)
        self.lookup = Lookup(examples.size + 1, labels.height)
        self._batches = batches

    def learn(self, place: int, numbers: Array, is_told: pl.Series) -> None:
        """From those cells of the batch at this place."""
        if is_told.any():
            cell = self._batches[place].places
            rows = np.flatnonzero(look_up(is_told.fill_null(False).to_numpy(), cell))
            self.lookup.put(numbers[rows], look_up(self.of_cells[place], cell[rows]))
            # Rows with no id are no example.
            self.lookup.values[-1] = self.lookup.absent


class Baselines:
    def __init__(
        self, batches: Sequence[Batch], examples: Numbering, names: Sequence[str], threads: int
    ) -> None:
        self._batches, self._examples, self._threads = batches, examples, threads
        self._answers = {name: _ByExample(batches, "y_pred", examples) for name in names}
        each(self._learn, range(len(batches)), threads=threads)

    def _learn(self, place: int) -> None:
        for name, answers in self._answers.items():
            is_baseline = self._batches[place].cells["model"] == name
            answers.learn(place, self._examples.numbers[place], is_baseline)

    def beside(self, place: int) -> Batch:
        """The batch at this place, with the columns BASELINE and SHARED of each baseline."""
        batch = self._batches[place]
        for name, answers in self._answers.items():
            is_shared = pl.int_range(len(answers.labels), eager=True) < answers.lookup.absent
            table = pl.DataFrame({BASELINE + name: answers.labels, SHARED + name: is_shared})
            batch = batch.joined(table, answers.lookup.get(self._examples.numbers[place]))
        return batch

    def compare_truths(self, clashes: Clashes) -> None:
        """All models must agree on an example's truth. Usually a baseline has told it."""
        batches, numbers = self._batches, self._examples.numbers
        truths, places = _ByExample(batches, "y_true", self._examples), range(len(batches))

        def learn(place: int) -> None:
            cells = batches[place].cells
            is_baseline = cells["model"].is_in(list(self._answers))
            truths.learn(place, numbers[place], is_baseline & cells["y_true"].is_not_null())

        def agrees(place: int) -> bool:
            own = batches[place].spread(truths.of_cells[place])
            return bool((truths.lookup.get(numbers[place]) == own).all())

        each(learn, places, threads=self._threads)
        for place in np.flatnonzero(
            ~np.array(each(agrees, places, threads=self._threads))
        ).tolist():
            batch, own = batches[place], numbers[place]
            is_new = truths.lookup.get(own) == truths.lookup.absent
            new = np.where(is_new, own, self._examples.size)
            truths.learn(place, new, batch.cells["y_true"].is_not_null())
            clashes.compare(batch, truths.labels, truths.lookup.get(own))
