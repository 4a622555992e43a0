"""The `batcheval` command: its subcommands, and what becomes of errors."""

import gc
import logging
import sys
import traceback
from typing import NoReturn

import click

from batcheval.arrays import scratch
from batcheval.cli import keeping, process, scoring
from batcheval.errors import InputError, as_flags, log, printable


@click.group(
    commands=[
        scoring.score,
        scoring.compare,
        scoring.check,
        scoring.report,
        keeping.ingest,
        keeping.sql,
        keeping.forget,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\b\nExample: batcheval score log.csv\n\nExit status: 0 done, 1 a gate failed,"
    " 2 bad input or usage, 3 anything else.",
)
@click.version_option(package_name="batcheval-engine", prog_name="batcheval")
def batcheval() -> None:
    """Score prediction logs, keep their metric history, and compare models against baselines."""
    scratch.remove_abandoned()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"Note: {getattr(record, 'with_flags', record.getMessage())}", err=True)


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    log.addHandler(notices := _Notices())
    try:
        with batcheval.make_context("batcheval", list(arguments)) as context:
            batcheval.invoke(context)
    except InputError as error:
        return _fail(as_flags(error.args[0]), 2)
    except click.ClickException as error:
        error.show()
        return 2
    except click.exceptions.Exit as done:
        return done.exit_code
    except KeyboardInterrupt:
        return _fail("Interrupted.", 3)
    except (OSError, MemoryError) as error:
        return _fail(printable(error) or "Out of memory.", 3)
    except BaseException:
        traceback.print_exc()
        return 3
    finally:
        log.removeHandler(notices)
    return 0


def _fail(message: str, status: int) -> int:
    click.echo(f"Error: {message}", err=True)
    return status


def main() -> NoReturn:
    process.guard_streams()
    process.stop_on_ctrl_c()
    # Importing and leaving would otherwise spend much of a short command collecting garbage.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
