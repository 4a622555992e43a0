"""Know logs by their content: which are known, which are new, and which are still there."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from batcheval.arrays.threads import in_order
from batcheval.errors import notice, printable
from batcheval.history.ingest.digests import Entry, digests, keys_of
from batcheval.history.store.file import Store
from batcheval.history.store.settings import portable, resolved
from batcheval.logs.find import storage
from batcheval.logs.find.changes import Fate, fate_of
from batcheval.logs.find.file_systems import file_system
from batcheval.logs.find.paths import hive_keys
from batcheval.logs.formats.choose import format_of
from batcheval.logs.log import Log
from batcheval.logs.spec import ReadSpec


class Ledger:
    """The history's logs and files, and what one call's sources make of them."""

    def __init__(self, store: Store | None, history: Path, spec: ReadSpec) -> None:
        self._history, self.spec = history, spec
        rows = store.rows if store else lambda _: []
        self.entries = {row[0]: Entry(*row) for row in rows("FROM _store.logs")}
        self._files = {(path, keys): tuple(rest) for path, keys, *rest in rows("FROM _store.files")}
        self._earlier_files = dict(self._files)
        self.is_changed = False
        # The logs of this call whose files the history has not seen as they are.
        self.unknown: list[Log] = []
        # By number: the logs of this call, and of those, the ones that have to be counted.
        self.seen: dict[int, Log] = {}
        self.new: dict[int, Log] = {}
        # Known logs that have turned up in another file.
        self.returned: set[int] = set()
        # Each log that was asked for, and where it is read from.
        self.located: dict[int, Log | None] = {}

    def sort_out(self, logs: Sequence[Log]) -> None:
        for log in logs:
            size, stamp, number = self._files.get(self._place(log), (None, None, 0))
            if log.data is None and (size, stamp) == (log.size, log.stamp):
                self.seen.setdefault(number, log)
            else:
                self.unknown.append(log)
        if not self.unknown:
            return
        known = {(entry.digest, entry.keys): number for number, entry in self.entries.items()}
        found = in_order(
            (partial(digests, log, self.spec) for log in self.unknown), self.spec.options.cores
        )
        last = max(self.entries, default=0)
        for log, (entry, _) in zip(self.unknown, found, strict=True):
            if (number := known.setdefault((entry.digest, entry.keys), last + 1)) > last:
                last = number
                self.entries[number] = entry._replace(
                    log=number, name=self._place(log)[0] or log.name
                )
                self.new[number] = self.located[number] = log._replace(number=number)
                self.is_changed = True
            elif number not in self.new:
                self.returned.add(number)
            if (first := self.seen.setdefault(number, log)) is not log and number in self.new:
                notice(f"{printable(log.name)} equals {printable(first.name)}, so it counts once.")
            if log.data is None:
                self._files[self._place(log)] = (log.size, log.stamp, number)
                self.is_changed = True
        # Messages name a log by where it is now.
        for number in self.returned:
            if path := self._place(self.seen[number])[0]:
                self.entries[number] = self.entries[number]._replace(name=path)

    def _place(self, log: Log) -> tuple[str, str]:
        return portable(log.path, self._history) if log.data is None else "", keys_of(log)

    def find(self, number: int) -> Log | None:
        """The log, if it is still there."""
        if number not in self.located:
            elsewhere = filter(None, map(partial(self._at, number), self._places[number]))
            log = self.seen.get(number) or next(elsewhere, None)
            self.located[number] = log and log._replace(number=number)
        return self.located[number]

    def find_whole(self, number: int) -> Log | None:
        """With all that it has gained since."""
        log = self.find(number)
        return log and log._replace(span=None)

    @cached_property
    def _places(self) -> dict[int, list[tuple[str, str]]]:
        places = defaultdict(list)
        for place, (_, _, number) in self._files.items():
            places[number].append(place)
        return places

    def _at(self, number: int, place: tuple[str, str]) -> Log | None:
        path = resolved(place[0], self._history)
        if not (found := file_system(path).find(path)):
            return None
        hive = hive_keys(found.path)
        constants = {
            key: value for key, value in json.loads(place[1]).items() if hive.get(key, ()) != value
        }
        log = Log(found.path, *found, constants=constants, hive=hive)
        if (found.size, found.stamp) == self._files[place][:2]:
            return log
        # Text that has grown since still begins with it.
        with storage.reading(log):
            length = self.entries[number].length if format_of(log) == "text" else None
        log = log._replace(length=length)
        return log if self._is(log, number) else None

    def known_length(self, log: Log) -> int:
        """Of the log that this file held last time, if it still begins with that. Else 0."""
        entry = self.entries.get(self._earlier_files.get(self._place(log), (0, 0, 0))[2])
        return (
            entry.length if entry and self._is(log._replace(length=entry.length), entry.log) else 0
        )

    def _is(self, log: Log, number: int) -> bool:
        return digests(log, self.spec)[0].digest == self.entries[number].digest

    def changed_meanwhile(self) -> list[Log]:
        """Of the logs that were read or relied on, those that are no longer what they were."""
        changed = [log for log in self.unknown if fate_of(log) is Fate.CHANGED]
        for number, log in self.located.items():
            if log is None or (fate := fate_of(log)) is Fate.UNTOUCHED:
                continue
            # The beginning of a log that has grown is checked along with the whole.
            is_beginning = log.span is not None and not log.span.start
            if fate is Fate.CHANGED or not (is_beginning or self._is(log, number)):
                changed.append(log)
        return changed

    def swap(self, numbers: dict[int, int]) -> None:
        """Each of these logs takes the other's number."""
        both = numbers | {other: number for number, other in numbers.items()}
        self.entries |= {new: self.entries[old]._replace(log=new) for old, new in both.items()}
        self._files = {
            place: (size, stamp, both.get(number, number))
            for place, (size, stamp, number) in self._files.items()
        }

    def drop(self, numbers: Collection[int]) -> None:
        self.entries = {
            number: entry for number, entry in self.entries.items() if number not in numbers
        }
        self._files = {place: file for place, file in self._files.items() if file[2] not in numbers}

    def write(self, store: Store) -> None:
        entries = pl.DataFrame(
            list(self.entries.values()),
            list(Entry._fields),
            schema_overrides={"marks": pl.String},
            orient="row",
        )
        store.replace("logs", entries)
        files = [(*place, *file) for place, file in self._files.items()]
        store.replace(
            "files", pl.DataFrame(files, ["path", "keys", "size", "stamp", "log"], orient="row")
        )
