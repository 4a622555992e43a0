"""`evaluate`: from any source to an Evaluation."""

import os
from pathlib import Path
from typing import Any

from batcheval.api.evaluation import Evaluation
from batcheval.api.signatures import EvaluateArguments, configured, overriding, taking
from batcheval.counting.count import count
from batcheval.logs.find.sources import each, is_path
from batcheval.logs.formats.choose import is_history
from batcheval.options import FOR_LOGS, Options, parse_keywords


@taking(EvaluateArguments)
def evaluate(source: Any = None, *, config: Any = None, **options: Any) -> Evaluation:
    """Read prediction logs once, and count them.

    `source` is a path, folder, glob or s3:// address, a data frame (Polars, pandas, Arrow or
    DuckDB), a dict of arrays, a list of those, or a history. `config` is a TOML file of options,
    which keywords override. Bad input raises `InputError`.
    """
    source, defaults = configured(source, config)
    sources = each(source)
    if len(sources) == 1 and is_path(sources[0]) and is_history(os.fspath(sources[0])):
        from batcheval.history.source import load

        given = parse_keywords(overriding(defaults, options, FOR_LOGS))
        return Evaluation(*load(Path(sources[0]).expanduser(), given))
    settled = Options(**parse_keywords(defaults | options))
    counts, raw = count(sources, settled)
    if not settled.y_score:
        return Evaluation(counts, settled, raw.columns())
    from batcheval.analysis.curves.scores import LogScores

    return Evaluation(counts, settled, raw.columns(), LogScores.of(raw, counts))
