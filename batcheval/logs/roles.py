"""Decide which column plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from batcheval.columns import TWIN
from batcheval.errors import InputError, listing, option, quote, suggestion
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.label_sets import without_affixes
from batcheval.logs.values.predicate import columns_in
from batcheval.options import Options

USUAL_NAMES = {
    "y_true": "y_true label labels target actual obs observed truth true ground_truth gold"
    " true_label true_class actual_label actual_class y",
    "y_pred": "y_pred prediction predictions predicted pred preds y_hat estimate"
    " predicted_label predicted_class pred_label pred_class",
    "id": "id example_id sample_id row_id record_id instance_id item_id document_id uid uuid",
    "time": "time timestamp ts datetime date event_time created_at",
    "model": "model",
    "run": "run",
}
_HOLDS = {"y_true": "true labels", "y_pred": "predictions", "id": "example ids", "time": "times"}
_OTHERWISE = {
    "y_true": f", or give labels that are kept apart as {option('truth')}",
    "where": "; text takes single quotes",
}


class MissingColumnError(InputError):
    """These names are not the header that is looked for."""


@dataclass(frozen=True)
class Roles:
    y_true: tuple[str, ...] = ()
    y_pred: tuple[str, ...] = ()
    y_score: tuple[str, ...] = ()
    model: str | None = None
    run: str | None = None
    time: str | None = None
    id: str | None = None
    weight: str | None = None
    count: str | None = None
    # Pairs of the user's name for a column and the log's.
    by: tuple[tuple[str, str | None], ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    # Several label columns are either one a label or one a model.
    indicators: bool = False
    wide: bool = False
    # What the log has, whether or not the spec uses it.
    has_id_column: bool = False
    has_run_column: bool = False

    @property
    def has_runs(self) -> bool:
        return bool(self.run or self.time)

    @property
    def scores(self) -> tuple[str, ...]:
        """The names that scores go by. Where each model has a column, all have one name."""
        return ("score",) if self.wide and self.y_score else self.y_score

    def tell_logs_apart(self, spec: ReadSpec) -> bool:
        """Whether cells say which log they are from. Ids that are read show any copy themselves."""
        has_unread_ids = self.has_id_column and not (self.id or spec.joins)
        return spec.per_log or (spec.seeks_copies and has_unread_ids)

    def needed(self, scores: bool) -> list[str]:
        single = (self.model, self.run, self.time, self.id, self.weight, self.count)
        scored = self.y_score if scores or not self.y_pred else ()
        paired = [column for _, column in self.by + self.where]
        columns = (*self.y_true, *self.y_pred, *single, *paired, *scored)
        return list(dict.fromkeys(column for column in columns if column is not None))

    def used(self) -> dict[str, tuple[str, ...]]:
        found = {name: getattr(self, name) for name in ("y_true", "y_pred", "y_score")}
        for name in ("model", "run", "time", "id", "weight", "count"):
            found[name] = tuple(filter(None, [getattr(self, name)]))
        found["by"] = tuple(column for _, column in self.by if column)
        return {role: columns for role, columns in found.items() if columns}


@lru_cache(maxsize=4096)
def loosely(name: str) -> str:
    return re.sub(r"^\.|[\s_\ufeff\u200b-]+", "", name).casefold()


class _Columns:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = [name for name in names if TWIN not in name]

    def optional(self, name: str, role: str) -> str | None:
        if name in self.names:
            return name
        return self._only([other for other in self.names if loosely(other) == loosely(name)], role)

    def _only(self, candidates: list[str], role: str) -> str | None:
        if len(candidates) > 1:
            raise InputError(
                f"has several columns that could be {role} ({listing(candidates)})."
                f" Name one with {option(role)}."
            )
        return candidates[0] if candidates else None

    def required(self, name: str, role: str) -> str:
        if (found := self.optional(name, role)) is None:
            raise MissingColumnError(
                f"has no column {quote(name)} (it has: {listing(self.names)})."
                f"{suggestion(name, self.names)} Correct {option(role)}{_OTHERWISE.get(role, '')}."
            )
        return found

    def given(self, name: str | None, role: str) -> str | None:
        return None if name is None else self.required(name, role)

    def usual(self, role: str, taken: Sequence[str | None] = (), like: str = "") -> str | None:
        usual = set(map(loosely, USUAL_NAMES[like or role].split()))
        free = [name for name in self.names if name not in taken]
        if (exact := self.optional(like or role, role)) in free:
            return exact
        return self._only([name for name in free if loosely(name) in usual], role)

    def several(
        self, names: Sequence[str], role: str, taken: Sequence[str | None]
    ) -> tuple[str, ...]:
        found: list[str] = []
        for name in names:
            matches = []
            if "*" in name and name not in self.names:
                pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
                matches = [item for item in self.names if pattern.fullmatch(item)]
            found += [item for item in matches if item and item not in taken] or [
                self.required(name, role)
            ]
        return tuple(dict.fromkeys(found))

    def missing(self, role: str) -> MissingColumnError:
        return MissingColumnError(
            f"has no column of {_HOLDS[role]} (it has: {listing(self.names)})."
            f" Name it with {option(role)}{_OTHERWISE.get(role, '')}."
        )


def find_roles(names: Sequence[str], spec: ReadSpec) -> Roles:
    """Raises an error that continues a sentence begun with the log's name."""
    if (key := tuple(names)) not in spec.known_roles:
        spec.known_roles[key] = _resolve(_Columns(key), spec)
    return spec.known_roles[key]


def _resolve(columns: _Columns, spec: ReadSpec) -> Roles:
    options = spec.options
    by = tuple(
        (name, (columns.optional if name in spec.optional_slices else columns.required)(name, "by"))
        for name in spec.slices
    )
    usual_ids = set(map(loosely, [options.id] if options.id else USUAL_NAMES["id"].split()))
    ids = [name for name in columns.names if loosely(name) in usual_ids]
    id_column = _id(columns, spec, ids) if spec.ids and options.align != "rows" else None

    def is_here(name: str) -> bool:
        return (name in spec.from_truth) == spec.is_truth

    predicate = filter(is_here, columns_in(options.where) if options.where else ())
    where = tuple((name, columns.required(name, "where")) for name in predicate)
    weight = columns.given(options.weight, "weight") if is_here(options.weight or "") else None
    if spec.is_truth:
        found = columns.optional(options.run or "run", "run")
        run = found if spec.by_run else None
        y_true = _truth_labels(columns, options, [id_column, run, weight, *dict(by).values()])
        return Roles(
            y_true, run=run, id=id_column, weight=weight, by=by, where=where,
            indicators=len(y_true) > 1, has_run_column=bool(found),
        )  # fmt: skip

    time = columns.given(options.time, "time")
    if options.every and not time and not (time := columns.usual("time")):
        raise columns.missing("time")
    model = columns.given(options.model, "model") or columns.usual("model")
    run = None if time else columns.given(options.run, "run") or columns.usual("run")
    if spec.needs_run and not (run or time):
        raise InputError(
            f"has no run, and a history is kept by run. Name a column with {option('run')},"
            " make runs"
            f" from a column of times with {option('time')},"
            f" or give one with {option('set')} run=NAME."
        )
    count = columns.given(options.count, "count")
    taken = [model, run, time, id_column, weight, count, *dict(by).values()]
    y_true, y_pred, y_score = _labels(columns, options, taken)
    indicators = len(y_true) > 1 or (options.truth is not None and _are_several(options.y_true))
    wide = not indicators and _are_several(options.y_pred) and y_pred != options.y_pred[:1]
    if wide and options.model:
        raise InputError(f"has one column a model, so {option('model')} has no use. Leave it out.")
    # Models that are columns are paired row by row.
    id_column = None if wide and spec.ids_are_optional and options.baseline_models else id_column
    y_score = _one_a_model(y_score, y_pred) if wide and y_score else y_score
    return Roles(
        y_true, y_pred, y_score, None if wide else model, run, time, id_column, weight, count,
        by, where, indicators, wide, bool(ids), bool(run or time),
    )  # fmt: skip


def _one_a_model(scores: tuple[str, ...], models: tuple[str, ...]) -> tuple[str, ...]:
    """`old_score` goes with `old_pred`."""
    by_model = dict(zip(without_affixes(scores), scores, strict=True))
    if len(scores) == len(models) == 1:
        return scores
    if sorted(by_model) != sorted(names := without_affixes(models)):
        raise InputError(
            f"has one column a model ({listing(models)}), so {option('y_score')} needs one column"
            f" for each, named alike, and not {listing(scores)}."
        )
    return tuple(by_model[name] for name in names)


def _are_several(names: tuple[str, ...]) -> bool:
    return len(names) > 1 or any("*" in name for name in names)


def _id(columns: _Columns, spec: ReadSpec, candidates: list[str]) -> str | None:
    if spec.ids_are_optional and not (candidates and spec.options.baseline_models):
        return min(candidates, default=None)
    name = spec.options.id
    if name and not spec.is_truth:
        return columns.required(name, "id")
    if found := (name and columns.optional(name, "id")) or columns.usual("id"):
        return found
    by_position = f" To match by position, set {option('align')} to rows."
    error = columns.missing("id")
    raise MissingColumnError(
        error.args[0] + (by_position if spec.options.truth is not None else "")
    )


def _truth_labels(columns: _Columns, options: Options, taken: list[str | None]) -> tuple[str, ...]:
    if options.y_true:
        return columns.several(options.y_true, "y_true", taken)
    # Both sides may use one name for their values.
    same = columns.optional(options.y_pred[0], "y_true") if options.y_pred else None
    if found := columns.usual("y_true", taken) or same or columns.usual("y_true", taken, "y_pred"):
        return (found,)
    raise columns.missing("y_true")


def _labels(
    columns: _Columns, options: Options, taken: list[str | None]
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The columns of true labels, predictions and scores. Those that were named go first."""
    has_truth = options.truth is None
    plain = [columns.optional(name, "y_pred") for name in options.y_pred if "*" not in name]
    y_true = columns.several(options.y_true, "y_true", taken + plain) if has_truth else ()
    if has_truth and not y_true:
        if not (found := columns.usual("y_true", taken + plain)):
            raise columns.missing("y_true")
        y_true = (found,)
    y_pred = columns.several(options.y_pred, "y_pred", [*taken, *y_true])
    if not y_pred and not options.threshold:
        others = [*taken, *y_true, *options.y_score]
        found = columns.usual("y_pred", others)
        if not found and not has_truth and not options.y_score:
            same = columns.optional(options.y_true[0], "y_pred") if options.y_true else None
            found = same or columns.usual("y_pred", others, "y_true")
        y_pred = (found,) if found else ()
    y_score = columns.several(options.y_score, "y_score", [*taken, *y_true, *y_pred])
    if not y_pred and not y_score:
        raise columns.missing("y_pred")
    if set(y_true) & set(y_pred):
        raise InputError(f"would be compared with itself. Correct {option('y_pred')}.")
    return y_true, y_pred, y_score
