"""Sources that are still being written. Only whole records of one version of a file count."""

import codecs
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from batcheval.counting.job import find_sources
from batcheval.errors import InputError, listing, notice
from batcheval.history.ingest.ledger import Ledger
from batcheval.logs.find.changes import Fate, changed_error, fate_of
from batcheval.logs.find.sources import each
from batcheval.logs.find.storage import Content, reading
from batcheval.logs.formats.choose import format_of
from batcheval.logs.formats.text import Text
from batcheval.logs.log import Log
from batcheval.logs.opened import Opened
from batcheval.logs.scan import scan
from batcheval.logs.spec import ReadSpec
from batcheval.options import Options

_START_BYTES = 1 << 12
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Sources:
    """The logs and the truth of one call, less what has to wait for the next."""

    def __init__(self, source: object) -> None:
        self._source = each(source)
        self.logs: list[Log] = []
        self.truth: list[Log] = []
        self._listings = 0
        # What is left of each file that has to wait, by its name.
        self._waiting: dict[str, str] = {}

    def find(self, options: Options) -> None:
        if not self._listings:
            self._list(options)

    def _list(self, options: Options) -> None:
        self._listings, self._waiting = self._listings + 1, {}
        self.logs, self.truth = find_sources(self._source, options)
        # Rotation leaves an empty file where the next rows will go.
        empty = [log for log in self.logs + self.truth if log.data is None and not log.size]
        self._cut(dict.fromkeys((log.path for log in empty), 0))

    def revise(self, ledger: Ledger, on_overlap: str | None, has_failed: bool) -> bool:
        """After the logs were counted. Returns whether that has to be done again."""
        changed = ledger.changed_meanwhile()
        changed_truth = [log for log in self.truth if fate_of(log) is Fate.CHANGED]
        if not changed and not changed_truth:
            return self._cut(self._finished_sizes(ledger, has_failed))
        # A pipe or a stream can be read only once.
        if self._listings == 1 and all(log.data is None for log in self.logs + self.truth):
            self._list(ledger.spec.options)
        elif changed_truth or on_overlap == "replace":
            raise changed_error([*changed_truth, *changed][0])
        else:
            self._cut(dict.fromkeys((log.path for log in changed), 0))
        return True

    def _finished_sizes(self, ledger: Ledger, has_failed: bool) -> dict[str, int]:
        """A last line with no line end counts, unless it cannot be read or is being written."""
        options, sizes = ledger.spec.options, {}
        spec = replace(ledger.spec, optional_slices=options.by, day_first=True)
        if options.truth is not None:
            # Either side may have their columns.
            spec = replace(spec, options=(options := options.but(where=None, weight=None)))
        truth_spec = ReadSpec(options, is_truth=True, ids=True)
        # Of a log that has grown, the new part is the quickest to fail.
        tails = {log.path: log for log in ledger.new.values() if log.span}
        for logs, own in ((ledger.unknown, spec), (self.truth, truth_spec)):
            for log in logs:
                is_growing = fate_of(log) is Fate.GROWN
                if not (is_growing or has_failed) or (size := _finished_size(log, own)) == log.size:
                    continue
                parts = [tails[log.path], log] if log.path in tails else [log]
                if is_growing or not all(_is_readable(part, own) for part in parts):
                    # A last line that has been counted stays so, until it can be read again.
                    sizes[log.path] = max(size, ledger.known_length(log))
        return sizes

    def _cut(self, sizes: dict[str, int]) -> bool:
        """Returns whether anything is now left out that was not before."""
        before = [log.size for log in self.logs + self.truth]
        self.logs = self._within(self.logs, sizes)
        # With no truth at all, no label could be told from a label that was taken back.
        if any(sizes.get(log.path, 1) for log in self.truth):
            self.truth = self._within(self.truth, sizes)
        return before != [log.size for log in self.logs + self.truth]

    def _within(self, logs: Sequence[Log], sizes: dict[str, int]) -> list[Log]:
        for log in logs:
            if log.path in sizes:
                self._waiting[log.name] = "last line" if sizes[log.path] else "file"
        return [
            log._replace(size=sizes.get(log.path, log.size))
            for log in logs
            if sizes.get(log.path) != 0
        ]

    def announce(self) -> None:
        for part, fact in (
            ("file", "Still empty or being written, and left for next time"),
            ("last line", "An unfinished last line is left for next time in"),
        ):
            if names := [name for name, own in self._waiting.items() if own == part]:
                notice(f"{fact}: {listing(names, 5)}.")


def _finished_size(log: Log, spec: ReadSpec) -> int:
    """How much of a file is whole records, if it stops in the middle of one. 0 if it is blank."""
    if log.data is not None:
        return log.size
    with reading(log), Content(log) as content:
        start, is_plain = content.read(_START_BYTES), not content.compression
        text = start.removeprefix(codecs.BOM_UTF8).lstrip()
        if (not text or start in _UTF16_MARKS) and len(start) < _START_BYTES:
            return 0
        # An object or an archive appears whole, so one that is cut off is damaged.
        if not is_plain or log.is_remote or format_of(log) != "text":
            return log.size
        with open(log.path, "rb") as file:
            offset = file.seek(max(log.size - spec.options.max_line_bytes, 0))
            tail = file.read(log.size - offset)
    if text.startswith(b"[") and text[1:].lstrip()[:1] in b"{":
        return log.size if tail.rstrip().endswith(b"]") else 0
    if tail.rstrip(b"\0").endswith((b"\n", b"\r")):
        return log.size
    if start.startswith(_UTF16_MARKS):
        return 0
    if not (end := tail.rfind(b"\n") + 1):
        return log.size if offset or tail.endswith((b"]", b"}")) else 0
    for _ in range(_lines_in_open_quote(log._replace(size=offset + end), spec)):
        end = tail.rfind(b"\n", 0, end - 1) + 1
    return offset + end


def _lines_in_open_quote(log: Log, spec: ReadSpec) -> int:
    # Any other fault is reported when the log is counted.
    with suppress(InputError):
        reader = Opened(log, spec).reader
        for last in deque(Text(log, spec.options).blocks(0, reader.after_last_record), 1):
            return last.data.count(b"\n", reader.after_last_record(last.data))
    return 0


def _is_readable(log: Log, spec: ReadSpec) -> bool:
    try:
        deque(scan([log], spec, lambda *_: None), 0)
    except InputError:
        return False
    return True
