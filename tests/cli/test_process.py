"""Exit statuses, signals and temporary files, with real processes."""

import gc
import os
import shlex
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from batcheval.arrays.scratch import Scratch
from tests.support import COMMAND, DIGITS, write

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
FAILING = ["check", DIGITS, "--require", "mcc > 2"]


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["score", "--nonsense"], 2),
        (["score", "gone.csv"], 2),
        ([*FAILING, "--format", "csv", "-o", "/dev/stdout"], 1),
        (["ingest", DIGITS, "--history", "h.duckdb"], 1),
    ],
)
def test_no_status_depends_on_a_reader(arguments, status):
    write("batcheval.toml", '[[gate]]\nrequire = "mcc > 2"')
    command = [*COMMAND, *map(str, arguments)]
    assert subprocess.run(f"{shlex.join(command)} <&- >&- 2>&-", shell=True).returncode == status
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == status
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Needs a device that is always full.")
def test_results_lost_to_a_full_disk_are_a_failure():
    with open("/dev/full", "w") as full:
        assert subprocess.run([*COMMAND, "--help"], stdout=full, stderr=full).returncode == 3


@pytest.mark.parametrize("module", ["click", "polars", "duckdb"])
def test_ctrl_c_during_an_import_gives_no_traceback(module):
    script = f"""
import runpy, signal, sys
sys.addaudithook(
    lambda event, about: event == "import" and about[0] == {module!r}
    and signal.raise_signal(signal.SIGINT)
)
runpy.run_module("batcheval", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script, *FAILING], capture_output=True, text=True)
    assert (done.returncode, done.stderr) in [(-signal.SIGINT, ""), (3, "Error: Interrupted.\n")]


def test_ctrl_c_ends_a_command_that_waits_for_input():
    os.mkfifo("pipe")
    with subprocess.Popen([*COMMAND, "score", "pipe"], **PIPES) as job, open("pipe", "w") as pipe:
        # More than a pipe holds, so that the command is reading by now.
        pipe.write("1,1\n" * 100_000)
        pipe.flush()
        job.send_signal(signal.SIGINT)
        assert (job.wait(20), job.stderr.read()) == (3, b"Error: Interrupted.\n")


def holding_a_folder(before=""):
    script = f"""
import os, select, signal, sys
from batcheval.arrays.scratch import Scratch
{before}
scratch = Scratch()
(scratch.path / "rows").touch()
if not os.fork():
    sys.exit()
os.wait()
print(scratch.path, flush=True)
# Python would miss a signal that came just before an endless wait.
while not select.select([sys.stdin], [], [], 0.01)[0]:
    pass
"""
    job = subprocess.Popen([sys.executable, "-c", script], text=True, **PIPES)
    folder = Path(job.stdout.readline().strip())
    assert (folder / "rows").exists()
    return job, folder


@pytest.mark.parametrize(
    ("before", "status"),
    [("", -signal.SIGTERM), ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))", 7)],
)
def test_sigterm_removes_scratch_folders_and_a_programs_handler_stays(temporary, before, status):
    with holding_a_folder(before)[0] as job:
        job.terminate()
        assert job.wait(20) == status
    assert list(temporary.iterdir()) == []


def test_the_next_run_removes_a_dead_processs_folder_and_no_other(temporary, cli):
    own = Scratch()
    job, folder = holding_a_folder()
    with job:
        cli("score", DIGITS)
        assert folder.exists()
        job.kill()
    cli("score", DIGITS)
    assert {path.stem for path in temporary.iterdir()} == {own.path.name}
    assert stat.S_IMODE(own.path.stat().st_mode) == 0o700
    del own
    gc.collect()
    assert list(temporary.iterdir()) == []
