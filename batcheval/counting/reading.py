"""Read logs once, here or on a cluster, and count what was read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import polars as pl

from batcheval.columns import RUN
from batcheval.counting.cluster import Cluster
from batcheval.counting.collectors.base import Collectors, FrameCollector
from batcheval.counting.collectors.cells import Cells, Pairs
from batcheval.counting.collectors.sources import Layouts
from batcheval.counting.collectors.stages import collect
from batcheval.counting.collectors.waiting import Groups, Waiting
from batcheval.counting.job import Job, check_runs
from batcheval.counting.limits import check_limits
from batcheval.counting.matching.match import Matching
from batcheval.counting.matching.repeats import Overruled, refuse_restarting_ids
from batcheval.counting.matching.truth import Listed, Predicted, with_unpredicted
from batcheval.counting.raw import RawCounts
from batcheval.counting.spill import parts_of
from batcheval.counting.workers import connected
from batcheval.errors import notice, option, plural, printable
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log
from batcheval.logs.scan import find_day_order
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.times import DayOrderNeededError


class Machines(Protocol):
    def collect(self, logs: Sequence[Log], spec: ReadSpec) -> Collectors: ...

    def match(self, matching: Matching, logs: Waiting, truth: Waiting) -> Iterator[Collectors]:
        """Counts the waiting rows, some examples at a time."""


class _Here:
    collect = staticmethod(collect)

    def match(self, matching: Matching, logs: Waiting, truth: Waiting) -> Iterator[Collectors]:
        for part in parts_of([logs.rows, truth.rows]):
            yield matching.count(part.batches(0), part.batches(1), part.among)


@contextmanager
def reading(job: Job, size: int = 0) -> Iterator[Reading]:
    """Nothing is read yet. `size` is that of any logs beyond the job's that may have to be."""
    if job.spec.options.cluster is None:
        yield Reading(job, _Here())
        return
    with connected(job.spec.options.cluster) as workers:
        size += sum(log.size for log in (*job.logs, *job.truth))
        yield Reading(job, Cluster(workers, size))


def count_job(job: Job) -> RawCounts:
    with reading(job) as rows:
        rows.read(job.logs)
        return rows.count()


class Reading:
    """`job` has the logs so far, and what reading them has settled."""

    def __init__(self, job: Job, machines: Machines) -> None:
        self.job, self._machines = replace(job, logs=[]), machines
        self.collected = Collectors(job.spec)
        self._first_names = job.spec.key_names

    @cached_property
    def truth(self) -> Collectors:
        if self.job.truth_spec is None:
            return Collectors(self.job.spec)
        return self._machines.collect(self.job.truth, self.job.truth_spec)

    @property
    def has_ids(self) -> bool:
        return bool(self.job.truth) or self.collected[Waiting].blank is not None

    def read(self, logs: Sequence[Log], **changes: object) -> None:
        """Those of these logs that have not been read, with these changes to the spec."""
        known = {log.number for log in self.job.logs}
        if not (logs := [log for log in logs if log.number not in known]):
            return
        self.job = self.job.with_spec(truth_has_lists=self.truth[Waiting].has_sets)
        try:
            found = self._machines.collect(logs, self.job.with_spec(**changes).spec)
        except DayOrderNeededError:
            order = find_day_order(logs, self.job.with_spec(**changes).spec)
            self.job = self.job.with_spec(day_first=order)
            found = self._machines.collect(logs, self.job.with_spec(**changes).spec)
        self.collected.merge(found)
        self.job = replace(self.job, logs=[*self.job.logs, *logs])

    def named(self, collector: FrameCollector, keys: Sequence[str] = RUN) -> pl.DataFrame | None:
        """Its result, in which these keys get their one name from now on."""
        if (frame := collector.result()) is None:
            return None
        names = self.job.spec.key_names.meeting([frame], keys)
        self.job = self.job.with_spec(key_names=names)
        return names.applied(frame)

    def count(self, **changes: object) -> RawCounts:
        """All that has been read, with these changes to the spec. It can be counted again."""
        roles, truth_roles = self.collected[Layouts].result(), self.truth[Layouts].result()
        check_runs(roles, truth_roles)
        found = Collectors(self.job.spec).merge(self.collected)
        if (blank := self.collected[Waiting].blank) is not None:
            for part in self._machines.match(
                self._matching(blank, changes), self.collected[Waiting], self.truth[Waiting]
            ):
                found.merge(part)
        cells = self.named(found[Cells], self.job.spec.keys)
        self.job.spec.key_names.announce_stops(self._first_names)
        job = self.job.with_spec(**changes)
        spec, result = job.spec, partial(found.frame, names=job.spec.key_names)
        pairs = result(Pairs)
        assert cells is not None
        if spec.only is not None:
            cells = cells.filter(spec.keeps(cells))
            pairs = None if pairs is None else pairs.filter(spec.keeps(pairs))
        if pairs is not None:
            pairs = pairs.filter(pl.col("baseline").is_in(spec.options.baseline))
        check_limits(cells, spec.options)
        if (overruled := result(Overruled)) is not None:
            refuse_restarting_ids(overruled, cells, spec.options.by)
        listed, predicted = result(Listed), result(Predicted)
        if listed is not None and predicted is not None:
            cells = self._with_truth(cells, listed, predicted)
        return RawCounts(job, found, cells, pairs, roles, truth_roles)

    def _matching(self, blank: Batch, changes: dict[str, object]) -> Matching:
        options, truth = self.job.spec.options, self.truth[Waiting]
        if options.align == "rows":
            self._check_lengths()
        # Slices matter before they are counted only where a row may give way to another.
        keys = self.job.spec.keys if options.duplicates else RUN
        for side in (self.collected, self.truth):
            self.named(side[Groups], keys)
        job = self.job.with_spec(**changes)
        if job.truth_spec:
            job = replace(job, truth_spec=replace(job.truth_spec, options=job.spec.options))
        return Matching(
            job, blank, truth.blank, self.collected[Waiting].has_words or truth.has_words
        )

    def _check_lengths(self) -> None:
        job, lengths = self.job, self.collected[Layouts].rows_by_file
        first = job.truth[0] if job.truth else job.logs[0]
        expected = self.truth[Layouts].rows_by_file.total() if job.truth else lengths[first.file]
        for log in job.logs:
            if lengths[log.file] != expected:
                raise log.error(
                    f"has {plural(lengths[log.file], 'row')} and {printable(first.name)} has"
                    f" {expected:,}, so they cannot be matched by position. Complete the shorter,"
                    f" or join on an {option('id')}."
                )

    def _with_truth(
        self, cells: pl.DataFrame, listed: pl.DataFrame, predicted: pl.DataFrame
    ) -> pl.DataFrame:
        spec, truth_spec = self.job.spec, self.job.truth_spec
        # A history expects its labels to come later.
        if listed["n"].sum() and not predicted["n"].sum() and not spec.per_log:
            notice(
                f"No id of the truth is in the logs. Check {option('id')}, and the truth's runs."
            )
        # Only some truths say which examples a run has.
        has_runs = any(roles.has_runs for roles in self.collected[Layouts].result())
        is_whole = not has_runs and spec.options.truth_default is None
        if is_whole or (truth_spec and truth_spec.by_run):
            return with_unpredicted(cells, listed, predicted)
        return cells
