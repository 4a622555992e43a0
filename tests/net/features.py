"""The features that a log can have. Each is a function that adds itself to a random log."""

import random
import unicodedata
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.net.oracle import Oracle, Where

MODELS = ("champion", "1.1", "1.10")
# Each is a Monday and the first of a month, so it can name a day, a week or a month.
RUNS = ("2027-03-01", "2027-11-01")
# Few scores, so that many tie and some lie on a threshold or on the edge of a bin.
SCORE_STEPS = 40


class Log:
    """A log and its options, drawn from a seed, with one choice for each feature."""

    def __init__(self, choices, seed, examples=30):
        self.random, self.truth, self.options = random.Random(seed), None, {}
        self.truth_columns = ["y_true"]
        # What the product gets and the oracle does not: functions from rows to rows, and options.
        self.disguises, self.reading_options = [], {}
        # Runs share most ids, and give them different labels.
        self.rows = [
            {"model": model, "run": run, "id": place * (examples // 4) + example}
            for place, run in enumerate(RUNS)
            for model in MODELS
            for example in range(examples)
        ]
        # In a sorted log, a piece often has one model and one run.
        if self.sometimes(0.5):
            self.random.shuffle(self.rows)
        for name, variants in FEATURES.items():
            if add := variants[choices[name]]:
                add(self)
        if "time" in self.options:
            self.drop("run")

    @property
    def oracle(self):
        return Oracle(self.rows, self.truth, **self.options)

    def as_written(self, rows):
        for disguise in self.disguises:
            rows = disguise(rows)
        return rows

    def per_row(self, column, draw):
        for row in self.rows:
            row[column] = draw(row)

    def per_example(self, column, draw):
        """All models get the same value for an example."""
        drawn = {(row.get("run"), row["id"]): draw(row) for row in self.rows}
        self.per_row(column, lambda row: drawn[row.get("run"), row["id"]])

    def one_of(self, *values):
        return lambda _: self.random.choice(values)

    def sometimes(self, share=0.1):
        return self.random.random() < share

    def drop(self, *columns):
        self.rows = [{name: row[name] for name in row if name not in columns} for row in self.rows]


def _label(log, classes, draw=None):
    draw, log.classes = draw or log.one_of(*classes), classes
    log.per_example("y_true", draw)
    log.per_row("y_pred", lambda row: draw(row) if log.sometimes(0.5) else row["y_true"])


def two_classes(log):
    _label(log, log.random.choice([("ok", "fraud"), (0, 1), (False, True)]))
    log.options["positive"] = log.classes[1]


def words(log):
    _label(log, ("cat", "dog", "red fox", "émeu"))


def many_numbers(log):
    """The first class is common, and the others are rare."""
    classes = range(-20, 3000, log.random.choice([1, 50]))
    _label(log, classes, lambda _: classes[0] if log.sometimes(0.4) else log.random.choice(classes))


def label_sets(log):
    names = ("art", "law", "sport", "tech")
    _label(log, names, lambda _: log.random.sample(names, log.random.randrange(4)))


def score_beside_prediction(log):
    log.per_row("p", lambda _: log.random.randint(0, SCORE_STEPS) / SCORE_STEPS)
    log.options["y_score"] = "p"
    log.options.setdefault("positive", log.classes[0])


def threshold(log):
    score_beside_prediction(log)
    log.drop("y_pred")
    log.options["threshold"] = log.random.choice([None, 0.3, {"1.10": 0.25, None: 0.7}])


def score_for_each_class(log):
    columns = log.options["y_score"] = [f"p_{name}".lower() for name in log.classes]
    for row in log.rows:
        # All different, since the docs do not say which of two top classes wins.
        steps = log.random.sample(range(SCORE_STEPS + 1), len(columns))
        row |= {name: step / SCORE_STEPS for name, step in zip(columns, steps, strict=True)}
    if not isinstance(log.rows[0]["y_true"], list) and log.sometimes(0.5):
        log.drop("y_pred")


def weights(log):
    log.per_example("w", log.one_of(0.1, 0.25, 1.0, 1.0, 3.0, 1000.5))
    log.options["weight"] = "w"


def counts(log):
    log.per_example("k", log.one_of(1, 2, 7, 3_000_000_000))
    log.options["count"] = "k"


def extremes(log):
    """Weights of 0, and scores so small that no group fits beside them in a 64-bit key."""
    if "weight" in log.options:
        log.per_example("w", lambda row: 0.0 if log.sometimes(0.2) else row["w"])
    if "p" in log.rows[0]:
        log.per_row("p", lambda row: 1e-300 if log.sometimes() else row["p"])


def slices(log):
    log.per_example("country", log.one_of("de", "NA", "Côte d'Ivoire"))
    log.per_example("tier", log.one_of(1, 20))
    log.options["by"] = ("country", "tier")


def where(log):
    log.per_example("size", log.one_of(2, 9, 10, 100))
    log.options["where"] = Where("size >= 9", lambda row: (row["size"] or 0) >= 9)


def from_the_truth(add, column):
    def add_to_truth(log):
        add(log)
        log.truth_columns.append(column)

    return add_to_truth


def no_runs(log):
    log.rows = [row for row in log.rows if row["run"] == RUNS[0]]
    log.drop("run")


def times(log):
    """Each time is within the run that its row had, and often at its very edge."""
    zone = log.random.choice(["UTC", "America/New_York", "Asia/Kolkata"])
    every, hours = log.random.choice([("hour", 1), ("day", 24), ("week", 168), ("month", 720)])
    has_offsets, last = log.sometimes(0.7), hours * 3600 - 1

    def draw(row):
        seconds = log.random.choice([0, last, log.random.randrange(last)])
        local = datetime.fromisoformat(row["run"]) + timedelta(seconds=seconds)
        return local.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) if has_offsets else local

    log.per_example("at", draw)
    log.per_row("run", lambda row: row["run"] + "T00:00" * (every == "hour"))
    log.options |= {"time": "at", "every": every, "timezone": zone}


def _renumber(log, draw):
    ids = {row["id"]: draw() for row in log.rows}
    log.per_row("id", lambda row: ids[row["id"]])


def scattered_ids(log):
    _renumber(log, lambda: log.random.randrange(-(10**14), 10**14))


def text_ids(log):
    width = log.random.choice([log.one_of(10), log.one_of(32), log.one_of(10, 17, 40)])
    _renumber(log, lambda: "x" + "".join(log.random.choices("0123456789abcdef", k=width(None))))


def nulls(log):
    """In every role but weights and counts, where a null is an error."""

    def blank(column):
        return lambda row: None if log.sometimes() else row[column]

    columns = log.rows[0].keys()
    for name in sorted(columns & {"y_true", "country", "tier", "size"}):
        log.per_example(name, blank(name))
    for name in [name for name in columns if name in ("y_pred", "p") or name.startswith("p_")]:
        log.per_row(name, blank(name))
    # From one run only, so that no id repeats in the run that is missing.
    first_run = [row for row in log.rows if row.get("run", "").startswith(RUNS[0])]
    undated = {row["id"] for row in first_run[:3]}
    for row in first_run:
        if row["id"] in undated:
            row |= dict.fromkeys(columns & {"run", "at"})
    log.rows += [row | {"model": None} for row in log.rows[::5] if row["model"] == "champion"]
    log.rows += [row | {"id": None} for row in log.random.choices(log.rows, k=12)]


def repeats(choice):
    def add(log):
        answers = [name for name in log.rows[0] if name in ("y_pred", "p") or name[:2] == "p_"]
        for row in log.random.choices(log.rows, k=len(log.rows) // 5):
            other = log.random.choice(log.rows)
            repeat = row | {name: other[name] for name in answers}
            log.rows.insert(log.random.randrange(len(log.rows)), repeat)
        log.options["duplicates"] = choice

    return add


def _keep_truth_apart(log, keys):
    """The truth omits some examples, and lists some that a model has no row for."""
    columns = [*keys, *log.truth_columns]
    listed = {tuple(row[key] for key in keys): row for row in log.rows if row["id"] is not None}
    log.truth = [{name: row[name] for name in columns} for row in listed.values()]
    log.truth = [row for row in log.truth if not log.sometimes()]
    for row in log.random.choices(log.truth, k=5):
        may_differ = log.options.get("duplicates") in ("first", "last")
        log.truth.append(
            row | {"y_true": log.random.choice(log.truth)["y_true"]} if may_differ else row
        )
    log.random.shuffle(log.truth)
    log.rows = [row for row in log.rows if not log.sometimes()]
    log.drop(*log.truth_columns)


def truth_with_runs(log):
    _keep_truth_apart(log, ["run", "id"])


def truth_without_runs(log):
    _keep_truth_apart(log, ["id"])


def truth_with_default(log):
    _keep_truth_apart(log, ["run", "id"] if "run" in log.rows[0] and log.sometimes(0.3) else ["id"])
    log.options["truth_default"] = log.classes[0]


def paired_by_id(log):
    log.rows = [row for row in log.rows if not log.sometimes()]
    log.options["baseline"] = "champion"


def paired_in_columns(log):
    """One row an example, and one column a model."""
    suffixes, by_example = {"y_pred": "", "p": "_score"}, {}
    answers = [name for name in suffixes if name in log.rows[0]]
    for row in log.rows:
        if row["id"] is not None:
            by_example.setdefault((row.get("run"), row["id"]), {})[row["model"]] = row
    whole = [rows for rows in by_example.values() if rows.keys() >= set(MODELS)]
    log.rows = [rows[model] for rows in whole for model in MODELS]

    def widen(rows):
        if "model" not in rows[0]:
            return rows
        wide = {}
        for row in rows:
            shared = {name: row[name] for name in row if name not in ("model", *answers)}
            own = {row["model"] + suffixes[name]: row[name] for name in answers}
            wide.setdefault(repr(shared), shared).update(own)
        return list(wide.values())

    log.disguises.append(widen)
    log.options["baseline"] = "champion"
    log.reading_options |= {"y_pred": MODELS} | ({"y_score": "*_score"} if "p" in answers else {})


def untidy_keys(log):
    """Padding, another Unicode form, and 1.0 beside 1."""

    def untidy(name, value, row):
        if name not in ("model", "run", "country", "tier") or value is None:
            return value
        other = f"{value}.0" if name == "tier" else unicodedata.normalize("NFD", value)
        # An example's repeats are spelt alike, so that folders keep them in their order.
        return random.Random(f"{name}{row['id']}").choice([str(value), f" {value} ", other])

    log.disguises.append(
        lambda rows: [{name: untidy(name, row[name], row) for name in row} for row in rows]
    )


# Applied in this order. The first variants together make the plainest log.
FEATURES = {
    "labels": {"two": two_classes, "words": words, "numbers": many_numbers, "sets": label_sets},
    "scores": {
        "none": None,
        "one": score_beside_prediction,
        "threshold": threshold,
        "each_class": score_for_each_class,
    },
    "amounts": {
        "none": None,
        "weights": weights,
        "counts": counts,
        "truth_weights": from_the_truth(weights, "w"),
    },
    "extremes": {"none": None, "some": extremes},
    "slices": {"none": None, "log": slices, "truth": from_the_truth(slices, "country")},
    "where": {"none": None, "log": where, "truth": from_the_truth(where, "size")},
    "runs": {"column": None, "none": no_runs, "times": times},
    "ids": {"serial": None, "scattered": scattered_ids, "text": text_ids},
    "nulls": {"none": None, "everywhere": nulls},
    "duplicates": {"none": None} | {name: repeats(name) for name in ("first", "last", "keep")},
    "truth": {
        "none": None,
        "runs": truth_with_runs,
        "no_runs": truth_without_runs,
        "default": truth_with_default,
    },
    "pairing": {"none": None, "ids": paired_by_id, "columns": paired_in_columns},
    "keys": {"tidy": None, "untidy": untidy_keys},
}
