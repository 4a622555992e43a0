"""A Dask cluster, watched so that a job which cannot finish on it is an error and not a wait."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from batcheval.errors import InputError, option, quote, reason

# For a scheduler to answer, and for a first worker to join or a lost one to restart.
PATIENCE_SECONDS = 10.0
_POLL_SECONDS = 0.5


class Workers:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._checked: set[str] = set()

    def threads(self) -> int:
        """How many there are now. Workers that have joined are checked to run this same code."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise OSError(
                    f"The Dask cluster has had no workers for {PATIENCE_SECONDS:g} seconds."
                    " Start some, and run again."
                )
            time.sleep(_POLL_SECONDS / 5)
        if new := list(threads.keys() - self._checked):
            self._check_versions(new)
        return sum(threads.values())

    def results(self, futures: list[Any]) -> Iterator[Any]:
        """In order. Dask repeats whatever a lost worker held."""
        from distributed import KilledWorker, wait

        try:
            for future in futures:
                while not future.done():
                    with suppress(TimeoutError), self.client.as_current():
                        wait(future, _POLL_SECONDS)
                    self.threads()
                yield future.result()
        except (KilledWorker, CancelledError) as error:
            raise OSError(
                f"The Dask cluster gave up the job: {reason(error)}. See its logs."
            ) from None
        finally:
            # Or a job that was given up would run when workers come.
            self.client.cancel(futures)

    def _check_versions(self, addresses: list[str]) -> None:
        versions = _version_reader()
        ours = versions()
        # A worker that has left meanwhile gives no answer.
        answers = self.client.run(versions, workers=addresses, on_error="ignore")
        for address, theirs in answers.items():
            for package, version in ours.items():
                if theirs[package] != version:
                    raise InputError(
                        f"The Dask worker at {address} has {package} {theirs[package]}, and this"
                        f" machine has {version}. Install the same on every worker."
                    )
        self._checked |= answers.keys()


def _version_reader() -> Callable[[], dict[str, str]]:
    """A nested function is sent whole, so it runs on a worker with any batcheval or none."""

    def versions() -> dict[str, str]:
        import hashlib
        from importlib import import_module
        from pathlib import Path

        found = dict.fromkeys(("Polars", "batcheval"), "missing")
        with suppress(ImportError):
            polars = import_module("polars")
            # Workers compare the hashes of ids, which one version need not make alike everywhere.
            probe = polars.Series(["id", "a longer id" * 9]).hash(1).sum() % 10**6
            found["Polars"] = f"{polars.__version__} (hash {probe})"
            # Installs from two commits of a checkout have one version number.
            folder = Path(import_module("batcheval").__path__[0])
            # The views lie in this folder in a wheel, and beside it in a checkout.
            files = sorted(file for file in folder.rglob("*.py") if file.parent.name != "queries")
            code = b"".join(file.read_bytes() for file in files)
            found["batcheval"] = f"build {hashlib.sha256(code).hexdigest()[:8]}"
        return found

    return versions


@contextmanager
def connected(cluster: Any) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            f"{option('cluster')} needs Dask. In batcheval's folder, run: pip install '.[cluster]'"
        ) from None
    if isinstance(cluster, Client):
        connection = nullcontext(cluster)
    elif isinstance(cluster, str) and cluster:
        try:
            connection = Client(cluster, timeout=PATIENCE_SECONDS, set_as_default=False)
        except OSError, ValueError:
            raise InputError(
                f"No Dask scheduler answers at {quote(cluster)}. Start it,"
                f" or correct {option('cluster')}."
            ) from None
    else:
        raise InputError(
            f"{option('cluster')} takes a scheduler's address or a Client, not {quote(cluster)}."
        )
    with connection as client:
        yield Workers(client)
