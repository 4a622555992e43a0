"""One name for each model, run and slice value, however its writers spelled it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from batcheval.arrays.codes import distinct, recode
from batcheval.errors import InputError, notice, option, printable, quote
from batcheval.logs.values.plain import BOOLEAN_NAMES

_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")
_WHOLE = re.compile(r"(-?\d+)\.0+")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::00(?:\.0+)?(?:Z|\+00:00)?)?")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def narrow(text: str) -> str:
    """Full-width letters and digits as plain ones. NFKC would also make m² into m2."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def _tidy(raw: str) -> str:
    if not raw.isascii():
        raw = _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", raw)).strip("\ufeff\u200b ")
    return raw.strip()


def _form(raw: str, folds: bool) -> str:
    """What the spellings of one key share. 1.0 is 1, but 1.10 is not 1.1."""
    name = narrow(_tidy(raw))
    if name.endswith(("0", "Z")) or ":" in name:
        if whole := _WHOLE.fullmatch(name):
            return whole[1]
        if time := _TIME.fullmatch(name):
            name = f"{time[1]}T{time[2]}".removesuffix("T00:00")
    return name.casefold() if folds else BOOLEAN_NAMES.get(name, name)


def _plainness(name: str) -> tuple[int, bool, str]:
    return len(name), name in BOOLEAN_NAMES, name


@dataclass(frozen=True, eq=False)
class KeyNames:
    """A name that is in use stays as it is, and its other spellings take it."""

    case: str | None = None
    # By key: the names in use, and the name for each form.
    _used: Mapping[str, frozenset[str]] = field(default_factory=dict)
    _by_form: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def preferring(self, key: str, names: Iterable[str]) -> KeyNames:
        """These spellings name their keys, should any turn up that have no name yet."""
        forms = {_form(name, self.case == "fold"): name for name in names}
        return replace(self, _by_form={**self._by_form, key: forms | {**self._forms(key)}})

    def using(self, key: str, names: Collection[str]) -> KeyNames:
        used = self._used.get(key, frozenset()).union(names)
        return replace(self.preferring(key, names), _used={**self._used, key: used})

    def _forms(self, key: str) -> Mapping[str, str]:
        return self._by_form.get(key, {})

    def _name(self, key: str, raw: str) -> str | None:
        if raw in self._used.get(key, ()):
            return raw
        return self._forms(key).get(_form(raw, self.case == "fold")) or _tidy(raw) or None

    def meeting(self, frames: Collection[pl.DataFrame], keys: Iterable[str]) -> KeyNames:
        """With names for all the keys in these frames. Of new spellings, the shortest wins."""
        names = self
        for key in keys:
            columns = [distinct(frame[key]) for frame in frames if key in frame.columns]
            seen = set(pl.concat(columns).unique().to_list() if columns else ())
            new = seen - self._used.get(key, frozenset())
            tidied = sorted(filter(None, map(_tidy, new)), key=_plainness)
            names = names.preferring(key, reversed(tidied))
            added = set(filter(None, map(partial(names._name, key), new)))
            if self.case is None:
                _refuse_case_twins(key, self._used.get(key, frozenset()), added)
            names = names.using(key, added)
        return names

    def announce_stops(self, before: KeyNames) -> None:
        """`Acme Inc.` may be `Acme Inc`, or not. No option merges keys, so both stay."""
        for key, names in self._used.items():
            stopped = (name for name in names if name.endswith(".") and name[:-1] in names)
            old = before._used.get(key, frozenset())
            if name := min((name for name in stopped if not {name, name[:-1]} <= old), default=""):
                notice(
                    f"The values {quote(name)} and {quote(name[:-1])} of {printable(key)} differ"
                    " only in a full stop, and are scored apart."
                )

    def of(self, key: str, column: pl.Series) -> pl.Series:
        def named(raw: pl.Series) -> pl.Series:
            return pl.Series([self._name(key, text) for text in raw.to_list()], dtype=raw.dtype)

        return recode(column, named)

    def applied(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(
            self.of(key, frame[key]) for key in self._used if key in frame.columns
        )


def _refuse_case_twins(key: str, old: frozenset[str], added: set[str]) -> None:
    if len(set(map(str.casefold, every := old | added))) == len(every):
        return
    alike = defaultdict(list)
    for name in sorted(every):
        alike[name.casefold()].append(name)
    for names in alike.values():
        if len(names) > 1 and not old.issuperset(names):
            raise InputError(
                f"The values {quote(names[0])} and {quote(names[1])} of {printable(key)} differ"
                f" only in case. Set {option('case')} to fold if they are one, or to keep if they"
                " are not."
            )
