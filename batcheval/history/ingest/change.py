"""What one call of `ingest` does to a history, and writing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from batcheval.columns import RUN
from batcheval.counting.counts import as_text
from batcheval.errors import listing, plural
from batcheval.history.ingest import guard
from batcheval.history.ingest.growth import Growth
from batcheval.history.ingest.ledger import Ledger
from batcheval.history.ingest.overlap import besides, matching, rejoined, runs_in
from batcheval.history.store.file import Store
from batcheval.history.store.stored import Tables, slice_columns
from batcheval.logs.values.predicate import literal

NO_RUNS = pl.DataFrame(schema=dict.fromkeys(RUN, pl.String))
_UNPAIRED = ("cells", "score_bins", "score_sums", "witnesses")
COUNT_TABLES = (*_UNPAIRED, "pairs")

Runs = tuple[tuple[str | None, str | None], ...]


@dataclass(frozen=True)
class Ingested:
    """What `ingest` did. Runs are pairs of model and run."""

    # Logs: counted; of those, grown from a known one; and known already.
    new_logs: int = 0
    grown_logs: int = 0
    skipped_logs: int = 0
    rows: int = 0
    added: Runs = ()
    extended: Runs = ()
    replaced: Runs = ()
    rescored: Runs = ()
    restored: Runs = ()
    # Left out, since they were forgotten.
    forgotten: Runs = ()
    stale: Runs = ()
    dry_run: bool = False

    def __str__(self) -> str:
        grown = f", {self.grown_logs:,} of them grown from a known one" * bool(self.grown_logs)
        read = f"Read {plural(self.new_logs, 'new log')} ({plural(self.rows, 'row')}){grown}"
        lines = [
            f"{read if self.new_logs else 'No new logs'};"
            f" skipped {self.skipped_logs:,} already known."
        ]
        deeds = {
            "Added": self.added,
            "Added rows to": self.extended,
            "Replaced": self.replaced,
            "Re-scored": self.rescored,
            "Restored": self.restored,
            "Left out as forgotten:": self.forgotten,
            "Stale, since logs or labels are gone:": self.stale,
        }
        for deed, runs in deeds.items():
            if runs:
                models, names = (list(dict.fromkeys(column)) for column in zip(*runs, strict=True))
                lines.append(
                    f"{deed} {plural(len(names), 'run')} ({listing(names, 3)}) of"
                    f" {listing(models, 3)}."
                )
        return "\n".join(lines + ["This was a dry run: nothing was written."] * self.dry_run)


@dataclass
class Change:
    ledger: Ledger
    facts: dict[str, Any]
    # Small tables, written whole; for large ones, patterns of rows to delete and rows to add.
    whole: Tables = field(default_factory=dict)
    deletions: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    additions: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    # New names for the classes that a threshold predicted before any label had arrived.
    renamed: dict[str, str] = field(default_factory=dict)
    # The model and run of each run, by the field of Ingested that tells of it.
    runs: dict[str, pl.DataFrame] = field(default_factory=dict)
    # Runs that were counted afresh; and of those, the whole ones, which are no longer stale.
    recounted: pl.DataFrame = field(default_factory=NO_RUNS.clone)
    fresh: pl.DataFrame = field(default_factory=NO_RUNS.clone)
    # Runs that may end with fewer rows, labels or pairs than they had.
    may_shrink: pl.DataFrame = field(default_factory=NO_RUNS.clone)
    new_logs: int = 0
    growth: Growth = field(default_factory=Growth)
    rows: int = 0

    def take(self, rows: Tables, chosen: pl.DataFrame, tables: Sequence[str] = _UNPAIRED) -> None:
        """The rows that match `chosen` take the place of the stored ones that do."""
        chosen = as_text(chosen.unique())
        for table in tables if chosen.height else ():
            self.deletions.append((table, chosen))
            if table in rows and rows[table].height:
                self.additions.append((table, matching(rows[table], chosen, chosen.columns)))

    def rejoin(self) -> None:
        """A log that has grown keeps its number, and so its place among the others."""
        if (growth := self.growth).beginnings:
            number = growth.rejoined_log
            self.additions = [(table, rows.with_columns(number)) for table, rows in self.additions]
            self.whole["holdings"] = rejoined(self.whole["holdings"], growth)
            self.ledger.swap(growth.beginnings)

    def is_idle(self, store: Store | None) -> bool:
        """Whether there is nothing to write. A history begins with its first rows."""
        if not store:
            return not self.additions
        has_news = any(store.facts.get(name) != value for name, value in self.facts.items())
        has_counts = any(rows.height for _, rows in self.deletions) or self.of("stale").height
        return not (has_news or has_counts or self.ledger.is_changed)

    def told(self, logs: int, dry_run: bool) -> Ingested:
        runs: dict[str, Any] = {
            name: tuple(runs_in(rows).sort(RUN).rows()) for name, rows in self.runs.items()
        }
        new, grown = self.new_logs, len(self.growth.beginnings)
        return Ingested(new, grown, logs - new, self.rows, **runs, dry_run=dry_run)

    def of(self, *names: str) -> pl.DataFrame:
        return runs_in(NO_RUNS, *(self.runs[name] for name in names if name in self.runs))

    def write(self, store: Store) -> pl.DataFrame:
        """Returns the runs whose counts may have changed."""
        self.ledger.write(store)
        known = len(store.facts.get("options", {}).get("by", ()))
        store.facts |= self.facts
        for column in slice_columns(store.facts)[known:]:
            for table in ("cells", "pairs"):
                store.run(f"ALTER TABLE _store.{table} ADD COLUMN {column} VARCHAR")
        for table, rows in self.whole.items():
            store.replace(table, rows)
        at_risk = pl.concat([NO_RUNS["run"], *(rows["run"] for _, rows in self.deletions)])
        before = guard.amounts(store, at_risk)
        # Only what the history has can be deleted, and most of a night's runs are new.
        for table, rows in self.deletions:
            store.delete(table, matching(rows, before, "run"))
        self._rename(store)
        while self.additions:
            store.insert(*self.additions.pop())
        if before.height:
            guard.refuse_losses(before, guard.amounts(store, before["run"]), self.may_shrink)
        counted = self.of("added", "extended", "replaced", "rescored", "restored")
        self._write_states(store, counted)
        return runs_in(counted, self.recounted)

    def _rename(self, store: Store) -> None:
        if not self.renamed:
            return
        cases = " ".join(
            f"WHEN {literal(old)} THEN {literal(new)}" for old, new in self.renamed.items()
        )
        for table, column in (("cells", "y_pred"), ("pairs", "y_pred"), ("pairs", "y_baseline")):
            store.run(
                f"UPDATE _store.{table} SET {column} = CASE {column} {cases} ELSE {column} END"
            )
        store.facts["derived_for"] = None

    def _write_states(self, store: Store, counted: pl.DataFrame) -> None:
        states = store.frame("FROM _store.states")
        new = besides(counted, states).with_columns(
            arrival=pl.lit(store.facts.get("revision", 0), pl.Int64), stale=False
        )
        states = pl.concat([states, new], how="diagonal")
        now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        for rows, values in (
            (counted, {"ingested_at": now, "forgotten": False}),
            (self.fresh, {"stale": False}),
            (self.of("stale"), {"stale": True}),
        ):
            others = besides(states, rows)
            states = pl.concat([others, besides(states, others).with_columns(**values)])
        store.replace("states", states)
