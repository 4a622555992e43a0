"""Work out, without writing, what one call of `ingest` has to count and change."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from batcheval.columns import LOG, RUN
from batcheval.counting.collectors.sources import Holdings, Layouts
from batcheval.counting.copies import refuse_copies
from batcheval.counting.counts import as_text
from batcheval.counting.idle_options import refuse_idle_options, refuse_unused_constants
from batcheval.counting.job import prepare
from batcheval.counting.reading import Reading, reading
from batcheval.errors import InputError, option
from batcheval.history.ingest import late_labels, overlap
from batcheval.history.ingest.change import COUNT_TABLES, NO_RUNS, Change
from batcheval.history.ingest.growth import find_growth
from batcheval.history.ingest.ledger import Ledger
from batcheval.history.ingest.overlap import (
    HELD,
    HOLDINGS,
    besides,
    counting,
    matching,
    of_logs,
    runs_in,
)
from batcheval.history.ingest.recount import Due, Recount
from batcheval.history.store import settings
from batcheval.history.store.file import Store, among
from batcheval.history.store.stored import key_names, rows_to_store
from batcheval.logs.log import Log
from batcheval.logs.spec import ReadSpec
from batcheval.options import Options

_BASELINES = pl.DataFrame(schema={"run": pl.String, "baseline": pl.String})


class Planner:
    """A holding is the rows that one log has for one model and run."""

    def __init__(
        self,
        store: Store | None,
        history: Path,
        options: Options,
        truth: Sequence[Log],
        on_overlap: str | None,
        restore: bool,
    ) -> None:
        self._store, self._options, self._truth = store, options, truth
        self._on_overlap, self._restores = on_overlap, restore
        self._replaces = on_overlap == "replace"
        self._facts = store.facts if store else {}
        self._spec = ReadSpec(
            options,
            options.by,
            scores=bool(options.y_score),
            per_log=True,
            needs_run=True,
            day_first=self._facts.get("day_first"),
        )
        self.ledger = Ledger(store, history, self._spec)
        facts = {
            "options": settings.to_store(options, history),
            "truth": late_labels.state_of(truth),
        }
        self._change = Change(self.ledger, json.loads(json.dumps(facts)))
        # Known logs that hold nothing, since a longer version took their place.
        self._passed_over: set[int] = set()
        # The logs that count in this call, and the known ones whose holdings are found anew.
        self._called: set[int] = set()
        self._reread: set[int] = set()

    def _table(self, query: str, blank: pl.DataFrame) -> pl.DataFrame:
        return self._store.frame(query) if self._store else blank

    def plan(self, logs: Sequence[Log]) -> Change:
        ledger, change = self.ledger, self._change
        ledger.sort_out(logs)
        has_news = any(value != self._facts.get(name) for name, value in change.facts.items())
        is_asked = self._restores or self._replaces or change.facts["truth"] is None
        if not logs or not (ledger.new or ledger.returned or has_news or is_asked):
            change.facts.clear()
            return change

        old = self._table("FROM _store.holdings", pl.DataFrame(schema=HOLDINGS))
        unread = self._logs_to_read(old)
        # Any run that has to be counted again is paired with the baselines that it had.
        earlier = self._table("FROM _store.run_baselines", _BASELINES)["baseline"]
        options = self._options.but(baseline=tuple({*self._options.baseline, *earlier}))
        spec = replace(
            self._spec,
            options=options,
            key_names=key_names(self._store, options),
            witnesses=pl.Series(dtype=pl.Int64),
            # Old logs need not have a slice that was added since.
            optional_slices=() if unread else options.by,
        )
        job = prepare(unread or logs[:1], self._truth, spec)
        if not self._store:
            refuse_idle_options([*logs, *self._truth], self._options)
        with reading(job, sum(log.size for log in logs)) as rows:
            self._count(rows, old, self._read_new(rows, unread, old))
        return change

    def _read_new(self, rows: Reading, unread: list[Log], old: pl.DataFrame) -> pl.DataFrame:
        """Returns their holdings."""
        if not unread:
            return old.clear()
        # A row's place in a log that has grown is known only from its beginning.
        numbers = self._change.growth.beginnings.values() if self._options.align == "rows" else ()
        beginnings = filter(None, map(self.ledger.find, numbers))
        rows.read(list({log.number: log for log in (*beginnings, *unread)}.values()))
        refuse_unused_constants(rows.collected[Layouts].result(), self._options)
        if doubt := rows.collected[Layouts].undecided:
            raise InputError(doubt)
        self._change.facts["day_first"] = rows.job.spec.day_first
        held = rows.named(holdings := rows.collected[Holdings])
        assert held is not None
        held = holdings.reduce(held.filter(pl.col(LOG).is_in([log.number for log in unread])))
        is_new = held[LOG].is_in(list(self.ledger.new.keys() - self._passed_over))
        self._change.rows = int(held["n"].filter(is_new).sum())
        return overlap.as_holdings(held.filter(pl.col("n") > 0))

    def _count(self, rows: Reading, old: pl.DataFrame, found: pl.DataFrame) -> None:
        change = self._change
        due = self._with_late_labels(self._with_baselines(self._admit(old, found)), rows)
        # The new logs' own counts will do, unless rows of different logs have to meet.
        if rows.has_ids or besides(due.arrived, found, HELD).height or due.again.height:
            Recount(self._store, change, rows).run(due)
        else:
            raw = rows.count(options=self._options) if rows.job.logs else None
            new = rows_to_store(raw, self._options, self._facts, change.facts, change.renamed)
            change.take(new, pl.concat([due.arrived, due.mended]).select(HELD), COUNT_TABLES)
        if not rows.has_ids:
            self._refuse_copies(due, replace(rows.job.spec, optional_slices=self._options.by))

    def _refuse_copies(self, due: Due, spec: ReadSpec) -> None:
        """A compaction or a correction may come nights after the logs that it repeats."""
        # The two parts of a log that has grown are one log.
        number = self._change.growth.rejoined_log
        shared = matching(due.live, due.arrived).filter(number.n_unique().over(RUN) > 1)
        if shared.is_empty():
            return
        columns, runs = [*HELD, "y_true", "n"], among("run", shared["run"].unique())
        new = pl.concat(
            as_text(matching(rows, shared).select(columns))
            for table, rows in self._change.additions
            if table == "cells"
        )
        old = self._table(
            f"SELECT {', '.join(columns)} FROM _store.cells WHERE {runs}", new.clear()
        )
        cells = matching(pl.concat([besides(old, new, HELD), new]), shared, HELD)
        found = cells.with_columns(number).rename({"log": LOG})
        remedy = f"Nothing was written. Pass each row once, with {option('on_overlap')} replace"
        refuse_copies(found, self.ledger.find_whole, spec, remedy)

    def _logs_to_read(self, old: pl.DataFrame) -> list[Log]:
        ledger, held, overruled = self.ledger, set(old["log"]), set()
        if self._replaces or self._restores:
            self._passed_over = ledger.seen.keys() - held - ledger.new.keys()
            given_up = ledger.seen.keys() & set(old.filter("replaced")["log"])
            overruled = (
                self._passed_over | given_up | (set(ledger.new) if self._replaces else set())
            )
            ledger.new |= {
                number: ledger.seen[number]._replace(number=number) for number in self._passed_over
            }
        self._change.growth = growth = find_growth(
            ledger, held, set(counting(old)["log"]), overruled
        )
        self._passed_over -= growth.beginnings.keys()
        self._change.new_logs = len({*ledger.new, *growth.beginnings} - self._passed_over)
        self._called = {*ledger.seen.keys() - growth.contained, *growth.beginnings.values()}
        # An earlier release may have put a log's rows into other runs.
        self._reread = growth.mended | (self._called & held if self._replaces else set())
        return list(filter(None, map(ledger.find, sorted({*ledger.new, *self._reread}))))

    def _admit(self, old: pl.DataFrame, found: pl.DataFrame) -> Due:
        """Settles which holdings count from now on."""
        change = self._change
        forgotten = self._table("SELECT model, run FROM _store.states WHERE forgotten", NO_RUNS)
        called = self._called
        holdings = self._joined(old, found, forgotten)
        offered = runs_in(of_logs(holdings, called))
        restored = matching(forgotten, offered) if self._restores else NO_RUNS
        left_out = besides(forgotten, restored)
        replacing = besides(offered, left_out) if self._replaces else NO_RUNS
        # Where the logs that made up a forgotten run are gone, this call's stand in for them.
        kept = matching(counting(holdings), restored)
        orphans = besides(restored, besides(kept, overlap.gone(kept, self.ledger), HELD))
        holdings = overlap.replaced_by(holdings, called, runs_in(replacing, orphans), self.ledger)

        before, live = besides(counting(old), forgotten), besides(counting(holdings), left_out)
        arrived, left = besides(live, before, HELD), besides(before, live, HELD)
        mended = of_logs(before, self._change.growth.mended)
        replaced = runs_in(besides(left, mended, HELD), besides(left, live))
        change.whole["holdings"] = holdings
        change.runs = {
            "added": besides(besides(arrived, before), restored),
            "extended": besides(runs_in(matching(arrived, before), mended), replaced),
            "replaced": replaced,
            "restored": restored,
            "forgotten": matching(left_out, besides(found, old, HELD)),
        }
        change.deletions += [(table, left.select(HELD)) for table in COUNT_TABLES]
        change.deletions.append(("pairs", replaced.select("run", baseline="model")))
        # A later row of an id may have no label where the row that it overrides had one.
        overrides = self._options.duplicates in ("first", "last") and not self._truth
        change.may_shrink = runs_in(replacing, replaced, mended, arrived if overrides else NO_RUNS)

        stale = self._table("SELECT model, run FROM _store.states WHERE stale", NO_RUNS)
        found_again = of_logs(live, called if self._restores else self.ledger.returned)
        again = runs_in(matching(stale, found_again, "run"), restored, replaced, replacing)
        return Due(
            live,
            arrived,
            matching(mended, live, HELD),
            matching(replaced, replacing),
            again.select("run"),
        )

    def _joined(
        self, old: pl.DataFrame, found: pl.DataFrame, forgotten: pl.DataFrame
    ) -> pl.DataFrame:
        """The old holdings and the new ones, unless it is unclear how they go together."""
        growth = self._change.growth
        tails = of_logs(besides(found, forgotten), growth.beginnings)
        if not self._replaces:
            overlap.refuse_more_of_replaced(old, tails, growth, self.ledger)
        if self._on_overlap is None:
            whole = self.ledger.new.keys() - growth.beginnings.keys() - self._passed_over
            overlap.refuse_overlaps(old, of_logs(besides(found, forgotten), whole), self.ledger)
        inactive = pl.concat([old.filter("replaced"), of_logs(found, self._passed_over)])
        kept = besides(old, of_logs(old, self._reread), HELD)
        return overlap.flagged(pl.concat([kept, found]), inactive, True)

    def _with_baselines(self, due: Due) -> Due:
        """Gives this call's baselines to its runs, and to its old runs that had none until now."""
        given = self._table("FROM _store.run_baselines", _BASELINES)
        names = pl.DataFrame({"baseline": pl.Series(self._options.baseline, dtype=pl.String)})
        late = besides(of_logs(due.live, self._called if names.height else ()), given, "run")
        runs = pl.concat([due.arrived, late]).select("run").unique(maintain_order=True)
        added = runs.join(names, how="cross", maintain_order="left_right")
        self._change.whole["run_baselines"] = pl.concat([given, added]).unique(maintain_order=True)
        unpaired = matching(besides(due.live, due.arrived, HELD), late, "run").select("run")
        return due._replace(unpaired=unpaired, again=pl.concat([due.again, unpaired]))

    def _with_late_labels(self, due: Due, rows: Reading) -> Due:
        job = rows.job
        state = self._change.facts["truth"]
        if not job.truth_spec or (state is not None and state == self._facts.get("truth")):
            return due
        old = pl.DataFrame(schema=late_labels.CHECKSUMS)
        # Those of format 1 missed changes, so its runs are all counted again.
        if self._facts.get("format") != 1:
            old = self._table("FROM _store.truth_checksums", old)
        now = late_labels.checksums(rows)
        changed = besides(now, old, ["run", "checksum"]).select("run", "labels")
        kept = [besides(old, now, "run"), now.drop("labels")]
        self._change.whole["truth_checksums"] = pl.concat(kept)
        if job.truth_spec.by_run:
            due = due._replace(corrected=matching(changed, old, "run"))
        elif changed.height:
            changed = due.live.select("run", labels=pl.lit(None, pl.Int64)).unique()
        return due._replace(relabelled=changed, again=pl.concat([due.again, changed.select("run")]))
