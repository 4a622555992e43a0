"""From sources to counts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from batcheval.arrays.codes import distinct
from batcheval.counting.collectors.scores import Scores
from batcheval.counting.collectors.sources import Layouts
from batcheval.counting.copies import Signatures, refuse_copies
from batcheval.counting.counts import Counts
from batcheval.counting.idle_options import refuse_idle_options, refuse_unused_constants
from batcheval.counting.job import find_sources, prepare
from batcheval.counting.raw import RawCounts, to_counts
from batcheval.counting.reading import count_job
from batcheval.counting.score_kinds import check_score, has_only_high_scores
from batcheval.errors import InputError, listing, notice, option, printable
from batcheval.labels.classes import Labels
from batcheval.labels.spelling import announce_unused_renames
from batcheval.logs.log import Log
from batcheval.logs.shaping import DEFAULT_KEYS
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.times import runs_in_window
from batcheval.options import Options


class Counted(NamedTuple):
    counts: Counts
    raw: RawCounts


def count(source: object, options: Options) -> Counted:
    logs, truth = find_sources(source, options)
    refuse_idle_options([*logs, *truth], options)
    spec = ReadSpec(options, scores=bool(options.y_score), seeks_copies=len(logs) > 1)
    raw = count_job(prepare(logs, truth, spec))
    refuse_unused_constants(raw.roles, options)
    # Logs that name no model or no run may be several models' or seeds' answers to one test set.
    pooled = _pooled_keys(raw, logs)
    ignoring = () if pooled else ("y_pred",)
    remedy = "Pass each row once"
    refuse_copies(raw.frame(Signatures), logs.__getitem__, raw.job.spec, remedy, ignoring)
    if raw.cells.is_empty():
        raise _no_rows(logs, options)
    for key in pooled:
        notice(
            f"{len(logs):,} logs are pooled; those with no {key} column count as the {key}"
            f" '{DEFAULT_KEYS[key]}'. To tell them apart,"
            f" use {option(key)} or put {{{key}}} in the path."
        )
    if doubt := unused_thresholds(raw, options):
        raise InputError(doubt)
    if options.since or options.until:
        raw = raw.within(runs_in_window(distinct(raw.cells["run"]).to_list(), options))
    labels = raw.vocabulary().settle(options)
    announce_unused_renames(labels.spellings, options)
    check_labels(raw, labels)
    counts = to_counts(raw.cells, raw.pairs, spec.keys, labels, options)
    return Counted(replace(counts, undecided=raw.collected[Layouts].undecided), raw)


def check_labels(raw: RawCounts, labels: Labels) -> None:
    raw.check(labels)
    options = raw.job.spec.options
    # A threshold leaves the log's own predictions unread, which alone can unmask a confidence.
    if options.threshold and has_only_high_scores(raw.collected[Scores].result(), labels):
        with suppress(InputError):
            raw = count_job(raw.job.with_spec(options=options.but(threshold={})))
            labels = raw.vocabulary().settle(options)
        check_score(raw.collected[Scores].result(), labels)


def _no_rows(logs: Sequence[Log], options: Options) -> InputError:
    name = printable(logs[0].name) if len(logs) == 1 else f"The source ({len(logs):,} logs)"
    if options.where:
        return InputError(f"{name} has no rows that meet {option('where')}. Loosen it.")
    return InputError(f"{name} has no rows to score.")


def _pooled_keys(raw: RawCounts, logs: Sequence[Log]) -> list[str]:
    lacks = {
        "model": any(not (roles.model or roles.wide) for roles in raw.roles),
        "run": any(not roles.has_runs for roles in raw.roles),
    }
    # Files that differ by their paths' keys are not pooled by accident.
    is_told_apart = len({tuple(log.keys.items()) for log in logs}) == len(logs)
    return [key for key in DEFAULT_KEYS if lacks[key] and not is_told_apart]


def unused_thresholds(raw: RawCounts, options: Options) -> str | None:
    if not (named := options.threshold.keys() - {None}):
        return None
    models = distinct(raw.cells["model"]).to_list()
    if unknown := sorted(map(str, named - {*models})):
        known = listing(sorted(models))
        return f"{option('threshold')} names {listing(unknown)}, but the logs' models are {known}."
    return None
