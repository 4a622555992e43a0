"""`History`: years of counts in one DuckDB file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from batcheval.history import file, ingest, settings
from batcheval.history.change import Ingested
from batcheval.options import choose, parse_keywords, texts

if TYPE_CHECKING:
    from batcheval.analysis.gates import Checked, Gate


class History(os.PathLike[str]):
    """The file is opened only during a call, so an instance never blocks a nightly job."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"History({str(self.path)!r})"

    def ingest(
        self,
        source: Any,
        *,
        on_overlap: str | None = None,
        restore: bool = False,
        dry_run: bool = False,
        **options: Any,
    ) -> Ingested:
        """Count what is new in `source` and commit it, all or nothing. Options are `evaluate`'s."""
        if on_overlap is not None:
            choose("on_overlap", on_overlap, ("add", "replace"))
        return ingest.ingest(
            self.path, source, parse_keywords(options), on_overlap, restore, dry_run
        )

    def forget(
        self, *, model: str | Sequence[str] = (), run: str | Sequence[str] = ()
    ) -> pl.DataFrame:
        """Remove these runs of these models, until `ingest(restore=True)`. Returns what went."""
        return ingest.forget(self.path, texts(model), texts(run))

    def sql(
        self, query: str, parameters: Any = None, *, threads: int | None = None
    ) -> pl.DataFrame:
        """Run a read-only query, with `?` or `$name` for each parameter."""
        return file.query(self.path, query, parameters, threads)

    def check(
        self,
        *rules: "Gate | str",
        by: str | Sequence[str] = (),
        confidence: float | None = None,
        **gate: Any,
    ) -> "Checked":
        """Test gates on each model's latest labelled run, with the stored baselines.

        A gate is tested on each value of the slices in `by`, and of those that its rules name.
        """
        from batcheval.analysis import gates
        from batcheval.api.evaluate import evaluate

        with file.reading(self.path) as store:
            stored = settings.stored_options(store.facts)
        results = []
        for item in gates.from_arguments(rules, gate):
            slices = [*texts(by), *(name for name in stored.by if name in item.columns())]
            baseline = stored.baseline if item.table == "comparison" else ()
            evaluation = evaluate(self, by=slices, baseline=baseline, confidence=confidence)
            results.append(evaluation.check(item))
        return gates.combine(results)

    def views(self) -> pl.DataFrame:
        """The name of each view, and what it answers."""
        return self.sql(
            "SELECT view_name AS view,"
            " comment AS about FROM duckdb_views() WHERE NOT internal ORDER BY ALL"
        )
