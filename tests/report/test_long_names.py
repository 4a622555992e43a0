import pytest

import batcheval as be
from tests.support import write


@pytest.fixture
def log():
    long = "first" + "x語e\u0301\u0301" * 111_111 + "last"
    rows = "".join(f"{long},{long},{long},{long},{label}\n" for label in (long, "b"))
    return write("log.csv", "model,run,country,y_true,y_pred\n" + rows)


def test_names_of_a_megabyte_are_cut_for_people_and_whole_for_machines(cli, log):
    lines = ["score", "score --table classes", "score --format markdown", "compare"]
    lines += ["score --table findings", "check --table classes --require tp<0"]
    for line in [*lines, "report", "report --format markdown"]:
        status, out, _ = cli(*line.split(), log, "--by", "country")
        assert status < 2
        assert 0 < len(out) < 300_000, line
    report = be.evaluate(log).classification_report()
    assert "…" in report
    assert len(report) < 30_000
    assert len(cli("score", log, "--format", "csv").out.encode()) > 1_000_000
