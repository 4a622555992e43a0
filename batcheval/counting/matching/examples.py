"""Number the examples, so that all the rows of one can be found."""

from collections.abc import Sequence

from batcheval.arrays.numbering import Ids, Numbering, number_ids
from batcheval.columns import ID, ID_REST
from batcheval.lazy import np
from batcheval.logs.batch import Batch, common_cells


def number_examples(batches: Sequence[Batch], by_run: bool, stride: int, threads: int) -> Numbering:
    """An example is an id within a run, or in all the runs."""
    runs = common_cells(batches, "run")[1]
    parts = [
        Ids(
            batch.rows[ID],
            batch.rows.get_column(ID_REST, default=None),
            batch.places,
            own.astype(np.intp) * by_run,
        )
        for batch, own in zip(batches, runs, strict=True)
    ]
    return number_ids(parts, stride, threads)
