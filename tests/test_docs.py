"""The examples in the docs run, and the docs leave nothing out."""

import re
import shlex
import shutil

import numpy as np
import polars as pl
import pytest

import batcheval as be
from batcheval.analysis.findings.rules import SENTENCES
from batcheval.cli.main import batcheval
from batcheval.logs.roles import USUAL_NAMES
from batcheval.metrics.formulas import METRICS, ORDINAL
from batcheval.options import DECLARED
from tests.support import ROOT, random_log, write

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EXAMPLES = re.compile(r"^```(sh|console|python|sql|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def _files():
    shutil.copytree(ROOT / "examples", "examples")
    days = ["2027-01-01", "2027-01-02", "2027-01-03"]
    log = random_log(models=["champion", "candidate"], runs=days, classes=["ok", "fraud"])
    log = log.rename({"p": "score"})
    for (model, run), part in log.partition_by("model", "run", as_dict=True).items():
        write(f"logs/{model}-{run}.parquet", part)
        write(f"flat/{model}/{run}.csv", part.drop("model", "run"))
    write("hive/country=de/part.parquet", part.drop("country"))
    write("wide.csv", part.select("y_true", old_pred="y_pred", new_pred="y_true"))
    write("predictions.csv", part.select("id", "y_pred"))
    write("truth.csv", truth := part.select("id", "y_true"))
    write("chargebacks.csv", truth.filter(pl.col("y_true") == "fraud"))
    np.savetxt("answers.txt", part["y_pred"], "%s")
    np.savetxt("gold.txt", part["y_true"], "%s")


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("page", sorted(name for name in PAGES if EXAMPLES.search(PAGES[name])))
def test_examples_run(page, cli):
    for language, text in EXAMPLES.findall(PAGES[page]):
        if language == "python":
            exec(text, {"be": be})
        elif language == "sql":
            for query in text.split(";\n")[:-1]:
                assert be.History("history.duckdb").sql(query).height, query
        elif language == "toml":
            config = write("example.toml", text.replace("history.duckdb", "other.duckdb"))
            assert cli("ingest", "--config", config).status == 0
        elif language == "console":
            command, _, shown = text.partition("\n")
            assert cli(*shlex.split(command)[2:]).out == shown
        else:
            for line in re.findall("^batcheval (.*)", text.replace("\\\n", ""), re.MULTILINE):
                outcome = cli(*shlex.split(line, comments=True))
                assert outcome.status == 0, (line, outcome)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("getting-started.md", batcheval.commands),
        ("logs.md", [*DECLARED, *" ".join(USUAL_NAMES.values()).split()]),
        ("metrics.md", [*METRICS, *ORDINAL]),
        ("comparing.md", SENTENCES),
        ("history.md", [path.stem for path in ROOT.glob("queries/*.sql")]),
    ],
)
def test_nothing_is_left_out(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page]] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?:docs/)?([\w-]+\.md)?#?([\w-]*)\)", text):
            headings = re.findall("^#+ (.*)", PAGES[target or page], re.MULTILINE)
            assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]
