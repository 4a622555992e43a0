"""Each log is decoded once, whatever is asked, and an evaluation needs it no more."""

import os
import shutil
from collections import Counter

import polars as pl
import pytest

import batcheval as be
from batcheval.counting.collectors import stages
from batcheval.counting.collectors.base import FrameCollector
from batcheval.counting.count import count
from batcheval.counting.matching import match
from batcheval.logs.opened import Opened
from batcheval.options import Options, parse_keywords
from tests.net.sizes import sized
from tests.support import assert_same, random_log, write

LOG = random_log(runs=["2027-01-01", "2027-01-02"], rows=60).rename({"run": "day"})
LOG = LOG.with_columns(id=pl.format("{}/{}", "day", "id"))
PLAIN = {"time": "day", "by": "country", "positive": "fox", "y_score": "p", "weight": "w"}
JOBS = [PLAIN, PLAIN | {"baseline": "a"}, PLAIN | {"baseline": "a", "truth": "truth.parquet"}]


@pytest.fixture
def reads(monkeypatch):
    write("logs/a.csv", LOG.filter(model="a"))
    write("logs/b.jsonl", LOG.filter(model="b"))
    write("truth.parquet", LOG.select("id", "y_true").unique())
    counted, pieces = Counter(), Opened.pieces

    def counting(self, *request):
        counted[os.path.basename(self.log.name)] += 1
        return pieces(self, *request)

    monkeypatch.setattr(Opened, "pieces", counting)
    return counted


def once_each(options):
    return dict.fromkeys(["a.csv", "b.jsonl", *filter(None, [options.get("truth")])], 1)


def tables(evaluation):
    return evaluation.auc(intervals=True), evaluation.thresholds(), evaluation.calibration()


@pytest.mark.parametrize("options", JOBS)
def test_an_evaluation_reads_each_log_once(reads, options):
    evaluation = be.evaluate("logs", **options)
    tables(evaluation), evaluation.compare(), evaluation.report(format="markdown")
    assert reads == once_each(options)


@pytest.mark.parametrize("options", JOBS)
def test_an_ingest_reads_each_log_once(reads, options):
    history = be.History("history.duckdb")
    history.ingest("logs/a.csv", **options)
    assert reads["a.csv"] == 1
    reads.clear()
    history.ingest("logs")
    assert reads == (once_each(options) if "baseline" in options else {"b.jsonl": 1})


def test_logits_and_ids_that_only_a_later_log_has_need_no_second_read(reads):
    write("logs/a.csv", LOG.filter(model="a").drop("id", "y_pred").with_columns(pl.col("p") * 9))
    be.evaluate("logs", y_score="p", baseline="a", rename={"cat": "dog"}, positive="fox").auc()
    assert reads == once_each({})


@pytest.mark.parametrize("sizes", ["normal", "spilled"])
def test_an_evaluation_is_a_snapshot(reads, sizes, tmp_path, monkeypatch):
    expected = be.evaluate("logs", **JOBS[-1]).pool("run", "country")
    before = *tables(expected), expected.report(format="markdown")
    monkeypatch.setattr("tempfile.tempdir", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    with sized(sizes):
        evaluation = be.evaluate("logs", **JOBS[-1]).pool("run", "country")
        shutil.rmtree("logs")
        write("truth.parquet", "")
        for found, table in zip(tables(evaluation), before, strict=False):
            assert_same(found, table)
        assert evaluation.report(format="markdown") == before[-1]
        assert any(temporary.iterdir()) == (sizes == "spilled")
    del evaluation
    assert not any(temporary.iterdir())


class Heaviest(FrameCollector):
    def add(self, batch):
        self.keep(pl.DataFrame(map(batch.column, ("run", "weight"))))

    def reduce(self, frame):
        return frame.group_by("run").max()


@pytest.mark.parametrize("options", JOBS)
def test_a_new_collector_needs_only_add_and_reduce(reads, options, monkeypatch):
    for module in (stages, match):
        monkeypatch.setattr(module, "WHEN_READY", (*module.WHEN_READY, Heaviest))
    raw = count("logs", Options(**parse_keywords(options | {"since": "2027-01-02"}))).raw
    assert raw.frame(Heaviest).rows() == [("2027-01-02", LOG.filter(day="2027-01-02")["w"].max())]
