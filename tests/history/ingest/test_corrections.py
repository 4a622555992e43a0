"""`replace` and `restore` do what they say."""

import os

import pytest

from batcheval.logs.values import times
from tests.history.nightly import HEADER, append, paired, scores, stale
from tests.support import refused, write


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


def test_replace_moves_rows_that_an_earlier_release_put_into_another_run(history, monkeypatch):
    log = write("a.csv", "at,y_true,y_pred\n2026-11-01T05:30Z,x,x\n2026-11-01T06:30Z,x,y\n")
    with monkeypatch.context() as patch:
        patch.setattr(times, "times_and_runs", by_the_wall_clock)
        history.ingest(log, time="at", every="hour", timezone="America/New_York")
    history.ingest(log, on_overlap="replace")
    assert list(scores(history).values()) == [(1, 1), (1, 0)]


def by_the_wall_clock(column, options, day_first):
    when = times.local_times(column, options, day_first)
    return when, times.runs_of(when, options.every)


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
