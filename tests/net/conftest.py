import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Workers are processes, since each process numbers its categories in its own way."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
