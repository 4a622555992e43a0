"""CSV and its kin. Every row is checked, so that none vanishes or shifts.

Polars parses a block first. It pads short rows and trips on stray quotes, so a block that it
cannot vouch for goes to PyArrow, and one that PyArrow rejects is searched for the faulty line.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from batcheval.columns import ROWS, named, private
from batcheval.errors import InputError, plural, quote, reason
from batcheval.lazy import np, pa
from batcheval.logs.formats import quotes
from batcheval.logs.formats.header import TOTAL_ROW, find_header, is_total
from batcheval.logs.formats.reader import HeaderTest, Piece, Reader, Request, tell_apart
from batcheval.logs.formats.text import Block, Text
from batcheval.options import Options

_SUSPECT = private("suspect")
_STRETCH = 1 << 20


class DelimitedReader(Reader):
    typed_by_people = True

    def __init__(self, text: Text, options: Options, is_header: HeaderTest) -> None:
        self._text = text
        header, self._start = find_header(text, options.columns, is_header)
        self._names = header.names
        self.columns = tell_apart(header.names)
        self.separator = header.separator

    def pieces(self, request: Request) -> Iterator[Piece]:
        before = None
        if self._text.log.span:
            head = self._text.head[self._start :]
            before = self._standard(Block(head[: self.after_last_record(head)], self._start))
        for block in map(self._standard, self._text.blocks(self._start, self.after_last_record)):
            self.done = self._text.done
            if before and before.data and not block.data.endswith(b"\n"):
                yield request.piece(self._read_unended, block, before, request)
            else:
                yield request.piece(self._read, block, request)
            before = block

    def after_last_record(self, data: bytes) -> int:
        """Where the last line ends that is not inside quotes."""
        return self._after_last_line(quotes.hide_escapes(data) if self._has_escapes(data) else data)

    def _has_escapes(self, data: bytes) -> bool:
        return quotes.may_have_escapes(data) and self._escapes_by_backslash

    @cached_property
    def _escapes_by_backslash(self) -> bool:
        """Decided by the whole text, in a pass that only text with a backslash has to pay for."""

        def last_end(data: bytes) -> int:
            return self._after_last_line(quotes.hide_escapes(data))

        blocks = (block.data for block in self._text.all_blocks(self._start, last_end))
        try:
            return quotes.escapes_by_backslash(blocks, self.separator)
        except InputError:
            # Read in that way, a quote is never closed. Any other fault will be met again.
            return False

    def _standard(self, block: Block) -> Block:
        if not self._has_escapes(block.data):
            return block
        return block._replace(data=quotes.standard_quotes(block.data))

    def _after_last_line(self, data: bytes) -> int:
        end = super().after_last_record(data)
        while (opening := self._open_quote(data, end)) >= 0:
            end = data.rfind(b"\n", 0, opening) + 1
        return end

    def _open_quote(self, data: bytes, end: int) -> int:
        """The place of a quote that is still open at `end`, or -1.

        Read backwards, an odd run of quotes at a field's start opens or closes; anywhere else it
        leaves the field closed, so nothing before it matters.
        """
        last = data.rfind(b'"', 0, end) + 1
        field_start = re.escape(self.separator.encode()) + b"\n"
        odd_run = re.compile(b'"(?<!"")(?:"")*+(?!")([^' + field_start + b"])?")
        window = 1 << 12
        while True:
            is_whole = window >= last
            backwards = data[max(last - window, 0) : last][::-1]
            toggles = []
            for run in odd_run.finditer(backwards):
                if run[1]:
                    is_whole = True
                    break
                toggles.append(last - run.end())
            if is_whole:
                return toggles[0] if len(toggles) % 2 else -1
            window *= 16

    def _read(self, block: Block, request: Request) -> pl.DataFrame:
        self._refuse_total(block)
        frame = self._parse_quickly(block.data, request)
        if frame is None:
            frame = self._parse_strictly(block, request)
        first = request.columns[0]
        if (frame[first] == first).any():
            self._raise_any_fault(block)
        return frame

    def _refuse_total(self, block: Block) -> None:
        """Under labels that are numbers, a spreadsheet's sums would pass for one more class."""
        separator = self.separator.encode()
        last = block.data[-_STRETCH:].rstrip(b" \r\n" + separator).rpartition(b"\n")[2]
        first = last.partition(separator)[0]
        if is_total(first.decode(errors="replace")) and (self._text.head + block.data).count(
            first
        ) <= 1 + (last in self._text.head):
            raise self._text.error(
                block, block.data.count(b"\n", 0, block.data.rfind(last)), TOTAL_ROW
            )

    def _parse_quickly(self, data: bytes, request: Request) -> pl.DataFrame | None:
        # Polars checks the length of rows only if it parses every column. Without quotes,
        # counting separators proves as much: no row is short, so none can be long.
        skips_columns = len(self.columns) > len(request.columns) + 3 and b'"' not in data
        is_blank = pl.all_horizontal(named(*request.columns).is_null())
        is_suspect = pl.nth(len(self.columns) - 1).is_null() | is_blank
        rows = pl.scan_csv(
            data,
            has_header=False,
            separator=self.separator,
            schema=dict.fromkeys(self.columns, pl.String),
        ).select(named(*request.columns), is_suspect.alias(_SUSPECT))
        if request.may_sum:
            rows = rows.group_by(pl.all()).len(ROWS)
        try:
            frame = rows.collect(optimizations=pl.QueryOptFlags(projection_pushdown=skips_columns))
        except pl.exceptions.PolarsError:
            return None
        count = frame[ROWS].sum() if request.may_sum else frame.height
        if frame[_SUSPECT].any() or (b'"' in data and count != _count(data, "\n")):
            return None
        # Polars does not end a line at a lone return, and only a second column would show it.
        if len(self.columns) == 1 and b"\r" in data and re.search(b"\r[^\n]", data):
            return None
        if skips_columns and _count(data, self.separator) != count * (len(self.columns) - 1):
            return None
        return frame.drop(_SUSPECT)

    def _parse_strictly(self, block: Block, request: Request) -> pl.DataFrame:
        from pyarrow import csv as arrow_csv

        from batcheval.logs.formats.arrow import slabs_of, to_batch

        def parse(columns: list[str]) -> Any:
            return arrow_csv.read_csv(
                pa.BufferReader(block.data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(block.data) + 1, column_names=self.columns
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "skip" if self._is_blank(row.text) else "error",
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.string()),
                    include_columns=columns,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )

        try:
            table = parse(list(request.columns))
        except pa.ArrowInvalid as error:
            self._raise_any_fault(block)
            raise self._text.error(block, 0, f"or a later one: {reason(error)}.") from None
        frame = to_batch(slabs_of(table), replace(request, may_factorise=False)).frame()
        if b'"' in block.data and table.num_rows != _count(block.data, "\n"):
            self._check_quoted_line_breaks(block, frame, request)
        if frame.select(_has_no_value(request.columns).any()).item():
            rows = pl.DataFrame(parse(self.columns)).filter(~_has_no_value(self.columns))
            frame = rows.select(named(*request.columns))
        return frame

    def _is_blank(self, line: str) -> bool:
        return not line.strip(f' \t\r\x1a"{self.separator}')

    def _check_quoted_line_breaks(self, block: Block, rows: pl.DataFrame, request: Request) -> None:
        """Two stray quotes swallow the rows between them. Most such pairs close badly."""
        if not quotes.are_closed_well(block.data, self.separator):
            self._raise_any_fault(block)
            raise self._text.error(block, 0, f"or a later one {_BAD_QUOTE}")
        labels = {
            self.columns.index(name): rows[name] for name in request.labels or request.columns
        }
        records = quotes.rows_in_quotes(block.data, self.separator, len(self.columns), labels)
        for record in records.head(1):
            lines_in = block.data.count(b"\n", 0, block.data.find(record.encode()))
            raise self._text.error(block, lines_in, _ROWS_IN_QUOTES)

    def _raise_any_fault(self, block: Block) -> None:
        """Row by row, which only a block that is already in doubt has to pay for."""
        csv.field_size_limit(max(csv.field_size_limit(), len(block.data)))
        lines = io.StringIO(block.data.decode(), newline="\n").readlines()
        reader = csv.reader((line.replace("\r", "") for line in lines), delimiter=self.separator)
        start = 0
        for row in reader:
            record = lines[start : reader.line_num]
            if fault := self._fault(row, record):
                raise self._text.error(block, start, fault)
            start = reader.line_num

    def _fault(self, row: list[str], lines: list[str]) -> str | None:
        if len(lines) > 1 or (row and "\n" in row[-1]) or not lines[-1].endswith("\n"):
            try:
                list(csv.reader(map(str.rstrip, lines), delimiter=self.separator, strict=True))
            except csv.Error as error:
                if len(lines) > 1 or "end of data" in str(error):
                    return _BAD_QUOTE
        if [value.strip("\ufeff \t") for value in row] == self._names:
            return "repeats the header. Remove the line, or pass the joined files separately."
        if len(row) == len(self._names) or self._is_blank("".join(row)):
            return None
        fact = f"has {plural(len(row), 'field')} where the header has {len(self._names)}"
        if len(row) > len(self._names):
            return f"{fact}. Put quotes around values that hold {quote(self.separator)}."
        cause = "" if lines[-1].endswith("\n") else ", so the file seems cut off"
        return f"{fact}{cause}. Complete the line or remove it."

    def _read_unended(self, block: Block, before: Block, request: Request) -> pl.DataFrame:
        """A last line with no line end may be cut off inside its last value."""
        self._raise_any_fault(block)
        frame = self._read(block._replace(data=block.data + b"\n"), request)
        last = self.columns[-1]
        if last in request.labels and frame.height:
            value = (frame[last].item() or "").strip()
            earlier = self._read(before, request).select(named(*request.labels))
            seen = pl.concat([column.cast(pl.String) for column in earlier]).str.strip_chars()
            if (longer := _completion(value, seen)) and not value.isdecimal():
                raise self._cut_off(block, value, longer)
        return frame

    def _cut_off(self, block: Block, value: str, longer: str) -> InputError:
        return self._text.error(
            block,
            0,
            f"ends the file in {quote(value)}, which seems cut off from {quote(longer)}."
            " Complete the line, or end it with a line break if it is whole.",
        )


_BAD_QUOTE = "opens a quote that is not closed properly. Close it, and double any quote inside."
_ROWS_IN_QUOTES = (
    "opens a quote that takes in lines which could as well be rows. Put quotes around each value"
    " that holds one, and double those inside; or save the log as JSON Lines or Parquet."
)


def _count(data: bytes, mark: str) -> int:
    """NumPy is worth its import on a large block, and lets other threads run."""
    if len(data) <= _STRETCH:
        return data.count(mark.encode())
    stretches = np.array_split(np.frombuffer(data, np.uint8), len(data) // _STRETCH)
    return sum(int(np.count_nonzero(stretch == ord(mark))) for stretch in stretches)


def _completion(value: str, seen: pl.Series) -> str | None:
    if not value or (seen == value).any():
        return None
    return seen.filter(seen.str.starts_with(value)).first()  # type: ignore[return-value]


def _has_no_value(columns: list[str] | tuple[str, ...]) -> pl.Expr:
    values = named(*columns).cast(pl.String)
    return pl.all_horizontal(values.str.strip_chars().fill_null("") == "")
