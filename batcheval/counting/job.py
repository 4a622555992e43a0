"""Decide, before any counting, what has to be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from batcheval.counting.counts import MEASURES
from batcheval.errors import InputError, option, quote
from batcheval.logs.formats import format_of
from batcheval.logs.header import has_width
from batcheval.logs.log import Log
from batcheval.logs.roles import MissingColumnError, Plan, loosely
from batcheval.logs.scan import Opened
from batcheval.logs.sources import find_logs
from batcheval.logs.text import Text
from batcheval.options import Options

_OWN_COLUMNS = {"model", "run", "y_true", "y_pred", "y_baseline", "baseline", *MEASURES}
_NEEDS = {"truth_default": "truth", "threshold": "y_score"}
_EXCLUDES = (("time", "run"), ("every", "run"), ("threshold", "y_pred"), ("count", "truth"))


@dataclass(frozen=True)
class Job:
    logs: Sequence[Log]
    plan: Plan
    truth: Sequence[Log] = ()
    truth_plan: Plan | None = None

    def with_plan(self, **changes: object) -> "Job":
        return replace(self, plan=replace(self.plan, **changes))  # type: ignore[arg-type]


def find_sources(source: object, options: Options) -> tuple[list[Log], list[Log]]:
    """The logs, and the files of the truth."""
    _check(options)
    truth = [] if options.truth is None else find_logs(options.truth, {})
    return find_logs(source, options.set, besides=tuple(truth)), truth


def _check(options: Options) -> None:
    def is_given(name: str) -> bool:
        value = getattr(options, name)
        return bool(value) if isinstance(value, tuple | dict) else value is not None

    for name, needed in _NEEDS.items():
        if is_given(name) and not is_given(needed):
            raise InputError(f"{option(name)} needs {option(needed)}.")
    for one, other in _EXCLUDES:
        if is_given(one) and is_given(other):
            raise InputError(f"{option(one)} and {option(other)} cannot go together. Choose one.")
    for name in options.by:
        if name.lower() in ("model", "run"):
            raise InputError(f"Results are always given by {name}. Leave it out of {option('by')}.")
        if name.lower() in _OWN_COLUMNS:
            raise slice_name_taken(name)
    if len(set(map(loosely, options.by))) < len(options.by):
        raise InputError(f"{option('by')} names one column twice.")


def slice_name_taken(name: str) -> InputError:
    return InputError(
        f"A slice cannot be called {quote(name)}, which is a column of the results."
        f" Rename the column, or leave it out of {option('by')}."
    )


def prepare(logs: Sequence[Log], truth: Sequence[Log], plan: Plan) -> Job:
    """Looks at the first log's columns, where the options alone do not settle the plan."""
    options = plan.options
    ids = bool(truth or options.id or options.duplicates or options.align == "rows")
    plan = replace(plan, slices=options.by, ids=ids)
    if not truth:
        wants_pairs = options.baseline_models and not options.count
        is_paired = bool(wants_pairs) and not ids and _has_ids(logs[0], plan)
        return Job(logs, replace(plan, ids=ids or is_paired))
    first = Opened(logs[0], replace(plan, optional_slices=options.by)).roles
    truth_plan = Plan(_for_truth(truth[0], options), is_truth=True, by_run=first.has_runs, ids=True)
    elsewhere = tuple(name for name, column in first.by if column is None)
    listed = Opened(
        truth[0], replace(truth_plan, slices=elsewhere, optional_slices=elsewhere)
    ).roles
    in_truth = tuple(name for name, column in listed.by if column)
    own = tuple(name for name in options.by if name not in in_truth)
    truth_plan = replace(truth_plan, slices=in_truth, by_run=bool(listed.run))
    return Job(logs, replace(plan, slices=own), truth, truth_plan)


def _has_ids(log: Log, plan: Plan) -> bool:
    opened = Opened(log, plan)
    try:
        return not opened.roles.wide and bool(replace(plan, ids=True).roles(opened.columns).id)
    except MissingColumnError:
        return False
    except InputError as error:
        raise log.error(error.args[0]) from None


def _for_truth(log: Log, options: Options) -> Options:
    """Beside headerless logs, a truth has its own header, or their layout, or one bare column."""
    if not options.columns:
        return options
    with_header = replace(options, columns=())
    try:
        Opened(log, Plan(with_header, is_truth=True, ids=True))
    except InputError:
        if format_of(log) != "text":
            raise
        is_alike = len(options.columns) > 1 and has_width(Text(log, options), len(options.columns))
        return options if is_alike else replace(options, columns=options.y_true or ("y_true",))
    return with_header
