"""JSON Lines. Nested fields are columns such as `output.label`."""

import io
import json
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from typing import Any

import polars as pl

from batcheval.columns import ROWS
from batcheval.errors import InputError, quote, reason
from batcheval.logs.formats.json_fields import Fields, Path, has_match, keys_to_look_for, occurs
from batcheval.logs.formats.reader import HeaderTest, Piece, Reader, Request
from batcheval.logs.formats.text import Block, Text
from batcheval.options import Options

_SAMPLED_RECORDS = 200
# Python's json module writes these, though they are not JSON. Strings are matched to be kept.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+")|(NaN|-?Infinity)')
_EMPTY_RECORD = re.compile(rb"(?m)^ *\{\}[ \r]*$")


class JsonLinesReader(Reader):
    def __init__(self, text: Text, options: Options, is_header: HeaderTest) -> None:
        self._text = text
        fields = self._find_fields(options, is_header)
        self._paths, self._lists = fields.paths, fields.lists
        self.columns = list(self._paths)
        if not is_header(self.columns):
            # Damage is a likelier cause than a wrong name.
            for block in islice(self._all_blocks(), 1):
                self._raise_any_fault(block)

    def _first_lines(self) -> bytes:
        return self._text.head

    def _all_blocks(self) -> Iterator[Block]:
        return self._text.all_blocks(0, self.after_last_record)

    def _blocks(self) -> Iterator[Block]:
        return self._text.blocks(0, self.after_last_record)

    def _find_fields(self, options: Options, is_header: HeaderTest) -> Fields:
        """Writers leave nulls out, so a field may first occur in the last record."""
        fields = Fields()
        fields.note_lines(islice(io.BytesIO(self._first_lines()), _SAMPLED_RECORDS))

        def wanted() -> str:
            return keys_to_look_for([*fields.paths, *self._text.log.constants], options)

        if is_header(list(fields.paths)) and not occurs(wanted(), self._text):
            return fields
        for block in self._all_blocks():
            if not (keys := wanted()):
                break
            has_keys = has_match(block.data, keys)
            if has_keys or not is_header(list(fields.paths)):
                fields.note_block(block.data)
            if has_keys and not is_header(list(fields.paths)):
                # Polars does not look into a field that is an object in only some records.
                fields.note_lines(io.BytesIO(block.data))
        return fields

    def pieces(self, request: Request) -> Iterator[Piece]:
        for block in self._blocks():
            self.done = self._text.done
            yield request.piece(self._read, block, request)

    def _read(self, block: Block, request: Request) -> pl.DataFrame:
        paths = {name: self._paths[name] for name in request.columns}
        data = block.data
        try:
            frame = _parse(data, paths, self._lists, request.may_sum)
        except pl.exceptions.PolarsError:
            try:
                data = _NOT_FINITE.sub(_spell_not_finite, data)
                frame = _parse(data, paths, set(), request.may_sum)
            except pl.exceptions.PolarsError as error:
                self._raise_any_fault(block)
                cause = "nested too deeply" if "DepthLimit" in str(error) else reason(error)
                raise self._error(block, 0, f"or a later one: {cause}.") from None
        for name in paths:
            if found := self._opening(frame[name], "{", block):
                fact = f"has an object under {quote(name)}, where a plain value belongs."
                raise self._error(block, found.start(), f"{fact} Write all its values alike.")
        if any(self._opening(frame[name], "[", block) for name in paths):
            return _parse_lists_and_values(data, paths)
        return frame

    def _opening(self, column: pl.Series, bracket: str, block: Block) -> re.Match[bytes] | None:
        """Where a list or an object was read as text. Only the source tells it from a string."""
        if column.dtype != pl.String or not column.str.starts_with(bracket).any():
            return None
        key = self._paths[column.name][-1]
        spellings = {re.escape(json.dumps(key, ensure_ascii=escapes)) for escapes in (False, True)}
        return re.search(rf"(?:{'|'.join(spellings)})\s*:\s*\{bracket}".encode(), block.data)

    def _raise_any_fault(self, block: Block) -> None:
        """Record by record, for a log that is already in doubt."""
        end = 0
        for line in io.BytesIO(block.data):
            end += len(line)
            start = end - len(line.lstrip())
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deeply")
                cause += "" if line.endswith(b"\n") else "; the file seems cut off"
                fact = f"is not a whole JSON record ({cause}). Complete it or remove it."
                raise self._error(block, start, fact) from None
            if not isinstance(record, dict):
                raise self._error(block, start, "is not a JSON object. Remove it.")

    def _error(self, block: Block, place: int, fact: str) -> InputError:
        return self._text.error_at(block.offset + place, fact)


def _parse(
    data: bytes, paths: dict[str, Path], lists: set[Path], may_sum: bool, lenient: bool = False
) -> pl.DataFrame:
    values = (
        reduce(lambda outer, name: outer.struct.field(name), path[1:], pl.col(path[0])).alias(to)
        for to, path in paths.items()
    )
    schema = _schema(list(paths.values()), lists, 0)
    rows = pl.scan_ndjson(data, schema=schema, ignore_errors=lenient).select(values)
    frame = (rows.group_by(pl.all()).len(ROWS) if may_sum else rows).collect()
    # An empty record is not a row. Looking for one is slow, and it would show as nulls.
    if all(frame[name].has_nulls() for name in paths) and b"{}" in data:
        kept = _EMPTY_RECORD.sub(b"", data)
        return frame if kept == data else _parse(kept, paths, lists, may_sum, lenient)
    return frame


def _parse_lists_and_values(data: bytes, paths: dict[str, Path]) -> pl.DataFrame:
    """In a field that holds lists, a single value is a list of one."""
    texts = _parse(data, paths, set(), may_sum=False)
    lists = _parse(data, paths, set(paths.values()), may_sum=False, lenient=True)
    return texts.with_columns(
        own.zip_with(own.is_not_null() | text.is_null(), text.reshape((-1, 1)).arr.to_list())
        for text, own in zip(texts, lists, strict=True)
        if own.is_not_null().any()
    )


def _schema(paths: list[Path], lists: set[Path], level: int) -> dict[str, Any]:
    """Every value as text, since one field may hold numbers here and words there."""
    schema: dict[str, Any] = {}
    for path in paths:
        if len(path) == level + 1:
            schema[path[level]] = pl.List(pl.String) if path in lists else pl.String
        else:
            below = [other for other in paths if other[:-1][: level + 1] == path[: level + 1]]
            schema[path[level]] = pl.Struct(_schema(below, lists, level + 1))
    return schema


def _spell_not_finite(match: re.Match[bytes]) -> bytes:
    return match[1] or (b"null" if match[2] == b"NaN" else b'"%s"' % match[2])
