"""Many small Parquet files as one piece, since every piece has a fixed cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from batcheval.arrays.dictionaries import from_numpy
from batcheval.columns import LOG
from batcheval.logs.batch import Batch
from batcheval.logs.formats import arrow
from batcheval.logs.formats.parquet import File, ParquetReader
from batcheval.logs.formats.reader import Piece, Request
from batcheval.logs.log import Log


class SmallFilesReader(ParquetReader):
    def with_others(
        self, logs: Sequence[Log], request: Request, apart: bool
    ) -> tuple[Piece | None, int]:
        batch, taken = _read_alike(self, logs, request, apart)
        return (None, 0) if batch is None else (lambda: batch, taken)


def _read_alike(
    first: ParquetReader, logs: Sequence[Log], request: Request, apart: bool, skips: bool = True
) -> tuple[Batch | None, int]:
    """The rows of the logs for as long as they have the first one's schema, and how many do.

    `skips` reading the keys that are constant in the first file, in the hope that they are in each.
    """
    leaves, as_codes = first.leaves(request)
    if first.depends_on_metadata(leaves):
        return None, 0
    names, schema = dict(zip(leaves, request.columns, strict=True)), first.file.metadata.schema
    keys = [leaf for leaf in first.texts(as_codes) if names[leaf] not in request.labels]
    keys = [leaf for leaf in keys if skips and request.labels and _text(first.file, leaf)]
    varying, room = sorted(names.keys() - keys), arrow.piece_rows(request, request.may_sum)
    stored = first.stored(varying)
    tables: list[pa.Table] = []
    owners: dict[object, tuple[int, list[bytes | None]]] = {}
    numbers = []
    for log in logs:
        file = File(log, as_codes) if log.path.endswith(".parquet") else None
        if (
            not file
            or not file.metadata.schema.equals(schema)
            or (room := room - file.metadata.num_rows) < 0
        ):
            break
        if not all(texts := [_text(file, leaf) for leaf in keys]):
            return _read_alike(first, logs, request, apart, skips=False)
        owner = log.number if apart else (*log.keys.values(), *texts)
        numbers.append(owners.setdefault(owner, (log.number, texts))[0])
        tables.append(file.reader.read_all(stored, use_threads=False))
    if not sum(sizes := [table.num_rows for table in tables]):
        return None, 0
    table = first.flatten(pa.concat_tables(tables), varying)
    table = table.append_column(LOG, from_numpy(np.repeat(np.array(numbers, np.uint32), sizes)))
    columns = (*(names[leaf] for leaf in varying), LOG)
    batch = arrow.to_batch(arrow.slabs_of(table), replace(request, columns=columns))
    known, by_owner = zip(*owners.values(), strict=True)
    places = pl.Series(known, dtype=pl.UInt32).search_sorted(batch.cells[LOG])
    cells = batch.cells.with_columns(
        pl.Series(names[leaf], own).cast(pl.String).cast(pl.Categorical).gather(places)
        for leaf, own in zip(keys, zip(*by_owner, strict=True), strict=True)
    )
    return replace(batch, cells=cells), len(tables)


def _text(file: File, leaf: int) -> bytes | None:
    return file.constant(range(file.metadata.num_row_groups), leaf)
