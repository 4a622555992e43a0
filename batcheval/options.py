"""Every option, declared once: its Python keyword, its flag and its key in batcheval.toml."""

import codecs
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, dataclass_transform

from batcheval.errors import InputError, listing, option, quote, suggestion

DUMMIES = ("most_frequent", "stratified", "uniform", "always_positive")


class OwnMetric(NamedTuple):
    """What `be.Metric` makes."""

    name: str
    formula: str
    higher_is_better: bool


def text(value: Any) -> str:
    """Spelled as a label in a log is: an Enum member as its value, and bytes as UTF-8."""
    if isinstance(value, Enum):
        return text(value.value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise ValueError("text in UTF-8") from None
    if value is None or _is_several(value):
        raise ValueError("one value")
    return str(value)


def _is_several(value: object) -> bool:
    is_one = isinstance(value, str | bytes | Enum) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_one


def _items(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise ValueError("one value or a list")
    return [text(item) for item in (value if _is_several(value) else [value])]


def texts(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_items(value)))


def names(value: object) -> tuple[str, ...]:
    return tuple(name.strip() for item in _items(value) for name in item.split(","))


def metric_list(value: Any) -> tuple[str | OwnMetric, ...]:
    items = [value] if isinstance(value, OwnMetric) or not _is_several(value) else value
    if isinstance(value, Mapping):
        raise ValueError("one value or a list")
    each = ([item] if isinstance(item, OwnMetric) else names(text(item)) for item in items)
    return tuple(chain.from_iterable(each))


def metric_definitions(value: Any) -> tuple[OwnMetric, ...]:
    found = [item for item in metric_list(value) if isinstance(item, OwnMetric)]
    if len(found) < len(metric_list(value)):
        raise ValueError("metrics made by be.Metric")
    return tuple(_once_each((item.name, item) for item in found).values())


def _once_each(items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for key, item in items:
        if found.setdefault(key, item) != item:
            raise ValueError("one value for each name")
    return found


def pairs(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        return _once_each((text(key), text(item)) for key, item in value.items())
    items = texts(value)
    if not all("=" in item for item in items):
        raise ValueError("pairs written as NAME=VALUE")
    return _once_each(item.partition("=")[::2] for item in items)


def shares(value: object) -> dict[str, float]:
    return {label: number(item) for label, item in pairs(value).items()}


def sql(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("SQL as text")
    return value


def switch(value: Any) -> bool:
    """Not bool(), for which the text 'false' is true."""
    if isinstance(value, str) or str(value) not in ("True", "False", "1", "0", "None"):
        raise ValueError("True or False")
    return bool(value)


def file_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("the path of a file")
    return os.fsdecode(value)


def number(value: Any) -> float:
    try:
        result = float(value)
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if not math.isfinite(result) or isinstance(value, bool):
        raise ValueError("a number")
    return result


def whole_or_zero(value: object) -> int:
    if number(value) < 0 or not number(value).is_integer():
        raise ValueError("a whole number from 0 up")
    return int(number(value))


def whole(value: object) -> int:
    if number(value) < 1 or not number(value).is_integer():
        raise ValueError("a whole number above 0")
    return int(number(value))


def share(value: object) -> float:
    if not 0 < number(value) < 1:
        raise ValueError("a number between 0 and 1")
    return number(value)


def thresholds(value: object) -> dict[str | None, float]:
    """A threshold for each model named; under None, the one for all others."""
    if isinstance(value, Mapping):
        return {None if key is None else text(key): number(item) for key, item in value.items()}
    parts = (item.rpartition("=") for item in texts(value))
    return _once_each((model or None, number(threshold)) for model, _, threshold in parts)


def codec(value: object) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("the name of a text encoding, such as cp1251") from None
    return codecs.lookup(text(value)).name


def zone(value: object) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(text(value)).key
    except KeyError, ValueError, OSError:
        raise ValueError("the name of a time zone, such as Europe/Paris") from None


def anything(value: object) -> object:
    return value


REPEATABLE = (texts, names, pairs, thresholds, anything)


def parse(name: str, value: object, kind: Callable[[Any], Any]) -> Any:
    try:
        return kind(value)
    except ValueError as expected:
        raise InputError(f"{option(name)} takes {expected}, not {quote(value)}.") from None


def choose(name: str, value: str, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option(name)} is one of {listing(choices)}, not {quote(value)}.")
    return value


def _declare(
    metavar: str,
    help: str,
    kind: Callable[[Any], Any] = text,
    *,
    default: Any = None,
    stored: bool = True,
) -> Any:
    """`stored` marks an option that changes the meaning of a history. `a|b` lists the choices."""
    about = {"metavar": metavar, "help": help, "kind": kind, "stored": stored}
    if kind in (pairs, thresholds):
        return field(default_factory=dict, metadata=about)
    return field(
        default=() if kind in (texts, names, metric_definitions) else default, metadata=about
    )


class Option[Given, Parsed]:
    """For type checkers and editors: what a keyword takes, and what it is once parsed."""

    if TYPE_CHECKING:

        def __get__(self, options: object, owner: object) -> Parsed: ...

        def __set__(self, options: object, value: Given | Parsed | None) -> None: ...


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def keywords[T](declarations: type[T]) -> type[T]:
    """A dataclass whose fields are Options."""
    return dataclass(frozen=True, kw_only=True)(declarations)


type Label = str | int | float | bytes | date | Enum
type One = Option[Label, str | None]
type Several = Option[Label | Iterable[Label], tuple[str, ...]]
type Pairs = Option[Mapping[Any, Label] | Iterable[str], dict[str, str]]
type Thresholds = Option[float | Mapping[Any, float] | Iterable[str], dict[str | None, float]]
type Limit = Option[int, int]


@keywords
class Options:
    y_true: Several = _declare(
        "COLUMN", "True labels. Several, or a pattern: one 0/1 column a label.", texts
    )
    y_pred: Several = _declare(
        "COLUMN", "Predicted labels. Several, or a pattern: one column a model.", texts
    )
    model: One = _declare("COLUMN", "The model that made each prediction.")
    run: One = _declare("COLUMN", "The run: a day, a fold, a seed.")
    by: Several = _declare("COLUMN", "Score each value of this column apart.", texts)
    set: Pairs = _declare("NAME=VALUE", "Add a constant column.", pairs, stored=False)
    where: One = _declare("SQL", "Score only the rows that meet this predicate.")
    since: One = _declare("WHEN", "The first run to keep: 2027-01-02 or 58d.", stored=False)
    until: One = _declare("WHEN", "The last run to keep.", stored=False)
    time: One = _declare("COLUMN", "Make runs from this column of times.")
    every: One = _declare("hour|day|week|month", "The length of such a run (day).")
    timezone: Option[str, str] = _declare("ZONE", "Where days begin (UTC).", zone, default="UTC")
    time_format: One = _declare("FORMAT", "How times are written, such as %d/%m/%Y.")
    id: One = _declare("COLUMN", "The example's id, for joining and pairing.")
    truth: Any = _declare("SOURCE", "True labels kept apart, joined on the id.", anything)
    truth_default: One = _declare("LABEL", "The label of examples that the truth omits.")
    duplicates: One = _declare("first|last|keep", "What to do with a repeated id.")
    align: One = _declare("id|rows", "Match logs to the truth by id or by position.")
    positive: One = _declare("LABEL", "The class behind precision, recall and f1.")
    labels: Several = _declare("LABEL", "A class that averages cover.", texts)
    missing: Several = _declare("LABEL", "A label that means no value.", texts)
    rename: Pairs = _declare("OLD=NEW", "Rename a label, or merge several.", pairs)
    case: One = _declare("fold|keep", "Whether Cat and cat are one class or key, or two.")
    label_separator: One = _declare("TEXT", "Split labels here: the task is multilabel.")
    zero_division: Option[int, str] = _declare(
        "0|1|skip", "What 0/0 counts as in averages (0).", default="0"
    )
    weight: One = _declare("COLUMN", "Sample weights.")
    count: One = _declare("COLUMN", "How many rows each row stands for.")
    y_score: Several = _declare(
        "COLUMN", "The positive class's score. Several, or a pattern: one a class.", texts
    )
    threshold: Thresholds = _declare(
        "[MODEL=]NUMBER", "Predict positive from this score up.", thresholds
    )
    own_metrics: Option[OwnMetric | Iterable[OwnMetric], tuple[OwnMetric, ...]] = _declare(
        "", "Metrics of your own, to be used by name.", metric_definitions, stored=False
    )
    baseline: Several = _declare("NAME", "A model or dummy to compare with.", texts, stored=False)
    confidence: Option[float, float] = _declare(
        "LEVEL", "Of intervals and verdicts (0.95).", share, default=0.95, stored=False
    )
    columns: Several = _declare("NAME,NAME", "Name the columns of a headerless log.", names)
    encoding: One = _declare("NAME", "Of text logs, such as cp1251.", codec, stored=False)
    sheet: One = _declare("NAME", "The sheet of a workbook to read.")
    max_classes: Limit = _declare(
        "N", "Refuse more classes (100,000).", whole, default=100_000, stored=False
    )
    max_groups: Limit = _declare(
        "N", "Refuse more groups (1,000,000).", whole, default=1_000_000, stored=False
    )
    max_line_bytes: Limit = _declare(
        "N", "Refuse longer lines (16 MB).", whole, default=16 << 20, stored=False
    )
    threads: Option[int, int | None] = _declare(
        "N", "Use at most this many cores.", whole, stored=False
    )
    cluster: Any = _declare("ADDRESS", "Count on this Dask cluster.", anything, stored=False)

    def but(self, **changes: Any) -> Options:
        return Options(**(vars(self) | changes))

    @property
    def baseline_models(self) -> list[str]:
        """The baselines that need pairing, as dummies do not."""
        return [name for name in self.baseline if name not in DUMMIES]

    @property
    def cores(self) -> int:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return self.threads or len(usable) or os.cpu_count() or 1


DECLARED = {item.name: item.metadata for item in fields(Options)}
# Those that have a flag. `own_metrics` come from the config file alone.
FLAGGED = [name for name, about in DECLARED.items() if about["metavar"]]
# Those that a config file may hold, and that mean nothing where the source is a history.
FOR_LOGS = ("truth", "set", "encoding", "cluster")


def parse_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, checked and in their one standard form."""
    parsed = {}
    for name, value in given.items():
        if name not in DECLARED:
            raise InputError(f"There is no option {quote(name)}.{suggestion(name, DECLARED)}")
        if value is None:
            continue
        about = DECLARED[name]
        parsed[name] = parse(name, value, about["kind"])
        if "|" in about["metavar"]:
            parsed[name] = choose(
                name, parsed[name].removesuffix(".0"), about["metavar"].split("|")
            )
    return parsed
