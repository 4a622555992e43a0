"""Editors and type checkers see the options, and Python reads the config file when told to."""

import inspect
import subprocess
import sys

import pytest

import batcheval as be
from batcheval.cli.config import flags_by_name
from batcheval.cli.main import batcheval
from batcheval.config import COMMAND_KEYS
from batcheval.options import DECLARED, FLAGGED
from tests.support import ROOT, assert_same, random_log, refused, write

CALLS = """
import batcheval as be

done: be.Ingested = be.History("h").ingest("x", by=["a"], positive=1, on_overlap="add")
checked: be.Checked = be.evaluate("x", rename={0: "ok"}, threshold=0.5, config="c").check("n > 0")
be.evaluate("x", positve="a")
be.History("h").ingest("x", positve="a")
be.evaluate("x", threads="many")
"""


def test_mypy_rejects_only_the_mistaken_calls(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", tmp_path / write("calls.py", CALLS)]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if ": error:" in line] == ["6", "7", "8"]


@pytest.mark.parametrize("function", [be.evaluate, be.History.ingest])
def test_the_options_are_in_the_signature_and_the_help(function):
    assert {*DECLARED, "source", "config"} <= inspect.signature(function).parameters.keys()
    assert DECLARED["positive"]["help"] in function.__doc__


def test_the_config_file_knows_every_flag():
    assert flags_by_name(batcheval).keys() == {*FLAGGED, *COMMAND_KEYS, "source"}


def test_keywords_override_a_config_file_whose_paths_are_its_own():
    log = random_log()
    write("job/log.csv", log.drop("y_true")), write("job/t.csv", log[["id", "y_true"]].unique())
    keys = 'source = "log.csv"\ntruth = "t.csv"\npositive = "cat"\nformat = "csv"\nconfidence = 0.9'
    config = write("job/batcheval.toml", keys)
    expected = be.evaluate(log, positive="cat").summary("f1").drop("unpredicted")
    history = be.History("h.duckdb")
    history.ingest(config=config)
    for source in (None, history):
        assert_same(be.evaluate(source, config=config).summary("f1").drop("unpredicted"), expected)
    assert be.evaluate(config=config, positive="fox").positive == "fox"
    with refused("Pass a source"):
        be.evaluate()
    with refused("bad.toml has an unknown key 'positve'"):
        be.evaluate(log, config=write("bad.toml", "positve = 1"))
