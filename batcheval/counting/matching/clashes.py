"""Examples that have two true labels. Those may yet prove to be spellings of one class."""

import polars as pl

from batcheval.arrays.tally import Array
from batcheval.columns import ID
from batcheval.counting.collectors.base import FrameCollector
from batcheval.logs.batch import Batch


class Clashes(FrameCollector):
    """One example (run and ID) for each pair of spellings, `first` and `second`."""

    def compare(self, batch: Batch, labels: pl.Series, places: Array) -> None:
        """Each row's true label, with the one at its place among `labels`."""
        both = batch.joined(labels.to_frame("second"), places)
        both = both.where((both.cells["y_true"] != both.cells["second"]).fill_null(False))
        if len(both):
            rows = both.frame().select("run", pl.col(ID).cast(pl.Int64), "second", first="y_true")
            self.keep(self.reduce(rows))

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.unique(["first", "second"], keep="first", maintain_order=True)
