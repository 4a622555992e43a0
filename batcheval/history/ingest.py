"""The nightly job, and forgetting runs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from batcheval.counting.job import find_sources
from batcheval.errors import InputError, listing, notice, option, printable
from batcheval.history import file, growing, settings
from batcheval.history.change import COUNT_TABLES, Change, Ingested
from batcheval.history.file import Store
from batcheval.history.overlap import RUN, besides, matching
from batcheval.history.plan import Planner
from batcheval.logs.log import Log
from batcheval.options import Options


class _Call(NamedTuple):
    path: Path
    given: Mapping[str, Any]
    on_overlap: str | None
    restore: bool


class _Planned(NamedTuple):
    change: Change
    logs: list[Log]
    truth: list[Log]
    # Of the history that the change was planned for.
    revision: int
    is_idle: bool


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
    if not path.parent.is_dir():
        raise InputError(
            f"There is no folder {printable(path.parent)} for the history. Make it first."
        )
    call, threads = _Call(path, given, on_overlap, restore), given.get("threads")
    planned = _plan(call, source, None)
    if not dry_run and not planned.is_idle:
        with file.locked(path):
            if _revision(path) != planned.revision:
                planned = _plan(call, source, planned)
            if not planned.is_idle:
                with file.committing(path, threads) as store:
                    _derive(store, planned.change.write(store), threads)
    return planned.change.told(len(planned.logs), dry_run)


def _revision(path: Path) -> int:
    if not path.exists():
        return 0
    with file.reading(path) as store:
        return int(store.facts["revision"])


def _plan(call: _Call, source: object, earlier: _Planned | None) -> _Planned:
    """Reads and counts.

    A log that changes meanwhile is cut to what was finished, and counted again.
    """
    with (
        file.reading(call.path, call.given.get("threads"))
        if call.path.exists()
        else nullcontext() as store
    ):
        facts = store.facts if store else {}
        options = settings.for_ingest(facts, call.given, call.path)
        logs, truth = (earlier.logs, earlier.truth) if earlier else _sources(source, options)
        while True:
            planner, failure = Planner(store, call.path, options, truth), None
            try:
                change = planner.plan(logs, call.on_overlap, call.restore)
            except InputError as error:
                failure = error
            if changed := list(filter(growing.has_changed, planner.ledger.opened)):
                logs = growing.finished_parts(logs, changed)
            elif failure:
                raise failure
            else:
                break
        has_news = change.ledger.is_changed or any(
            facts.get(name) != value for name, value in change.facts.items()
        )
        is_idle = not (has_news or change.additions) if store else not change.additions
        return _Planned(change, logs, truth, facts.get("revision", 0), is_idle)


def _sources(source: object, options: Options) -> tuple[list[Log], list[Log]]:
    logs, truth = find_sources(source, options)
    # Rotation leaves an empty file where the next rows will go.
    empty = [log.name for log in logs if log.data is None and not log.size]
    if empty and len(empty) < len(logs):
        notice(f"Still empty, and left for next time: {listing(empty, 5)}.")
        logs = [log for log in logs if log.data is not None or log.size]
    return logs, truth


def _derive(store: Store, changed: pl.DataFrame, threads: int | None = None) -> None:
    from batcheval.history.derive import Deriver

    Deriver(store, threads).update(changed["run"])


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
