"""Hold rows that must meet each other: in memory while they are few, else in buckets on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from batcheval.logs.factored import Factored
from batcheval.logs.scratch import Scratch
from batcheval.logs.tally import Array, look_up

MEMORY_BYTES = 1 << 29
# A prime, so that ids in steps of 2 or 10 spread evenly.
BUCKETS = 61
_KIND = "\x01kind"
_BATCH_ROWS = 1 << 19

Sides = dict[str, list[Factored]]


class Spill:
    """Gives the rows back in parts, in their order. Rows of one bucket are in one part."""

    def __init__(self, bucket: Callable[[Factored], Array]) -> None:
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

    def add(self, piece: Factored, side: str = "") -> None:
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
        self._held: list[Factored] = []
        self._bytes = 0
        self._folder: Scratch | None = None
        self._files: list[Path] = []

    def add(self, piece: Factored) -> None:
        self._bytes += _size(piece)
        if self._bytes <= MEMORY_BYTES // 2:
            self._held.append(piece)
        else:
            self._folder = self._folder or Scratch()
            self._files.append(self._folder.path / str(len(self._files)))
            _save(piece, self._files[-1])

    def __iter__(self) -> Iterator[Factored]:
        yield from self._held
        yield from map(_load, self._files)

    def __getstate__(self) -> dict[str, object]:
        # A copy may outlive the files.
        return {**vars(Kept()), "_held": list(self)}


def _size(piece: Factored) -> int:
    return int(piece.kinds.estimated_size() + piece.rows.estimated_size()) + piece.kind.nbytes


def _save(piece: Factored, path: Path) -> None:
    piece.kinds.write_ipc(path.with_suffix(".kinds"))
    piece.rows.with_columns(pl.Series(_KIND, piece.kind)).write_ipc(path)


def _load(path: Path) -> Factored:
    kinds, rows = (pl.read_ipc(item.read_bytes()) for item in (path.with_suffix(".kinds"), path))
    return Factored(kinds, rows[_KIND].to_numpy(), rows.drop(_KIND))


def together(pieces: Sequence[Factored]) -> Factored:
    if len(pieces) == 1:
        return pieces[0]
    every = Factored.of(pl.concat(piece.kinds for piece in pieces), [])
    places = np.split(every.kind, np.cumsum([piece.kinds.height for piece in pieces])[:-1])
    kind = np.concatenate(
        [look_up(own, piece.kind) for own, piece in zip(places, pieces, strict=True)]
    )
    return Factored(
        every.kinds,
        kind,
        pl.concat((piece.rows for piece in pieces), how="diagonal_relaxed", rechunk=True),
    )


def rebatched(pieces: list[Factored], rows: int = _BATCH_ROWS) -> Iterator[Factored]:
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
