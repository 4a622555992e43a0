"""What the docs say that an evaluation gives, worked out one row at a time.

It must stay slow and obvious, and must import nothing from the product.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.net import arithmetic
from tests.net.arithmetic import Answer


class Where(NamedTuple):
    """One predicate twice: for the product, and as a function of a row for the oracle."""

    sql: str
    holds: Callable


@dataclass(frozen=True)
class Oracle:
    """Takes rows as dicts, and the options of `evaluate`.

    Rows are clean. Roles have their own names (`model`, `run`, `id`, `y_true`, `y_pred`), a missing
    value is None, a set of labels is a list, and a time is a datetime. Every table is a dict from
    (model, run, *slices, ...) to a dict of columns.
    """

    rows: list
    truth: list | None = None
    by: tuple = ()
    where: Where | None = None
    time: str | None = None
    every: str | None = None
    timezone: str | None = None
    truth_default: object = None
    duplicates: str | None = None
    positive: object = None
    weight: str | None = None
    count: str | None = None
    y_score: str | list | None = None  # One column, or one a class, named `p_<class>`.
    threshold: float | dict | None = None
    baseline: str | None = None
    pooled: tuple = ()

    def options(self):
        """The keywords for `evaluate` or `ingest`, except `truth`."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given |= {"where": self.where and self.where.sql, "rows": None, "truth": None, "pooled": ()}
        return {name: value for name, value in given.items() if value not in (None, ())}

    def keeping(self, *slices):
        """The same, added up over all other slices."""
        return replace(self, pooled=tuple(name for name in self.by if name not in slices))

    @property
    def keys(self):
        return ("model", "run", *(name for name in self.by if name not in self.pooled))

    def counts(self):
        cells = defaultdict(list)
        for group, answers in self._answers().items():
            for answer in answers:
                cells[*group, _shown(answer.true), _shown(answer.predicted)].append(answer)
        table = {cell: {"n": arithmetic.rows(answers)} for cell, answers in cells.items()}
        for cell, answers in cells.items():
            # A row that the truth omits cannot take its weight from there.
            if self.weight and all(answer.weight is not None for answer in answers):
                table[cell]["weight"] = arithmetic.total(answers)
        return table

    def classes(self):
        return {
            (*group, name): arithmetic.one_class(answers, name)
            for group, answers in self._labelled().items()
            for name in arithmetic.classes_of(answers)
        }

    def summary(self):
        every, unpredicted = self._answers(), self._unpredicted()
        table, metrics = {}, self._metrics()
        for group in {*every, *(unpredicted or ())}:
            answers = every.get(group, [])
            labelled = [answer for answer in answers if answer.true is not None]
            table[group] = metrics(labelled) | {
                "n": arithmetic.rows(labelled),
                "unlabelled": arithmetic.rows(answers) - arithmetic.rows(labelled),
                "unanswered": arithmetic.rows(item for item in labelled if item.predicted is None),
                "unpredicted": None if unpredicted is None else unpredicted.get(group, 0),
            }
        return table

    def comparison(self):
        """By (*group, metric), for every metric of the summary."""
        every, table, metrics = self._answers(), {}, self._metrics()
        labelled = self._labelled()
        partners = {
            (run, answer.id): answer
            for (model, run, *_), answers in every.items()
            for answer in answers
            if model == self.baseline and answer.id is not None and not self.count
        }
        for group in self.summary():
            if group[0] == self.baseline:
                continue
            run, own = group[1], labelled.get(group, [])
            theirs, left_out = labelled.get((self.baseline, *group[1:]), []), 0
            paired = any((run, answer.id) in partners for answer in own)
            if paired:
                shared = [answer for answer in own if (run, answer.id) in partners]
                left_out = len(own) + len(theirs) - 2 * len(shared)
                own, theirs = shared, [partners[run, answer.id] for answer in shared]
            values, baseline_values = metrics(own), metrics(theirs)
            for name, value in values.items():
                other = baseline_values[name]
                table[*group, name] = {
                    "value": value,
                    "baseline_value": other,
                    "delta": None if None in (value, other) else value - other,
                    "paired": paired,
                    "n": arithmetic.rows(own),
                    "left_out": left_out,
                }
            if paired and own and "accuracy" in values and not self.weight:
                table[*group, "accuracy"]["p_value"] = arithmetic.mcnemar(own, theirs)
        return table

    def auc(self):
        return {key: arithmetic.auc(answers, key[-1]) for key, answers in self._scored()}

    def calibration(self):
        """By (*group, class, bin), for ten bins."""
        return {
            (*key, place): columns
            for key, answers in self._scored()
            for place, columns in arithmetic.calibration(answers, key[-1]).items()
        }

    def thresholds(self):
        """By (*group, class, threshold), for every score that occurs."""
        return {
            (*key, threshold): columns
            for key, answers in self._scored()
            for threshold, columns in arithmetic.thresholds(answers, key[-1]).items()
        }

    def _metrics(self):
        """The function from labelled answers to the summary's metrics."""
        if any(isinstance(row.get("y_pred"), list) for row in self.rows):
            return arithmetic.multilabel_metrics
        return lambda answers: arithmetic.metrics(answers, _text(self.positive))

    def _scored(self):
        labelled = self._labelled()
        for group in self.summary():
            for name in self._score_columns():
                yield (*group, name), labelled.get(group, [])

    def _labelled(self):
        return {
            group: [answer for answer in answers if answer.true is not None]
            for group, answers in self._answers().items()
        }

    def _answers(self):
        groups = defaultdict(list)
        for row in self._without_repeats([row for row in self._joined() if self._is_kept(row)]):
            scores = {name: row[column] for name, column in self._score_columns().items()}
            n = row[self.count] if self.count else 1
            weight = row[self.weight] if self.weight else n
            predicted = row["y_pred"] if "y_pred" in row else self._decided(row["model"], scores)
            answer = Answer(
                row.get("id"), _label(row["y_true"]), _label(predicted), n, weight, scores
            )
            groups[self._group(row)].append(answer)
        return dict(groups)

    def _group(self, row):
        return tuple(_text(row.get(name)) for name in self.keys)

    def _is_kept(self, row):
        return self.where is None or self.where.holds(row)

    def _joined(self):
        """Each row with its model, its run, and what the truth says of it."""
        rows = [{"model": "model", **row, "run": self._run(row)} for row in self.rows]
        if self.truth is None:
            return rows
        listed = self._listed()
        blank = dict.fromkeys(name for row in self.truth for name in row) | {"y_true": None}
        omitted = blank | {"y_true": self.truth_default}
        # Without an id, nobody can tell whether the truth omits the example.
        return [
            (blank if row["id"] is None else listed.get(self._example(row), omitted)) | row
            for row in rows
        ]

    def _run(self, row):
        if self.time is None:
            return row.get("run", "all")
        if (time := row[self.time]) is None:
            return None
        if time.tzinfo:
            time = time.astimezone(ZoneInfo(self.timezone or "UTC"))
        if self.every == "week":
            time -= timedelta(days=time.weekday())
        formats = {"hour": "%Y-%m-%dT%H:00", "month": "%Y-%m-01"}
        return time.strftime(formats.get(self.every, "%Y-%m-%d"))

    @property
    def _truth_has_runs(self):
        return bool(self.truth) and "run" in self.truth[0]

    def _example(self, row):
        return row["run"] if self._truth_has_runs else None, row["id"]

    def _listed(self):
        """The row of the truth for each example. A row with a label beats one without."""
        listed = {}
        for row in self.truth:
            known = listed.get(self._example(row), {"y_true": None})
            if known["y_true"] is None or (self.duplicates == "last" and row["y_true"] is not None):
                listed[self._example(row)] = row
        return {example: row for example, row in listed.items() if row["id"] is not None}

    def _without_repeats(self, rows):
        if self.duplicates not in ("first", "last"):
            return rows
        chosen = {}
        for row in rows if self.duplicates == "last" else reversed(rows):
            chosen[row["model"], row["run"], row["id"]] = row
        with_ids = [row for row in chosen.values() if row["id"] is not None]
        return with_ids + [row for row in rows if row["id"] is None]

    def _unpredicted(self):
        """By group, or None where the truth does not say which examples a run has."""
        has_runs = self.time or any("run" in row for row in self.rows)
        is_one_list = self.truth is not None and not has_runs and self.truth_default is None
        if not (self._truth_has_runs or is_one_list):
            return None
        rows, lacking = self._joined(), defaultdict(int)
        given = {(row["model"], row["run"], row["id"]) for row in rows}
        for model, run in {(row["model"], row["run"]) for row in rows if self._is_kept(row)}:
            for example in self._listed().values():
                is_expected = example.get("run", run) == run and self._may_be_kept(example)
                if is_expected and (model, run, example["id"]) not in given:
                    lacking[self._group(example | {"model": model, "run": run})] += 1
        return dict(lacking)

    def _may_be_kept(self, example):
        try:
            return self._is_kept(example)
        except KeyError:  # The predicate needs a column of the row that was never logged.
            return True

    def _score_columns(self):
        if isinstance(self.y_score, str):
            return {_text(self.positive): self.y_score}
        return {column.removeprefix("p_"): column for column in self.y_score or ()}

    def _decided(self, model, scores):
        """The prediction that the scores make."""
        if None in scores.values():
            return None
        if len(scores) > 1:
            return max(scores, key=scores.get)
        by_model = self.threshold if isinstance(self.threshold, dict) else {None: self.threshold}
        own = by_model.get(model, by_model.get(None))
        ((positive, score),) = scores.items()
        if score >= (0.5 if own is None else own):
            return positive
        labels = {self.truth_default, *(row["y_true"] for row in self.truth or self.rows)}
        (negative,) = set(map(_text, labels)) - {positive, None}
        return negative


def _text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _label(value):
    return frozenset(map(_text, value)) if isinstance(value, list) else _text(value)


def _shown(label):
    is_set = isinstance(label, frozenset)
    return json.dumps(sorted(label), separators=(",", ":"), ensure_ascii=False) if is_set else label
