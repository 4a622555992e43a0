"""Work out, without writing, what one call of `ingest` has to count and change."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from batcheval.counting.count import count_raw
from batcheval.counting.job import Job, prepare
from batcheval.history import late_labels, settings
from batcheval.history.change import COUNT_TABLES, NO_RUNS, Change
from batcheval.history.file import Store
from batcheval.history.ledger import Ledger
from batcheval.history.overlap import (
    HELD,
    HOLDINGS,
    apply_rules,
    besides,
    holdings_of,
    matching,
    of_logs,
)
from batcheval.history.recount import Recount
from batcheval.history.stored import rows_to_store
from batcheval.logs.log import Log
from batcheval.logs.roles import Plan
from batcheval.options import Options

_BASELINES = pl.DataFrame(schema={"run": pl.String, "baseline": pl.String})


class Planner:
    def __init__(
        self, store: Store | None, history: Path, options: Options, truth: Sequence[Log]
    ) -> None:
        self._store, self._options, self._truth = store, options, truth
        self._facts = store.facts if store else {}
        self._plan = Plan(
            options,
            options.by,
            per_log=True,
            needs_run=True,
            day_first=self._facts.get("day_first"),
        )
        self.ledger = Ledger(store, history, self._plan)
        facts = {
            "options": settings.to_store(options, history),
            "truth": late_labels.state_of(truth),
        }
        self._change = Change(self.ledger, json.loads(json.dumps(facts)))

    def _table(self, query: str, blank: pl.DataFrame) -> pl.DataFrame:
        return self._store.frame(query) if self._store else blank

    def plan(self, logs: Sequence[Log], on_overlap: str | None, restore: bool) -> Change:
        ledger, change = self.ledger, self._change
        ledger.sort_out(logs)
        has_new_truth = change.facts["truth"] is None or change.facts["truth"] != self._facts.get(
            "truth"
        )
        is_asked = has_new_truth or restore or change.facts["options"] != self._facts["options"]
        if not (ledger.new or (logs and is_asked)):
            change.facts.clear()
            return change

        old = self._table("FROM _store.holdings", pl.DataFrame(schema=HOLDINGS))
        ledger.find_growth(set(old["log"]))
        # Old logs need not have a slice that was added since.
        lenient = replace(self._plan, optional_slices=self._options.by)
        job = prepare(
            list(ledger.new.values()) or logs[:1],
            self._truth,
            self._plan if ledger.new else lenient,
        )
        raw, found = None, old.clear()
        if ledger.new:
            raw, first = count_raw(
                Job(job.logs, replace(job.plan, ids=False, keys_only=job.plan.ids))
            )
            found, change.rows = holdings_of(raw), int(raw.all_cells()["n"].sum())
            change.facts["day_first"] = first.plan.day_first
            lenient = replace(lenient, day_first=first.plan.day_first)
        live, arrived = self._admit(old, found, on_overlap, restore)
        to_pair = self._runs_to_pair(live, arrived)
        relabelled = (
            self._runs_with_new_labels(live, job)
            if self._truth and has_new_truth
            else to_pair.clear()
        )

        # What the first pass counted will do, unless rows of different logs have to meet.
        if job.plan.ids or to_pair.height or change.of("restored").height:
            Recount(self._store, change, lenient, self._truth).run(
                live, arrived, relabelled, to_pair
            )
        else:
            rows = rows_to_store(
                raw, first if raw else job, self._facts, change.facts, change.renamed
            )
            change.additions = {
                table: matching(found, arrived, HELD) for table, found in rows.items()
            }
        return change

    def _admit(
        self, old: pl.DataFrame, found: pl.DataFrame, on_overlap: str | None, restore: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The holdings that count from now on, and those of them that did not count before."""
        ledger, change = self.ledger, self._change
        forgotten = self._table("SELECT model, run FROM _store.states WHERE forgotten", NO_RUNS)
        change.whole["holdings"] = holdings = apply_rules(old, found, forgotten, ledger, on_overlap)
        before, live = (
            besides(old.filter(~pl.col("replaced")), forgotten),
            holdings.filter(~pl.col("replaced")),
        )
        restored = matching(forgotten, of_logs(live, ledger.seen if restore else ()))
        forgotten = besides(forgotten, restored)
        live = besides(live, forgotten)
        arrived, left = besides(live, before, HELD), besides(before, live, HELD)
        corrected = left.filter(~pl.col("log").is_in(list(ledger.superseded)))
        change.runs = {
            "added": besides(besides(arrived, before), restored),
            "extended": besides(matching(arrived, before), corrected),
            "replaced": pl.concat([corrected, besides(left, arrived)]),
            "restored": restored,
            "forgotten": matching(forgotten, found),
        }
        change.departed = left.select(HELD)
        change.deletions += [(table, change.departed) for table in COUNT_TABLES]
        change.deletions.append(("pairs", corrected.select("run", baseline="model")))
        return live, arrived

    def _runs_to_pair(self, live: pl.DataFrame, arrived: pl.DataFrame) -> pl.DataFrame:
        """Gives this call's baselines to its runs. Returns the old runs that had none until now."""
        given = self._table("FROM _store.run_baselines", _BASELINES)
        names = pl.DataFrame({"baseline": pl.Series(self._options.baseline, dtype=pl.String)})
        late = besides(of_logs(live, self.ledger.seen if names.height else ()), given, "run")
        runs = pl.concat([arrived, late]).select("run").unique(maintain_order=True)
        added = runs.join(names, how="cross", maintain_order="left_right")
        self._change.whole["run_baselines"] = pl.concat([given, added]).unique(maintain_order=True)
        return matching(besides(live, arrived, HELD), late, "run").select("run").unique()

    def _runs_with_new_labels(self, live: pl.DataFrame, job: Job) -> pl.DataFrame:
        old = self._table("FROM _store.truth_checksums", pl.DataFrame(schema=late_labels.CHECKSUMS))
        now = late_labels.checksums(job)
        changed = besides(now, old, ["run", "checksum"])
        self._change.whole["truth_checksums"] = pl.concat([besides(old, now, "run"), now])
        runs = live.select("run").unique()
        if job.truth_plan and job.truth_plan.by_run:
            return matching(runs, changed, "run")
        return runs if changed.height else runs.clear()
