"""An ingest never loses what the history holds."""

import gzip
import os
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from batcheval.history.ingest import growth, plan
from tests.history.nightly import HEADER, append, paired, scores, stale
from tests.support import before_the_next_read, refused, write

SWAPPED = {1: "a", 2: "b", 3: "a", 4: "b"}


@pytest.mark.parametrize(
    ("form", "before"),
    [("parquet", {1: "a", 3: "b"}), ("parquet", SWAPPED), ("csv", SWAPPED)],
)
def test_any_change_of_the_truth_rescores(history, form, before):
    log = write("log.csv", "id,run,y_pred\n1,r,a\n2,r,a\n3,r,b\n4,r,b\n")
    for labels in (before, {1: "a", 2: "a", 3: "b", 4: "b"}):
        truth = pl.DataFrame({"id": list(labels), "y_true": list(labels.values())})
        history.ingest(log, truth=write(f"truth.{form}", truth))
    assert scores(history) == {"model/r": (4, 1)}


@pytest.mark.parametrize(
    ("options", "log", "truth"),
    [
        ({"align": "rows"}, "run,y_pred\nr,a\nr,b\n", "y_true\n{}\n{}\n"),
        ({"duplicates": "last"}, "run,id,y_pred\nr,1,b\n", "id,y_true\n1,{}\n1,{}\n"),
    ],
)
def test_the_order_of_the_truth_counts_where_it_decides_a_label(history, options, log, truth):
    for labels in ("ba", "ab"):
        history.ingest(
            write("log.csv", log), truth=write("t.csv", truth.format(*labels)), **options
        )
    assert scores(history)["model/r"][1] == 1


def test_a_truth_file_that_moves_to_another_run_rescores(history):
    log = write("log.csv", "run,id,y_pred\nr1,1,a\nr2,1,a\n")
    write("truth/run=r1/labels.csv", "id,y_true\n1,a\n")
    history.ingest(log, truth="truth")
    os.rename("truth/run=r1", "truth/run=r2")
    history.ingest(log)
    assert scores(history) == {"model/r1": (1, 1), "model/r2": (1, 1)}


@pytest.mark.parametrize("new_place", ["logs/champion.csv.1", "elsewhere.csv"])
def test_a_known_log_that_is_rotated_during_an_ingest_keeps_its_run(
    history, monkeypatch, new_place
):
    write("logs/champion.csv", HEADER + "champion,r,1,x,x\nchampion,r,2,y,x\n")
    history.ingest("logs", baseline="champion")
    write("logs/candidate.csv", HEADER + "candidate,r,1,x,x\ncandidate,r,2,y,y\n")

    def rotate():
        os.rename("logs/champion.csv", new_place)
        write("logs/champion.csv", HEADER)

    before_the_next_read(monkeypatch, rotate)
    history.ingest("logs")
    assert scores(history) == {"candidate/r": (2, 1), "champion/r": (2, 0.5)}
    assert stale(history) == ([] if "logs" in new_place else ["candidate/r"])
    history.ingest(["logs", new_place])
    assert (paired(history), stale(history)) == ({"r": 2}, [])


def test_a_known_log_that_is_overwritten_during_an_ingest_keeps_its_run(history, monkeypatch):
    log = write("log.csv", "run,id,y_pred\nr1,1,x\nr1,2,x\n")
    history.ingest(log, truth=write("truth.csv", "id,y_true\n1,x\n"))
    write("truth.csv", "id,y_true\n1,x\n2,y\n")
    longer = "run,id,y_pred\nr2,1,x\nr2,2,y\nr2,3,y\n"
    before_the_next_read(monkeypatch, lambda: write(log, longer))
    history.ingest(log)
    assert scores(history) == {"model/r1": (1, 1), "model/r2": (2, 1)}
    assert stale(history) == ["model/r1"]


def test_a_truth_that_is_rewritten_during_an_ingest_is_read_again(history, monkeypatch):
    log = write("log.csv", "run,id,y_pred\nr,1,x\nr,2,y\n")
    truth = write("truth.csv", "id,y_true\n1,y\n2,x\n")
    before_the_next_read(monkeypatch, lambda: write(truth, "id,y_true\n1,x\n"))
    history.ingest(log, truth=truth)
    assert scores(history) == {"model/r": (1, 1)}


@pytest.mark.parametrize(("run", "rotated"), [("d1", True), ("d2", False)])
def test_an_append_takes_no_label_that_has_left_a_rolling_truth(history, run, rotated):
    log = write("logs/p.csv", "run,id,y_pred\nd1,1,x\nd1,2,y\n")
    history.ingest("logs", truth=write("t.csv", "id,y_true\n1,x\n2,y\n"))
    write("t.csv", "id,y_true\n3,x\n4,x\n5,x\n")
    append(log, "".join(f"{run},{example},x\n" for example in (3, 4, 5)))
    if rotated:
        write("logs/p.csv.1.gz", gzip.compress(Path(log).read_bytes()))
        write(log, "")
    assert history.ingest("logs").rows == 3
    assert history.sql("SELECT sum(n), sum(unlabelled) FROM summary").row(0) == (5, 0)


@pytest.mark.parametrize("name", ["{}", "00{}", "tx-{}"])
@pytest.mark.parametrize(("rows", "gone"), [(6, 1), (6000, 30)])
def test_labels_that_leave_the_truth_as_more_come_are_kept(history, name, rows, gone):
    ids = pl.select(id=pl.format(name, pl.int_range(rows)))
    log = write("log.csv", ids.with_columns(run=pl.lit("r"), y_pred=pl.lit("x")))
    truth = ids.with_columns(y_true=pl.lit("x"))
    history.ingest(log, truth=write("t.csv", truth[: rows // 2]))
    assert history.ingest(log, truth=write("t.parquet", truth[gone:])).stale == (("model", "r"),)
    assert scores(history) == {"model/r": (rows // 2, 1)}
    history.ingest(log, truth=write("t.jsonl", truth))
    assert (scores(history), stale(history)) == ({"model/r": (rows, 1)}, [])


def test_a_row_that_a_corrected_truth_filters_out_has_not_lost_its_label(history):
    log = write("log.csv", "run,id,y_pred\nr,1,x\nr,2,x\nr,3,x\n")
    for rows in ("1,x,de\n", "1,x,fr\n2,x,de\n3,y,de\n"):
        history.ingest(log, truth=write("t.csv", "id,y_true,at\n" + rows), where="\"at\" = 'de'")
    assert (scores(history), stale(history)) == ({"model/r": (2, 0.5)}, [])


@pytest.mark.parametrize("form", ["frame", "arrow"])
def test_a_table_that_grows_keeps_its_labels_too(history, form):
    rows = pa.table({"run": ["d1"] * 3, "id": [1, 2, 3], "y_pred": ["x"] * 3})
    with open("log.arrows", "wb", buffering=0) as file, pa.ipc.new_stream(file, rows.schema) as out:
        for example in range(3):
            out.write_table(rows.slice(example, 1))
            log = rows.slice(0, example + 1) if form == "frame" else "log.arrows"
            history.ingest(log, truth={"id": [example + 1], "y_true": ["x"]})
    assert scores(history) == {"model/d1": (3, 1)}


def test_tables_that_differ_only_in_ids_or_scores_are_two_logs(history):
    log = {"run": ["r"], "id": [1], "y_true": [1], "y_pred": [1], "p": [0.9]}
    for other in ({}, {"id": [2]}, {"p": [0.8]}, {}):
        history.ingest(log | other, y_score="p", on_overlap="add")
    assert scores(history) == {"model/r": (3, 1)}


def test_an_append_takes_no_pair_whose_baseline_is_gone(history):
    log = write("logs/new.csv", HEADER + "new,d1,1,x,x\nnew,d1,2,y,y\n")
    old = write("logs/old-1.csv", HEADER + "old,d1,1,x,y\nold,d1,2,y,y\n")
    history.ingest("logs", baseline="old")
    os.remove(old)
    append(log, "new,d2,3,x,x\n")
    write("logs/old-2.csv", HEADER + "old,d2,3,x,x\n")
    history.ingest("logs")
    assert (paired(history), stale(history)) == ({"d1": 2, "d2": 1}, [])
    history.ingest(append(log, "new,d1,4,x,x\n"))
    assert (paired(history), stale(history)) == ({"d1": 2, "d2": 1}, ["new/d1"])
    assert scores(history)["new/d1"] == (3, 1)


def test_a_log_keeps_its_place_among_the_others_as_it_grows(history):
    truth = write("t.csv", "id,y_true\n1,x\n2,y\n3,y\n")
    first = write("logs/1.csv", "run,id,y_pred\nr,1,y\n")
    write("logs/2.csv", "run,id,y_pred\nr,1,x\nr,2,y\n")
    for rows in ("", "r,2,x\n", "r,3,y\n"):
        append(first, rows)
        history.ingest("logs", truth=truth, duplicates="last")
    assert scores(history) == {"model/r": (3, 1)}


def test_a_repeat_is_not_added_to_a_row_that_can_no_longer_be_scored(history):
    log = write("p.csv", "run,id,y_pred\nr,1,x\nr,2,x\n")
    history.ingest(log, truth=write("t.csv", "id,y_true\n1,x\n2,x\n"), duplicates="last")
    write("t.csv", "id,y_true\n2,x\n3,x\n")
    history.ingest(append(log, "r,2,y\nr,3,x\n"))
    assert (scores(history), stale(history)) == ({"model/r": (3, 1)}, ["model/r"])


def test_a_log_that_has_grown_outside_the_sources_is_still_there(history):
    old = write("old.csv", HEADER + "old,r,1,x,y\n")
    history.ingest(old, baseline="old")
    append(old, "old,later,1,x,x\n")
    history.ingest(write("new.csv", HEADER + "new,r,1,x,x\n"))
    assert (paired(history), list(scores(history))) == ({"r": 1}, ["new/r", "old/r"])


def test_an_earlier_copy_of_a_long_log_counts_once(history):
    rows = [f"m,r,{example},x,x\n" for example in range(200)]
    history.ingest(write("whole.csv", HEADER + "".join(rows)))
    assert history.ingest(write("copy.csv", HEADER + rows[0])).new_logs == 0
    assert scores(history) == {"m/r": (200, 1)}


def test_a_long_header_has_no_old_log_read_again(history, monkeypatch):
    header = "x" * 3000 + "," + HEADER
    for night in (1, 2):
        write(f"logs/{night}.csv", header + f",m,r{night},1,x,x\n" * (9 - night))
        history.ingest("logs")
        monkeypatch.setattr(growth, "digests", None)
    assert len(scores(history)) == 2


@pytest.mark.parametrize(
    ("table", "loses", "what"),
    [
        ("cells", lambda rows: rows.filter(y_true="y"), "labels"),
        ("cells", lambda rows: rows.drop_nulls("y_true"), "rows"),
        ("pairs", lambda rows: rows.clear(), "pairs"),
    ],
)
def test_a_commit_that_would_lose_anything_is_refused(history, monkeypatch, table, loses, what):
    rows = "{0},r,1,x,x\n{0},r,2,y,x\n{0},r,3,,x\n"
    history.ingest(write("a.csv", HEADER + rows.format("a") + rows.format("b")), baseline="a")
    before, planned = history.path.read_bytes(), plan.Planner.plan

    def faulty(self, logs):
        change = planned(self, logs)
        change.additions = [
            (to, loses(new) if to == table else new) for to, new in change.additions
        ]
        return change

    monkeypatch.setattr(plan.Planner, "plan", faulty)
    with refused("would lose", f"{what} in run 'r'. Nothing was written."):
        history.ingest(write("c.csv", HEADER + rows.format("c")))
    assert history.path.read_bytes() == before


def test_pairing_changes_no_count_of_listed_labels(history):
    log = "model,run,id,y_pred\n" + "".join(f"a,r,{n},{'xy'[n % 2]}\nb,r,{n},x\n" for n in range(6))
    truth = write("t.csv", "id,y_true\n0,x\n1,x\n2,x\n")
    history.ingest(write("log.csv", log), truth=truth, baseline="a")
    listed = history.sql("SELECT sum(listed) FROM _store.cells GROUP BY model")
    assert listed.to_series().to_list() == [3, 3]
