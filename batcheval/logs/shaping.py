"""Give a reader's batch the standard columns: keys and raw labels by cell, numbers by row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from batcheval.arrays.codes import recode
from batcheval.columns import AMOUNTS, BASELINE, KEPT, LOG, ROWS, SCORE, TIME, TWIN, WHERE, WITNESS
from batcheval.errors import InputError, listing, option, quote
from batcheval.logs.batch import Batch
from batcheval.logs.formats.reader import Reader
from batcheval.logs.log import Log
from batcheval.logs.roles import Roles
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values import label_sets, plain, times
from batcheval.logs.values.ids import id_columns, stable_digests
from batcheval.logs.values.where import meets

# What the keys are called where a log has no column for them.
DEFAULT_KEYS = {"model": "model", "run": "all"}


class Source(NamedTuple):
    """Where some batches are from."""

    log: Log
    roles: Roles
    # Why their predictions mean nothing, if they were made from scores that need a threshold.
    undecided: str | None = None


def with_constants(raw: Batch, logs: Sequence[Log], needed: Sequence[str]) -> Batch:
    """Adds LOG, and the columns that come from paths and from `set`. Several logs have LOG."""
    cells, have = raw.cells, {*raw.cells.columns, *raw.rows.columns}
    names = [name for name in needed if name not in have]
    if LOG in have:
        places = pl.Series([log.number for log in logs], dtype=pl.UInt32).search_sorted(cells[LOG])
        added = [
            pl.Series(name, [log.keys[name] for log in logs], pl.Categorical) for name in names
        ]
        return replace(raw, cells=cells.hstack([column.gather(places) for column in added]))
    added = [pl.Series(name, [logs[0].keys[name]], pl.Categorical) for name in names]
    added.append(pl.Series(LOG, [logs[0].number], pl.UInt32))
    height = len(raw) if raw.cell is None else cells.height
    constants = [column.new_from_index(0, height) for column in added]
    return replace(raw, cells=pl.DataFrame([*cells, *constants]))


def shape(raw: Batch, source: Source, reader: Reader, spec: ReadSpec) -> tuple[Source, list[Batch]]:
    """One batch, or one for each model where models are columns.

    Errors continue a sentence begun with the log's name.
    """
    _check_twins(raw)
    roles, options, read = source.roles, spec.options, _Values(raw, reader, spec)
    cells = {}
    if spec.filters_after_join:
        cells = {WHERE + item.name: plain.as_coded(item) for item in read.for_where(roles)}
    elif options.where and not spec.is_truth:
        cells[KEPT] = read.meets_where(roles)
        # With a separate truth, a row that `where` drops still shows its example was predicted.
        if not spec.joins:
            read = _Values(raw := raw.where(cells.pop(KEPT)), reader, spec)
    cells |= read.keys(roles) | ({LOG: raw.cells[LOG]} if roles.tell_logs_apart(spec) else {})
    rows = read.amounts(roles) | read.ids(roles)
    if roles.y_true:
        cells["y_true"] = read.labels("y_true", roles.y_true, roles.indicators)
    if roles.y_pred and not roles.wide:
        _check_same_labels(roles)
        cells["y_pred"] = read.labels("y_pred", roles.y_pred, roles.indicators)
    wanted = roles.y_score if spec.scores or not roles.y_pred else ()
    scores = [plain.as_numbers(raw.column(name), "y_score", reader.separator) for name in wanted]
    if spec.scores:
        rows |= {SCORE + column.name: column for column in scores}
        # Polars may share the memory of an array that its owner goes on to change.
        if not source.log.path:
            rows |= {name: _copy(rows[name]) for name in rows if name.startswith((SCORE, *AMOUNTS))}
    if roles.time:
        when, (runs, places) = times.times_and_runs(raw.column(roles.time), options, spec.day_first)
        rows |= {TIME: when} if spec.per_log else {}
    batch = replace(raw, cells=pl.DataFrame(cells), rows=pl.DataFrame(rows))
    if roles.time:
        batch = batch.joined(runs.to_frame("run"), places)
    if roles.wide:
        answers = {name: read.labels("y_pred", [name], False) for name in roles.y_pred}
        return source, _by_model(batch, answers, roles, spec)
    if scores and not roles.y_pred:
        if doubt := label_sets.why_undecided(scores, options, read.are_sets(roles)):
            source = source._replace(undecided=source.log.error(doubt).args[0])
        batch = batch.with_cell_column(read.predictions(scores, batch.column("model"), roles))
    return source, [batch]


def _by_model(
    shared: Batch, answers: dict[str, pl.Series], roles: Roles, spec: ReadSpec
) -> list[Batch]:
    """Without ids, each row is paired with the baselines' columns of the same row."""
    baselines = [] if roles.id or spec.options.align == "rows" else spec.options.baseline
    beside = [answers[name].alias(BASELINE + name) for name in baselines if name in answers]
    cells, rows = shared.cells.hstack(beside), shared.without(SCORE).rows
    batches = []
    for place, (model, y_pred) in enumerate(answers.items()):
        scores = [shared.rows[SCORE + roles.y_score[place]]] if spec.scores else []
        own = pl.DataFrame([*rows, *(item.alias(SCORE + roles.scores[0]) for item in scores)])
        labelled = cells.with_columns(model=pl.lit(model, pl.Categorical), y_pred=y_pred)
        batches.append(replace(shared, cells=labelled, rows=own))
    return batches


class _Values:
    """The columns of a reader's batch, read for their roles."""

    def __init__(self, raw: Batch, reader: Reader, spec: ReadSpec) -> None:
        self._raw, self._reader, self._spec = raw, reader, spec

    def _unpadded(self, column: pl.Series) -> pl.Series:
        if not self._reader.typed_by_people:
            return column
        return plain.blank_as_null(column.cast(pl.String).str.strip_chars())

    def for_where(self, roles: Roles) -> list[pl.Series]:
        columns = [self._unpadded(self._raw.cells[own]).alias(name) for name, own in roles.where]
        is_european = self._reader.separator == ";"
        return list(map(plain.with_decimal_point, columns)) if is_european else columns

    def meets_where(self, roles: Roles) -> pl.Series:
        table = pl.DataFrame(self.for_where(roles) or [self._raw.cells[LOG]])
        options = self._spec.options
        return meets(options.where or "", table, options.timezone)

    def keys(self, roles: Roles) -> dict[str, pl.Series]:
        sources = {} if self._spec.is_truth else {"model": roles.model}
        sources |= {} if roles.time else {"run": roles.run}
        return {key: self._key(key, column) for key, column in (sources | dict(roles.by)).items()}

    def _key(self, key: str, name: str | None) -> pl.Series:
        if name is None:
            one = pl.Series([DEFAULT_KEYS.get(key)], dtype=pl.Categorical)
            return one.new_from_index(0, self._raw.cells.height)
        column = plain.as_coded(self._raw.cells[name])
        if self._reader.typed_by_people and plain.may_be_untidy(column):
            column = recode(column, plain.tidy_keys)
        # Thresholds go by the model's name. Other keys can wait until they are counted.
        if key == "model" and self._spec.options.threshold:
            column = self._spec.key_names.of(key, column)
        return plain.blank_as_null(column)

    def amounts(self, roles: Roles) -> dict[str, pl.Series]:
        raw, separator = self._raw, self._reader.separator
        n = raw.rows[ROWS].cast(pl.Int64) if raw.is_summed else None
        if roles.count:
            n = plain.as_amounts(raw.column(roles.count), "count", separator)
        amounts = {} if n is None else {"n": n}
        if roles.weight:
            weight = plain.as_amounts(raw.column(roles.weight), "weight", separator)
            amounts["weight"] = weight if n is None else weight * n
            amounts["weight_squared"] = amounts["weight"] * weight
        return amounts

    def ids(self, roles: Roles) -> dict[str, pl.Series]:
        if not roles.id:
            return {}
        written = self._unpadded(self._raw.column(roles.id))
        ids = id_columns(written)
        is_for_history = self._spec.is_truth and self._spec.witnesses is not None
        return ids | ({WITNESS: stable_digests(written, ids)} if is_for_history else {})

    def are_sets(self, roles: Roles) -> bool:
        """Scores then predict each label by its threshold, and not the top one."""
        spec, cells = self._spec, self._raw.cells
        if roles.indicators or spec.truth_has_lists or spec.options.label_separator is not None:
            return True
        return any(label_sets.has_sets(cells[name]) for name in roles.y_true)

    def predictions(self, scores: list[pl.Series], models: pl.Series, roles: Roles) -> pl.Series:
        # A Float32 0.7 lies below the Float64 0.7, so thresholds are taken to its precision.
        as_written = [
            column.cast(pl.Float32) if self._raw.column(column.name).dtype == pl.Float32 else column
            for column in scores
        ]
        made = label_sets.from_scores(as_written, models, self._spec.options, self.are_sets(roles))
        return plain.as_coded(made).alias("y_pred")

    def labels(self, role: str, names: Sequence[str], indicators: bool) -> pl.Series:
        if indicators:
            return plain.as_coded(
                label_sets.from_indicators([self._raw.cells[name] for name in names])
            )
        column = self._raw.cells[names[0]]
        if column.dtype in (pl.List, pl.Array):
            return plain.as_coded(label_sets.from_lists(column))
        label_sets.refuse_measurements(role, column, self._spec.options)
        is_set = self._spec.options.label_separator is not None
        if not self._reader.typed_by_people:
            return plain.as_coded(column)
        if (
            not is_set
            and self._reader.separator != ";"
            and not plain.may_be_untidy(coded := plain.as_coded(column))
        ):
            return coded

        def tidy(coded: pl.Series) -> pl.Series:
            text = plain.unpadded(coded.cast(pl.String))
            if self._reader.separator == ";" and not is_set:
                text = plain.with_decimal_point(text)
            return text.cast(pl.Categorical)

        # Text cannot tell an empty list from no value, and an empty list is an answer.
        return recode(
            plain.as_coded(column.cast(pl.String).fill_null("") if is_set else column), tidy
        )


def _copy(numbers: pl.Series) -> pl.Series:
    return pl.Series(numbers.name, numbers.to_numpy().copy())


def _check_twins(raw: Batch) -> None:
    for name in raw.cells.columns:
        first = name.partition(TWIN)[0]
        if first != name and not plain.as_text(raw.column(name)).equals(
            plain.as_text(raw.column(first))
        ):
            raise InputError(f"has two columns {quote(first)} that differ. Remove or rename one.")


def _check_same_labels(roles: Roles) -> None:
    if roles.indicators and roles.y_true:
        true, predicted = map(label_sets.without_affixes, (roles.y_true, roles.y_pred))
        if set(true) != set(predicted):
            raise InputError(
                f"has columns for the labels {listing(true)}, and predictions for"
                f" {listing(predicted)}. Make {option('y_true')} and {option('y_pred')} match."
            )
