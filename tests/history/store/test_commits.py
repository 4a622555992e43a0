"""All or nothing, with real processes."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import duckdb
import pytest

import batcheval as be
from batcheval.history.store import file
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


@pytest.mark.parametrize(
    ("how", "delay"),
    [*product([signal.SIGKILL], [0, 0.1, 0.3]), (signal.SIGINT, 0.1), (signal.SIGTERM, 0.1)],
)
def test_a_job_stopped_during_its_commit_leaves_a_whole_history(history, how, delay):
    with start("r2", stderr=subprocess.PIPE) as job:
        while not Path(".history.duckdb.draft").exists() and job.poll() is None:
            time.sleep(0.001)
        time.sleep(delay)
        job.send_signal(how)
        assert b"Traceback" not in job.communicate()[1]
    assert how == signal.SIGKILL or not list(Path().glob("*draft*"))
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


@pytest.mark.parametrize("mode", [0o400, 0o440, 0o664])
def test_a_commit_keeps_the_mode_and_shows_others_nothing(history, mode):
    history.path.chmod(mode)
    with file.locked(history.path), file.committing(history.path) as store:
        store.write_facts()
        beside = {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in Path().glob(".*")}
    assert beside == {".draft": 0o600, ".wal": 0o600, ".lock": 0o660 if mode & 0o40 else 0o600}
    assert stat.S_IMODE(history.path.stat().st_mode) == mode
    assert list(Path().glob(".*")) == []


ANN, BOB, TEAM = 60001, 60002, 60003


@contextmanager
def acting_as(account, *groups):
    own = os.getgroups(), os.getegid()
    os.setgroups(groups)
    os.setegid(account)
    os.seteuid(account)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setgroups(own[0])
        os.setegid(own[1])


@pytest.fixture
def shared(history):
    """Made by Ann, and given to her team afterwards."""
    if os.geteuid() != 0:
        pytest.skip("Only root can act as two accounts.")
    # The other accounts may not be able to read the modules that a later ingest imports.
    history.ingest(random_log(runs=["r0"]))
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        with acting_as(ANN, TEAM):
            shared = be.History(Path(folder, "shared.duckdb"))
            shared.ingest(random_log(runs=["r1"]))
            os.chown(shared, -1, TEAM)
            os.chmod(shared, 0o440)
        yield shared


def test_two_accounts_share_a_history_though_a_job_was_killed(shared):
    with acting_as(ANN, TEAM), file.locked(shared.path), file.committing(shared.path):
        left = {path: path.stat() for path in shared.path.parent.glob(".*")}
    for path, found in left.items():
        path.touch()
        os.chown(path, found.st_uid, found.st_gid)
        path.chmod(found.st_mode)
    with acting_as(BOB, TEAM):
        shared.ingest(random_log(runs=["r2"]))
    with acting_as(ANN, TEAM):
        assert runs(shared) == ["r1", "r2"]
    shared.forget(run="r1")
    found = shared.path.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (BOB, TEAM, 0o440)


def test_a_group_that_cannot_be_kept_is_an_error_that_changes_nothing(shared):
    before = shared.path.stat()
    with acting_as(ANN), refused("shared.duckdb", f"group {TEAM}", "chgrp"):
        shared.ingest(random_log(runs=["r2"]))
    assert list(shared.path.parent.iterdir()) == [shared.path]
    assert os.path.samestat(shared.path.stat(), before)
