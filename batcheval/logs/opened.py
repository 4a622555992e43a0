"""One log, opened: its reader, the role of each column, and its batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from batcheval.columns import TWIN, named
from batcheval.errors import InputError
from batcheval.logs.batch import Batch
from batcheval.logs.find.storage import reading
from batcheval.logs.formats.choose import format_of, open_reader
from batcheval.logs.formats.reader import Piece, Reader, Request
from batcheval.logs.log import Log
from batcheval.logs.roles import MissingColumnError, Roles, find_roles, loosely
from batcheval.logs.shaping import Source, shape, with_constants
from batcheval.logs.spec import ReadSpec


class Opened:
    """A log, its reader, and which of its columns play which role."""

    def __init__(self, log: Log, spec: ReadSpec) -> None:
        self.log, self._spec = log, spec
        with reading(log):
            self.reader: Reader = open_reader(log, spec.options, self._is_header)
        with log.blamed():
            self.roles: Roles = find_roles(self.columns, spec)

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
            find_roles(self._with_keys(list(dict.fromkeys(names))), self._spec)
        except InputError as error:
            return not isinstance(error, MissingColumnError)
        return True

    def request(self) -> Request:
        roles, spec = self.roles, self._spec
        needed = [name for name in roles.needed(spec.scores) if name not in self.log.constants]
        columns = [name for name in needed if name in self.reader.columns]
        twins = (name for name in self.reader.columns if TWIN in name)
        columns += [name for name in twins if name.partition(TWIN)[0] in columns]
        numbers = {roles.id, roles.time, roles.weight, roles.count, *roles.y_score} & {*columns}
        labels, tested = {*roles.y_true, *roles.y_pred}, {*dict(roles.where).values()}
        keys = {roles.model, roles.run, *dict(roles.by).values()}
        # With a column for each model or label, few rows are equal.
        repeat = not (roles.wide or roles.indicators)
        needs_rows = roles.id or roles.time or roles.weight or roles.count or spec.scores
        may_sum = repeat and not (needs_rows or spec.options.align == "rows") and bool(roles.y_pred)
        return Request(
            tuple(columns or self.reader.columns[:1]),
            may_sum,
            may_factorise=repeat,
            labels=tuple(labels & {*columns} - tested),
            by_row=tuple(filter(None, numbers - labels - tested - keys)),
            time=roles.time,
        )

    def pieces(self, request: Request | None = None) -> Iterator[Piece]:
        """At least one, so that a log with no rows still has its columns."""
        request = request or self.request()
        with reading(self.log):
            if self.log.span is None or format_of(self.log) == "text":
                pieces = self.reader.pieces(request)
            else:
                pieces = _within(self.log.span, self.reader.pieces(_by_row(request)), request)
            blank = partial(pl.DataFrame, schema=dict.fromkeys(request.columns, pl.String))
            yield next(pieces, request.piece(blank))
            yield from pieces

    def read(self, piece: Piece, logs: Sequence[Log] = ()) -> tuple[Source, list[Batch]]:
        """In the standard columns. A piece may hold several small `logs` of one layout."""
        with reading(self.log):
            raw = piece()
        with self.log.blamed():
            raw = with_constants(raw, logs or [self.log], self.roles.needed(self._spec.scores))
            return shape(raw, Source(self.log, self.roles), self.reader, self._spec)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The needed columns as they are written, row by row."""
        for piece in self.pieces(request := _by_row(self.request())):
            with reading(self.log):
                raw = piece()
            yield raw.frame().select(named(*request.columns))

    def values(self, name: str) -> Iterator[pl.Series]:
        for frame in self.frames():
            yield with_constants(Batch.of(frame, ()), [self.log], [name]).column(name)


def _by_row(request: Request) -> Request:
    return replace(request, may_sum=False, may_factorise=False)


def _within(span: range, pieces: Iterable[Piece], request: Request) -> Iterator[Piece]:
    seen = 0
    for piece in pieces:
        rows = piece().frame()
        yield request.piece(rows[max(span.start - seen, 0) : max(span.stop - seen, 0)].clone)
        seen += rows.height
