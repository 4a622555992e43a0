"""`evaluate`: from any source to an Evaluation."""

import os
from pathlib import Path
from typing import Any

from batcheval.api.evaluation import Evaluation
from batcheval.counting.count import count
from batcheval.logs.find.sources import each, is_path
from batcheval.logs.formats.choose import is_history
from batcheval.options import DECLARED, Options, parse_keywords


def evaluate(source: Any, **options: Any) -> Evaluation:
    """Read prediction logs once, and count them.

    `source` is a path, folder, glob or s3:// address, a data frame (Polars, pandas, Arrow or
    DuckDB), a dict of arrays, a list of those, or a history. Bad input raises `InputError`.

    Options:
    """
    given, sources = parse_keywords(options), each(source)
    if len(sources) == 1 and is_path(sources[0]) and is_history(os.fspath(sources[0])):
        from batcheval.history.source import load

        counts, settled, columns, scores, runs = load(Path(sources[0]).expanduser(), given)
        return Evaluation(counts, settled, columns, scores, runs)
    settled = Options(**given)
    counts, raw = count(sources, settled)
    if not settled.y_score:
        return Evaluation(counts, settled, raw.columns())
    from batcheval.analysis.curves.scores import LogScores

    return Evaluation(counts, settled, raw.columns(), LogScores.of(raw, counts))


evaluate.__doc__ = (evaluate.__doc__ or "").rstrip() + "".join(
    f"\n        {name}: {about['help']}" for name, about in DECLARED.items()
)
