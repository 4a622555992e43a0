"""The one protocol by which batches become results, on a thread, on a worker or in a history."""

from collections.abc import Iterable
from typing import Any, Self, cast

import polars as pl

from batcheval.counting.counts import merged
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.keys import KeyNames

# Parts are put together only once they have this many rows, or are this many.
_REDUCE_FROM_ROWS = 1 << 23
_REDUCE_FROM_PARTS = 256


class Collector[T]:
    """Each piece of a log gets a new one, on its own thread. Those are then merged in order."""

    def __init__(self, spec: ReadSpec) -> None:
        self.spec = spec

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        """Whether to be given any batches."""
        return True

    def add(self, batch: Batch) -> None:
        raise NotImplementedError

    def merge(self, other: Self) -> None:
        """Takes in what was collected from later rows, and leaves `other` as it is."""
        raise NotImplementedError

    def result(self) -> T:
        raise NotImplementedError


class FrameCollector(Collector[pl.DataFrame | None]):
    """Collects small frames. Unless `reduce` says otherwise, they are counts that add."""

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self._parts: list[pl.DataFrame] = []
        self.height, self._reduce_at = 0, _REDUCE_FROM_ROWS

    def reduce(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A shorter frame that means the same."""
        return merged(frame)

    def keep(self, *frames: pl.DataFrame) -> None:
        self._parts += frames
        self.height += sum(frame.height for frame in frames)
        # Only when the rows have doubled, so that time follows the rows and memory the result.
        if self.height > self._reduce_at or len(self._parts) > _REDUCE_FROM_PARTS:
            self.shrink()
            self._reduce_at = max(self._reduce_at, 2 * self.height)

    def shrink(self) -> None:
        if (frame := self.result()) is not None:
            self._parts = [self.reduce(frame)]
            self.height = self._parts[0].height

    def merge(self, other: Self) -> None:
        self.keep(*other._parts)

    def result(self) -> pl.DataFrame | None:
        """All that was kept, not always reduced. None if that is nothing."""
        if len(self._parts) > 1:
            self._parts = [pl.concat(self._parts, how="diagonal")]
        return self._parts[0] if self._parts else None


class Collectors:
    """One collector of each kind, as in `collectors[Cells].result()`."""

    def __init__(self, spec: ReadSpec) -> None:
        self.spec = spec
        self._by_kind: dict[type[Collector[Any]], Collector[Any]] = {}

    def __getitem__[C: Collector[Any]](self, kind: type[C]) -> C:
        if kind not in self._by_kind:
            self._by_kind[kind] = kind(self.spec)
        return cast(C, self._by_kind[kind])

    def frame(self, kind: type[FrameCollector], names: KeyNames) -> pl.DataFrame | None:
        """A result, with these names for its keys."""
        frame = self[kind].result()
        return None if frame is None else names.applied(frame)

    def add(self, batch: Batch, kinds: Iterable[type[Collector[Any]]]) -> None:
        for kind in kinds:
            if kind.is_wanted(self.spec):
                self[kind].add(batch)

    def merge(self, *others: Collectors) -> Self:
        for other in others:
            for kind, collector in other._by_kind.items():
                self[kind].merge(collector)
        return self

    def shrink(self) -> Self:
        """For a journey over the network."""
        for collector in self._by_kind.values():
            if isinstance(collector, FrameCollector):
                collector.shrink()
        return self
