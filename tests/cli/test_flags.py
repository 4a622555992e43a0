"""A flag acts or is refused. A key of the config file acts, or is dropped where it cannot."""

from pathlib import Path

import pytest

import batcheval as be
from batcheval.cli.main import batcheval
from tests.support import random_log, write

GATE = '[[gate]]\nrequire = "mcc > 2"\n'


@pytest.fixture(autouse=True)
def _log(_in_an_empty_folder):
    write("log.csv", random_log(runs=["r1", "r2"], classes=[0, 1]).rename({"p": "score"}))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("score --confidence 0.9", "--confidence"),
        ("score --format csv -o out.parquet", "--format"),
        ("score --maximize f1 --points 200", "--points"),
        ("score --across-runs --pool run", "--across-runs"),
        ("check --table classes", "--table"),
        ("check --only n>0", "--only"),
        ("check --metric f1", "--metric"),
        ("check --require n>0 --metric f1", "--metric"),
        ("check --require n>0 --max-age=", "--max-age"),
        ("check --baseline a", "--baseline"),
        ("check --confidence 0.9", "--confidence"),
        ("ingest --history h.duckdb --confidence 0.9", "--confidence"),
        ("report --prevalence 1=0.1 --confidence 0.9", "--confidence"),
        ("report -o out.parquet", "out.parquet"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(cli, line, named):
    write("batcheval.toml", GATE)
    status, out, err = cli(*line.split(), "log.csv")
    assert (status, out) == (2, "")
    assert named in err


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ("confidence = 0.9", "score"),
        ("output = 'report.html'", "score"),
        ("output = 'table.csv'", "report --format markdown"),
        ("metric = 'mcc'", "score --y-score score --bins 5"),
        ("metric = 'mcc'", "check --require n>0"),
        ("table = 'classes'", "score --y-score score --maximize f1"),
        ("points = 5", "score --y-score score --maximize f1"),
        ("pool = 'run'", "compare --across-runs"),
        ("prevalence = { 1 = 0.1 }", "compare"),
        ("intervals = true", "score --prevalence 1=0.1"),
    ],
)
def test_a_key_that_does_not_apply_is_dropped(cli, entry, line):
    expected = cli(*line.split(), "log.csv")
    write("batcheval.toml", entry)
    assert cli(*line.split(), "log.csv") == expected
    assert expected.status == 0


def test_the_ending_of_a_typed_output_beats_a_configured_format(cli):
    write("batcheval.toml", "format = 'csv'")
    assert cli("score", "log.csv", "-o", "out.json").status == 0
    assert Path("out.json").read_text().startswith("[{")


def test_a_configured_rule_does_not_hide_the_configured_gates(cli):
    write("batcheval.toml", "require = 'n > 0'\n" + GATE)
    assert cli("check", "log.csv").status == 1
    assert cli("check", "log.csv", "--require", "n > 0").status == 0


def test_keys_for_reading_logs_are_dropped_beside_a_history(cli):
    be.History("h.duckdb").ingest("log.csv")
    expected = cli("score", "h.duckdb")
    write("batcheval.toml", "truth = 'x'\nset = { a = 1 }\nencoding = 'cp1251'\ncluster = ''")
    assert cli("score", "h.duckdb") == expected


def test_a_number_in_the_file_is_the_label_as_written(cli):
    write("codes.csv", "y_true,y_pred\nx,x\n1.1,1.1\n1.10,1.10\n")
    write("batcheval.toml", "positive = 1.10")
    assert "positive class is '1.10'" in cli("score", "codes.csv").out


VALUES = {
    "integer": "1",
    "float": "0.5",
    "boolean": "true",
    "date": "2027-01-02",
    "time": "2027-01-02T10:00:00",
    "offset": "2027-01-02T10:00:00+02:00",
    "clock": "10:00:00",
    "nested": "[['a']]",
    "table": "{ a = 1 }",
    "tables": "[{ a = 1 }]",
    "deep": "{ a = { b = 1 } }",
}
TAKES = {
    "boolean": "intervals across_runs per_class restore dry_run",
    "integer": "y_true y_pred model run by time id weight count y_score pool points bins threads"
    " max_classes max_groups max_line_bytes zero_division",
    "float": "confidence",
    "integer float": "baseline sheet columns fp_cost fn_cost",
    "integer float table": "threshold",
    "integer float boolean date": "positive truth_default labels missing",
    "date time": "since until max_age",
    "table": "set rename prevalence",
}
KEYS = {flag.name for command in batcheval.commands.values() for flag in command.params}


@pytest.mark.parametrize("key", sorted(KEYS - {"config", "file", "query"}))
def test_a_value_of_the_wrong_type_names_the_file_and_the_key(cli, key):
    taken = set()
    for kind, value in VALUES.items():
        write("job.toml", f"{key} = {value}")
        status, _, err = cli("score", "--config", "job.toml", "--help")
        assert status == 0 or (status == 2 and f"job.toml, key '{key}'" in err)
        taken |= {kind} if status == 0 else set()
    assert taken == {*next((kinds for kinds in TAKES if key in TAKES[kinds].split()), "").split()}


@pytest.mark.parametrize("entry", ["only = true", "pool = 0.5", "table = ['auc']", "max_age = '1'"])
def test_a_mistake_in_a_gate_names_the_file_and_the_gate(cli, entry):
    write("batcheval.toml", GATE + GATE + entry)
    status, _, err = cli("check", "log.csv")
    assert status == 2
    assert "batcheval.toml, gate 2" in err
