"""An ingest never loses what the history holds, and `replace` and `restore` do what they say."""

import gzip
import os
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import batcheval as be
from batcheval.history import growth, plan, recount
from tests.support import assert_same, refused, write

HEADER = "model,run,id,y_true,y_pred\n"
SWAPPED = {1: "a", 2: "b", 3: "a", 4: "b"}


@pytest.fixture
def history():
    return be.History("history.duckdb")


def scores(history):
    rows = history.sql("SELECT model || '/' || run, n, accuracy FROM summary").rows()
    return {name: (n, accuracy) for name, n, accuracy in rows}


def paired(history):
    query = "SELECT run, n FROM comparison WHERE paired AND metric = 'accuracy'"
    return dict(history.sql(query).rows())


def stale(history):
    return history.sql("SELECT model || '/' || run FROM runs WHERE stale").to_series().to_list()


def append(path, text):
    with open(path, "a") as file:
        file.write(text)
    return path


def during_the_count(monkeypatch, module, deed):
    count = module.count_raw

    def once(job):
        monkeypatch.setattr(module, "count_raw", count)
        deed()
        return count(job)

    monkeypatch.setattr(module, "count_raw", once)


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

    during_the_count(monkeypatch, recount, rotate)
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
    during_the_count(monkeypatch, recount, lambda: write(log, longer))
    history.ingest(log)
    assert scores(history) == {"model/r1": (1, 1), "model/r2": (2, 1)}
    assert stale(history) == ["model/r1"]


def test_a_truth_that_is_rewritten_during_an_ingest_is_read_again(history, monkeypatch):
    log = write("log.csv", "run,id,y_pred\nr,1,x\nr,2,y\n")
    truth = write("truth.csv", "id,y_true\n1,y\n2,x\n")
    during_the_count(monkeypatch, recount, lambda: write(truth, "id,y_true\n1,x\n"))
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


def test_replace_makes_a_run_what_the_sources_hold(history):
    bad = write("logs/p.csv", HEADER + "m,r,1,x,y\nm,other,1,x,y\n")
    fix = write("fix/p.csv", HEADER + "m,r,2,x,x\n")
    history.ingest(bad)
    for sources, expected in (([fix], (1, 1)), ([bad], (1, 0)), ([bad, fix], (2, 0.5))):
        history.ingest(sources, on_overlap="replace")
        history.ingest([bad, fix])
        assert scores(history) == {"m/other": (1, 0), "m/r": expected}


def test_replace_goes_to_any_version_of_a_log(history):
    versions = [HEADER + "m,r,1,x,x\n" * rows for rows in (1, 2, 3)]
    for text in versions:
        history.ingest(write("p.csv", text))
    for rows in (1, 3, 2):
        history.ingest(write("p.csv", versions[rows - 1]), on_overlap="replace")
        assert scores(history) == {"m/r": (rows, 1)}
    history.ingest([write("copy.csv", versions[0]), "p.csv"], on_overlap="replace")
    assert scores(history) == {"m/r": (2, 1)}


def test_replace_takes_no_label_from_a_run_whose_logs_are_as_they_were(history, caplog):
    rows = "model,run,id,y_pred\na,{0},{1},x\nb,{0},{1},x\na,{0},{2},x\nb,{0},{2},{3}\n"
    write("logs/1.csv", rows.format("d1", 1, 2, "y"))
    write("logs/2.csv", rows.format("d2", 3, 4, "y"))
    history.ingest("logs", truth=write("t.csv", "id,y\n1,x\n2,y\n3,x\n4,y\n"), baseline="a")
    write("t.csv", "id,y\n4,y\n")
    write("logs/2.csv", rows.format("d2", 3, 4, "x"))
    history.ingest("logs", on_overlap="replace")
    assert (scores(history)["b/d1"], scores(history)["b/d2"]) == ((2, 1), (1, 0))
    assert (paired(history), stale(history)) == ({"d1": 2, "d2": 1}, ["a/d1", "b/d1"])
    assert "Replacing leaves d2 with 2 labelled rows in place of 4." in caplog.text
    history.forget(run="d1")
    history.ingest("logs", restore=True)
    assert (scores(history)["b/d1"], stale(history)) == ((0, None), [])


def test_a_correction_beside_its_original_counts_once(history):
    history.ingest(write("logs/a.csv", HEADER + "m,r,1,x,y\nm,r,2,y,x\n"))
    write("logs/b.csv", HEADER + "m,r,1,x,x\nm,r,2,y,y\n")
    with refused("b.csv has the same ids and labels"):
        history.ingest("logs")
    history.ingest("logs", duplicates="last")
    assert scores(history) == {"m/r": (2, 1)}


def test_replace_applies_options_that_came_later(history):
    history.ingest(write("a.csv", HEADER + "m,r,1,x,y\nm,r,1,x,x\n"))
    history.ingest("a.csv", duplicates="last", on_overlap="replace")
    assert scores(history) == {"m/r": (1, 1)}


def test_rows_appended_after_a_correction_are_a_question(history):
    history.ingest(log := write("p.csv", HEADER + "m,r,1,x,y\n"))
    history.ingest(write("fix.csv", HEADER + "m,r,1,x,x\n"), on_overlap="replace")
    history.ingest(append(log, "m,next,1,x,x\n"))
    assert scores(history) == {"m/next": (1, 1), "m/r": (1, 1)}
    with refused("p.csv has rows for model 'm' in run 'r', appended after a correction"):
        history.ingest(append(log, "m,r,2,x,x\n"))


@pytest.mark.parametrize("then", ["replaced", "grown"])
def test_restore_brings_back_a_run_from_any_log_that_is_there(history, then):
    first = HEADER + "m,r,1,x,x\n"
    history.ingest(write("first.csv", first))
    later = write("later.csv", (first if then == "grown" else HEADER) + "m,r,2,x,y\n")
    history.ingest(later, on_overlap="replace" if then == "replaced" else None)
    expected = scores(history)
    history.forget(run="r")
    history.ingest("first.csv", restore=True)
    assert scores(history) == expected
    history.forget(run="r")
    os.remove(later)
    assert history.ingest("first.csv", restore=True).restored == (("m", "r"),)
    assert (scores(history), stale(history)) == ({"m/r": (1, 1)}, [])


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


TEXTS = {
    "csv": 'note,run,y_true,y_pred,p\nok,r1,café,café,0.9\n"two\nlines",r1,thé,café,1e-1\n'
    "x,r10,thé,thé,0.25\n",
    "run last": "id,y_true,y_pred,p,run\r\n1,10,10,0.5,r1\r\n2,10,1,0.5,r10\r\n",
    "jsonl": '{"run":"r1","y_true":"thé","y_pred":"café","p":0.5}\n',
    "json": '[\n{"run":"r1",\n"y_true":"thé","y_pred":"café","p":0.5}\n]\n',
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_live_log_waits_wherever_it_rests(history, form):
    text, options = TEXTS[form].encode(), {"y_score": "p"}
    options["positive"] = "10" if form == "run last" else "café"
    # Resting after a line break inside quotes looks just like a finished file with a stray quote.
    ends = [end for end in range(0, len(text), 2) if not text[:end].endswith(b'"two\n')]
    for end in ends:
        history.ingest(write("live.txt", text[:end]), dry_run=end % 14 != 12, **options)
    history.ingest(write("live.txt", text), **options)
    expected = be.evaluate("live.txt", **options)
    assert_same(history.sql("FROM counts"), expected.counts())
    assert_same(history.sql("FROM auc").drop("roc_auc_error"), expected.auc())


@pytest.mark.parametrize("blank", [b"", b"\n", b"\xef\xbb\xbf", gzip.compress(b"")])
def test_a_blank_log_waits_and_is_named(history, blank, caplog):
    assert history.ingest(write("logs/live.csv", blank)).new_logs == 0
    write("logs/whole.csv", HEADER + "m,r,1,x,x")
    history.ingest("logs")
    assert scores(history) == {"m/r": (1, 1)}
    assert "left for next time: logs/live.csv" in caplog.text


def test_a_truth_that_rests_in_a_line_gives_its_whole_ones(history):
    log = write("p.csv", "run,id,y_pred\nr,1,x\nr,22,x\n")
    history.ingest(log, truth=write("t.csv", "id,y_true\n1,x\n2"))
    assert scores(history) == {"model/r": (1, 1)}
    append("t.csv", "2,y\n")
    history.ingest(log)
    assert scores(history) == {"model/r": (2, 0.5)}


def test_a_last_line_that_was_counted_waits_while_it_goes_on(history):
    write("p.csv", "run,y_true,p\nr,1,0.9\nr,0,1")
    for more, accuracy in (("", 0.5), ("e", 0.5), ("-1\n", 1)):
        history.ingest(append("p.csv", more), y_score="p")
        assert scores(history) == {"model/r": (2, accuracy)}


def test_a_fault_above_an_unfinished_line_is_still_an_error(history):
    with refused("line 2"):
        history.ingest(write("p.csv", HEADER + "m,r\nm,r,1,x,x\nm,r"))
