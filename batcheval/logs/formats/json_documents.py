"""JSON that is one value: an array of records, or an object that holds one.

The array is turned into JSON Lines a block at a time, byte for byte, so that places stay true.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array
from batcheval.errors import listing
from batcheval.logs.formats.json import JsonLinesReader
from batcheval.logs.formats.json_fields import given_names
from batcheval.logs.formats.reader import HeaderTest, Reader, Request
from batcheval.logs.formats.text import Block, Text
from batcheval.logs.roles import loosely
from batcheval.options import Options

_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_COMMA = ord(",")
_STRING = rb'"(?:[^"\\]|\\.)*+"'
_MEMBER = re.compile(rb"\s*(%b)\s*:\s*(\[\s*\{|[\[{]|%b|[\w.+-]+)" % (_STRING, _STRING))
# Past these, an object is data itself and not a wrapping. Each list is tried in a pass of its own.
_MOST_MEMBERS = 10_000
_MOST_LISTS = 16
_REMEDY = "Save it as JSON Lines, or as an array with one object a row."


class _Stretch(NamedTuple):
    """Some of a JSON value, with the brackets and commas that lie outside its strings."""

    data: bytes
    offset: int
    places: Array
    marks: Array
    # How many brackets are open after each mark.
    depths: Array
    # Whether the value ends here, and more than white space follows.
    is_followed: bool


def _stretches(text: Text, offset: int, level: int) -> Iterator[_Stretch]:
    """The value that begins at `offset`, cut before commas that lie at most `level` deep."""
    data, depth, chunks = b"", 0, text.chunks_from(offset)
    for chunk in chunks:
        data += chunk
        places, marks = _punctuation(data)
        depths = depth + np.cumsum(_DEPTH_STEPS[marks], dtype=np.int32)
        closing = np.flatnonzero(depths <= 0)[:1]
        count = int(closing[0]) + 1 if len(closing) else len(marks)
        cuts = np.flatnonzero((marks[:count] == _COMMA) & (depths[:count] <= level))
        end = int(places[count - 1]) + 1 if len(closing) else len(data)
        edges = np.concatenate([[0], places[cuts], [end]])
        longest = np.diff(edges).argmax()
        text.check_length(edges[longest + 1] - edges[longest], offset + edges[longest], "record")
        if len(closing):
            more = any(rest.strip(b"\x1a \t\r\n") for rest in chain([data[end:]], chunks))
            yield _Stretch(data[:end], offset, places[:count], marks[:count], depths[:count], more)
            return
        if end := int(edges[-2]):
            count = int(cuts[-1])
            yield _Stretch(data[:end], offset, places[:count], marks[:count], depths[:count], False)
            data, offset, depth = data[end:], offset + end, int(depths[count])
    raise text.error_at(
        offset,
        "is not valid JSON from there on: a bracket or a quote is never closed."
        " If the file is cut off, write it again.",
    )


def _punctuation(data: bytes) -> tuple[Array, Array]:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    places = np.flatnonzero(np.frombuffer(data.translate(_IS_MARK), bool))
    marks = np.frombuffer(data, np.uint8)[places]
    is_quote = marks == ord('"')
    outside = np.flatnonzero(~(np.logical_xor.accumulate(is_quote) | is_quote))
    return places[outside], marks[outside]


class JsonArrayReader(JsonLinesReader):
    """Reads the array that begins at byte `start`. `constants` are values that stand beside it."""

    def __init__(
        self,
        text: Text,
        options: Options,
        is_header: HeaderTest,
        start: int = 0,
        constants: Mapping[str, str] = {},
    ) -> None:
        self._start, self._constants = start, constants
        super().__init__(text, options, lambda names: is_header([*names, *constants]))
        own = set(map(loosely, self.columns))
        self.columns += [name for name in constants if loosely(name) not in own]

    def after_last_record(self, data: bytes) -> int:
        """A document is whole or damaged; no shorter part of it can be read."""
        return len(data)

    def _first_lines(self) -> bytes:
        return next(self._all_blocks()).data

    def _all_blocks(self) -> Iterator[Block]:
        for part in _stretches(self._text, self._start, 1):
            lines = np.frombuffer(bytearray(part.data.replace(b"\n", b" ") + b"\n"), np.uint8)
            # The array's own brackets and commas.
            is_own = part.depths == (_DEPTH_STEPS[part.marks] >= 0)
            lines[part.places[is_own]] = ord("\n")
            yield Block(lines.tobytes(), part.offset)
            if part.is_followed and not self._start:
                fact = f"is not valid JSON: more follows the end of its array. {_REMEDY}"
                raise self._text.error_at(part.offset + len(part.data), fact)

    _blocks = _all_blocks

    def _read(self, block: Block, request: Request) -> pl.DataFrame:
        own = tuple(name for name in request.columns if name in self._paths)
        frame = super()._read(block, replace(request, columns=own or tuple(self._paths)[:1]))
        beside = (name for name in request.columns if name not in own)
        return frame.with_columns(pl.lit(self._constants[name]).alias(name) for name in beside)


class _Member(NamedTuple):
    key: str
    # A plain value as written, or else the opening brackets of a list or an object.
    value: bytes
    offset: int
    # How many items a list or an object has, unless it is empty.
    size: int

    @property
    def is_plain(self) -> bool:
        return not self.value.startswith((b"[", b"{"))


def open_object(text: Text, options: Options, is_header: HeaderTest) -> Reader:
    """For text that begins with an object, which may be all of it."""
    members = _members(text)
    if members is None:
        return JsonLinesReader(text, options, is_header)
    lists = [item for item in members if item.value[:1] + item.value[-1:] == b"[{"]
    if len(lists) > _MOST_LISTS:
        raise text.log.error(f"has records under {len(lists):,} keys. {_REMEDY}")
    constants = _constants(members, options)
    readers = {
        item.key: JsonArrayReader(text, options, is_header, item.offset, constants)
        for item in lists
    }
    holding = [key for key, reader in readers.items() if is_header(reader.columns)]
    if len(holding) > 1:
        raise text.log.error(
            f"has predictions under several keys ({listing(holding)}). Save each as a file."
        )
    if holding:
        return readers[holding[0]]
    _refuse_columns(text, members, is_header)
    if b"\n" not in text.head.strip():
        record = JsonLinesReader(text, options, is_header)
        if is_header(record.columns) or not readers:
            return record
    if readers:
        # Its columns are what the error will quote.
        return readers[max(lists, key=lambda item: item.size).key]
    keys = listing(item.key for item in members)
    raise text.log.error(f"is one JSON object with no list of records (it has: {keys}). {_REMEDY}")


def _members(text: Text) -> list[_Member] | None:
    """What the object holds. None if other objects follow it."""
    found: list[tuple[str, bytes, int]] = []
    # The number of commas between items that come before each member, and before the end.
    commas, total = [], 0
    for part in _stretches(text, 0, 2):
        if part.is_followed:
            return None
        before = total + np.cumsum((part.marks == _COMMA) & (part.depths == 2))
        starts = np.flatnonzero((part.depths == 1) & (_DEPTH_STEPS[part.marks] >= 0))
        if len(found) + len(starts) > _MOST_MEMBERS:
            raise text.log.error(f"is a JSON object with over {_MOST_MEMBERS:,} keys. {_REMEDY}")
        for start in starts:
            if match := _MEMBER.match(part.data, part.places[start] + 1):
                found.append((_unquoted(match[1]), match[2], part.offset + match.start(2)))
                commas.append(before[start])
        total = int(before[-1])
    sizes = np.diff([*commas, total]) + 1
    return [_Member(*member, size) for member, size in zip(found, sizes, strict=True)]


def _unquoted(value: bytes) -> str:
    try:
        return str(json.loads(value) if value.startswith(b'"') else value.decode())
    except ValueError:
        return value[1:-1].decode()


def _constants(members: list[_Member], options: Options) -> dict[str, str]:
    """A model, a run or a named column that is written once, for all the records."""
    wanted = set(map(loosely, ["model", "run", *given_names(options)]))
    return {
        item.key: _unquoted(item.value)
        for item in members
        if item.is_plain and item.value != b"null" and loosely(item.key) in wanted
    }


def _refuse_columns(text: Text, members: list[_Member], is_header: HeaderTest) -> None:
    """Equally long lists could be columns, or the label sets of one row."""
    plain = [item.key for item in members if item.is_plain]
    if re.search(r"\.(jsonl|ndjson)\b", text.log.name) or is_header(plain):
        return
    for size in {item.size for item in members} - {1}:
        columns = [item.key for item in members if item.size == size]
        if is_header(plain + columns):
            raise text.log.error(
                f"is one JSON object of columns ({listing(columns)}), not of records. {_REMEDY}"
                " If it is one row of label sets, end the file's name in .jsonl."
            )
