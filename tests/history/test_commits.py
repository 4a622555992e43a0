"""All or nothing, with real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest

import batcheval as be
from tests.support import COMMAND, random_log, refused, write


@pytest.fixture
def history():
    history = be.History("history.duckdb")
    history.ingest(write("r1.parquet", random_log(runs=["r1"])))
    return history


def start(run, **how):
    log = write(f"{run}.parquet", random_log(runs=[run]))
    command = [*COMMAND, "ingest", log, "--history", "history.duckdb"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, **how)


def runs(history):
    found = history.sql("SELECT DISTINCT run FROM summary ORDER BY run")["run"].to_list()
    assert history.sql("SELECT sum(n) FROM counts").item() == 400 * len(found)
    return found


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("delay", [0, 0.05, 0.15, 0.3])
def test_a_job_stopped_during_its_commit_leaves_a_whole_history(history, how, delay):
    with start("r2", stderr=subprocess.PIPE) as job:
        while not Path(".history.duckdb.draft").exists() and job.poll() is None:
            time.sleep(0.001)
        time.sleep(delay)
        job.send_signal(how)
        job.communicate()
    assert runs(history) in (["r1"], ["r1", "r2"])
    history.ingest("r2.parquet")
    assert runs(history) == ["r1", "r2"]


@pytest.mark.parametrize("room", [0.5, 1.0])
def test_a_full_disk_leaves_the_history_as_it_was(history, room):
    before = history.path.read_bytes()
    size = int(len(before) * room)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    with start("r2", preexec_fn=limit, stderr=subprocess.PIPE, text=True) as job:
        assert "which is as it was" in job.communicate()[1]
    assert (job.returncode, history.path.read_bytes()) == (3, before)
    history.ingest("r2.parquet")
    assert runs(history) == ["r1", "r2"]


def test_jobs_at_once_all_land():
    jobs = [start(run) for run in ("r1", "r2", "r3")]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert runs(be.History("history.duckdb")) == ["r1", "r2", "r3"]


def test_a_reader_keeps_its_snapshot_and_blocks_nobody(history):
    with duckdb.connect("history.duckdb", read_only=True) as reader:
        assert start("r2").wait() == 0
        history.ingest(random_log(runs=["r3"]))
        assert reader.execute("SELECT DISTINCT run FROM summary").fetchall() == [("r1",)]
        assert runs(history) == ["r1", "r2", "r3"]


def test_a_notebook_that_opened_it_for_writing_blocks_nobody(history):
    os.chmod(history, 0o644)
    script = "import duckdb; held = duckdb.connect('history.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as notebook:
        notebook.stdout.readline()
        history.ingest(random_log(runs=["r2"]))
        notebook.communicate(b"\n")
    assert runs(history) == ["r1", "r2"]


def test_other_files_are_refused_untouched(history):
    shutil.copyfile(history, "newer.duckdb")
    with duckdb.connect("newer.duckdb") as newer, duckdb.connect("other.duckdb") as other:
        newer.execute("UPDATE _store.facts SET value = '99' WHERE name = 'format'")
        other.execute("CREATE TABLE mine AS SELECT 1")
    messages = {"newer.duckdb": "format 99", "other.duckdb": "not a history"}
    for path, message in (messages | {"r1.parquet": "cannot be opened as a history"}).items():
        before = Path(path).read_bytes()
        with refused(path, message):
            be.History(path).ingest(random_log())
        assert Path(path).read_bytes() == before
