"""A log that is still being written waits, and does not fail the job."""

import gzip

import pytest

import batcheval as be
from tests.history.nightly import HEADER, append, scores
from tests.support import assert_same, refused, write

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
    assert_same(history.sql("FROM counts").drop("time"), expected.counts())
    assert_same(history.sql("FROM auc").drop("time").drop("roc_auc_error"), expected.auc())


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
