"""Hold rows that must meet each other: in memory while they are few, else in buckets on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from batcheval.arrays.scratch import Scratch
from batcheval.arrays.tally import Array, look_up
from batcheval.columns import private
from batcheval.logs.batch import Batch

MEMORY_BYTES = 1 << 29
# A prime, so that ids in steps of 2 or 10 spread evenly.
BUCKETS = 61
_KIND = private("kind")
_BATCH_ROWS = 1 << 19

Sides = dict[str, list[Batch]]


class Spill:
    """Gives the rows back in parts, in their order. Rows of one bucket are in one part."""

    def __init__(self, bucket: Callable[[Batch], Array]) -> None:
        self._bucket = bucket
        self._held: Sides = defaultdict(list)
        self._bytes = 0
        self._folder: Scratch | None = None
        self._files: dict[int, list[tuple[str, Path]]] = defaultdict(list)

    def __enter__(self) -> Spill:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    @property
    def on_disk(self) -> bool:
        return self._folder is not None

    def add(self, piece: Batch, side: str = "") -> None:
        self._held[side].append(piece)
        self._bytes += _size(piece)
        if self._bytes > (MEMORY_BYTES // 8 if self.on_disk else MEMORY_BYTES):
            self._write()

    def _write(self) -> None:
        self._folder = self._folder or Scratch()
        for side, pieces in self._held.items():
            for batch in rebatched(pieces, 8 * _BATCH_ROWS):
                buckets = self._bucket(batch).astype(np.uint8)
                ends = np.cumsum(np.bincount(buckets))[:-1]
                for bucket, rows in enumerate(np.split(np.argsort(buckets, kind="stable"), ends)):
                    if len(rows):
                        path = self._folder.path / f"{bucket}-{len(self._files[bucket])}"
                        _save(batch.take(rows), path)
                        self._files[bucket].append((side, path))
        self._bytes = 0

    def __iter__(self) -> Iterator[Sides]:
        if not self.on_disk:
            yield {side: list(rebatched(pieces)) for side, pieces in self._held.items()}
            return
        self._write()
        for bucket in sorted(self._files):
            sides: Sides = defaultdict(list)
            for side, path in self._files[bucket]:
                sides[side].append(_load(path))
                path.unlink()
            yield {side: list(rebatched(pieces)) for side, pieces in sides.items()}


class Kept:
    """Rows to read any number of times, for as long as this object lives."""

    def __init__(self) -> None:
        self._held: list[Batch] = []
        self._bytes = 0
        self._folder: Scratch | None = None
        self._files: list[Path] = []

    def add(self, piece: Batch) -> None:
        self._bytes += _size(piece)
        if self._bytes <= MEMORY_BYTES // 2:
            self._held.append(piece)
        else:
            self._folder = self._folder or Scratch()
            self._files.append(self._folder.path / str(len(self._files)))
            _save(piece, self._files[-1])

    def __iter__(self) -> Iterator[Batch]:
        yield from self._held
        yield from map(_load, self._files)

    def __getstate__(self) -> dict[str, object]:
        # A copy may outlive the files.
        return {**vars(Kept()), "_held": list(self)}


def _size(piece: Batch) -> int:
    return int(piece.cells.estimated_size() + piece.rows.estimated_size()) + piece.kind.nbytes


def _save(piece: Batch, path: Path) -> None:
    piece.cells.write_ipc(path.with_suffix(".cells"))
    piece.rows.with_columns(pl.Series(_KIND, piece.kind)).write_ipc(path)


def _load(path: Path) -> Batch:
    kinds, rows = (pl.read_ipc(item.read_bytes()) for item in (path.with_suffix(".cells"), path))
    return Batch(kinds, rows[_KIND].to_numpy(), rows.drop(_KIND))


def together(pieces: Sequence[Batch]) -> Batch:
    if len(pieces) == 1:
        return pieces[0]
    every = Batch.of(pl.concat(piece.cells for piece in pieces), [])
    places = np.split(every.kind, np.cumsum([piece.cells.height for piece in pieces])[:-1])
    kind = np.concatenate(
        [look_up(own, piece.kind) for own, piece in zip(places, pieces, strict=True)]
    )
    return Batch(
        every.cells,
        kind,
        pl.concat((piece.rows for piece in pieces), how="diagonal_relaxed", rechunk=True),
    )


def rebatched(pieces: list[Batch], rows: int = _BATCH_ROWS) -> Iterator[Batch]:
    """Empties the list. Small neighbours are joined, since every piece has a fixed cost."""
    while pieces:
        count, height = 1, len(pieces[0])
        while (
            count < len(pieces)
            and height < rows
            and pieces[count].rows.columns == pieces[0].rows.columns
        ):
            count, height = count + 1, height + len(pieces[count])
        yield together(pieces[:count])
        del pieces[:count]
