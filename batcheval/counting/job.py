"""Decide, before any counting, what has to be read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from batcheval.columns import ID, MEASURES
from batcheval.errors import InputError, option, quote
from batcheval.logs.find.sources import find_logs
from batcheval.logs.formats.choose import format_of
from batcheval.logs.formats.header import has_width
from batcheval.logs.formats.text import Text
from batcheval.logs.log import Log
from batcheval.logs.opened import Opened
from batcheval.logs.roles import Roles, loosely
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.ids import id_columns
from batcheval.logs.values.predicate import columns_in
from batcheval.options import Options

_OWN_COLUMNS = {"model", "run", "y_true", "y_pred", "y_baseline", "baseline", *MEASURES}
_NEEDS = {"truth_default": "truth", "threshold": "y_score"}
_EXCLUDES = (("time", "run"), ("every", "run"), ("threshold", "y_pred"), ("count", "truth"))


@dataclass(frozen=True)
class Job:
    logs: Sequence[Log]
    spec: ReadSpec
    truth: Sequence[Log] = ()
    truth_spec: ReadSpec | None = None

    def written_id(self, number: int) -> str:
        """Ids are kept only as numbers, so a message has to look for one in the logs again."""
        sources = [(log, self.truth_spec) for log in self.truth]
        sources += [
            (log, replace(self.spec, optional_slices=self.spec.slices)) for log in self.logs
        ]
        opened = (Opened(log, spec) for log, spec in sources if spec)
        for ids in (ids for log in opened if log.roles.id for ids in log.values(log.roles.id)):
            for found in ids.filter(id_columns(ids)[ID].cast(pl.Int64) == number).head(1):
                return str(found).strip()
        return str(number)

    def with_spec(self, **changes: object) -> Job:
        return replace(self, spec=replace(self.spec, **changes))  # type: ignore[arg-type]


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


def prepare(logs: Sequence[Log], truth: Sequence[Log], spec: ReadSpec) -> Job:
    """With a truth, looks at the first log's columns to learn which side has what."""
    options = spec.options
    ids = bool(truth or options.id or options.duplicates or options.align == "rows")
    names = replace(spec.key_names, case=options.case)
    names = names.preferring("model", [*options.baseline_models, *filter(None, options.threshold)])
    spec = replace(spec, slices=options.by, ids=ids, key_names=names)
    if not truth:
        pairs = bool(options.baseline_models) and not (ids or options.count)
        return Job(logs, replace(spec, ids=ids or pairs, ids_are_optional=pairs))
    truth_spec = ReadSpec(_for_truth(truth[0], options), is_truth=True, ids=True, key_names=names)
    wanted = columns_of_either_side(options)
    offered = among_columns(wanted, Opened(truth[0], truth_spec).columns) if wanted else frozenset()
    first = Opened(logs[0], replace(spec, optional_slices=options.by, from_truth=offered))
    from_truth = offered - among_columns(offered, first.columns)
    if options.weight in from_truth and options.truth_default is not None:
        raise InputError(
            f"The truth has the {option('weight')}, so the rows that take {option('truth_default')}"
            " would have none. Put the weights in the logs."
        )
    elsewhere = tuple(name for name, column in first.roles.by if column is None)
    truth_spec = replace(truth_spec, by_run=first.roles.has_runs, from_truth=from_truth)
    truth_spec = replace(truth_spec, witnesses=spec.witnesses)
    listed = Opened(truth[0], replace(truth_spec, slices=elsewhere, optional_slices=elsewhere))
    in_truth = tuple(name for name, column in listed.roles.by if column)
    own = tuple(name for name in options.by if name not in in_truth)
    truth_spec = replace(truth_spec, slices=in_truth, by_run=bool(listed.roles.run))
    spec = replace(spec, slices=own, from_truth=from_truth)
    return Job(logs, spec, truth, truth_spec)


def columns_of_either_side(options: Options) -> frozenset[str]:
    """Those that come from the truth if the logs lack them."""
    predicate = columns_in(options.where) if options.where else ()
    return frozenset([*predicate, *filter(None, [options.weight])])


def among_columns(names: Collection[str], columns: Sequence[str]) -> frozenset[str]:
    return frozenset(name for name in names if loosely(name) in map(loosely, columns))


def check_runs(roles: Collection[Roles], truth_roles: Collection[Roles]) -> None:
    """Once the columns of all the logs are known."""
    have_runs = [{item.has_run_column for item in side} for side in (roles, truth_roles)]
    if all(map(any, have_runs)) and not all(map(all, have_runs)):
        side = "logs" if False in have_runs[0] else "files of the truth"
        raise InputError(
            f"Only some {side} have a run, so it is unclear which labels go with which rows."
            " Give a run to all of them, or to none."
        )


def _for_truth(log: Log, options: Options) -> Options:
    """Beside headerless logs, a truth has its own header, or their layout, or one bare column."""
    if not options.columns:
        return options
    with_header = options.but(columns=())
    try:
        Opened(log, ReadSpec(with_header, is_truth=True, ids=True))
    except InputError:
        if format_of(log) != "text":
            raise
        is_alike = len(options.columns) > 1 and has_width(Text(log, options), len(options.columns))
        return options if is_alike else options.but(columns=options.y_true or ("y_true",))
    return with_header
