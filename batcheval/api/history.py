"""`History`: years of counts in one DuckDB file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from batcheval.api.arguments import is_on, optional
from batcheval.api.signatures import IngestArguments, configured, overriding, taking
from batcheval.errors import InputError, option
from batcheval.history.ingest import nightly as ingest
from batcheval.history.ingest.change import Ingested
from batcheval.history.store import file, settings
from batcheval.options import choose, file_path, parse, parse_keywords, text, texts, whole

if TYPE_CHECKING:
    from batcheval.analysis.gates import Checked, Gate


class History(os.PathLike[str]):
    """The file is opened only during a call, so an instance never blocks a nightly job."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(parse("path", path, file_path)).expanduser().resolve()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"History({str(self.path)!r})"

    @taking(IngestArguments).as_method
    def ingest(
        self,
        source: Any = None,
        *,
        config: Any = None,
        on_overlap: str | None = None,
        restore: bool = False,
        dry_run: bool = False,
        **options: Any,
    ) -> Ingested:
        """Count what is new in `source` and commit it, all or nothing."""
        source, defaults = configured(source, config)
        options = overriding(defaults, options, ("since", "until", "confidence"))
        if on_overlap is not None:
            choose("on_overlap", on_overlap, ("add", "replace"))
        restore, dry_run = is_on("restore", restore), is_on("dry_run", dry_run)
        return ingest.ingest(
            self.path, source, parse_keywords(options), on_overlap, restore, dry_run
        )

    def forget(
        self, *, model: str | Sequence[str] = (), run: str | Sequence[str] = ()
    ) -> pl.DataFrame:
        """Remove these runs of these models, until `ingest(restore=True)`. Returns what went."""
        return ingest.forget(self.path, parse("model", model, texts), parse("run", run, texts))

    def sql(
        self, query: str, parameters: Any = None, *, threads: int | None = None
    ) -> pl.DataFrame:
        """Run a read-only query, with `?` or `$name` for each parameter."""
        query, threads = parse("query", query, text), optional("threads", threads, whole)
        return file.query(self.path, query, optional("parameters", parameters, _values), threads)

    def check(
        self,
        *rules: Gate | str,
        by: str | Sequence[str] = (),
        confidence: float | None = None,
        after: Ingested | None = None,
        **gate: Any,
    ) -> Checked:
        """Test gates on each model's current runs, with the stored baselines.

        `after` takes what `ingest` returned, and adds every labelled run that it changed.
        A gate is tested on each value of the slices in `by`, and of those that its rules name.
        """
        from batcheval.analysis import gates
        from batcheval.api.evaluate import evaluate

        chosen, changed = gates.from_arguments(rules, gate), optional("after", after, _changed_runs)
        by = optional("by", by, texts) or ()
        if confidence is not None and not any(item.uses_confidence for item in chosen):
            raise InputError(
                f"{option('confidence')} applies only to gates on intervals or on the comparison"
                " table. Leave it out."
            )
        with file.reading(self.path) as store:
            stored = settings.stored_options(store.facts)
        results = []
        for item in chosen:
            slices = [*by, *(name for name in stored.by if name in item.columns())]
            baseline = stored.baseline if item.table == "comparison" else ()
            evaluation = evaluate(self, by=slices, baseline=baseline, confidence=confidence)
            results.append(evaluation._check([item], changed))
        return gates.combine(results)

    def views(self) -> pl.DataFrame:
        """The name of each view, and what it answers."""
        return self.sql(
            "SELECT view_name AS view,"
            " comment AS about FROM duckdb_views() WHERE NOT internal ORDER BY ALL"
        )


def _values(parameters: object) -> object:
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Iterable):
        raise ValueError("a list or a dict")
    return parameters


def _changed_runs(done: object) -> pl.DataFrame:
    if not isinstance(done, Ingested):
        raise ValueError("the result of ingest")
    runs = [*done.added, *done.extended, *done.replaced, *done.rescored, *done.restored]
    return pl.DataFrame(runs, {"model": pl.String, "run": pl.String}, orient="row")
