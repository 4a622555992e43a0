"""Against a moto server on loopback, behind a wrapper that notes and can spoil requests."""

import os
import threading

import boto3
import numpy as np
import polars as pl
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import batcheval as be
from batcheval.logs.find.file_systems import file_system
from tests.support import assert_same, random_log, refused, write

SECRETS = {"AWS_ACCESS_KEY_ID": "key-for-tests", "AWS_SECRET_ACCESS_KEY": "secret-for-tests"}


class Server:
    def __init__(self):
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.fault, self.fetched = None, 0

    def __call__(self, request, respond):
        is_download = (
            request["REQUEST_METHOD"] == "GET" and "list-type" not in request["QUERY_STRING"]
        )
        if self.fault == "deny":
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>key-for-tests</Message></Error>"]
        if self.fault == "region":
            respond("301 Moved Permanently", [("x-amz-bucket-region", "eu-west-3")])
            return []
        body = b"".join(self.moto(request, respond))
        if callable(self.fault) and is_download:
            deed, self.fault = self.fault, None
            deed()
        self.fetched += len(body) * is_download
        return [body[: len(body) // 2] if self.fault == "drop" and is_download else body]

    def put(self, key, log):
        self.client.upload_file(write("upload/" + key, log), "logs", key)


@pytest.fixture
def s3(monkeypatch):
    server = Server()
    http = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = SECRETS | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # Before any request: one that ignored the endpoint would leave this machine.
    endpoint = settings["AWS_ENDPOINT_URL"]
    assert file_system("s3://").files.__reduce__()[1][0]["endpoint_override"] == endpoint
    server.client = boto3.Session().client("s3", endpoint_url=endpoint)
    server.client.create_bucket(Bucket="logs")
    yield server
    http.shutdown()
    http.server_close()


def test_folders_globs_and_hive_keys(s3):
    log = random_log(runs=["r1", "r2"])
    s3.put("hive/run=r1/a.parquet", log.filter(run="r1").drop("run"))
    s3.put("hive/run=r2/b.csv", log.filter(run="r2").drop("run"))
    s3.put("hive/_SUCCESS", "")
    for source in ("s3://logs/hive/", "s3://logs/hive/run=*/*"):
        assert_same(be.evaluate(source).counts(), be.evaluate(log).counts())
    with refused("matches no file"):
        be.evaluate("s3://logs/hive/*.jsonl")


def test_only_the_needed_columns_are_fetched(s3):
    log = pl.DataFrame(
        {"y_true": 1, "y_pred": 0, "noise": np.random.default_rng(0).random(500_000)}
    )
    s3.put("wide.parquet", log)
    assert be.evaluate("s3://logs/wide.parquet").summary()["n"].item() == log.height
    assert s3.fetched < os.path.getsize("upload/wide.parquet") / 10


def test_a_listing_of_over_a_thousand_keys(s3):
    from moto.s3.models import s3_backends

    backend = s3_backends["123456789012"]["aws"]
    for number in range(1005):
        backend.put_object(
            "logs", f"many/{number:04}.{'csv' if number > 1000 else 'x'}", b"y,pred\n1,1\n"
        )
    assert be.evaluate("s3://logs/many/*.csv").summary()["n"].item() == 4


def test_ingest_skips_unchanged_objects_unread_and_stores_no_credentials(s3):
    s3.put("nightly/a.parquet", random_log())
    history = be.History("history.duckdb")
    assert history.ingest("s3://logs/nightly").rows == 400
    s3.fetched = 0
    assert history.ingest("s3://logs/nightly").skipped_logs == 1
    assert s3.fetched == 0
    assert b"for-tests" not in history.path.read_bytes()


@pytest.mark.parametrize("key", ["bad/a.parquet", "bad/a.csv"])
@pytest.mark.parametrize("fault", ["deny", "drop"])
def test_a_failure_is_an_error_without_credentials_and_never_a_partial_count(s3, fault, key):
    s3.put(key, random_log())
    s3.fault = fault
    with refused("s3://logs/bad") as error:
        be.evaluate(f"s3://logs/{key}")
    assert "for-tests" not in str(error.value)


@pytest.mark.parametrize("key", ["new/a.parquet", "new/a.csv"])
def test_an_object_that_is_replaced_during_a_read_is_an_error(s3, key):
    log = pl.DataFrame({"y_true": [1, 0], "y_pred": [1, 0]})
    s3.put(key, log)
    s3.fault = lambda: s3.put(key, log.reverse())
    with refused(key, "changed while it was read"):
        be.evaluate(f"s3://logs/{key}")


@pytest.mark.parametrize("source", ["s3://logs/a.csv", "s3://logs/*.csv"])
def test_a_bucket_in_another_region_is_named(s3, source):
    s3.fault = "region"
    with refused("in the region eu-west-3", "AWS_REGION"):
        be.evaluate(source)


def test_credentials_in_an_address_are_refused_and_not_repeated():
    with refused("cannot hold credentials") as error:
        be.evaluate("s3://key:secret@logs/a.csv")
    assert "secret" not in str(error.value)
