"""Read logs piece by piece on every core, and reduce each piece while it is still in cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, cast

import polars as pl

from batcheval.arrays.threads import in_order
from batcheval.columns import TWIN
from batcheval.errors import InputError, option, quote
from batcheval.logs.find.changes import Watch
from batcheval.logs.find.storage import reading
from batcheval.logs.formats.choose import format_of, open_reader
from batcheval.logs.log import Log, Piece, Reader, Request
from batcheval.logs.roles import MissingColumnError, ReadSpec, Roles, loosely
from batcheval.logs.shaping import Rows, shape, with_constants
from batcheval.logs.values import times

if TYPE_CHECKING:
    from batcheval.logs.batch import Batch
    from batcheval.logs.formats.parquet import ParquetReader


_BUNDLE_BYTES = 1 << 23
_BUNDLE_FILES = 256
_WORTH_A_BAR = 1 << 26


@contextmanager
def blaming(log: Log) -> Iterator[None]:
    """Begins an error's sentence with the log's name."""
    try:
        yield
    except InputError as error:
        message = error.args[0]
        error.args = log.error(message).args if message[0].islower() else error.args
        raise


class Opened:
    """A log, its reader, and which of its columns play which role."""

    def __init__(self, log: Log, spec: ReadSpec) -> None:
        self.log, self._spec = log, spec
        with reading(log):
            self.reader: Reader = open_reader(log, spec.options, self._is_header)
        with blaming(log):
            self.roles: Roles = spec.roles(self.columns)

    @property
    def columns(self) -> list[str]:
        return self._with_keys(self.reader.columns)

    def _with_keys(self, own: list[str]) -> list[str]:
        overridden = set(map(loosely, self.log.constants))
        own = [name for name in own if loosely(name) not in overridden]
        taken = set(map(loosely, own))
        return own + [name for name in self.log.keys if loosely(name) not in taken]

    def _is_header(self, names: list[str]) -> bool:
        try:
            self._spec.roles(self._with_keys(list(dict.fromkeys(names))))
        except InputError as error:
            return not isinstance(error, MissingColumnError)
        return True

    def request(self) -> Request:
        roles, spec = self.roles, self._spec
        needed = [name for name in roles.needed(spec.scores) if name not in self.log.constants]
        columns = [name for name in needed if name in self.reader.columns]
        twins = (name for name in self.reader.columns if TWIN in name)
        columns += [name for name in twins if name.partition(TWIN)[0] in columns]
        by_row = spec.ids or spec.scores or roles.weight or roles.count or roles.time or roles.wide
        numbers = [*filter(None, (roles.id, roles.time, roles.weight, roles.count)), *roles.y_score]
        keys = {roles.model, roles.run, *dict(roles.by).values(), *roles.y_true, *roles.y_pred}
        # Whether each column is needed either for the kind of a row, or for the row alone.
        is_separable = not (
            (roles.time and spec.per_log)
            or roles.wide
            or roles.indicators
            or roles.where
            or (spec.options.where and not spec.is_truth)
            or keys & {*numbers}
        )
        is_whole = {*needed} & {*numbers} <= {*columns} <= {*needed}
        return Request(
            tuple(columns or self.reader.columns[:1]),
            collapse=not by_row and not roles.indicators and bool(roles.y_pred),
            labels=tuple(
                {*roles.y_true, *roles.y_pred} & {*columns} - {*dict(roles.where).values()}
            ),
            unique=tuple(numbers),
            factor=bool(
                by_row
                and is_separable
                and is_whole
                and (roles.y_pred or spec.is_truth)
                and not spec.keys_only
            ),
            time=roles.time,
        )

    def rows(self, raw: pl.DataFrame | Batch, logs: Sequence[Log] = ()) -> Rows:
        kinds, apart = (raw, None) if isinstance(raw, pl.DataFrame) else (raw.cells, raw)
        needed = self.roles.needed(self._spec.scores)
        with blaming(self.log):
            needed = [name for name in needed if apart is None or name not in apart.rows.columns]
            kinds = with_constants(kinds, logs or [self.log], needed)
            return shape(kinds, apart, self.log, self.reader, self.roles, self._spec)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The needed columns as they are written, row by row."""
        for piece in self.pieces(replace(self.request(), collapse=False, factor=False)):
            with reading(self.log):
                raw = piece()
            assert isinstance(raw, pl.DataFrame)
            yield raw

    def values(self, name: str) -> Iterator[pl.Series]:
        return (with_constants(raw, [self.log], [name])[name] for raw in self.frames())

    def pieces(self, request: Request | None = None) -> Iterator[Piece]:
        """At least one, so that a log with no rows still has its columns."""
        request = request or self.request()
        with reading(self.log):
            if self.log.span is None or format_of(self.log) == "text":
                pieces = self.reader.pieces(request)
            else:
                by_row = replace(request, collapse=False, factor=False)
                pieces = _rows_within(self.log.span, self.reader.pieces(by_row))
            yield next(pieces, pl.DataFrame(schema=dict.fromkeys(request.columns, pl.String)).clone)
            yield from pieces

    def read(self, piece: Piece) -> Rows:
        with reading(self.log):
            raw = piece()
        return self.rows(raw)


def _rows_within(span: range, pieces: Iterable[Piece]) -> Iterator[Piece]:
    seen = 0
    for piece in pieces:
        rows = cast(pl.DataFrame, piece())
        yield rows[max(span.start - seen, 0) : max(span.stop - seen, 0)].clone
        seen += rows.height


def scan[T](logs: Sequence[Log], spec: ReadSpec, reduce: Callable[[Rows], T]) -> Iterator[T]:
    """The reduced pieces, in the order of the logs and their rows."""
    with _progress(sum(log.size for log in logs), len(logs)) as advance:
        for results in in_order(_tasks(logs, spec, reduce, advance), spec.options.cores):
            yield from results


def _tasks[T](
    logs: Sequence[Log],
    spec: ReadSpec,
    reduce: Callable[[Rows], T],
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


def _read_piece[T](
    opened: Opened, piece: Piece, watch: Watch, reduce: Callable[[Rows], T]
) -> list[T]:
    with watch:
        return [reduce(opened.read(piece))]


def _read_bundle[T](logs: list[Log], spec: ReadSpec, reduce: Callable[[Rows], T]) -> list[T]:
    with Watch(logs):
        return _read_small(logs, spec, reduce)


def _read_small[T](logs: list[Log], spec: ReadSpec, reduce: Callable[[Rows], T]) -> list[T]:
    results: list[T] = []
    together = spec.options.align != "rows"
    while logs:
        opened, taken = Opened(logs[0], spec), 0
        if together and opened.log.path.endswith(".parquet"):
            from batcheval.logs.formats.small_files import read_alike

            try:
                with reading(opened.log):
                    raw, taken = read_alike(
                        cast("ParquetReader", opened.reader),
                        logs,
                        opened.request(),
                        spec.tells_logs_apart(opened.roles),
                    )
                results += [reduce(opened.rows(raw, logs[:taken]))] if taken else []
            except InputError:
                together, taken = False, 0  # One by one, to name the file at fault.
        if not taken:
            results += [reduce(opened.read(piece)) for piece in opened.pieces()]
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
