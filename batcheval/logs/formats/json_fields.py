"""Which fields a JSON log has. One that could play a role is found wherever it first occurs."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from batcheval.logs.formats.text import Text
from batcheval.logs.roles import USUAL_NAMES, loosely
from batcheval.logs.values.predicate import columns_in
from batcheval.options import Options

Path = tuple[str, ...]

# So little stays in the processor's cache.
_SEARCHED_BYTES = 1 << 20
_LONGEST_KEY = 1 << 10


class Fields:
    def __init__(self) -> None:
        # Whether each has had a value other than null.
        self._has_value: dict[Path, bool] = {}
        # Those known to hold lists. Any other may too, and is then slower to read.
        self.lists: set[Path] = set()

    @property
    def paths(self) -> dict[str, Path]:
        """By column name. A null in place of an object is no column."""
        parents = {path[:depth] for path in self._has_value for depth in range(len(path))}
        return {
            ".".join(path): path
            for path, has_value in self._has_value.items()
            if has_value or path not in parents
        }

    def note_lines(self, lines: Iterable[bytes]) -> None:
        """Record by record. A damaged one is left to be named when the rows are read."""
        for line in lines:
            with suppress(ValueError, RecursionError):
                self._note(json.loads(line), ())

    def note_block(self, data: bytes) -> None:
        try:
            schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
            self._note(_example(pl.Struct(schema)), ())
        except pl.exceptions.PolarsError, RecursionError:
            self.note_lines(io.BytesIO(data))

    def _note(self, value: Any, path: Path) -> None:
        if isinstance(value, dict):
            for name, inner in value.items():
                self._note(inner, (*path, name))
        elif path and not self._has_value.get(path):
            self._has_value[path] = value is not None
            self.lists |= {path} if isinstance(value, list) else set()


def _example(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return {field.name: _example(field.dtype) for field in dtype.fields}
    return None if dtype == pl.Null else [] if dtype == pl.List else ""


def given_names(options: Options) -> list[str]:
    """The columns, and patterns of columns, that the options name."""
    single = (options.model, options.run, options.time, options.id, options.weight, options.count)
    compared = columns_in(options.where) if options.where else ()
    several = (*options.y_true, *options.y_pred, *options.y_score, *options.by, *compared)
    return [*filter(None, single), *several]


def keys_to_look_for(known: Iterable[str], options: Options) -> str:
    """A regex for the keys that would play a role beside these. Empty if there are none.

    Searching for a few words is many times as fast as listing every record's fields.
    """
    taken = set(map(loosely, known))
    names = [*given_names(options), *_usual_names(taken, options)]
    keys = {_key(name) for name in names if loosely(name) not in taken}
    return rf'(?i)(?-u:\b)(?:{"|".join(sorted(keys))})[ _]?"\s*:' if keys else ""


def _usual_names(taken: set[str], options: Options) -> Iterator[str]:
    joins = options.truth is not None
    is_wanted = {"id": joins or options.baseline or options.duplicates, "time": options.every}
    for role, names in USUAL_NAMES.items():
        # A column with the role's own name wins. A truth's labels may be named as predictions are.
        is_settled = loosely(role) in taken or (getattr(options, role) and not joins)
        if is_wanted.get(role, True) and not is_settled:
            yield from names.split()


def _key(name: str) -> str:
    """The end of a column's name, as any JSON key that could be taken for it."""
    last = name.rpartition(".")[2]
    parts = re.split(r"[^\w\s-]+|[^\x00-\x7f]+", last)
    return '[^"]*'.join(re.sub(r"[\s_-]+", "[ _-]?", part) for part in parts)


def occurs(keys: str, text: Text) -> bool:
    """Whether the text has one of these keys anywhere."""
    tail = b""
    for chunk in text.chunks(_SEARCHED_BYTES) if keys else ():
        if has_match(tail + chunk, keys):
            return True
        # A key may lie across two chunks.
        tail = chunk[-_LONGEST_KEY:].decode(errors="ignore").encode()
    return False


def has_match(data: bytes, pattern: str) -> bool:
    """By Polars, whose regexes are many times as fast as Python's."""
    return bool(pl.Series([data]).cast(pl.String).str.contains(pattern).item())
