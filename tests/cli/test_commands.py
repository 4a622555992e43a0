import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import batcheval as be
from batcheval.cli.main import batcheval
from tests.support import COMMAND, DIGITS, assert_same, random_log, write


def test_score_shows_columns_ranking_positive_class_and_floor(cli):
    status, out, err = cli("score", DIGITS)
    assert (status, err) == (0, "")
    order = [
        "y_true; y_pred",
        "positive class is '1'",
        "logistic",
        "shallow_tree",
        "(most_frequent)",
    ]
    assert sorted(order, key=out.index) == order


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "--intervals"],
        ["score", "--across-runs"],
        ["score", "--maximize", "recall", "--subject-to", "precision >= 0.9"],
        ["score", "--prevalence", "1=0.01", "--pool", "country"],
        *(["score", "--table", name] for name in ("summary", "classes", "counts", "baselines")),
        *(["score", "--table", name] for name in ("findings", "auc", "thresholds", "calibration")),
        ["compare"],
        ["compare", "--baseline", "a", "--per-class"],
        ["compare", "--baseline", "a", "--across-runs"],
        ["check", "--require", "n > 0"],
    ],
    ids=" ".join,
)
def test_output_for_people_fits_80_columns(cli, arguments):
    log = random_log(models=["a", "long_" * 20], runs=["2027-01-01", "2027-01-02"], classes=[0, 1])
    status, out, _ = cli(*arguments, write("log.csv", log), "--by", "country", "--y-score", "p")
    assert status == 0
    assert 0 < max(map(len, out.splitlines())) <= 80


def test_machine_formats_are_the_unrounded_summary(cli):
    expected = be.evaluate(DIGITS).summary()
    assert json.loads(cli("score", DIGITS, "--format", "json").out) == expected.to_dicts()
    as_csv = cli("score", DIGITS, "--format", "csv").out.encode()
    assert_same(pl.read_csv(as_csv, schema=expected.schema), expected, check_exact=True)
    assert cli("score", DIGITS, "-o", "out.parquet") == (0, "", "")
    assert_same(pl.read_parquet("out.parquet"), expected)
    assert cli("score", DIGITS, "--format", "markdown").out.startswith("| model | run | n |")


def test_a_spreadsheet_runs_nothing_from_a_csv(cli):
    log = write("log.csv", "y_true,y_pred\n=1+1,@x\n-1,-1\n")
    out = cli("score", log, "--table", "counts", "--format", "csv").out
    assert out.splitlines()[1:] == ["model,all,-1,-1,1", "model,all,'=1+1,'@x,1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "log.csv"], "(it has: id, gold_label, guess). Name it with --y-true,"),
        (["score", "gone.csv"], "gone.csv matches no file"),
        (["score", DIGITS, "--metric", "mc"], "--metric takes"),
        (
            ["score", DIGITS, "--intervals", "--confidence", "95"],
            "--confidence takes a number between 0 and 1",
        ),
        (["score", DIGITS, "--table", "auc"], "--y-score"),
        (["score", DIGITS, "--table", "counts", "--intervals"], "does not apply"),
        (["score", DIGITS, "-o", "no/such/folder.csv"], "Cannot write"),
        (["score", "log.csv", "-o", "log.csv"], "is also a source"),
        (["score", DIGITS, "--nonsense"], "No such option"),
        (["check", DIGITS], "A gate needs --require"),
        (["sql", "gone.duckdb"], "There is no history"),
        (["ingest", DIGITS], "--history"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(cli, arguments, message):
    write("log.csv", "id,gold_label,guess\n1,a,a\n")
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_a_failed_gate_exits_with_1(cli):
    status, out, _ = cli("check", DIGITS, "--require", "recall >= 0.4")
    assert status == 1
    assert "FAIL never_nine, run 2027-01-02: recall = 0; required: recall >= 0.4" in out


CONFIG = """
source = "logs"
history = "history.duckdb"
y-pred = "guess"
by = "country"
baseline = ["a"]
zero_division = 0
rename = { fox = "wolf" }
[[gate]]
require = "accuracy > 0.99"
pool = ["country"]
"""


def test_a_config_file_keeps_the_cron_line_short(cli):
    config = write("job/batcheval.toml", CONFIG)
    write("job/logs/a.csv", random_log().rename({"y_pred": "guess"}))
    status, out, _ = cli("ingest", "--config", config)
    assert status == 1
    assert out.startswith("Read 1 new log (400 rows)")
    assert out.endswith(cli("check", "job/history.duckdb", "--config", config).out)
    assert "wolf" in cli("sql", "job/history.duckdb", "FROM classes").out
    assert "top_confusions" in cli("sql", "job/history.duckdb").out
    assert "Gates failed" in cli("report", "job/history.duckdb", "--config", config).out
    overridden = cli("score", "--config", config, "--by", "id", "--format", "csv")
    assert overridden.out.startswith("model,run,id,")
    assert cli("forget", "job/history.duckdb", "--model", "b").out == "Forgot 1 run of b.\n"


def test_an_unknown_key_gets_the_nearest_match(cli):
    write("batcheval.toml", "postive = 1")
    assert "unknown key 'postive'. Did you mean 'positive'?" in cli("score", DIGITS).err


@pytest.mark.parametrize("command", [[], *([name] for name in batcheval.commands)])
def test_every_help_has_an_example(cli, command):
    assert " ".join(["Example: batcheval", *command]) in cli(*command, "--help").out


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "batcheval", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    heavy = {"duckdb", "jinja2", "matplotlib", "numpy", "pandas", "polars", "pyarrow", "scipy"}
    return heavy & {line.rpartition("|")[2].strip() for line in lines}


def test_commands_import_only_what_they_use():
    assert imported("--help") == imported("score", "--help") == set()
    assert imported("score", DIGITS) == {"polars"}


def test_standard_input_and_a_closed_pipe():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "score", "-"], **pipes) as process:
        process.stdout.close()
        process.stdin.write(Path(DIGITS).read_bytes())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_unwanted(no_color):
    screen, terminal = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([*COMMAND, "score", DIGITS], stdout=terminal, env=environment, check=True)
    assert (b"\x1b[" in os.read(screen, 4096)) == (not no_color)
    os.close(screen)
    os.close(terminal)


def test_a_flag_that_takes_one_value_is_refused_twice(cli):
    outcome = cli("score", DIGITS, "--where", "y_true = 1", "--where", "y_pred = 1")
    assert (outcome.status, "--where takes one value" in outcome.err) == (2, True)
