"""Hold rows that must meet each other: in memory while they are few, else in buckets on disk."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

MEMORY_BYTES = 3 << 28
# A prime, so that ids in steps of 2 or 10 spread evenly.
BUCKETS = 127

Sides = dict[str, list[pl.DataFrame]]


class Spill:
    """Gives the rows back in parts, in their order. Rows of one bucket are in one part."""

    def __init__(self, bucket: Callable[[pl.DataFrame], pl.Series]) -> None:
        self._bucket = bucket
        self._held: Sides = defaultdict(list)
        self._bytes = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files: dict[int, list[tuple[str, Path]]] = defaultdict(list)

    def __enter__(self) -> "Spill":
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    @property
    def on_disk(self) -> bool:
        return self._folder is not None

    def add(self, frame: pl.DataFrame, side: str = "") -> None:
        self._held[side].append(frame)
        self._bytes += int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(
            pl.String
        )
        if self._bytes > (MEMORY_BYTES // 4 if self.on_disk else MEMORY_BYTES):
            self._write()

    def _write(self) -> None:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="batcheval-")
        for side, frames in self._held.items():
            while frames:
                batch = _take_alike(frames)
                parts = batch.with_columns(self._bucket(batch).alias("\x01bucket"))
                for (bucket,), part in parts.partition_by(
                    "\x01bucket", as_dict=True, include_key=False
                ).items():
                    path = Path(self._folder.name, f"{bucket}-{len(self._files[bucket])}.arrow")
                    part.write_ipc(path)
                    self._files[bucket].append((side, path))
        self._bytes = 0

    def __iter__(self) -> Iterator[Sides]:
        if not self.on_disk:
            yield self._held
            return
        self._write()
        for bucket in sorted(self._files):
            sides: Sides = defaultdict(list)
            for side, path in self._files[bucket]:
                sides[side].append(pl.read_ipc(path.read_bytes()))
                path.unlink()
            yield {side: list(rebatched(frames)) for side, frames in sides.items()}


def _take_alike(frames: list[pl.DataFrame], rows: int = 1 << 22) -> pl.DataFrame:
    """Removes the first frames that share a schema, up to about so many rows, and joins them."""
    count, height = 1, frames[0].height
    while count < len(frames) and height < rows and frames[count].schema == frames[0].schema:
        count, height = count + 1, height + frames[count].height
    batch = pl.concat(frames[:count])
    del frames[:count]
    return batch


def rebatched(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small neighbours joined, since every frame has a fixed cost."""
    while frames:
        yield _take_alike(frames, 1 << 18)
