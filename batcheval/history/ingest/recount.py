"""Count whole runs afresh, for ids, late labels and late pairing, wherever that loses nothing.

Any other run keeps its stored counts, and gains those of its new rows.
"""

from typing import NamedTuple

import polars as pl

from batcheval.columns import LOG, RUN
from batcheval.counting.collectors.late_labels import StillLabelled
from batcheval.counting.counts import as_text
from batcheval.counting.reading import Reading
from batcheval.errors import listing, notice
from batcheval.history.ingest.change import NO_RUNS, Change
from batcheval.history.ingest.overlap import HELD, besides, gone, matching, runs_in
from batcheval.history.store.file import Store, among
from batcheval.history.store.stored import Tables, as_stored, rows_to_store
from batcheval.logs.spec import ReadSpec
from batcheval.options import DUMMIES

_NO_NAMES = NO_RUNS.select("run")
_PAIR = [*RUN, "baseline"]
_NO_CELLS = pl.DataFrame(
    schema={"log": pl.UInt32}
    | dict.fromkeys([*_PAIR, "y_true"], pl.String)
    | dict.fromkeys(("n", "unpredicted"), pl.Int64)
)
_NO_WITNESSES = _NO_CELLS.select(*HELD, digest="n")


class Due(NamedTuple):
    """What a call has to bring up to date."""

    # Holdings: all that count, those that did not before, and those whose last line was finished.
    live: pl.DataFrame
    arrived: pl.DataFrame
    mended: pl.DataFrame
    # The models' runs that have given up a log, and with it the labels that the truth has lost.
    replaced: pl.DataFrame
    # Names of runs to count again, for all models.
    again: pl.DataFrame
    # Among them: those that get their first baseline, those whose truth may have changed (with
    # how many `labels` it has for them, if it says), and those whose truth surely has.
    unpaired: pl.DataFrame = _NO_NAMES
    relabelled: pl.DataFrame = _NO_NAMES.with_columns(labels=0)
    corrected: pl.DataFrame = _NO_NAMES


def _totals(cells: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    has_label = pl.col("n") * pl.col("y_true").is_not_null()
    labelled = pl.coalesce("listed", has_label) if "listed" in cells.columns else has_label
    totals = cells.group_by(keys).agg(
        pl.col("^unpredicted$").sum(),
        labelled=labelled.sum(),
        awaiting=(pl.col("n") - labelled).sum(),
    )
    return as_text(totals)


def _beside(old: pl.DataFrame, new: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Stored totals, and whether the new ones have fewer rows with a label and more without."""
    was = _totals(old, keys)
    both = was.join(_totals(matching(new, was, keys), keys), on=keys, how="left", nulls_equal=True)
    return both.with_columns(
        has_fewer=pl.col("labelled_right").fill_null(0) < pl.col("labelled"),
        awaits_more=pl.col("awaiting_right").fill_null(0) > pl.col("awaiting"),
    )


class Recount:
    def __init__(self, store: Store | None, change: Change, rows: Reading) -> None:
        self._store, self._change, self._reading = store, change, rows
        self._spec, self._truth = rows.job.spec, rows.job.truth

    def run(self, due: Due) -> None:
        change = self._change
        moved = runs_in(due.arrived, due.mended)
        touched = pl.concat([moved.select("run"), due.again]).unique()
        cells, pairs = (self._stored(table, touched) for table in ("cells", "pairs"))
        given = matching(change.whole["run_baselines"], touched, "run")
        baselines = pl.concat([given, pairs.select("run", "baseline")]).unique()
        baselines = baselines.filter(~pl.col("baseline").is_in(DUMMIES))
        together = pl.concat([due.again, baselines.select("run")])
        concerned = pl.concat([matching(due.live, moved), matching(due.live, together, "run")])
        lost = gone(concerned, change.ledger)
        present = besides(concerned, lost, HELD).select(HELD).unique()
        names = tuple(baselines["baseline"].unique().sort())
        earlier = self._witnesses(touched)
        rows, seen = self._count(present, names, earlier["digest"])

        dropped = besides(matching(earlier, present, HELD), seen, [*HELD, "digest"])
        losing, fewer = self._with_fewer_labels(cells, rows, present, dropped, due)
        whole = besides(runs_in(concerned), runs_in(lost, fewer))
        changed = self._changed(besides(whole, change.runs["added"]), cells, rows)
        added = besides(pl.concat([due.arrived, besides(due.mended, losing, HELD)]), whole)
        change.take(rows, whole)
        rest, unsettled = self._to_add(rows, added, besides(present, added, HELD), names)
        change.take(rest, added.select(HELD))
        self._carry_unpredicted(cells, rest, added)
        self._announce_losses(rows, due.replaced)

        partners = _partners(concerned, baselines, due.live)
        # Without ids, a pair is two columns of one log.
        apart = _with_baseline_in(partners, lost) if self._reading.has_ids else partners.clear()
        renewed = self._take_pairs(pairs, rows, besides(matching(partners, whole), apart, _PAIR))
        behind = besides(partners, renewed, _PAIR)
        self._add_pairs(pairs, rows, rest, added, behind)

        lacking_labels = runs_in(
            besides(fewer, lost), _missing_labels(lost, cells, due, self._spec)
        )
        lacking_pairs = runs_in(
            matching(behind, due.unpaired, "run"),
            matching(behind, changed),
            matching(apart, due.arrived),
            _with_baseline_in(behind, due.arrived) if self._reading.has_ids else NO_RUNS,
        )
        lacking_rows = runs_in(unsettled, matching(lost, change.of("restored")))
        rescored = runs_in(changed, matching(matching(whole, cells), due.unpaired, "run"))
        change.runs |= {
            # `where` may have left nothing of a run.
            "added": matching(change.runs["added"], as_text(runs_in(rows.get("cells", _NO_CELLS)))),
            "rescored": besides(rescored, change.of("added", "extended", "replaced")),
            "stale": runs_in(lacking_labels, lacking_pairs, lacking_rows),
        }
        change.recounted, change.fresh = runs_in(concerned), besides(whole, behind)

    def _stored(self, table: str, runs: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that this call has already given up."""
        if not self._store:
            return _NO_CELLS
        rows = self._store.frame(f"FROM _store.{table} WHERE {among('run', runs['run'])}")
        for name, given_up in self._change.deletions:
            rows = besides(rows, given_up, given_up.columns) if name == table else rows
        return rows

    def _witnesses(self, runs: pl.DataFrame) -> pl.DataFrame:
        has_any = self._store and self._store.facts["format"] > 1
        return self._stored("witnesses", runs) if has_any else _NO_WITNESSES

    def _count(
        self,
        holdings: pl.DataFrame,
        baselines: tuple[str, ...],
        sought: pl.Series = _NO_WITNESSES["digest"],
        old_first: bool = False,
    ) -> tuple[Tables, pl.DataFrame]:
        """Rows to store, and those of the `sought` ids that the truth still labels."""
        change, raw = self._change, None
        # A tail follows its beginning, since `duplicates` goes by the order of the rows.
        places = {} if old_first else change.growth.beginnings
        holdings = holdings.sort(pl.col("log").replace(places), "log")
        logs = list(filter(None, map(change.ledger.find, holdings["log"].unique().sort())))
        options = self._spec.options.but(baseline=baselines)
        options = options.but(duplicates="first") if old_first else options
        if logs:
            only = holdings.select(pl.col("log").alias(LOG), pl.col(RUN).cast(pl.Categorical))
            self._reading.read(logs, only=only, optional_slices=options.by)
            raw = self._reading.count(options=options, only=only, witnesses=sought)
        # A second count builds on the labels that the first has settled.
        settled = {name: value for name, value in change.facts.items() if name != "options"}
        facts = (self._store.facts if self._store else {}) | settled
        rows = rows_to_store(raw, options, facts, change.facts, change.renamed)
        seen = raw.frame(StillLabelled) if raw else None
        return rows, _NO_WITNESSES if seen is None else as_stored(seen)

    def _with_fewer_labels(
        self,
        cells: pl.DataFrame,
        rows: Tables,
        present: pl.DataFrame,
        dropped: pl.DataFrame,
        due: Due,
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The holdings with labels that the truth has dropped, and the runs that would lose any."""
        old = besides(matching(cells, present, HELD), due.replaced)
        old, new = old if self._truth else old.clear(), rows.get("cells", _NO_CELLS)
        both = _beside(old, new, HELD)
        # The id in a last line that has been finished may have been only the start of one.
        excused = matching(dropped, due.mended, HELD).filter(pl.len().over(HELD) == 1)
        swapping = matching(both, besides(dropped, excused, HELD), HELD)
        losing = pl.concat([both.filter("has_fewer", "awaits_more"), swapping])
        # Under `duplicates`, a row with a label may give way to a new one that has none.
        overridden = besides(_beside(old, new, RUN).filter("has_fewer"), due.mended)
        return losing, runs_in(losing, overridden)

    def _announce_losses(self, rows: Tables, replaced: pl.DataFrame) -> None:
        if not self._store or replaced.is_empty():
            return
        old = self._store.frame(f"FROM _store.cells WHERE {among('run', replaced['run'].unique())}")
        fewer = _beside(matching(old, replaced), rows.get("cells", _NO_CELLS), RUN)
        if (fewer := fewer.filter("has_fewer").sort(RUN)).height:
            notice(
                f"Replacing leaves {listing(fewer['run'].unique(maintain_order=True), 5)} with"
                f" {fewer['labelled_right'].sum():,} labelled rows in place of"
                f" {fewer['labelled'].sum():,}."
            )

    def _changed(self, runs: pl.DataFrame, cells: pl.DataFrame, rows: Tables) -> pl.DataFrame:
        """Those whose cells are not as stored. A truth with no runs has all runs counted again."""
        new = as_text(matching(rows.get("cells", _NO_CELLS), runs))
        amounts = ("log", "n", "weight", "weight_squared", "unpredicted", "listed")
        keys = [name for name in new.columns if name in cells.columns and name not in amounts]
        both = pl.concat(
            [cells.select(*keys, -pl.col("n")), new.select(*keys, "n")], how="vertical_relaxed"
        )
        return matching(runs, both.group_by(keys).sum().filter(pl.col("n") != 0))

    def _to_add(
        self, rows: Tables, added: pl.DataFrame, kept: pl.DataFrame, baselines: tuple[str, ...]
    ) -> tuple[Tables, pl.DataFrame]:
        """Counts for holdings that join stored ones, and the runs where a repeat could not win."""
        beside = matching(kept, added)
        if self._spec.options.duplicates not in ("first", "last") or beside.is_empty():
            return rows, NO_RUNS
        # A stored row cannot be taken out, so it stands against any new row of its id.
        holdings = pl.concat([added.select(HELD), matching(kept, added, "run")])
        return self._count(holdings, baselines, old_first=True)[0], beside

    def _take_pairs(self, old: pl.DataFrame, rows: Tables, able: pl.DataFrame) -> pl.DataFrame:
        """Renews the pairs of these models and baselines unless there are fewer. Returns which."""
        change, new = self._change, rows.get("pairs", _NO_CELLS)
        fewer = besides(_beside(old, new, _PAIR).filter("has_fewer"), change.may_shrink)
        fewer = besides(fewer, _with_baseline_in(fewer, change.may_shrink), _PAIR)
        renewed = besides(able, fewer, _PAIR).select(_PAIR)
        change.take(rows, renewed, ["pairs"])
        return renewed

    def _add_pairs(
        self, old: pl.DataFrame, rows: Tables, rest: Tables, added: pl.DataFrame, some: pl.DataFrame
    ) -> None:
        """For the others, a log that has no pairs yet gets those that can be made."""
        keys = ["log", *_PAIR]
        for found, among_added in ((rows, besides), (rest, matching)):
            if "pairs" in found:
                new = among_added(matching(found["pairs"], some, _PAIR), added, HELD)
                self._change.take(found, besides(new, old, keys).select(keys), ["pairs"])

    def _carry_unpredicted(self, cells: pl.DataFrame, rows: Tables, added: pl.DataFrame) -> None:
        """Where a run cannot be counted whole, its new rows come off its unpredicted examples."""
        old = matching(cells.drop_nulls("unpredicted"), added)
        if old.is_empty():
            return
        was, now = (_totals(matching(found, added, HELD), RUN) for found in (cells, rows["cells"]))
        parts = [
            old.select(*RUN, "unpredicted"),
            was.select(*RUN, unpredicted="labelled"),
            now.select(*RUN, unpredicted=-pl.col("labelled")),
        ]
        left = matching(pl.concat(parts).group_by(RUN).sum(), old).with_columns(
            log=pl.lit(None, pl.UInt32), n=pl.lit(0, pl.Int64)
        )
        still = left.filter(pl.col("unpredicted") > 0)
        self._change.take({"cells": still}, left.select(HELD), ["cells"])


def _missing_labels(
    lost: pl.DataFrame, cells: pl.DataFrame, due: Due, spec: ReadSpec
) -> pl.DataFrame:
    """Of the runs with a log that is gone, those for which the truth has news."""
    has_more = pl.col("labels") > pl.col("labelled") + pl.col("unpredicted")
    # A row that `where` drops for lack of its truth leaves no trace.
    may_wait = (pl.col("awaiting") > 0) | spec.filters_after_join
    totals = _totals(cells, RUN).join(due.relabelled, on="run", nulls_equal=True)
    awaiting = totals.filter(may_wait, has_more.fill_null(True))
    return runs_in(matching(lost, due.corrected, "run"), matching(lost, awaiting))


def _partners(holdings: pl.DataFrame, baselines: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
    """Each model's run, beside each of that run's baselines that has rows there."""
    pairs = runs_in(holdings).join(baselines, on="run", nulls_equal=True)
    return _with_baseline_in(pairs, live).filter(pl.col("model").ne_missing(pl.col("baseline")))


def _with_baseline_in(pairs: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    return matching(pairs, runs.select("run", baseline="model"), ["run", "baseline"])
