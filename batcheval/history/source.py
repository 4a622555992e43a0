"""A history as the source of an evaluation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from batcheval.analysis.runs import run_status
from batcheval.counting.counts import Counts
from batcheval.errors import InputError, printable
from batcheval.history.store import file, settings
from batcheval.history.store.stored import load_counts
from batcheval.logs.values.times import runs_in_window
from batcheval.options import Options

if TYPE_CHECKING:
    from batcheval.analysis.curves.scores import ScoreSource


class Loaded(NamedTuple):
    counts: Counts
    options: Options
    columns: dict[str, list[str]]
    scores: ScoreSource | None
    # The `run_status` of all its runs, whatever the window.
    runs: pl.DataFrame


def load(path: Path, given: Mapping[str, Any]) -> Loaded:
    with file.reading(path, given.get("threads")) as store:
        options = settings.for_reading(store.facts, given, path.resolve())
        labels = settings.labels_of(store.facts, options)
        runs = store.frame(
            "SELECT model, run, n, rows, sources, position AS arrival, ingested_at, stale"
            " FROM _store.runs"
        )
        if runs.is_empty():
            raise InputError(f"{printable(path)} has no runs left. Ingest some.")
        names = None
        if options.since or options.until:
            names = runs_in_window(runs["run"].drop_nulls().unique().to_list(), options)
        counts = load_counts(store, labels, options, names, "cells" if options.by else "confusions")
        counts = replace(
            counts, pooled=frozenset(store.facts["options"].get("by", ())) - set(options.by)
        )
        scores = None
        if labels.scored:
            from batcheval.history.store.score_bins import StoredScores

            scores = StoredScores.load(store, labels.scored.values(), names)
        columns = {role: found for role, found in store.facts["columns"].items() if role != "by"}
        return Loaded(
            counts,
            options,
            columns | ({"by": list(options.by)} if options.by else {}),
            scores,
            run_status(runs, options.timezone),
        )
