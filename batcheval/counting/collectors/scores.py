"""The rows' scores, which an evaluation keeps for as long as it lives."""

from typing import Self

from batcheval.columns import BASELINE, ID, LISTED, SHARED, TIME, WITNESS
from batcheval.counting.collectors.base import Collector
from batcheval.counting.spill import Spill
from batcheval.logs.batch import Batch
from batcheval.logs.spec import ReadSpec


class Scores(Collector[Spill]):
    """Batches with the keys and labels by cell, and the scores and amounts by row."""

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self._kept = Spill(share=0.5)

    @staticmethod
    def is_wanted(spec: ReadSpec) -> bool:
        return spec.scores

    def add(self, batch: Batch) -> None:
        self._kept.add(batch.without(ID, TIME, WITNESS, LISTED, BASELINE, SHARED))

    def merge(self, other: Self) -> None:
        self._kept.merge(other._kept)

    def result(self) -> Spill:
        return self._kept
