"""Count whole runs afresh, for ids, late labels and late pairing, wherever that loses nothing."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from batcheval.counting.count import count_raw
from batcheval.counting.job import Job, prepare
from batcheval.history.change import Change
from batcheval.history.file import Store, among
from batcheval.history.overlap import HELD, RUN, besides, gone, matching
from batcheval.history.stored import rows_to_store
from batcheval.logs.log import LOG, Log
from batcheval.logs.roles import Plan
from batcheval.options import DUMMIES

_TOTALS = """
    SELECT model, run,
        sum(coalesce(listed, if(y_true IS NULL, 0, n)))::BIGINT AS labelled,
        sum(n - coalesce(listed, if(y_true IS NULL, 0, n)))::BIGINT AS awaiting,
        sum(unpredicted)::BIGINT AS unpredicted
    FROM _store.cells WHERE {} GROUP BY ALL
"""
_NO_TOTALS = pl.DataFrame(
    schema=dict.fromkeys(RUN, pl.String)
    | dict.fromkeys(("labelled", "awaiting", "unpredicted"), pl.Int64)
)


def _runs(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(frame.select(RUN) for frame in frames).unique()


def _labelled(cells: pl.DataFrame) -> pl.DataFrame:
    amount = (
        pl.col("listed")
        if "listed" in cells.columns
        else pl.col("n") * pl.col("y_true").is_not_null()
    )
    return cells.group_by(RUN).agg(now=amount.sum())


class Recount:
    def __init__(
        self, store: Store | None, change: Change, plan: Plan, truth: Sequence[Log]
    ) -> None:
        self._store, self._change, self._plan, self._truth = store, change, plan, truth

    def run(
        self,
        live: pl.DataFrame,
        arrived: pl.DataFrame,
        relabelled: pl.DataFrame,
        to_pair: pl.DataFrame,
    ) -> None:
        """`live` and `arrived` are holdings; the others are runs, of all models."""
        change = self._change
        touched = pl.concat([arrived.select("run"), relabelled, to_pair]).unique()
        baselines = matching(change.whole["run_baselines"], touched, "run").filter(
            ~pl.col("baseline").is_in(DUMMIES)
        )
        together = pl.concat([relabelled, to_pair, baselines.select("run")])
        concerned = pl.concat([matching(live, arrived), matching(live, together, "run")]).unique()
        lost = gone(concerned, change.ledger)
        rows, job = self._count(
            besides(concerned, lost, HELD), tuple(baselines["baseline"].unique())
        )

        old = (
            self._store.frame(_TOTALS.format(among("run", touched["run"])))
            if self._store
            else _NO_TOTALS
        )
        fewer = old.clear()
        if rows:
            both = besides(old, change.of("replaced")).join(
                _labelled(rows["cells"]), on=RUN, nulls_equal=True
            )
            fewer = besides(both.filter(pl.col("now") < pl.col("labelled")), lost)
        whole = besides(_runs(concerned), _runs(lost, fewer))
        partners = baselines.rename({"baseline": "model"}) if job.plan.ids else lost.clear()
        without_partner = matching(_runs(concerned), matching(partners, lost), "run")
        paired = besides(whole, without_partner)

        for table, found in rows.items():
            again = paired if table == "pairs" else whole
            change.deletions.append((table, again))
            change.additions[table] = pl.concat(
                [matching(found, again), besides(matching(found, arrived, HELD), again)]
            )
        self._carry_unpredicted(besides(old, whole), rows, arrived)

        again = pl.concat(
            [
                matching(self._changed(matching(whole, old), rows), relabelled, "run"),
                matching(matching(whole, old), to_pair, "run"),
            ]
        )
        change.runs["rescored"] = besides(again, arrived)
        is_run_known = bool(job.truth_plan and job.truth_plan.by_run)
        awaiting = old if is_run_known else old.filter(pl.col("awaiting") > 0)
        new_partner = pl.concat([matching(partners, arrived).select("run"), to_pair])
        unpaired = _runs(
            matching(matching(lost, baselines, "run"), new_partner, "run"),
            matching(without_partner, arrived),
            matching(without_partner, again),
            matching(without_partner, to_pair, "run"),
        )
        change.runs["stale"] = _runs(
            fewer,
            matching(matching(lost, awaiting), relabelled, "run"),
            matching(lost, change.of("restored")),
            besides(unpaired, partners),
        )
        change.fresh = pl.concat([paired, matching(whole, partners)]).unique()

    def _changed(self, runs: pl.DataFrame, rows: dict[str, pl.DataFrame]) -> pl.DataFrame:
        """Those whose cells are not as stored. A truth with no runs has all runs counted again."""
        if not self._store or runs.is_empty():
            return runs
        stored = self._store.frame(f"FROM _store.cells WHERE {among('run', runs['run'].unique())}")
        shared = [
            name
            for name in rows["cells"].columns
            if name in stored.columns and "weight" not in name
        ]
        both = pl.concat(
            [cells.select(shared) for cells in (stored, rows["cells"])], how="vertical_relaxed"
        )
        return matching(runs, both.filter(both.is_unique()))

    def _count(
        self, present: pl.DataFrame, baselines: tuple[str, ...]
    ) -> tuple[dict[str, pl.DataFrame], Job]:
        change, raw = self._change, None
        logs = [
            log for number in present["log"].unique().sort() if (log := change.ledger.find(number))
        ]
        job = Job(logs, replace(self._plan, ids=True))
        if logs:
            only = present.select(pl.col("log").alias(LOG), pl.col(RUN).cast(pl.Categorical))
            plan = replace(
                self._plan, options=replace(self._plan.options, baseline=baselines), only=only
            )
            raw, job = count_raw(prepare(logs, self._truth, plan))
        facts = self._store.facts if self._store else {}
        return rows_to_store(raw, job, facts, change.facts, change.renamed), job

    def _carry_unpredicted(
        self, old: pl.DataFrame, rows: dict[str, pl.DataFrame], arrived: pl.DataFrame
    ) -> None:
        """Where a run cannot be counted whole, its new rows come off its unpredicted examples."""
        change = self._change
        old = matching(old.drop_nulls("unpredicted"), arrived)
        if old.is_empty():
            return
        left = change.departed
        assert self._store
        superseded = self._store.frame(
            "SELECT model, run, sum(listed)::BIGINT AS was FROM _store.cells SEMI JOIN gone USING"
            " (log) GROUP BY ALL",
            gone=left,
        )
        new = _labelled(matching(rows["cells"], arrived, HELD))
        rest = pl.col("unpredicted") + pl.col("was").fill_null(0) - pl.col("now")
        cells = (
            old.join(new, on=RUN, nulls_equal=True)
            .join(superseded, on=RUN, how="left", nulls_equal=True)
            .select(
                pl.lit(None, pl.UInt32).alias("log"),
                *RUN,
                n=pl.lit(0, pl.Int64),
                unpredicted=rest.clip(0),
            )
        )
        change.deletions.append(("cells", cells.select(HELD)))
        change.additions["cells"] = pl.concat(
            [change.additions["cells"], cells.filter(pl.col("unpredicted") > 0)], how="diagonal"
        )
