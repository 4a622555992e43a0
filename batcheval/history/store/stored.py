"""Counts as a history's rows, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from batcheval.columns import LISTED, LOG, MEASURES, WITNESS
from batcheval.counting.collectors.late_labels import Witnesses
from batcheval.counting.count import check_labels, unused_thresholds
from batcheval.counting.counts import Counts
from batcheval.counting.raw import RawCounts, to_counts
from batcheval.errors import notice
from batcheval.history.store import settings
from batcheval.history.store.file import Store, among
from batcheval.labels.classes import Labels
from batcheval.labels.spelling import announce_unused_renames
from batcheval.labels.vocabulary import Vocabulary
from batcheval.logs.values.keys import KeyNames
from batcheval.logs.values.predicate import identifier
from batcheval.options import Options

Tables = dict[str, pl.DataFrame]


def slice_columns(facts: Mapping[str, Any]) -> list[str]:
    """Slices are stored by number, so that no name of the user's can collide with one of ours."""
    return [f"slice_{place + 1}" for place in range(len(facts["options"].get("by", ())))]


def key_names(store: Store | None, options: Options) -> KeyNames:
    """The history's models, runs and slice values, whose spellings later logs take."""
    names = KeyNames(options.case)
    if store:
        slices = zip(options.by, slice_columns(store.facts), strict=False)
        for key, column in [("model", "model"), ("run", "run"), *slices]:
            table = "holdings" if key == column else "cells"
            used = store.frame(f"SELECT DISTINCT {column} FROM _store.{table}").to_series()
            names = names.using(key, used.drop_nulls().sort().to_list())
    return names


def rows_to_store(
    raw: RawCounts | None,
    options: Options,
    old_facts: Mapping[str, Any],
    facts: dict[str, Any],
    renamed: dict[str, str],
) -> Tables:
    """By table. Notes in `facts` and `renamed` what the labels have settled."""
    raw = raw if raw and raw.cells.height else None
    vocabulary = raw.vocabulary() if raw else Vocabulary()
    labels, settled, new_names = settings.settle_with(old_facts, vocabulary, options)
    facts |= settled | {"columns": (raw.columns() if raw else {}) | old_facts.get("columns", {})}
    renamed |= new_names
    if raw is None:
        return {}
    announce_unused_renames(
        labels.spellings, options, old_facts.get("options", {}).get("rename", ())
    )
    check_labels(raw, labels)
    # On later nights, a model may simply have no log.
    if "spellings" not in old_facts and (doubt := unused_thresholds(raw, options)):
        notice(doubt)
    counts = to_counts(raw.cells, raw.pairs, (LOG, "model", "run", *options.by), labels, options)
    names = {LOG: "log", LISTED: "listed"} | dict(
        zip(options.by, slice_columns(facts), strict=True)
    )
    tables = {"cells": counts.cells} | ({} if counts.pairs is None else {"pairs": counts.pairs})
    if (witnesses := raw.frame(Witnesses)) is not None:
        tables["witnesses"] = as_stored(witnesses)
    if labels.scored:
        from batcheval.history.store.score_bins import bins_to_store

        tables |= bins_to_store(raw, counts)
    return {table: rows.rename(names, strict=False) for table, rows in tables.items()}


def as_stored(witnesses: pl.DataFrame) -> pl.DataFrame:
    text = witnesses.cast({"model": pl.String, "run": pl.String})
    return text.rename({LOG: "log", WITNESS: "digest"})


def load_counts(
    store: Store,
    labels: Labels,
    options: Options,
    runs: Iterable[str | None] | None = None,
    table: str = "cells",
) -> Counts:
    """With the slices in `options.by`, and the pairs with the models in `options.baseline`."""
    stored = store.facts["options"]
    columns = dict(zip(stored.get("by", ()), slice_columns(store.facts), strict=True))
    slices = [f"{columns[name]} AS {identifier(name)}" for name in options.by]
    sums = ["sum(n)::BIGINT AS n"]
    if "weight" in stored:
        sums += [f"coalesce(fsum({name}), 0) AS {name}" for name in MEASURES[1:3]]
    chosen = "true" if runs is None else among("run", runs)

    def read(table: str, more: Sequence[str], condition: str = "true") -> pl.DataFrame:
        selected = ", ".join(["model", "run", *slices, "y_true", "y_pred", *more, *sums])
        rows = store.frame(
            f"SELECT {selected} FROM _store.{table} WHERE {chosen} AND {condition} GROUP BY ALL"
        )
        return rows.with_columns(pl.selectors.string().cast(pl.Categorical))

    cells = read(table, ["sum(unpredicted)::BIGINT AS unpredicted"])
    is_known = cells["unpredicted"].is_not_null().any()
    cells = (
        cells.with_columns(pl.col("unpredicted").fill_null(0))
        if is_known
        else cells.drop("unpredicted")
    )
    pairs = (
        read("pairs", ["baseline", "y_baseline"], among("baseline", options.baseline))
        if options.baseline
        else None
    )
    return to_counts(cells, pairs, ("model", "run", *options.by), labels, options, settled=True)
