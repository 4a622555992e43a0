"""Which spellings are one class, and which mean no value. Sees only the distinct labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal

from batcheval.errors import InputError, listing, notice, option, quote, suggestion
from batcheval.logs.values.keys import narrow
from batcheval.logs.values.plain import NO_VALUE
from batcheval.options import Options

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-][0-9]{1,3})?")
_CODE = re.compile(r"[+-]?0[0-9]+")
_ZERO_WIDTH = re.compile("[\u200b\u2060\ufeff]")
BOOLEANS = {"true": "1", "false": "0"}

Spellings = dict[str, str | None]


def tidy(label: str) -> str:
    text = unicodedata.normalize("NFC", label).strip().strip("\ufeff\u200b")
    return text.lower() if text.lower() in BOOLEANS else text


def plainly_spaced(label: str) -> str:
    return " ".join(_ZERO_WIDTH.sub("", narrow(label)).split())


def _is_number(label: str) -> bool:
    return label in BOOLEANS or bool(_NUMBER.fullmatch(label))


def as_whole(label: str) -> str | None:
    """`1` for 1, 1.0 and true. A code such as 007 is whole as it stands."""
    if label in BOOLEANS or _CODE.fullmatch(label):
        return BOOLEANS.get(label, label)
    if not _NUMBER.fullmatch(label):
        return None
    value = Decimal(label)
    return str(int(value)) if value == value.to_integral_value() else None


def _all_whole(labels: Iterable[str]) -> bool:
    return all(as_whole(label) is not None for label in labels)


def settle(
    true: Collection[str], predicted: Collection[str], options: Options, known: Collection[str] = ()
) -> Spellings:
    """Each raw label's class, or None for no value. Names in `known` are kept where they fit."""
    tidied = {raw: tidy(raw) for raw in {*true, *predicted}}
    named = map(tidy, [*options.missing, *options.rename, *options.rename.values()])
    tidied = _by_spacing(tidied, [*filter(None, known), *named])
    sides = [{raw: tidied[raw] for raw in side} for side in (true, predicted)]
    sides = [_without_missing(side, other, options) for side, other in (sides, sides[::-1])]
    sides = [_renamed(side, options) for side in sides]
    names = [set(side.values()) for side in sides]
    every = names[0] | names[1]
    if _all_whole(every) and not every <= BOOLEANS.keys():
        same = {name: as_whole(name) or name for name in every}
    else:
        same = _by_case(names[0], names[1], options, known)
    _check_comparable(*({same[name] for name in side} for side in names), options=options)
    settled: Spellings = dict.fromkeys([*true, *predicted])
    for side in sides:
        settled |= {raw: same[name] for raw, name in side.items()}
    return settled


def _by_spacing(labels: dict[str, str], kept: Collection[str]) -> dict[str, str]:
    """Labels that differ only in spaces or width get one spelling. Those in `kept` stay."""
    plain = {name: plainly_spaced(name) for name in {*labels.values(), *kept}}
    if all(name == spaced for name, spaced in plain.items()):
        return labels
    spacings = defaultdict(set)
    for name, spaced in plain.items():
        spacings[spaced.casefold()].add(name.casefold())
    fixed = set(map(str.casefold, kept))
    chosen = {plain[name]: name for name in sorted(kept, reverse=True)}
    same = {
        name: chosen.get(spaced, spaced)
        for name, spaced in plain.items()
        if len(spacings[spaced.casefold()]) > 1 and name.casefold() not in fixed
    }
    return {raw: same.get(name, name) for raw, name in labels.items()}


def _without_missing(
    side: dict[str, str], other: dict[str, str], options: Options
) -> dict[str, str]:
    missing = {"", *map(tidy, options.missing)}
    declared = set(map(tidy, [*options.labels, *options.rename, options.positive or ""]))
    missing_numbers = set(filter(None, map(as_whole, missing - BOOLEANS.keys())))

    def present(labels: Iterable[str]) -> set[str]:
        found = set(labels) - missing
        return (
            {name for name in found if as_whole(name) not in missing_numbers}
            if missing_numbers
            else found
        )

    names = present(side.values())
    unclear = {name for name in names - declared if name.lower() in NO_VALUE}
    # Among words, None is often a class. Among numbers it may be one, or Python's word for no
    # value.
    rest = names - unclear - {"None"}
    if "None" in names - declared and rest and all(map(_is_number, rest)):
        raise _unclear("None")
    if unclear:
        others = {name for name in present(other.values()) if name.lower() not in NO_VALUE}
        if not all(map(_is_number, names - unclear or others)):
            raise _unclear(min(unclear))
    kept = names - unclear
    return {raw: name for raw, name in side.items() if name in kept}


def _unclear(label: str) -> InputError:
    return InputError(
        f"The label {quote(label)} may be a class or may mean no value. Pass it to"
        f" {option('missing')}, or list it among the classes with {option('labels')}."
    )


def _renamed(side: dict[str, str], options: Options) -> dict[str, str]:
    if not options.rename:
        return side
    new = {tidy(old): tidy(name) for old, name in options.rename.items()}
    by_value = {}
    if _all_whole(name for name in side.values() if _is_number(name)):
        by_value = {as_whole(old): name for old, name in new.items() if as_whole(old)}
    if options.case == "fold":
        by_value |= {old.casefold(): name for old, name in new.items() if not as_whole(old)}
    return {
        raw: new.get(name) or by_value.get(as_whole(name) or name.casefold()) or name
        for raw, name in side.items()
    }


def announce_unused_renames(
    labels: Iterable[str], options: Options, earlier: Collection[str] = ()
) -> None:
    """The `earlier` renames are a history's, whose labels may just be absent tonight."""

    def form(label: str) -> str:
        name = plainly_spaced(tidy(label))
        return as_whole(name) or (name.casefold() if options.case == "fold" else name)

    if new := [old for old in options.rename if old not in earlier]:
        present = set(map(form, labels))
        for old in new:
            if form(old) not in present:
                notice(
                    f"{option('rename')} names {quote(old)}, but the logs have no such label."
                    + suggestion(old, present)
                )


def _by_case(
    true: set[str], predicted: set[str], options: Options, known: Collection[str]
) -> dict[str, str]:
    same = {name: name for name in true | predicted}
    if len(set(map(str.casefold, same))) == len(same):
        return same
    alike: dict[str, list[str]] = defaultdict(list)
    for name in same:
        alike[name.casefold()].append(name)
    clashes = sorted(sorted(names) for names in alike.values() if len(names) > 1)
    verdicts = [_case_verdict(set(names) & true, set(names) & predicted) for names in clashes]
    case = options.case or (verdicts[0] if len(set(verdicts)) == 1 else None)
    if clashes and case is None:
        example = clashes[verdicts.index(None) if None in verdicts else verdicts.index("fold")]
        raise InputError(
            f"The labels {' and '.join(map(quote, example[:3]))} differ only in case."
            f" Set {option('case')} to fold if they are one class, or to keep if they are not."
        )
    if case == "fold":
        for names in clashes:
            chosen = min(names, key=lambda name: (name not in known, name not in true, name))
            same |= dict.fromkeys(names, chosen)
    return same


def _case_verdict(true: set[str], predicted: set[str]) -> str | None:
    if len(true) <= 1 and len(predicted) <= 1:
        return "fold"
    return "keep" if true == predicted else None


def _check_comparable(true: set[str], predicted: set[str], *, options: Options) -> None:
    """Refuses columns that cannot be meant to be compared, before they score an accuracy of 0."""
    declared = set(map(tidy, options.labels))
    strays = predicted - true - declared
    if not true or not strays:
        return
    if not any(map(_NUMBER.fullmatch, true | predicted)) and not BOOLEANS.keys() & (
        true | predicted
    ):
        return
    sample = f"(such as {listing(sorted(strays)[:3])})"
    if _fractions(strays) and (not _fractions(true) or len(_fractions(strays)) > 2 * len(true) + 8):
        raise InputError(
            f"The predictions {sample} look like scores, not labels."
            f" Pass that column as {option('y_score')}."
        )
    true_numbers, numbers = (sum(map(_is_number, side)) for side in (true, predicted))
    if (true_numbers, numbers) in ((len(true), 0), (0, len(predicted))) or (
        _fractions(true) == true and not _fractions(predicted)
    ):
        raise InputError(
            f"The true labels ({listing(sorted(true), 3)}) and the predictions"
            f" ({listing(sorted(predicted), 3)}) are of different kinds."
            f" Match them with {option('rename')}, as in {quote(f'{min(predicted)}={min(true)}')}."
        )
    unpredicted = _by_value(true - predicted)
    for value, name in _by_value(strays).items():
        if value in unpredicted:
            raise InputError(
                f"The truth has {quote(unpredicted[value])} where the predictions have"
                f" {quote(name)}."
                f" If they are one class, use {option('rename')}; if not,"
                f" list both in {option('labels')}."
            )


def _fractions(labels: set[str]) -> set[str]:
    return {label for label in labels if _is_number(label) and as_whole(label) is None}


def _by_value(labels: set[str]) -> Mapping[Decimal, str]:
    return {Decimal(label): label for label in sorted(labels) if _NUMBER.fullmatch(label)}
