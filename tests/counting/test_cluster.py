import os
import shutil
import signal
import sys
import threading
import time
from contextlib import contextmanager

import polars as pl
import pytest
from distributed import Client, LocalCluster

import batcheval as be
from batcheval.counting import workers
from tests.support import assert_same, random_log, refused, write

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.xdist_group("cluster")]


@contextmanager
def started(**how):
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(threads_per_worker=1, **local, **how) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with started(n_workers=2) as client:
        yield client


@pytest.fixture
def logs():
    log = random_log(runs=["r1", "r2", "r3"])
    write("logs/a.csv", log[:300])
    log[300:].write_parquet("logs/b.parquet", row_group_size=100)
    write("truth.parquet", log.select("run", "id", "y_true").unique().sort("id")[30:])
    return "logs"


@pytest.mark.parametrize(
    "options", [{}, {"by": "country", "baseline": "a"}, {"truth": "truth.parquet", "baseline": "a"}]
)
def test_a_cluster_counts_exactly_as_one_machine_does(client, logs, options):
    there, here = be.evaluate(logs, cluster=client, **options), be.evaluate(logs, **options)
    for table in ("counts", "summary", "compare"):
        assert_same(getattr(there, table)(), getattr(here, table)(), check_exact=True)


def test_scores_and_ids_come_from_the_workers_once(client, logs):
    options = {"y_score": "p", "positive": "fox", "baseline": "a", "duplicates": "last"}
    write("logs/c.csv", random_log(seed=1, runs=["r3"]).drop("y_true").with_columns(y_true=None))
    there, here = be.evaluate(logs, cluster=client, **options), be.evaluate(logs, **options)
    shutil.rmtree(logs)
    assert_same(there.auc(), here.auc())
    assert_same(there.compare(), here.compare())


def test_commands_take_the_schedulers_address(client, logs, cli):
    assert (
        cli("ingest", logs, "--history", "h.duckdb", "--cluster", client.scheduler.address).status
        == 0
    )
    assert_same(be.evaluate("h.duckdb").counts(), be.evaluate(logs).counts())


def test_a_bad_file_on_a_worker_is_the_same_error(client, logs):
    write("logs/c.csv", "y_true,y_pred\na\n")
    with refused("c.csv, line 2"):
        be.evaluate(logs, cluster=client)


def test_a_worker_killed_during_the_job_changes_nothing(client):
    log = random_log(rows=100_000)
    for number in range(24):
        write(f"logs/{number}.csv", log.with_columns(run=pl.lit(number)))
    address, process = client.run(os.getpid).popitem()

    def kill():
        while not client.processing()[address]:
            time.sleep(0.001)
        os.kill(process, signal.SIGKILL)

    (killer := threading.Thread(target=kill, daemon=True)).start()
    counts = be.evaluate("logs", cluster=client).counts()
    killer.join(5)
    assert process not in client.run(os.getpid).values()
    assert_same(counts, be.evaluate("logs").counts())


def test_without_dask_the_install_line_is_given(logs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with refused("pip install '.[cluster]'"):
        be.evaluate(logs, cluster="tcp://127.0.0.1:1")


@pytest.mark.parametrize("cluster", ["", 8786, True])
def test_what_is_no_cluster_is_refused(logs, cluster):
    with refused("`cluster=` takes a scheduler's address or a Client"):
        be.evaluate(logs, cluster=cluster)


def test_another_polars_on_the_workers_is_named(client, logs, monkeypatch):
    theirs = pl.__version__
    monkeypatch.setattr(pl, "__version__", "0.0.1")
    with refused("worker at tcp://127.0.0.1", f"Polars {theirs}", "0.0.1", "Install"):
        be.evaluate(logs, cluster=client)


def test_another_batcheval_on_the_workers_is_named(client, logs, monkeypatch):
    write("other/__init__.py", "")
    monkeypatch.setattr(be, "__path__", ["other"])
    with refused("has batcheval build", "Install"):
        be.evaluate(logs, cluster=client)


def test_a_cluster_with_no_workers_left_is_an_error(logs, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.2)
    with started(n_workers=1, processes=False, protocol="tcp") as client:
        submit = client.submit

        def submit_to_nobody(*arguments, **how):
            client.retire_workers(list(client.nthreads()), close_workers=True)
            return submit(*arguments, **how)

        monkeypatch.setattr(client, "submit", submit_to_nobody)
        for _ in ("during the job", "from the start"):
            with pytest.raises(OSError, match="no workers"):
                be.evaluate(logs, cluster=client)
