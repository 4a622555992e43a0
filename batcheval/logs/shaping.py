"""Give a piece of any log the standard columns: keys, raw labels, and how much each row counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from batcheval.arrays.codes import recode
from batcheval.columns import (
    AMOUNTS,
    ID,
    ID_REST,
    KEPT,
    LOG,
    ORIGIN,
    ROWS,
    SCORE,
    TIME,
    TWIN,
    WHERE,
    WITNESS,
    named,
    private,
)
from batcheval.errors import InputError, listing, option, quote
from batcheval.logs.log import Log, Reader
from batcheval.logs.roles import ReadSpec, Roles
from batcheval.logs.values import label_sets, times
from batcheval.logs.values import plain as values
from batcheval.logs.values.ids import id_columns, stable_digests
from batcheval.logs.values.where import meets

if TYPE_CHECKING:
    from batcheval.logs.batch import Batch

# What the keys are called where a log has no column for them.
DEFAULT_KEYS = {"model": "model", "run": "all"}
BASELINE = private("baseline:")
_BY_ROW = (*AMOUNTS, ID, ID_REST, TIME, WITNESS)


@dataclass(frozen=True)
class Rows:
    """Rows with no column `n` count once each."""

    frame: pl.DataFrame
    roles: Roles
    log: Log
    # In a log with one column a model, each model's predictions. `frame` then has none.
    predictions: dict[str, pl.Series]
    # Whether the reader has already merged equal rows.
    collapsed: bool = False
    # Where the reader has factored the rows. `frame` then has only their kinds.
    apart: Batch | None = None

    def by_model(self, beside: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Frames with `model` and `y_pred`, and the predictions of the models `beside`."""
        shared = self.frame.hstack(
            [self.predictions[name].alias(BASELINE + name) for name in beside]
        )
        scores = [SCORE + name for name in self.roles.y_score if SCORE + name in shared.columns]
        for place, (model, y_pred) in enumerate(self.predictions.items()):
            own = [shared[scores[place]].alias(SCORE + self.roles.scores[0])] if scores else []
            yield shared.drop(scores).with_columns(
                *own, model=pl.lit(model, pl.Categorical), y_pred=y_pred
            )
        if not self.predictions:
            yield shared

    def factored(self) -> list[Batch]:
        from batcheval.logs.batch import Batch

        if self.apart is not None:
            return [self.apart]
        return [
            Batch.of(
                frame, [name for name in frame.columns if name in _BY_ROW or name.startswith(SCORE)]
            )
            for frame in self.by_model()
        ]


def with_constants(raw: pl.DataFrame, logs: Sequence[Log], needed: Sequence[str]) -> pl.DataFrame:
    """Adds the columns that come from paths and from `set`. Several logs share the column LOG."""
    names = [name for name in needed if name not in raw.columns]
    if LOG not in raw.columns:
        constants = (pl.lit(logs[0].keys[name], pl.Categorical).alias(name) for name in names)
        return raw.with_columns(*constants, pl.lit(logs[0].number, pl.UInt32).alias(LOG))
    places = pl.Series([log.number for log in logs], dtype=pl.UInt32).search_sorted(raw[LOG])
    return raw.with_columns(
        pl.Series(name, [log.keys[name] for log in logs], pl.Categorical).gather(places)
        for name in names
    )


def shape(
    raw: pl.DataFrame, apart: Batch | None, log: Log, reader: Reader, roles: Roles, spec: ReadSpec
) -> Rows:
    """`raw` has the rows, or the kinds of `apart`.

    Errors continue a sentence begun with the log's name.
    """
    _check_twins(raw)
    source = _Source(raw, reader, spec)
    is_put_off = spec.is_truth or spec.filters_after_join or (spec.joins and spec.keys_only)
    is_kept = source.meets_where(roles) if spec.options.where and not is_put_off else None
    # With a separate truth, a row that `where` drops still shows that its example was predicted.
    if is_kept is not None and not spec.joins:
        source, is_kept = _Source(raw.filter(is_kept), reader, spec), None
    raw, each = source.raw, source if apart is None else _Source(apart.rows, reader, spec)
    columns, by_row = source.keys(roles), each.amounts(roles)
    runs = None
    if roles.time:
        when, runs = times.times_and_runs(each.raw[roles.time], spec.options, spec.day_first)
        by_row |= {TIME: when} if spec.per_log else {}
        if apart is None:
            columns["run"] = runs[0].gather(runs[1])
    if is_kept is not None:
        columns[KEPT] = is_kept
    elif spec.filters_after_join and not spec.keys_only:
        columns |= {WHERE + item.name: values.as_coded(item) for item in source.for_where(roles)}
    if spec.ids and spec.ids_are_optional and not roles.id:
        by_row[ID] = pl.repeat(
            None, len(apart) if apart else raw.height, dtype=pl.Int32, eager=True
        )
    if roles.id:
        ids = each.text_or_typed(roles.id)
        by_row |= {ID: values.as_text(ids)} if spec.ids_as_written else id_columns(ids)
        if spec.is_truth and spec.witnesses is not None:
            by_row[WITNESS] = stable_digests(ids, by_row)
    if spec.tells_logs_apart(roles):
        columns[LOG if spec.per_log else ORIGIN] = raw[LOG]
    if spec.keys_only:
        models = dict.fromkeys(roles.y_pred if roles.wide else (), columns["model"])
        return Rows(pl.DataFrame(columns | by_row), roles, log, models)
    if roles.y_true:
        columns["y_true"] = source.labels("y_true", roles.y_true, roles.indicators)
    wanted = roles.y_score if spec.scores or not roles.y_pred else ()
    scores = [values.as_numbers(each.raw[name], "y_score", reader.separator) for name in wanted]
    if spec.scores:
        by_row |= {SCORE + column.name: column for column in scores}
        if not log.path:
            by_row |= {name: _copy(by_row[name]) for name in by_row.keys() - {ID, ID_REST, TIME}}
    predictions = {}
    if roles.wide:
        predictions = {name: source.labels("y_pred", [name], False) for name in roles.y_pred}
    elif roles.y_pred:
        _check_same_labels(roles)
        columns["y_pred"] = source.labels("y_pred", roles.y_pred, roles.indicators)
    elif scores:
        # A Float32 0.7 lies below the Float64 0.7, so thresholds are taken to its precision.
        as_written = [
            column.cast(pl.Float32) if raw[column.name].dtype == pl.Float32 else column
            for column in scores
        ]
        is_list = spec.truth_has_lists or any(raw[name].dtype.is_nested() for name in roles.y_true)
        as_set = roles.indicators or is_list or spec.options.label_separator is not None
        made = label_sets.from_scores(as_written, columns["model"], spec.options, as_set)
        columns["y_pred"] = values.as_coded(made)
    if apart is None:
        return Rows(pl.DataFrame(columns | by_row), roles, log, predictions, ROWS in raw.columns)
    apart = replace(apart, cells=pl.DataFrame(columns), rows=pl.DataFrame(by_row))
    if runs:
        apart = replace(apart, cells=apart.cells.drop("run")).joined(
            runs[0].to_frame("run"), runs[1].to_numpy()
        )
        apart = replace(apart, cells=apart.cells.select(named(*columns)))
    return Rows(apart.cells, roles, log, {}, apart=apart)


class _Source:
    def __init__(self, raw: pl.DataFrame, reader: Reader, spec: ReadSpec) -> None:
        self.raw, self._reader, self._spec = raw, reader, spec

    def text_or_typed(self, name: str) -> pl.Series:
        column = self.raw[name]
        if not self._reader.typed_by_people:
            return column
        return values.blank_as_null(column.cast(pl.String).str.strip_chars())

    def for_where(self, roles: Roles) -> list[pl.Series]:
        columns = [self.text_or_typed(column).alias(name) for name, column in roles.where]
        is_european = self._reader.separator == ";"
        return list(map(values.with_decimal_point, columns)) if is_european else columns

    def meets_where(self, roles: Roles) -> pl.Series:
        table = pl.DataFrame(self.for_where(roles) or [self.raw[LOG]])
        options = self._spec.options
        return meets(options.where or "", table, options.timezone)

    def keys(self, roles: Roles) -> dict[str, pl.Series]:
        sources = {"model": roles.model, "run": roles.run} | dict(roles.by)
        if self._spec.is_truth:
            del sources["model"]
        return {key: self._key(key, column) for key, column in sources.items()}

    def _key(self, key: str, name: str | None) -> pl.Series:
        if name is None:
            one = pl.Series([DEFAULT_KEYS.get(key)], dtype=pl.Categorical)
            return one.new_from_index(0, self.raw.height)

        column = values.as_coded(self.raw[name])
        if self._reader.typed_by_people and values.may_be_untidy(column):
            column = recode(column, values.tidy_keys)
        # Thresholds and `only` go by name. Slices can wait until they are counted.
        if key in DEFAULT_KEYS and (self._spec.only is not None or self._spec.options.threshold):
            column = self._spec.key_names.of(key, column)
        return values.blank_as_null(column)

    def amounts(self, roles: Roles) -> dict[str, pl.Series]:
        separator = self._reader.separator
        n = self.raw[ROWS].cast(pl.Int64) if ROWS in self.raw.columns else None
        if roles.count:
            n = values.as_amounts(self.raw[roles.count], "count", separator)
        amounts = {} if n is None else {"n": n}
        if roles.weight:
            weight = values.as_amounts(self.raw[roles.weight], "weight", separator)
            amounts["weight"] = weight if n is None else weight * n
            amounts["weight_squared"] = amounts["weight"] * weight
        return amounts

    def labels(self, role: str, names: Sequence[str], indicators: bool) -> pl.Series:
        if indicators:
            return values.as_coded(label_sets.from_indicators([self.raw[name] for name in names]))
        column = self.raw[names[0]]
        if column.dtype in (pl.List, pl.Array):
            return values.as_coded(label_sets.from_lists(column))
        label_sets.refuse_measurements(role, column, self._spec.options)
        is_set = self._spec.options.label_separator is not None
        if not self._reader.typed_by_people:
            return values.as_coded(column)
        if (
            not is_set
            and self._reader.separator != ";"
            and not values.may_be_untidy(coded := values.as_coded(column))
        ):
            return coded

        def tidy(coded: pl.Series) -> pl.Series:
            text = values.unpadded(coded.cast(pl.String))
            if self._reader.separator == ";" and not is_set:
                text = values.with_decimal_point(text)
            return text.cast(pl.Categorical)

        # Text cannot tell an empty list from no value, and an empty list is an answer.
        return recode(
            values.as_coded(column.cast(pl.String).fill_null("") if is_set else column), tidy
        )


def _copy(numbers: pl.Series) -> pl.Series:
    """Polars may share the memory of an array that its owner goes on to change."""
    return pl.Series(numbers.name, numbers.to_numpy().copy())


def _check_twins(raw: pl.DataFrame) -> None:
    for name in raw.columns:
        first = name.partition(TWIN)[0]
        if first != name and not values.as_text(raw[name]).equals(values.as_text(raw[first])):
            raise InputError(f"has two columns {quote(first)} that differ. Remove or rename one.")


def _check_same_labels(roles: Roles) -> None:
    if roles.indicators and roles.y_true:
        true, predicted = map(label_sets.without_affixes, (roles.y_true, roles.y_pred))
        if set(true) != set(predicted):
            raise InputError(
                f"has columns for the labels {listing(true)}, and predictions for"
                f" {listing(predicted)}. Make {option('y_true')} and {option('y_pred')} match."
            )
