"""Logs that begin with other logs. Their shared rows count once, and are not scored again."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import polars as pl

from batcheval.errors import notice, printable
from batcheval.history.ingest.digests import (
    MARK_LENGTH,
    START_BYTES,
    Entry,
    content,
    digests,
    opened,
)
from batcheval.history.ingest.ledger import Ledger
from batcheval.logs.find.storage import reading
from batcheval.logs.formats.choose import format_of
from batcheval.logs.formats.text import Text
from batcheval.logs.log import Log
from batcheval.logs.spec import ReadSpec


@dataclass
class Growth:
    """A grown log is read in two parts: its beginning under the old number, and a new tail."""

    # The number of each tail, and of its beginning.
    beginnings: dict[int, int] = field(default_factory=dict)
    # The beginnings whose last line was unfinished when it was counted.
    mended: set[int] = field(default_factory=set)
    # Logs of this call that are the beginning of a longer one.
    contained: set[int] = field(default_factory=set)

    @property
    def rejoined_log(self) -> pl.Expr:
        """The `log` column, with each tail under the number of its beginning."""
        return pl.col("log").replace(self.beginnings)


def find_growth(
    ledger: Ledger, held: Collection[int], live: Collection[int], overruled: Collection[int]
) -> Growth:
    """Leaves in `ledger.new` only what has to be counted.

    `held` logs have holdings, and `live` ones some that count. `overruled` logs are wanted in
    their own right, even if the history has a longer one from outside this call.
    """
    growth, shorter = Growth(), {}
    doubtful = {*ledger.new, *overruled}
    for entry, others in _candidates(ledger, {*held, *ledger.new}, doubtful):
        if entry.log not in ledger.seen:
            others = [other for other in others if other.log not in overruled]
        if others and (log := ledger.find(entry.log)):
            found = digests(log, ledger.spec, (other.length for other in others))[1]
            shorter[entry.log] = [item for item in others if found.get(item.length) == item.digest]
            for other in shorter[entry.log]:
                if (start := ledger.seen.get(other.log)) and other.log not in growth.contained:
                    growth.contained.add(other.log)
                    notice(
                        f"{printable(log.name)} begins with all of {printable(start.name)},"
                        " which counts once."
                    )
    ledger.new = {
        number: log for number, log in ledger.new.items() if number not in growth.contained
    }
    for number in ledger.new.keys() & shorter.keys():
        taken = growth.beginnings.values()
        if free := [item for item in shorter[number] if item.log in held and item.log not in taken]:
            _split(ledger, number, max(free, key=lambda it: (it.log in live, it.length)), growth)
    return growth


def _candidates(
    ledger: Ledger, numbers: Collection[int], doubtful: Collection[int]
) -> Iterator[tuple[Entry, list[Entry]]]:
    """Each log, and the shorter ones that start as it does, where one of the two is doubtful."""
    heads = {(ledger.entries[number].keys, ledger.entries[number].head) for number in doubtful}
    alike: dict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    near = []
    for entry in map(ledger.entries.__getitem__, sorted(numbers)):
        if (entry.keys, entry.head) in heads or (entry.keys, "") in heads:
            near.append(entry := _with_marks(entry, ledger))
        alike[entry.keys, entry.head, entry.marks or ""].append(entry)
    for entry in near:
        marks = entry.marks or ""
        yield (
            entry,
            [
                other
                for head in {"", entry.head}
                for end in range(0, len(marks) + 1, MARK_LENGTH)
                for other in alike.get((entry.keys, head, marks[:end]), ())
                if other.length < entry.length and (entry.log in doubtful or other.log in doubtful)
            ],
        )


def _with_marks(entry: Entry, ledger: Ledger) -> Entry:
    if entry.marks is None and (log := ledger.find(entry.log)):
        start = log._replace(length=min(entry.length, START_BYTES))
        ledger.entries[entry.log] = entry._replace(marks=digests(start, ledger.spec)[0].marks)
    return ledger.entries[entry.log]


def _split(ledger: Ledger, number: int, beginning: Entry, growth: Growth) -> None:
    log = ledger.new[number]
    with reading(log):
        if format_of(log) == "text":
            end, is_mended, has_more = _end_in_text(log, beginning.length, ledger.spec)
        else:
            end, is_mended, has_more = _rows_before(log, beginning.length, ledger.spec), False, True
    growth.beginnings[number] = beginning.log
    growth.mended |= {beginning.log} if is_mended else set()
    ledger.located[beginning.log] = log._replace(number=beginning.log, span=range(end))
    ledger.new[number] = ledger.located[number] = log._replace(span=range(end, sys.maxsize))
    if not has_more:
        del ledger.new[number]


def _end_in_text(log: Log, length: int, spec: ReadSpec) -> tuple[int, bool, bool]:
    """The end of so many bytes once decoded, whether their last line goes on, and whether any
    text follows."""
    end, last = 0, b""
    for chunk in Text(log._replace(length=length), spec.options).chunks():
        end, last = end + len(chunk), chunk[-1:] or last
    after = b""
    for chunk in Text(log, spec.options).chunks_from(end):
        after += chunk
        if after and not after.isspace():
            break
    return end, last not in b"\r\n" and after[:1] not in b"\r\n", bool(after.strip())


def _rows_before(log: Log, length: int, spec: ReadSpec) -> int:
    if log.path:
        return sum(frame.height for frame in opened(log._replace(length=length), spec).frames())
    rows = 0
    for lines in content(log, spec):
        rows, length = rows + lines.count(b"\n", 0, length), max(length - len(lines), 0)
    return rows
