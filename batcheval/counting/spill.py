"""Hold batches: in memory while they are few, and else in files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from batcheval.arrays.scratch import Scratch
from batcheval.arrays.tally import Array
from batcheval.columns import private
from batcheval.lazy import np
from batcheval.logs.batch import Batch, rebatched

MEMORY_BYTES = 1 << 29
# A prime, so that ids in steps of 2 or 10 spread evenly.
BUCKETS = 61
_CELL = private("cell")
_BATCH_ROWS = 1 << 19

# Each row's bucket, among so many.
type Bucketing = Callable[[Batch, int], Array]


class _File(NamedTuple):
    # The file lasts as long as anything refers to its folder.
    folder: Scratch
    path: Path

    def load(self) -> Batch:
        paths = self.path.with_suffix(".cells"), self.path
        cells, rows = (pl.read_ipc(path.read_bytes()) for path in paths)
        return Batch(cells, rows.drop(_CELL), rows[_CELL].to_numpy())


class Spill:
    """Batches to read any number of times. They may take a `share` of the memory budget.

    On disk they lie in buckets, each in the order of its rows, so that one can be read at a time.
    """

    def __init__(self, bucketing: Bucketing | None = None, share: float = 1) -> None:
        self._bucketing, self._share = bucketing, share
        self._held: list[Batch] = []
        self._bytes = 0
        self._folder: Scratch | None = None
        self._files: dict[int, list[_File]] = defaultdict(list)

    def add(self, batch: Batch) -> None:
        self._held.append(batch)
        self._bytes += batch.size()
        if self._bytes > MEMORY_BYTES * (1 / 8 if self._files else self._share):
            self._write()

    def merge(self, other: Spill) -> None:
        if other._files:
            self._write()
        for bucket, files in other._files.items():
            self._files[bucket] += files
        for batch in other._held:
            self.add(batch)

    def _write(self) -> None:
        if not self._held:
            return
        self._folder = folder = self._folder or Scratch()
        for batch in rebatched(self._taken(), 8 * _BATCH_ROWS):
            parts = split(batch, self._bucketing, BUCKETS) if self._bucketing else [(0, batch)]
            for bucket, part in parts:
                path = folder.path / f"{bucket}-{len(self._files[bucket])}"
                part.cells.write_ipc(path.with_suffix(".cells"))
                part.rows.with_columns(pl.Series(_CELL, part.places)).write_ipc(path)
                self._files[bucket].append(_File(folder, path))
        self._bytes = 0

    def _taken(self) -> Iterator[Batch]:
        """Lets go of each batch, so that it and its successor are not both in memory."""
        self._held.reverse()
        while self._held:
            yield self._held.pop()

    def __iter__(self) -> Iterator[Batch]:
        for bucket in sorted(self._files):
            yield from self._bucket(bucket)
        yield from self._held

    def _bucket(self, bucket: int) -> Iterator[Batch]:
        return map(_File.load, self._files.get(bucket, ()))

    def __getstate__(self) -> dict[str, object]:
        # A copy may outlive the files.
        held = list(self)
        size = sum(batch.size() for batch in held)
        return vars(Spill(self._bucketing, self._share)) | {"_held": held, "_bytes": size}


class Part(NamedTuple):
    """The same bucket of several spills, or all that they hold."""

    batches: Callable[[int], Iterator[Batch]]
    # How many buckets there are.
    among: int


def parts_of(spills: Sequence[Spill]) -> Iterator[Part]:
    """`batches` takes the place of a spill among these."""
    if not any(spill._files for spill in spills):
        for spill in spills:
            spill._held = list(rebatched(spill._taken(), _BATCH_ROWS))
        yield Part(lambda place: iter(spills[place]), 1)
        return
    for spill in spills:
        spill._write()
    for bucket in sorted({bucket for spill in spills for bucket in spill._files}):
        yield Part(partial(_bucket_of, spills, bucket), BUCKETS)


def _bucket_of(spills: Sequence[Spill], bucket: int, place: int) -> Iterator[Batch]:
    return rebatched(spills[place]._bucket(bucket), _BATCH_ROWS)


def split(batch: Batch, bucketing: Bucketing, buckets: int) -> Iterator[tuple[int, Batch]]:
    """The buckets that have any of its rows, and those rows."""
    own = bucketing(batch, buckets).astype(np.min_scalar_type(buckets))
    ends = np.cumsum(np.bincount(own))[:-1]
    for bucket, rows in enumerate(np.split(np.argsort(own, kind="stable"), ends)):
        if len(rows):
            yield bucket, batch.take(rows)
