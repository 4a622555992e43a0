"""What one call of `ingest` does to a history, and writing it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from batcheval.errors import listing, plural
from batcheval.history.file import Store
from batcheval.history.ledger import Ledger
from batcheval.history.overlap import RUN, besides
from batcheval.history.stored import slice_columns
from batcheval.logs.predicate import literal

NO_RUNS = pl.DataFrame(schema=dict.fromkeys(RUN, pl.String))
COUNT_TABLES = ("cells", "pairs", "score_bins", "score_sums")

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
    whole: dict[str, pl.DataFrame] = field(default_factory=dict)
    deletions: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    additions: dict[str, pl.DataFrame] = field(default_factory=dict)
    # New names for the classes that a threshold predicted before any label had arrived.
    renamed: dict[str, str] = field(default_factory=dict)
    # The model and run of each run, by the field of Ingested that tells of it.
    runs: dict[str, pl.DataFrame] = field(default_factory=dict)
    # The log, model and run of the holdings that no longer count.
    departed: pl.DataFrame = field(default_factory=NO_RUNS.clone)
    # Runs that were counted afresh and whole, and so are no longer stale.
    fresh: pl.DataFrame = field(default_factory=NO_RUNS.clone)
    rows: int = 0

    def told(self, logs: int, dry_run: bool) -> Ingested:
        ledger = self.ledger
        grown = len(set(ledger.superseded.values()) & ledger.new.keys())
        runs: dict[str, Any] = {
            name: tuple(rows.select(RUN).unique().sort(RUN).rows())
            for name, rows in self.runs.items()
        }
        return Ingested(
            len(ledger.new), grown, logs - len(ledger.new), self.rows, **runs, dry_run=dry_run
        )

    def of(self, *names: str) -> pl.DataFrame:
        return pl.concat(
            [NO_RUNS, *(self.runs[name].select(RUN) for name in names if name in self.runs)]
        ).unique()

    def write(self, store: Store) -> pl.DataFrame:
        """Returns the runs whose counts have changed."""
        self.ledger.write(store)
        known = len(store.facts.get("options", {}).get("by", ()))
        store.remember(**self.facts)
        for column in slice_columns(store.facts)[known:]:
            for table in ("cells", "pairs"):
                store.run(f"ALTER TABLE _store.{table} ADD COLUMN {column} VARCHAR")
        for table, rows in self.whole.items():
            store.replace(table, rows)
        for table, rows in self.deletions:
            store.delete(table, rows)
        self._rename(store)
        for table, rows in self.additions.items():
            store.insert(table, rows)
        counted = self.of("added", "extended", "replaced", "rescored", "restored")
        self._write_states(store, counted)
        return pl.concat([counted, self.fresh]).unique()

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
        store.remember(derived_for=None)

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
