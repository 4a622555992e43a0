"""The nightly job, and forgetting runs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from batcheval.columns import RUN
from batcheval.errors import InputError, listing, notice, option, printable
from batcheval.history.ingest.change import COUNT_TABLES, Change, Ingested
from batcheval.history.ingest.live import Sources
from batcheval.history.ingest.overlap import besides, matching
from batcheval.history.ingest.plan import Planner
from batcheval.history.store import file, settings
from batcheval.history.store.file import Store


class _Call(NamedTuple):
    path: Path
    given: Mapping[str, Any]
    on_overlap: str | None
    restore: bool


class _Planned(NamedTuple):
    change: Change
    # Of the history that the change was planned for.
    revision: int
    is_idle: bool
    # The stored metrics of the user's own that this call changes or drops.
    redefined: list[str]


def ingest(
    path: Path,
    source: object,
    given: Mapping[str, Any],
    on_overlap: str | None,
    restore: bool,
    dry_run: bool,
) -> Ingested:
    for name in ("since", "until"):
        if name in given:
            raise InputError(
                f"ingest records whole logs. Use {option(name)} when reading the history."
            )
    if "confidence" in given:
        raise InputError(
            f"{option('confidence')} changes no count. Give it when you read the history."
        )
    if not path.parent.is_dir():
        raise InputError(
            f"There is no folder {printable(path.parent)} for the history. Make it first."
        )
    call, threads = _Call(path, given, on_overlap, restore), given.get("threads")
    sources = Sources(source)
    planned = _plan(call, sources)
    if not dry_run and not planned.is_idle:
        with file.locked(path):
            if _revision(path) != planned.revision:
                planned = _plan(call, sources)
            if not planned.is_idle:
                with file.committing(path, threads) as store:
                    _derive(store, planned.change.write(store), threads)
    sources.announce()
    if planned.redefined:
        notice(
            f"These metrics of your own change or go, in all runs: {listing(planned.redefined)}."
        )
    return planned.change.told(len(sources.logs), dry_run)


def _revision(path: Path) -> int:
    if not path.exists():
        return 0
    with file.reading(path) as store:
        return int(store.facts["revision"])


def _plan(call: _Call, sources: Sources) -> _Planned:
    """Reads and counts, and does so again if a file proves unfinished or changes meanwhile."""
    with (
        file.reading(call.path, call.given.get("threads"))
        if call.path.exists()
        else nullcontext() as store
    ):
        facts = store.facts if store else {}
        options = settings.for_ingest(facts, call.given, call.path)
        sources.find(options)
        while True:
            planner = Planner(
                store, call.path, options, sources.truth, call.on_overlap, call.restore
            )
            try:
                change = planner.plan(sources.logs)
            except InputError:
                if not sources.revise(planner.ledger, call.on_overlap, has_failed=True):
                    raise
            else:
                if not sources.revise(planner.ledger, call.on_overlap, has_failed=False):
                    change.rejoin()
                    old = settings.stored_options(facts).own_metrics if change.facts else ()
                    redefined = [it.name for it in old if it not in options.own_metrics]
                    revision = facts.get("revision", 0)
                    return _Planned(change, revision, change.is_idle(store), redefined)


def _derive(store: Store, changed: pl.DataFrame, threads: int | None = None) -> None:
    from batcheval.history.derive import Deriver

    Deriver(store, threads).update(changed)


def forget(path: Path, models: Sequence[str], runs: Sequence[str]) -> pl.DataFrame:
    """Their logs stay known, so that the next `ingest` does not bring them back."""
    if not models and not runs:
        raise InputError(f"Say what to forget, with {option('model')}, {option('run')} or both.")
    with file.reading(path):
        pass
    with file.locked(path), file.committing(path) as store:
        gone = present = store.frame("SELECT model, run FROM runs")
        for role, names in (("model", models), ("run", runs)):
            for name in set(names) - set(present[role]):
                known = listing(present[role].unique(maintain_order=True))
                raise InputError(
                    f"The history has no {role} '{printable(name)}' (it has: {known})."
                    f" Correct {option(role)}."
                )
            gone = gone.filter(pl.col(role).is_in(names)) if names else gone
        if gone.is_empty():
            raise InputError(f"The history has no run {listing(runs)} of {listing(models)}.")
        for table in COUNT_TABLES:
            store.delete(table, gone)
        store.delete("pairs", gone.select("run", baseline="model"))
        states = store.frame("FROM _store.states")
        store.replace(
            "states",
            pl.concat(
                [
                    besides(states, gone),
                    matching(states, gone).with_columns(forgotten=True, stale=False),
                ]
            ),
        )
        _derive(store, gone)
    return gone.select(RUN)
