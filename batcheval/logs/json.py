"""JSON Lines, and a JSON array of records. Nested fields are columns such as `output.label`."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import polars as pl

from batcheval.errors import option, quote, reason
from batcheval.logs.log import ROWS, HeaderTest, Piece, Reader, Request
from batcheval.logs.text import Block, Text

Path = tuple[str, ...]

_SAMPLED_RECORDS = 200
# Python's json module writes these, though they are not JSON. Strings are matched to be kept.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+")|(NaN|-?Infinity)')


class JsonLinesReader(Reader):
    def __init__(self, text: Text, is_header: HeaderTest) -> None:
        self._text = text
        # Each field's path, and whether it holds lists. None until it has had a value.
        self._fields: dict[Path, bool | None] = {}
        for record in islice(self._sample(), _SAMPLED_RECORDS):
            self._note(record, ())
        if not is_header(self.columns):
            self._search(is_header)

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return [".".join(path) for path in self._fields]

    def _sample(self) -> Iterator[Any]:
        for line in io.BytesIO(self._text.head):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)

    def _note(self, value: Any, path: Path) -> None:
        if isinstance(value, dict):
            self._fields.pop(path, None)
            for name, inner in value.items():
                self._note(inner, (*path, name))
        elif path and self._fields.get(path) is None:
            self._fields[path] = None if value is None else isinstance(value, list)

    def _search(self, is_header: HeaderTest) -> None:
        """Looks further for a field that the first records leave out, as writers do with nulls."""
        for block in self._blocks():
            for record in self._records(block):
                self._note(record, ())
            if is_header(self.columns):
                return

    def _blocks(self) -> Iterator[Block]:
        return self._text.blocks(0, self.after_last_record)

    def _records(self, block: Block) -> Iterator[Any]:
        """Record by record, for a log that is already in doubt."""
        for number, line in enumerate(io.BytesIO(block.data)):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deeply")
                cause += "" if line.endswith(b"\n") else "; the file seems cut off"
                fact = f"is not a whole JSON record ({cause}). Complete the line or remove it."
                raise self._text.error(block, number, fact) from None
            if not isinstance(record, dict):
                raise self._text.error(block, number, "is not a JSON object. Remove the line.")
            yield record

    def _parse(self, data: bytes, schema: dict[str, Any]) -> pl.LazyFrame:
        return pl.scan_ndjson(data, schema=schema)

    def pieces(self, request: Request) -> Iterator[Piece]:
        for block in self._blocks():
            self.done = self._text.done
            yield partial(self._read, block, request)

    def _read(self, block: Block, request: Request) -> pl.DataFrame:
        known = dict(zip(self.columns, self._fields, strict=True))
        paths = {name: known[name] for name in request.columns}
        paths |= {name: (name,) for name in request.absent if not self._is_parent(name)}
        try:
            frame = self._collect(block.data, paths, request.collapse)
        except pl.exceptions.PolarsError:
            try:
                finite = _NOT_FINITE.sub(_spell_not_finite, block.data)
                frame = self._collect(finite, paths, request.collapse)
            except pl.exceptions.PolarsError as error:
                list(self._records(block))
                raise self._text.error(block, 0, f"or a later one: {reason(error)}.") from None
        for name in paths.keys() - request.columns:
            if frame[name].is_not_null().any():
                raise self._text.log.error(
                    f"has a field {quote(name)} that its first records lack."
                    f" Name it with {option(name)}."
                )
        return frame.drop(paths.keys() - request.columns)

    def _is_parent(self, name: str) -> bool:
        return any(path[0] == name for path in self._fields)

    def _collect(self, data: bytes, paths: dict[str, Path], collapse: bool) -> pl.DataFrame:
        values = (
            reduce(lambda outer, name: outer.struct.field(name), path[1:], pl.col(path[0])).alias(
                to
            )
            for to, path in paths.items()
        )
        rows = self._parse(data, self._schema(list(paths.values()), 0)).select(values)
        frame = (rows.group_by(pl.all()).len(ROWS) if collapse else rows).collect()
        # An empty record is not a row. Looking for one is slow, and it would show as nulls.
        if all(frame[name].has_nulls() for name in paths) and (
            data.startswith(b"{}") or b"\n{}" in data
        ):
            kept = re.sub(rb"(?m)^\{\}\r?$", b"", data)
            return frame if kept == data else self._collect(kept, paths, collapse)
        return frame

    def _schema(self, paths: list[Path], level: int) -> dict[str, Any]:
        """Every value as text, since one field may hold numbers here and words there."""
        schema: dict[str, Any] = {}
        for path in paths:
            if len(path) == level + 1:
                schema[path[level]] = pl.List(pl.String) if self._fields.get(path) else pl.String
            else:
                below = [other for other in paths if other[: level + 1] == path[: level + 1]]
                schema[path[level]] = pl.Struct(self._schema(below, level + 1))
        return schema


class JsonArrayReader(JsonLinesReader):
    def _sample(self) -> Iterator[Any]:
        head, position = self._text.head.decode(errors="replace"), 0
        with suppress(ValueError, RecursionError):
            while True:
                record, position = json.JSONDecoder().raw_decode(head, head.index("{", position))
                yield record

    def _blocks(self) -> Iterator[Block]:
        """Arrays of their own, cut between records. A cut is right if the part before it parses."""
        first_key = re.match(rb'\s*\[\s*(\{\s*"[^"]*")', self._text.head)
        start = first_key[1] if first_key else b"{"
        data, offset, retry_at = b"", 0, 0
        for chunk in self._text.chunks():
            cut = data.rfind(start) if len(data) >= retry_at else -1
            records = data[: max(cut, 0)].rstrip()
            if records.endswith(b",") and self._is_array(records[:-1] + b"]"):
                yield Block(records[:-1] + b"]", offset)
                data, offset, retry_at = b"[" + data[cut:], offset + cut - 1, 0
            elif len(data) >= retry_at:
                retry_at = 2 * len(data)
            data += chunk
        yield Block(data, offset)

    def _is_array(self, data: bytes) -> bool:
        try:
            finite = _NOT_FINITE.sub(_spell_not_finite, data) if b"NaN" in data else data
            pl.read_json(finite, schema={"": pl.String})
        except pl.exceptions.PolarsError:
            return False
        return True

    def _records(self, block: Block) -> Iterator[Any]:
        try:
            return iter(json.loads(block.data))  # type: ignore[no-any-return]
        except json.JSONDecodeError as error:
            fact = f"is not valid JSON ({error.msg}). If the file is cut off, write it again."
            raise self._text.error(block, error.lineno - 1, fact) from None

    def _parse(self, data: bytes, schema: dict[str, Any]) -> pl.LazyFrame:
        return pl.read_json(data, schema=schema).lazy()


def _spell_not_finite(match: re.Match[bytes]) -> bytes:
    return match[1] or (b"null" if match[2] == b"NaN" else b'"%s"' % match[2])
