"""Which collectors get a batch, and when."""

from collections.abc import Sequence

from batcheval.columns import ID
from batcheval.counting.collectors.base import Collectors
from batcheval.counting.collectors.cells import Cells, Pairs
from batcheval.counting.collectors.late_labels import Checksums, Witnesses
from batcheval.counting.collectors.scores import Scores
from batcheval.counting.collectors.sources import Holdings, Layouts
from batcheval.counting.collectors.waiting import Groups, Waiting
from batcheval.counting.copies import Signatures
from batcheval.logs.batch import Batch
from batcheval.logs.log import Log
from batcheval.logs.scan import scan
from batcheval.logs.shaping import Source
from batcheval.logs.spec import ReadSpec

# Every batch of the logs and of the truth, as it is read.
WHEN_READ = (Holdings, Checksums)
# A batch with ids, which has to meet the other rows of its examples first.
WHILE_WAITING = (Waiting, Groups)
# The rows that count, after any join, `where` and `duplicates`. Some may have no true label.
WHEN_READY = (Cells, Pairs, Scores, Signatures, Witnesses)


def collect(logs: Sequence[Log], spec: ReadSpec) -> Collectors:
    """The one pass through the rows: the same on this machine and on a cluster's workers."""

    def of_piece(source: Source, batches: list[Batch]) -> Collectors:
        own = Collectors(spec)
        own[Layouts].note(source, len(batches[0]))
        for batch in batches:
            waits = ID in batch.rows.columns
            batch = batch.compact() if waits or spec.scores else batch
            own.add(batch, (*WHEN_READ, *(WHILE_WAITING if waits else WHEN_READY)))
        return own

    found = Collectors(spec)
    for own in scan(logs, spec, of_piece):
        found.merge(own)
    return found
