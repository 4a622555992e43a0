"""What `ingest` makes of logs that arrive, grow, move, change and vanish."""

import gzip
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batcheval as be
from tests.history.nightly import append
from tests.support import assert_same, before_the_next_read, only, random_log, refused, write

HEADER = "model,run,y_true,y_pred\n"


def sizes(history):
    return dict(history.sql("SELECT model || '/' || run, n FROM summary").rows())


def assert_views_equal(history, source, **options):
    evaluation = be.evaluate(source, **options)
    assert_same(history.sql("FROM counts").drop("time"), evaluation.counts())
    overall = evaluation.pool(options.get("by", ()))
    for view in ("classes", "summary", "baselines"):
        assert_same(history.sql(f"FROM {view}").drop("time"), getattr(overall, view)())
    assert_same(be.evaluate(history).summary(), overall.summary())


def test_a_known_log_is_skipped_wherever_it_goes(history):
    write("logs/a.csv", HEADER + "m,r1,1,1\n")
    assert history.ingest("logs").added == (("m", "r1"),)
    before = history.path.stat().st_ino
    assert str(history.ingest("logs")) == "No new logs; skipped 1 already known."
    assert history.path.stat().st_ino == before
    write("archive/a.csv.gz", gzip.compress(Path("logs/a.csv").read_bytes()))
    shutil.rmtree("logs")
    assert history.ingest("archive").new_logs == 0
    assert history.sql("SELECT unnest(sources) FROM runs").item() == "archive/a.csv.gz"
    assert sizes(history) == {"m/r1": 1}


def test_equal_bytes_under_other_keys_are_another_log(history):
    for model in "ab":
        write(f"logs/{model}/r1.csv", "y_true,y_pred\n1,1\n")
    history.ingest("logs/{model}/{run}.csv")
    assert sizes(history) == {"a/r1": 1, "b/r1": 1}


def test_a_log_that_grew_and_was_rotated_supersedes_its_beginning(history):
    history.ingest(write("logs/now.csv", HEADER + "m,r1,1,1\n"))
    write("logs/now.csv.1", HEADER + "m,r1,1,1\nm,r1,0,1\n")
    write("logs/now.csv", HEADER + "m,r2,0,0\n")
    assert history.ingest("logs").grown_logs == 1
    assert sizes(history) == {"m/r1": 2, "m/r2": 1}


def test_a_shard_joins_a_run_whose_logs_are_still_there(history):
    history.ingest(write("a.csv", HEADER + "m,r1,1,1\n"))
    assert history.ingest(write("b.csv", HEADER + "m,r1,0,1\n")).extended == (("m", "r1"),)
    assert sizes(history) == {"m/r1": 2}


def test_later_rows_join_a_run_whose_logs_are_gone(history):
    for hour in (10, 11):
        history.ingest(write("now.csv", f"at,y_true,y_pred\n2027-01-02T{hour}:00,1,1\n"), time="at")
    assert sizes(history) == {"model/2027-01-02": 2}
    with refused("`on_overlap=`"):
        history.ingest(write("now.csv", "at,y_true,y_pred\n2027-01-02T09:00,1,1\n"))


@pytest.mark.parametrize(("answer", "rows"), [("add", 3), ("replace", 2)])
def test_a_changed_log_is_a_question(history, answer, rows):
    history.ingest(write("a.csv", HEADER + "m,r1,1,1\nother,r1,1,1\n"))
    write("a.csv", HEADER + "m,r1,0,1\nm,r1,0,0\n")
    with refused("a.csv has rows for model 'm' in run 'r1'", "`on_overlap=`"):
        history.ingest("a.csv")
    history.ingest("a.csv", on_overlap=answer)
    history.ingest("a.csv")
    assert sizes(history) == {"m/r1": rows, "other/r1": 1}


def test_a_forgotten_run_stays_forgotten_until_it_is_restored(history):
    history.ingest(write("a.csv", HEADER + "m,r1,1,1\nm,r2,1,0\n"))
    assert history.forget(run="r1").rows() == [("m", "r1")]
    assert history.ingest(["a.csv", write("b.csv", HEADER + "m,r1,0,0\n")]).forgotten
    assert sizes(history) == {"m/r2": 1}
    history.ingest("*.csv", restore=True)
    assert_views_equal(history, "*.csv")
    with refused("no model 'x'"):
        history.forget(model="x")
    history.forget(model="m")
    assert sizes(history) == {}


def test_a_dry_run_and_a_bad_file_write_nothing(history):
    assert history.ingest(write("a.csv", HEADER + "m,r1,1,1\n"), dry_run=True).rows == 1
    assert not history.path.exists()
    history.ingest("a.csv")
    before = history.path.read_bytes()
    with refused("c.csv, line 2"):
        history.ingest([write("b.csv", HEADER + "m,r2,1,1\n"), write("c.csv", HEADER + "m,r3\n")])
    assert history.path.read_bytes() == before


def test_logs_need_a_run(history):
    with refused("has no run", "`run=`", "`time=`", "`set=`"):
        history.ingest(write("a.csv", "y_true,y_pred\n1,1\n"))


def test_a_file_still_being_written_is_not_recorded_as_complete(history, monkeypatch):
    write("a.csv", HEADER + "m,r1,10,10\nm,r1,10,1")
    before_the_next_read(monkeypatch, lambda: append("a.csv", "0\n"))
    history.ingest("a.csv")
    assert sizes(history) == {"m/r1": 1}
    history.ingest("a.csv")
    assert_views_equal(history, "a.csv")


def test_a_last_line_finished_later_replaces_its_beginning(history):
    history.ingest(write("a.csv", HEADER + "m,r1,10,10\nm,r1,10,1"))
    history.ingest(write("a.csv", HEADER + "m,r1,10,10\nm,r1,10,10\n"))
    assert_views_equal(history, "a.csv")


def test_options_are_stored_and_a_slice_may_be_added(history):
    first, second = (random_log(runs=[run]).rename({"y_pred": "guess"}) for run in ("r1", "r2"))
    history.ingest(first, y_pred="guess", positive="fox")
    with refused("counted with `positive=` fox"):
        history.ingest(second, positive="cat")
    history.ingest(second, by="country")
    logs = [first.with_columns(country=None), second]
    assert_views_equal(history, logs, y_pred="guess", positive="fox", by="country")


def test_later_labels_that_would_unsettle_earlier_ones_are_refused(history):
    history.ingest(write("a.csv", HEADER + "m,r1,1.0,1\n"))
    with refused("history counts the label '1.0' as the class '1'"):
        history.ingest(write("b.csv", HEADER + "m,r2,1.5,1.5\nm,r2,1,1.0\n"))


def test_the_folder_can_move(tmp_path):
    write("old/logs/a.csv", HEADER + "m,r1,1,1\n")
    be.History("old/history.duckdb").ingest("old/logs")
    os.rename("old", "new")
    history = be.History("new/history.duckdb")
    history.ingest(write("new/logs/b.csv", HEADER + "m,r1,0,1\n"))
    assert sizes(history) == {"m/r1": 2}


ROW = st.tuples(st.sampled_from("ab"), st.integers(1, 3), st.sampled_from(["de", "fr", ""]))
LABEL = st.sampled_from(["0", "1", "1.0", "2", ""])
NIGHT = st.tuples(
    st.sampled_from(["shard", "append", "rotate", "repeat"]),
    st.lists(st.tuples(ROW, LABEL, LABEL), min_size=1, max_size=5),
)


@settings(max_examples=settings().max_examples // 10)
@given(st.lists(NIGHT, min_size=2, max_size=4))
def test_however_logs_arrive_the_views_equal_one_evaluation(tmp_path_factory, nights):
    folder = tmp_path_factory.mktemp("nights")
    history, header = be.History(folder / "history.duckdb"), "row,model,run,country,y_true,y_pred\n"
    live = Path(write(folder / "logs" / "live.csv", header + "0,a,2027-01-01,de,1,1\n"))
    for night, (how, rows) in enumerate(nights):
        text = "".join(
            f"{night},{model},2027-01-0{day},{country},{true},{predicted}\n"
            for (model, day, country), true, predicted in rows
        )
        if how == "shard":
            write(live.with_name(f"{night}.csv"), header + text)
        if how in ("append", "rotate"):
            write(live, live.read_text() + text)
        if how == "rotate":
            write(live.with_name(f"{night}.csv.gz"), gzip.compress(live.read_bytes()))
            write(live, header + text.replace(f"{night},", "later,", 1))
        history.ingest(live.parent, by="country")
    assert_views_equal(history, live.parent, by="country")


@pytest.mark.parametrize("keys", [["run", "id"], ["id"]])
def test_late_labels_rescore_a_run_while_its_logs_are_there(history, keys):
    log = random_log(runs=["r1", "r2"]).with_columns(id=pl.format("{}-{}", "run", "id"))
    truth = log.select(*keys, "y_true").unique().sort("id", descending=True)
    for run in ("r1", "r2"):
        write(f"logs/{run}.parquet", log.filter(run=run).drop("y_true"))
    history.ingest("logs", truth=write("truth.csv", truth[::4]), baseline="a")
    write("truth.csv", truth[::2])
    assert len(history.ingest("logs").rescored) == 4
    assert_views_equal(history, "logs", truth="truth.csv")
    expected = be.evaluate("logs", truth="truth.csv", baseline="a").compare()
    assert_same(history.sql("FROM comparison").drop("time"), expected)

    os.remove("logs/r1.parquet")
    write("truth.csv", truth)
    assert history.ingest("logs").stale == (("a", "r1"), ("b", "r1"))
    assert sizes(history) == {"a/r1": 100, "a/r2": 200, "b/r1": 100, "b/r2": 200}
    assert history.sql("SELECT DISTINCT run FROM runs WHERE stale").item() == "r1"


def test_only_runs_whose_labels_changed_are_rescored_or_stale(history):
    for night in range(4):
        log = random_log(runs=[f"r{night}"]).with_columns(pl.col("id") + 1000 * night)
        write(f"logs/{night}.csv", log.drop("y_true"))
        write(f"truth/{night}.csv", log.select("id", "y_true").unique())
        Path(f"logs/{night - 2}.csv").unlink(missing_ok=True)
        done = history.ingest("logs", truth="truth", baseline="a")
        assert (done.rescored, done.stale) == ((), ())


def test_equal_shards_count_once_and_are_named(history, caplog):
    history.ingest([write(name, HEADER + "m,r1,1,1\n") for name in ("a.csv", "b.csv")])
    assert "b.csv equals a.csv" in caplog.text


def test_a_run_is_never_rescored_to_fewer_labels(history):
    log = write("log.csv", "run,id,y_pred\nr1,1,a\nr1,2,b\n")
    history.ingest(log, truth=write("truth.csv", "id,y_true\n1,a\n2,b\n"))
    write("truth.csv", "id,y_true\n2,b\n")
    assert history.ingest(log).stale
    assert sizes(history) == {"model/r1": 2}


def test_scores_wait_for_their_labels(history):
    log = write("log.csv", "run,id,p\nr1,1,0.9\nr1,2,0.2\n")
    options = {"truth": write("truth.csv", "id,y_true\n"), "y_score": "p", "positive": "spam"}
    history.ingest(log, **options)
    assert only(history.sql("FROM latest"))["unlabelled"] == 2
    write("truth.csv", "id,y_true\n1,spam\n2,ham\n")
    history.ingest(log)
    assert_views_equal(history, log, **options)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_models_are_paired_even_if_they_arrive_on_different_nights(history, order):
    log = random_log()
    for model in order:
        write(f"logs/{model}.parquet", log.filter(model=model))
        history.ingest("logs", baseline="a", by="country", weight="w")
    options = {"baseline": "a", "by": "country"}
    expected = be.evaluate(log, weight="w", **options)
    assert_same(be.evaluate(history, **options).compare(), expected.compare())
    assert_same(history.sql("FROM comparison").drop("time"), expected.pool("country").compare())


def test_multilabel_logs_have_a_history_too(history):
    logs = [{"run": [run] * 2, "y_true": [["a", run], []], "y_pred": [["a"], []]} for run in "xy"]
    for log in logs:
        history.ingest(log)
    assert_views_equal(history, logs)


def test_rows_that_where_drops_are_not_unpredicted(history):
    write("logs/a.csv", "run,id,y_pred,size\nr,1,a,9\n")
    write("logs/b.csv", "run,id,y_pred,size\nr,2,b,1\nempty,1,a,1\n")
    truth = write("truth.csv", "run,id,y_true\nr,1,a\nr,2,b\n")
    assert history.ingest("logs", truth=truth, where="size > 5").added == (("model", "r"),)
    assert history.sql("SELECT n, unpredicted FROM summary").rows() == [(1, 0)]


def test_a_run_appears_once_its_truth_meets_where(history):
    log = {"run": ["r1", "r2"], "id": [1, 2], "y_pred": ["a", "a"]}
    truth = pl.DataFrame({"id": [1, 2], "y_true": "a", "country": "de"})
    for rows in (1, 2):
        history.ingest(log, truth=truth[:rows], by="country", where="country = 'de'")
    assert history.sql("SELECT run, rows FROM runs").rows() == [("r1", 1), ("r2", 1)]


def test_a_rename_that_matches_nothing_is_named_once(history, caplog):
    for run in ("r1", "r2"):
        history.ingest(write("a.csv", HEADER + f"m,{run},ok,ok\n"), rename="okay=ok")
    assert caplog.text.count("okay") == 1
