"""What a history remembers of a log's content. SHA-256 is the same in every release."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from batcheval.counting.job import among_columns, columns_of_either_side
from batcheval.logs.find import storage
from batcheval.logs.log import Log
from batcheval.logs.opened import Opened
from batcheval.logs.spec import ReadSpec

MARK_LENGTH = 8
START_BYTES = 1 << 20
_HEAD_BYTES = 1 << 10
_MARKED_LINES = (2, 4, 8, 16, 32, 64)


class Entry(NamedTuple):
    log: int
    digest: str
    # A digest of the first kilobyte, if the log is that long.
    head: str
    length: int
    keys: str
    name: str
    # Digests up to the ends of some early lines, which tell logs apart below a long header.
    # Format 1 kept none.
    marks: str | None = None


def keys_of(log: Log) -> str:
    return _as_json(tuple(log.keys.items()))


@lru_cache(maxsize=1024)
def _as_json(keys: tuple[tuple[str, str | None], ...]) -> str:
    return json.dumps(dict(keys), sort_keys=True)


def content(log: Log, spec: ReadSpec) -> Iterator[bytes]:
    """A file's bytes, decompressed. For a table, a line a row, of the columns that matter."""
    if log.path:
        with storage.reading(log), storage.Content(log) as stored:
            yield from stored.chunks()
        return
    for frame in opened(log, spec).frames():
        yield frame.write_ndjson().encode()


def opened(log: Log, spec: ReadSpec) -> Opened:
    """With any ids, and without the columns that may be the truth's to give."""
    spec = replace(spec.with_any_ids(), optional_slices=spec.slices)
    shared = columns_of_either_side(spec.options) if spec.joins else frozenset()
    columns = Opened(log, replace(spec, ids=False, from_truth=shared)).columns
    return Opened(log, replace(spec, from_truth=shared - among_columns(shared, columns)))


def digests(log: Log, spec: ReadSpec, lengths: Iterable[int] = ()) -> tuple[Entry, dict[int, str]]:
    """The log's entry, and the digests of its beginnings of these lengths."""
    whole, length, start = hashlib.sha256(), 0, b""
    cuts, beginnings = sorted(set(lengths), reverse=True), {}
    for chunk in content(log, spec):
        start += chunk[: START_BYTES - len(start)]
        rest = memoryview(chunk)
        while cuts and cuts[-1] <= length + len(rest):
            whole.update(rest[: cuts[-1] - length])
            rest, length = rest[cuts[-1] - length :], cuts[-1]
            beginnings[cuts.pop()] = whole.hexdigest()
        whole.update(rest)
        length += len(rest)
    head = _short(start[:_HEAD_BYTES], 16) if length >= _HEAD_BYTES else ""
    entry = Entry(0, whole.hexdigest(), head, length, keys_of(log), log.name, _marks(start))
    return entry, beginnings


def _marks(start: bytes) -> str:
    ends = [found.end() for found in islice(re.finditer(b"\n", start), _MARKED_LINES[-1])]
    return "".join(
        _short(start[: ends[line - 1]], MARK_LENGTH) for line in _MARKED_LINES if line <= len(ends)
    )


def _short(data: bytes, length: int) -> str:
    return hashlib.sha256(data).hexdigest()[:length]
