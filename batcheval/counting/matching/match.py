"""All the rows of some examples, made ready to count: labelled, filtered, once each and paired."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from batcheval.arrays.numbering import Numbering
from batcheval.arrays.threads import each
from batcheval.columns import ID, KEPT, WHERE
from batcheval.counting.collectors.base import Collectors
from batcheval.counting.collectors.late_labels import StillLabelled
from batcheval.counting.collectors.stages import WHEN_READY
from batcheval.counting.job import Job
from batcheval.counting.matching.clashes import Clashes
from batcheval.counting.matching.examples import number_examples
from batcheval.counting.matching.id_spellings import with_one_spelling
from batcheval.counting.matching.pairs import Baselines
from batcheval.counting.matching.repeats import Overruled, Repeats, has_repeats
from batcheval.counting.matching.truth import where_columns, with_truth
from batcheval.errors import InputError, option, quote
from batcheval.logs.batch import Batch, together
from batcheval.logs.shaping import DEFAULT_KEYS
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values.where import meets


@dataclass(frozen=True, eq=False)
class Matching:
    """The job, and what only all its rows together could tell."""

    job: Job
    # Batches with no rows, for a part in which a side has none.
    blank_logs: Batch
    blank_truth: Batch | None
    among_words: bool

    def count(self, logs: Iterable[Batch], truth: Iterable[Batch], stride: int) -> Collectors:
        """`stride` divides the difference of any two ids here that are one integer."""
        spec, truth_spec = self.job.spec, self.job.truth_spec
        found, threads = Collectors(spec), spec.options.cores
        if spec.only is not None:
            logs = (batch.where(spec.keeps(batch.cells)) for batch in logs)
        sides = {"logs": list(logs) or [self.blank_logs]}
        sides |= {} if self.blank_truth is None else {"truth": list(truth) or [self.blank_truth]}
        sides = {
            side: [replace(own, cells=spec.key_names.applied(own.cells)) for own in batches]
            for side, batches in sides.items()
        }
        sides = with_one_spelling(sides, self.among_words)
        batches = sides.pop("logs")
        if truth_spec:
            batches = with_truth(batches, together(sides["truth"]), truth_spec, stride, found)
        for batch in batches:
            # Before `where` and `duplicates`, which may drop a row that still has its label.
            found.add(batch, [StillLabelled])
        batches = [_meeting_where(batch, spec) for batch in batches]
        # A row that stands for many has no one partner.
        names = [] if spec.options.count else spec.options.baseline_models
        batches, examples = self._once_each(batches, bool(names), stride, found)
        baselines = Baselines(batches, examples, names, threads) if names and examples else None
        if baselines and not truth_spec:
            baselines.compare_truths(found[Clashes])

        def collect(place: int) -> Collectors:
            own = Collectors(spec)
            own.add(baselines.beside(place) if baselines else batches[place], WHEN_READY)
            return own

        return found.merge(*each(collect, range(len(batches)), threads=threads))

    def _once_each(
        self, batches: list[Batch], pairs: bool, stride: int, found: Collectors
    ) -> tuple[list[Batch], Numbering | None]:
        spec, options = self.job.spec, self.job.spec.options
        may_repeat = options.duplicates == "keep" or spec.ids_are_optional
        if not pairs and (may_repeat or options.align == "rows"):
            return batches, None
        examples = number_examples(batches, True, stride, options.cores)
        if not has_repeats(batches, examples, options.cores):
            return batches, examples
        repeats = Repeats(batches, examples, spec)
        if options.duplicates:
            kept, examples = repeats.settle(options.duplicates, found[Overruled])
            return [kept], examples
        row = repeats.example().row(0, named=True)
        cause = "If the files are different models, put {model} in the path. "
        raise InputError(
            f"The id {quote(self.job.written_id(row[ID]))} occurs more than once for model"
            f" {quote(row['model'])} in run {quote(row['run'])}. "
            + cause * (row["model"] == DEFAULT_KEYS["model"] and len(self.job.logs) > 1)
            + f"Leave out any copy of a log, or set {option('duplicates')} to first, last or keep."
        )


def _meeting_where(batch: Batch, spec: ReadSpec) -> Batch:
    if spec.filters_after_join:
        options = spec.options
        batch = batch.where(
            meets(options.where or "", where_columns(batch.cells), options.timezone)
        )
    elif KEPT in batch.cells.columns:
        batch = batch.where(batch.cells[KEPT])
    return batch.without(KEPT, WHERE)
