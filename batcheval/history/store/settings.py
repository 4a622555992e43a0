"""What a history has settled, and what a later call may add to it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from batcheval.errors import InputError, listing, option, quote
from batcheval.labels.classes import Labels
from batcheval.labels.order import ordered
from batcheval.labels.vocabulary import Vocabulary
from batcheval.logs.find.paths import absolute
from batcheval.logs.find.sources import each, is_path
from batcheval.logs.values.label_sets import SCORED
from batcheval.options import DECLARED, FOR_LOGS, Options, OwnMetric, parse_keywords

Facts = Mapping[str, Any]

# Each settles what was an error or had no effect before, so it may be given later.
_MAY_COME_LATER = ("case", "duplicates", "id", "positive", "sheet", "time_format", "y_score")
_MAY_GROW = ("by", "labels", "missing", "rename", "threshold")
# They change how counts are read, not the counts.
_FOR_READING = ("by", "labels", "positive", "zero_division")


def portable(path: str, history: Path) -> str:
    """Relative to the history's folder if it lies below, so that the folder can move."""
    return path.removeprefix(history.as_posix().rpartition("/")[0] + "/")


def resolved(path: str, history: Path) -> str:
    return path if "://" in path else (history.parent / path).as_posix()


def _stored(facts: Facts) -> dict[str, Any]:
    options = dict(facts.get("options", {}))
    if "threshold" in options:
        options["threshold"] = dict(options["threshold"])
    if "own_metrics" in options:
        options["own_metrics"] = [OwnMetric(*item) for item in options["own_metrics"]]
    return parse_keywords(options)


def stored_options(facts: Facts) -> Options:
    return Options(**_stored(facts))


def to_store(options: Options, history: Path) -> dict[str, Any]:
    defaults = Options()
    kept = {
        name: getattr(options, name)
        for name, about in DECLARED.items()
        if (about["stored"] or name in ("baseline", "own_metrics"))
        and name != "truth"
        and getattr(options, name) != getattr(defaults, name)
    }
    if "threshold" in kept:
        kept["threshold"] = list(kept["threshold"].items())
    if options.truth is not None:
        sources = each(options.truth)
        are_files = all(is_path(source) and source != "-" for source in sources)
        kept["truth"] = (
            [portable(absolute(str(source)), history) for source in sources] if are_files else []
        )
    return kept


def for_ingest(facts: Facts, given: Mapping[str, Any], history: Path) -> Options:
    if not facts:
        return Options(**given)
    stored = _stored(facts)
    if "truth" in stored:
        if not stored["truth"] and "truth" not in given:
            raise InputError(
                f"This history was made with a {option('truth')} that is no file. Pass it again."
            )
        stored["truth"] = [resolved(path, history) for path in stored["truth"]]
    merged = stored | {name: _merged(name, value, stored, facts) for name, value in given.items()}
    return Options(**merged)


def _merged(name: str, value: Any, stored: Mapping[str, Any], facts: Facts) -> Any:
    old = stored.get(name, getattr(Options(), name))
    if not DECLARED[name]["stored"] or (name == "truth" and name in stored):
        return value
    if name != "truth" and (value == old or _is_as_found(name, value, facts)):
        return old
    if name in _MAY_COME_LATER and not old and not (name == "positive" and facts["positive"]):
        return value
    if name in _MAY_GROW and isinstance(old, tuple):
        return tuple(dict.fromkeys([*old, *value]))
    if (
        name in _MAY_GROW
        and all(old.get(key, old.get(None, item)) == item for key, item in value.items())
        and (old or name == "rename")
    ):
        return old | value
    raise _conflict(name, old or (facts["positive"] if name == "positive" else None))


def _is_as_found(name: str, value: Any, facts: Facts) -> bool:
    """Whether an option only spells out what was found or assumed without it."""
    found = {"every": "day", "align": "id", "positive": facts["positive"]}
    columns = list(value) if isinstance(value, tuple) else [value]
    return value == found.get(name) or (name != "by" and columns == facts["columns"].get(name))


def _conflict(name: str, old: Any) -> InputError:
    values = (
        [f"{key or ''}={item}".lstrip("=") for key, item in old.items()]
        if isinstance(old, dict)
        else old
    )
    was = f"with {option(name)} {listing(each(values))}" if old else f"without {option(name)}"
    return InputError(
        f"This history was counted {was}. Leave the option out, or start a new history."
    )


def for_reading(facts: Facts, given: Mapping[str, Any], history: Path) -> Options:
    """Slices and baselines are used only when asked for, as with logs."""
    stored = _stored(facts)
    if "truth" in given:
        own = to_store(Options(truth=given["truth"]), history)["truth"]
        if not own or own != stored.get("truth"):
            raise InputError(
                f"A history holds counts, so another {option('truth')} cannot label it. Pass that"
                " to ingest, with the logs."
            )
    for name in (name for name in FOR_LOGS if name != "truth" and given.get(name)):
        raise InputError(f"{option(name)} applies to logs, and not to a history. Leave it out.")
    for name, value in given.items():
        old = stored.get(name, getattr(Options(), name))
        is_free = name in (*_FOR_READING, "truth") or not DECLARED[name]["stored"]
        if not is_free and value != old and not _is_as_found(name, value, facts):
            raise _conflict(name, old)
    for name in set(given.get("by", ())) - set(stored.get("by", ())):
        raise InputError(
            f"This history has no slice {quote(name)} (it has: {listing(stored.get('by', ()))})."
            f" Correct {option('by')}."
        )
    stored |= {"by": (), "baseline": (), **given}
    return Options(**stored)


def _vocabulary(facts: Facts) -> Vocabulary:
    stored = dict(facts.get("vocabulary", {}))
    stored |= {name: frozenset(value) for name, value in stored.items() if isinstance(value, list)}
    return Vocabulary(**stored)


def labels_of(facts: Facts, options: Options | None = None) -> Labels:
    """The history's classes, with the positive class and the `labels` of these options."""
    vocabulary, known = _vocabulary(facts), list(facts["spellings"].values())
    own = vocabulary.settle(stored_options(facts), known)
    if options is None:
        return own
    chosen = replace(vocabulary, score_columns=frozenset(), predicted=vocabulary.given).settle(
        options, known
    )
    classes = ordered([*own.classes.categories, *chosen.classes.categories])
    return replace(
        own, classes=classes, positive=chosen.positive or own.positive, covered=chosen.covered
    )


def settle_with(
    facts: Facts, new: Vocabulary, options: Options
) -> tuple[Labels, dict[str, Any], dict[str, str]]:
    """Settles old and new labels together.

    Returns them, the facts to store, and renamed predictions.
    """
    before: dict[str, str | None] = facts.get("spellings", {})
    vocabulary = _vocabulary(facts) | new
    labels = vocabulary.settle(options, [name for name in before.values() if name])
    had_truth = any(before[raw] for raw in _vocabulary(facts).true)
    renamed = {}
    for raw, old in before.items():
        if (name := labels.spellings[raw]) == old:
            continue
        # Until labels arrive, the classes that a threshold predicts have only provisional names.
        if raw.startswith(SCORED) and old and name and (raw == SCORED or not had_truth):
            renamed[old] = name
            continue
        was, now = (
            "no value" if item is None else f"the class {quote(item)}" for item in (old, name)
        )
        raise InputError(
            f"The history counts the label {quote(raw)} as {was}, and the new logs or options would"
            f" make it {now}. Give the new labels the old names with {option('rename')},"
            " or start a new history."
        )
    if before and _vocabulary(facts).multilabel != labels.multilabel:
        raise InputError(
            "The history has one label a row, and the new logs have several. Start a new history."
        )
    stored = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in asdict(vocabulary).items()
    }
    return (
        labels,
        {"vocabulary": stored, "spellings": labels.spellings, "positive": labels.positive},
        renamed,
    )
