"""Know logs by their content: which are known, which have grown, and which are still there."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from batcheval.errors import notice, printable
from batcheval.history.file import Store
from batcheval.history.settings import portable, resolved
from batcheval.logs import storage
from batcheval.logs.log import Log
from batcheval.logs.paths import hive_keys
from batcheval.logs.roles import Plan
from batcheval.logs.scan import Opened
from batcheval.logs.threads import in_order

_HEAD_BYTES = 1 << 10


class Entry(NamedTuple):
    log: int
    digest: str
    # A digest of the first bytes, which rules out most logs as the beginning of another.
    head: str
    length: int
    keys: str
    name: str
    marks: str | None = None


def keys_of(log: Log) -> str:
    return _as_json(tuple(log.keys.items()))


@lru_cache(maxsize=1024)
def _as_json(keys: tuple[tuple[str, str | None], ...]) -> str:
    return json.dumps(dict(keys), sort_keys=True)


def _content(log: Log, plan: Plan) -> Iterable[bytes]:
    if not log.path:
        yield from (frame.write_ndjson().encode() for frame in Opened(log, plan).frames())
        return
    with storage.reading(log), storage.Content(log) as content:
        yield from content.chunks()


def digests(log: Log, plan: Plan, lengths: Iterable[int] = ()) -> tuple[Entry, dict[int, str]]:
    """The log's entry, and the digests of its beginnings of these lengths."""
    whole, length, head = hashlib.sha256(), 0, b""
    cuts, beginnings = sorted(set(lengths), reverse=True), {}
    for chunk in _content(log, plan):
        head += chunk[: _HEAD_BYTES - len(head)]
        rest = memoryview(chunk)
        while cuts and cuts[-1] <= length + len(rest):
            whole.update(rest[: cuts[-1] - length])
            rest, length = rest[cuts[-1] - length :], cuts[-1]
            beginnings[cuts.pop()] = whole.hexdigest()
        whole.update(rest)
        length += len(rest)
    short = hashlib.sha256(head).hexdigest()[:16] if length >= _HEAD_BYTES else ""
    return Entry(0, whole.hexdigest(), short, length, keys_of(log), log.name), beginnings


class Ledger:
    """The history's logs and files, and what one call's sources make of them."""

    def __init__(self, store: Store | None, history: Path, plan: Plan) -> None:
        self._history, self._plan = history, plan
        rows = store.rows if store else lambda _: []
        self.entries = {row[0]: Entry(*row) for row in rows("FROM _store.logs")}
        self._files = {(path, keys): tuple(rest) for path, keys, *rest in rows("FROM _store.files")}
        self.is_changed = False
        self.opened: list[Log] = []
        # By number: the logs of this call, and of those, the ones that have to be counted.
        self.seen: dict[int, Log] = {}
        self.new: dict[int, Log] = {}
        # Each log that another has grown from, and that other.
        self.superseded: dict[int, int] = {}
        self._looked_for: dict[int, Log | None] = {}

    def sort_out(self, logs: Sequence[Log]) -> None:
        unknown = []
        for log in logs:
            size, stamp, number = self._files.get(self._place(log), (None, None, 0))
            if log.data is None and (size, stamp) == (log.size, log.stamp):
                self.seen.setdefault(number, log)
            else:
                unknown.append(log)
        self.opened = unknown
        known = (
            {(entry.digest, entry.keys): number for number, entry in self.entries.items()}
            if unknown
            else {}
        )
        found = in_order(
            (partial(digests, log, self._plan) for log in unknown), self._plan.options.cores
        )
        last = max(self.entries, default=0)
        for log, (entry, _) in zip(unknown, found, strict=True):
            if (number := known.setdefault((entry.digest, entry.keys), last + 1)) > last:
                last = number
                self.entries[number] = entry._replace(
                    log=number, name=self._place(log)[0] or log.name
                )
                self.new[number] = log._replace(number=number)
                self.is_changed = True
            if (first := self.seen.setdefault(number, log)) is not log and number in self.new:
                notice(f"{printable(log.name)} equals {printable(first.name)}, so it counts once.")
            if log.data is None:
                self._files[self._place(log)] = (log.size, log.stamp, number)
                self.is_changed = True

    def _place(self, log: Log) -> tuple[str, str]:
        return portable(log.path, self._history) if log.data is None else "", keys_of(log)

    def find_growth(self, counted: Collection[int]) -> None:
        """Of two logs where one begins with the other, only the longer counts."""
        alike: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for number in [*counted, *self.new]:
            alike[self.entries[number].keys, self.entries[number].head].append(self.entries[number])
        # A new log can also be the beginning of an old one: an earlier copy that arrives late.
        heads = {(self.entries[number].keys, self.entries[number].head) for number in self.new}
        longer = [entry for group, entries in alike.items() if group in heads for entry in entries]
        for entry in sorted(longer, key=lambda entry: entry.length):
            shorter = [
                other
                for head in {"", entry.head}
                for other in alike.get((entry.keys, head), [])
                if other.length < entry.length and (entry.log in self.new or other.log in self.new)
            ]
            if shorter and (log := self.find(entry.log)):
                beginnings = digests(log, self._plan, (other.length for other in shorter))[1]
                for other in shorter:
                    if beginnings.get(other.length) == other.digest:
                        self.superseded[other.log] = entry.log
                        if start := self.seen.get(other.log):
                            notice(
                                f"{printable(log.name)} begins with all of {printable(start.name)},"
                                " which counts once."
                            )
        self.new = {
            number: log for number, log in self.new.items() if number not in self.superseded
        }

    def find(self, number: int) -> Log | None:
        """The log, if it is still there."""
        if number not in self.seen and number not in self._looked_for:
            self._looked_for[number] = next(
                filter(None, map(partial(self._at, number), self._places[number])), None
            )
        log = self.seen.get(number) or self._looked_for[number]
        return log and log._replace(number=number)

    @cached_property
    def _places(self) -> dict[int, list[tuple[str, str]]]:
        places = defaultdict(list)
        for place, (_, _, number) in self._files.items():
            places[number].append(place)
        return places

    def _at(self, number: int, place: tuple[str, str]) -> Log | None:
        if not (found := storage.find(resolved(place[0], self._history))):
            return None
        hive = hive_keys(found.path)
        constants = {
            key: value for key, value in json.loads(place[1]).items() if hive.get(key, ()) != value
        }
        log = Log(found.path, *found, constants=constants, hive=hive)
        is_untouched = (found.size, found.stamp) == self._files[place][:2]
        return (
            log
            if is_untouched or digests(log, self._plan)[0].digest == self.entries[number].digest
            else None
        )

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
