"""The product's size thresholds, shrunk so that small logs take the paths of large ones.

This table is all that the net knows of the product's inside.
"""

import pkgutil
import sys
from contextlib import contextmanager
from functools import cache

import pytest

import batcheval

SHRUNK = {
    "analysis.inference.comparison._BATCH_CELLS": 10,
    "analysis.curves.thresholds._CHUNK": 16,
    "arrays.hash_table._SAMPLED": 2,
    "arrays.hash_table._STRETCH": 16,
    "analysis.curves.ranking._STRETCH": 8,
    "counting.collectors.base._REDUCE_FROM_ROWS": 20,
    "analysis.curves.scores._BLOCK_ROWS": 32,
    "counting.spill._BATCH_ROWS": 40,
    "analysis.curves.ranking._BLOCK": 24,
    "history.derive._BATCH_CELLS": 50,
    "logs.formats.arrow.PIECE_VALUES": 2000,
    "logs.formats.arrow.SLAB_ROWS": 32,
    "arrays.codes.SMALL": 10,
    "logs.formats.delimited._STRETCH": 512,
    "arrays.dictionaries._SAMPLE": 8,
    "logs.formats.memory._PIECE_VALUES": 200,
    "logs.scan._BUNDLE_BYTES": 8000,
    "logs.scan._BUNDLE_FILES": 4,
    "arrays.tally._STRETCH": 8,
    "logs.formats.text.BLOCK_BYTES": 3000,
}
SPILLED = SHRUNK | {
    "arrays.tally.WIDEST_KEY": 100,
    "arrays.disk.MOST_ROWS": 16,
    "counting.spill.BUCKETS": 3,
    "counting.spill.MEMORY_BYTES": 500,
}
SIZES = {"normal": {}, "shrunk": SHRUNK, "spilled": SPILLED}

_patch = pytest.MonkeyPatch()


@cache
def _modules():
    """All imported now: one imported later would copy a shrunk value and keep it."""
    for module in pkgutil.walk_packages(batcheval.__path__, "batcheval."):
        if not module.name.endswith("__main__"):
            __import__(module.name)
    return [module for name, module in sys.modules.items() if name.startswith("batcheval.")]


def set_sizes(thresholds):
    """For this process, until the next call. A name that is gone raises AttributeError."""
    _patch.undo()
    for path, value in thresholds.items():
        owner, _, name = f"batcheval.{path}".rpartition(".")
        home = pkgutil.resolve_name(owner)
        normal = getattr(home, name)
        importers = [module for module in _modules() if vars(module).get(name) is normal]
        for holder in {home, *importers}:
            _patch.setattr(holder, name, value)


@contextmanager
def sized(name, client=None):
    """Here, and on the workers of any Dask client."""

    def everywhere(thresholds):
        set_sizes(thresholds)
        if client:
            client.run(set_sizes, thresholds)

    try:
        everywhere(SIZES[name])
        yield
    finally:
        everywhere({})
