"""A text log as blocks of UTF-8, so that memory does not grow with the file."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from batcheval.errors import InputError, option
from batcheval.logs.find.storage import Content
from batcheval.logs.log import Log
from batcheval.options import Options

BLOCK_BYTES = 1 << 24
_HEAD_BYTES = 1 << 18


class Block(NamedTuple):
    data: bytes
    offset: int


class Text:
    def __init__(self, log: Log, options: Options) -> None:
        self.log = log
        self.done = 0.0
        self._options = options
        self._lone_returns = False
        self.head = self._read_head()
        if not self.head.strip():
            raise log.error("is empty. Remove it, or leave it out of the source.")
        # The first line end tells. One of another kind may lie inside quotes.
        first_end = re.search(rb"[\r\n]+", self.head)
        if first_end and b"\n" not in first_end[0]:
            self._lone_returns, self.head = True, self.head.replace(b"\r", b"\n")

    def _read_head(self) -> bytes:
        """At least the first line, unless the text is JSON, which may be all one line."""
        head = b""
        with closing(self.chunks(_HEAD_BYTES)) as chunks:
            for chunk in chunks:
                head += chunk
                has_line = b"\n" in chunk or b"\r" in chunk.rstrip(b"\r")
                if head.lstrip().startswith((b"[", b"{")) or (has_line and head.strip()):
                    break
                self.check_length(len(head), 0)
        return head

    def first_lines(self, count: int) -> list[bytes]:
        """So many whole lines, or as many as take the room that one line may."""
        parts, lines, size = [], 0, 0
        for chunk in self.chunks(_HEAD_BYTES):
            parts.append(chunk)
            lines, size = lines + chunk.count(b"\n"), size + len(chunk)
            self.check_length(0 if lines else size, 0)
            if lines >= count or (lines and size > max(self._options.max_line_bytes, BLOCK_BYTES)):
                return b"".join(parts).split(b"\n", count)[:-1]
        return b"".join(parts).split(b"\n")

    def chunks(self, size: int = 0) -> Generator[bytes]:
        """The text as UTF-8, with no byte-order mark, cut anywhere."""
        for number, chunk in enumerate(self._decoded(size or BLOCK_BYTES)):
            chunk = chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
            yield chunk.replace(b"\r", b"\n") if self._lone_returns else chunk

    def chunks_from(self, offset: int) -> Iterator[bytes]:
        for chunk in self.chunks():
            yield chunk[offset:]
            offset = max(offset - len(chunk), 0)

    def _decoded(self, size: int) -> Iterator[bytes]:
        encoding = self._options.encoding
        decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        offset = 0
        with Content(self.log) as content:
            for chunk in content.chunks(size):
                self.done = content.done
                # ASCII reads alike in UTF-8 and cp1252, so the first other byte decides.
                if decoder is None and not chunk.isascii():
                    encoding = self._encoding_of(chunk, is_last=len(chunk) < size)
                    decoder = codecs.getincrementaldecoder(encoding)()
                if decoder:
                    try:
                        chunk = decoder.decode(chunk, final=len(chunk) < size).encode()
                    except UnicodeError as error:
                        start = getattr(error, "start", 0)
                        line = self.line_at(offset) + chunk.count(b"\n", 0, start)
                        raise self._undecodable(f", line {line:,}, is not {encoding}") from None
                if b"\0" in chunk:
                    line = self.line_at(offset) + chunk.count(b"\n", 0, chunk.index(0))
                    raise self._undecodable(f", line {line:,}, holds NUL bytes, so it is not text")
                offset += len(chunk)
                yield chunk

    def _encoding_of(self, chunk: bytes, is_last: bool) -> str:
        from charset_normalizer import from_bytes

        # The detector rejects valid UTF-8 that does not look like prose, as labels often do not.
        with suppress(UnicodeError):
            codecs.utf_8_decode(chunk, "strict", is_last and chunk[:-1].isascii())
            return "utf-8"
        match = from_bytes(chunk, cp_isolation=["utf_16", "cp1252"], threshold=10).best()
        if match is None:
            raise self._undecodable("is not in UTF-8, UTF-16 or cp1252")
        return match.encoding

    def _undecodable(self, fact: str) -> InputError:
        return self.log.error(f"{fact}. If it is undamaged, name its {option('encoding')}.")

    def blocks(self, skip: int, last_end: Callable[[bytes], int]) -> Iterator[Block]:
        """Whole records from byte `skip` on. `last_end` finds where the last whole one ends."""
        span = self.log.span
        for block in self.all_blocks(skip, last_end):
            if span is None:
                yield block
                continue
            start, stop = (
                _next_record(block.data, edge - block.offset, last_end)
                for edge in (span.start, span.stop)
            )
            if block.data[start:stop].strip():
                yield Block(block.data[start:stop], block.offset + start)
            if stop < len(block.data):
                return

    def all_blocks(self, skip: int, last_end: Callable[[bytes], int]) -> Iterator[Block]:
        """As `blocks`, whatever the log's span."""
        offset, rest = skip, b""
        for chunk in self.chunks_from(skip):
            first_end = chunk.find(b"\n")
            self.check_length(len(rest) + max(first_end, 0), offset)
            data = rest + chunk
            end = last_end(data)
            self.check_length(len(data) - end, offset + end)
            if end:
                yield Block(data[:end], offset)
            offset, rest = offset + end, data[end:]
        if rest.strip(b"\x1a \t\r\n"):
            yield Block(rest, offset)

    def check_length(self, length: int, offset: int, unit: str = "") -> None:
        """Of the line, or the other unit of the text, that begins at this offset."""
        if length > self._options.max_line_bytes:
            raise self.error_at(
                offset,
                (f"begins a {unit} that " if unit else "")
                + f"is longer than {self._options.max_line_bytes:,} bytes."
                f" Close any open quote in it, or raise {option('max_line_bytes')}.",
            )

    def line_at(self, offset: int) -> int:
        """Counted only when an error needs it, by reading again."""
        line, chunks = 1, self.chunks()
        while offset > 0 and (chunk := next(chunks, None)) is not None:
            line += chunk.count(b"\n", 0, offset)
            offset -= len(chunk)
        return line

    def error_at(self, offset: int, fact: str) -> InputError:
        return self.log.error(f", line {self.line_at(offset):,}, {fact}")

    def error(self, block: Block, lines_in: int, fact: str) -> InputError:
        return self.log.error(f", line {self.line_at(block.offset) + lines_in:,}, {fact}")


def _next_record(data: bytes, place: int, last_end: Callable[[bytes], int]) -> int:
    """Where the first record begins that does not begin before this place."""
    if not 0 < place < len(data):
        return min(max(place, 0), len(data))
    end = data.find(b"\n", place - 1) + 1
    while end and last_end(data[:end]) < end:
        end = data.find(b"\n", end) + 1
    return end or len(data)
