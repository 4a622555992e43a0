"""Score prediction logs, keep their metric history, and compare models against baselines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from batcheval.errors import InputError

if TYPE_CHECKING:
    from batcheval.analysis.gates import Checked, Gate
    from batcheval.api.evaluate import evaluate
    from batcheval.api.evaluation import Evaluation
    from batcheval.api.history import History
    from batcheval.history.ingest.change import Ingested
    from batcheval.metrics.own import Metric

__all__ = [
    "Checked",
    "Evaluation",
    "Gate",
    "History",
    "Ingested",
    "InputError",
    "Metric",
    "evaluate",
]

_HOMES = {
    "Checked": "analysis.gates",
    "Ingested": "history.ingest.change",
    "Metric": "metrics.own",
    "Evaluation": "api.evaluation",
    "Gate": "analysis.gates",
    "History": "api.history",
    "evaluate": "api.evaluate",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads no engine and `--threads` precedes them.
    if name not in _HOMES:
        raise AttributeError(f"module 'batcheval' has no attribute {name!r}")
    return getattr(import_module(f"batcheval.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
