"""Read logs piece by piece on every core, and reduce each piece while it is still in cache."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby

import polars as pl

from batcheval.arrays.threads import in_order
from batcheval.columns import ID, WITNESS
from batcheval.errors import InputError, option, quote
from batcheval.logs.batch import Batch
from batcheval.logs.find.changes import Watch
from batcheval.logs.find.storage import reading
from batcheval.logs.formats.reader import Piece
from batcheval.logs.log import Log
from batcheval.logs.opened import Opened
from batcheval.logs.shaping import Source
from batcheval.logs.spec import ReadSpec
from batcheval.logs.values import times

type Reduce[T] = Callable[[Source, list[Batch]], T]

_BUNDLE_BYTES = 1 << 23
_BUNDLE_FILES = 256
_WORTH_A_BAR = 1 << 26


def scan[T](logs: Sequence[Log], spec: ReadSpec, reduce: Reduce[T]) -> Iterator[T]:
    """What `reduce` makes of each piece's batches, in the order of the logs and their rows."""
    if spec.options.align != "rows":
        yield from _scan(logs, spec, reduce)
        return
    # A row's id is its place in its file, or in the truth as a whole.
    lengths: Counter[object] = Counter()
    for source, batches in _scan(logs, spec, lambda *both: both):
        start = lengths[owner := None if spec.is_truth else source.log.file]
        lengths[owner] += len(batches[0])
        places = pl.int_range(start, lengths[owner], eager=True)
        names = [ID, WITNESS] if spec.is_truth and spec.witnesses is not None else [ID]
        ids = list(map(places.alias, names))
        yield reduce(
            source, [replace(own, rows=pl.DataFrame([*ids, *own.rows])) for own in batches]
        )


def _scan[T](logs: Sequence[Log], spec: ReadSpec, reduce: Reduce[T]) -> Iterator[T]:
    with _progress(sum(log.size for log in logs), len(logs)) as advance:
        for results in in_order(_tasks(logs, spec, reduce, advance), spec.options.cores):
            yield from results


def _tasks[T](
    logs: Sequence[Log],
    spec: ReadSpec,
    reduce: Reduce[T],
    advance: Callable[[float], object],
) -> Iterator[Callable[[], list[T]]]:
    total = sum(log.size for log in logs)
    most = min(total // (2 * spec.options.cores), _BUNDLE_BYTES)

    def is_small(log: Log) -> tuple[str, ...] | None:
        """Small files are opened by the threads, in bundles that have the same constant columns."""
        return (
            (*log.constants, "", *log.hive)
            if 0 < log.size < most // 2 and log.share[1] == 1
            else None
        )

    for kind, alike in groupby(logs, is_small):
        for bundle in _bundles(alike, most if kind else 0):
            if kind:
                advance(sum(log.size for log in bundle))
                yield partial(_read_bundle, bundle, spec, reduce)
                continue
            with (watch := Watch(bundle)):
                opened, done = Opened(bundle[0], spec), 0.0
                for piece in opened.pieces():
                    advance(opened.log.size * (opened.reader.done - done))
                    done = opened.reader.done
                    yield partial(_read_piece, opened, piece, watch, reduce)
            advance(opened.log.size * (1 - done))


def _bundles(logs: Iterable[Log], most: int) -> Iterator[list[Log]]:
    bundle, size = [], 0
    for log in logs:
        bundle.append(log)
        if (size := size + log.size) >= most or len(bundle) == _BUNDLE_FILES:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def _read_piece[T](opened: Opened, piece: Piece, watch: Watch, reduce: Reduce[T]) -> list[T]:
    with watch:
        return [reduce(*opened.read(piece))]


def _read_bundle[T](logs: list[Log], spec: ReadSpec, reduce: Reduce[T]) -> list[T]:
    results: list[T] = []
    together = spec.options.align != "rows"
    with Watch(logs):
        while logs:
            opened, taken = Opened(logs[0], spec), 0
            try:
                if together:
                    apart = opened.roles.tell_logs_apart(spec)
                    with reading(opened.log):
                        piece, taken = opened.reader.with_others(logs, opened.request(), apart)
                    results += [reduce(*opened.read(piece, logs[:taken]))] if piece else []
            except InputError:
                together, taken = False, 0  # One by one, to name the file at fault.
            if not taken:
                results += [reduce(*opened.read(piece)) for piece in opened.pieces()]
            logs = logs[taken or 1 :]
    return results


@contextmanager
def _progress(size: int, files: int) -> Iterator[Callable[[float], object]]:
    if size < _WORTH_A_BAR and files < 1000:
        yield lambda _: None
        return
    from tqdm import tqdm

    # disable=None shows the bar only on a terminal.
    with tqdm(
        desc="Reading", total=size, unit="B", unit_scale=True, delay=1, leave=False, disable=None
    ) as bar:
        yield bar.update


def find_day_order(logs: Sequence[Log], spec: ReadSpec) -> bool:
    """Whether numbered dates put the day first, which any one date past the 12th decides."""
    examples: dict[bool | None, tuple[Log, str]] = {}
    for log in logs:
        opened = Opened(log, spec)
        for column in opened.values(opened.roles.time or ""):
            found = times.day_orders(column)
            examples = {order: (log, text) for order, text in found.items()} | examples
    decided = examples.keys() - {None}
    if len(decided) == 1 or not examples:
        return False not in decided
    log, text = examples[True if decided else None]
    doubt = (
        f"which contradicts {quote(examples[False][1])}"
        if decided
        else "where day and month could swap"
    )
    raise log.error(
        f"has the date {quote(text)}, {doubt}. Give its {option('time_format')}, such as %d/%m/%Y."
    )
