"""Any sequence of appends, rotations, deletions, labels, corrections and `forget` leaves the
history equal to the oracle."""

import gzip
import shutil
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import batcheval as be
from tests.net.agreement import assert_agrees
from tests.net.oracle import Oracle
from tests.support import write

COLUMNS = ("model", "run", "id", "country", "y_pred", "p")
OPTIONS = {"by": ("country",), "positive": "x", "y_score": "p"}
LABEL, RUN, PLACE = st.sampled_from("xy"), st.sampled_from(["r1", "r2"]), st.integers(0, 99)
EXAMPLE = st.tuples(RUN, st.none() | LABEL, LABEL, LABEL)


@dataclass(eq=False)
class Row:
    logged: dict
    # The file that holds it, or None once that is deleted.
    file: str | None
    # What the history should make of it: new, counted, or known but left out.
    state: str = "new"
    y_true: str | None = None

    @property
    def run(self):
        return self.logged["model"], self.logged["run"]


class Nights(RuleBasedStateMachine):
    @initialize(has_truth=st.booleans(), shares_a_file=st.booleans(), first=EXAMPLE)
    def start(self, has_truth, shares_a_file, first):
        self.folder = Path(tempfile.mkdtemp())
        self.history, self.has_truth = be.History(self.folder / "history.duckdb"), has_truth
        self.live = {"old": "live.csv", "new": "live.csv" if shares_a_file else "live-new.csv"}
        self.rows, self.labels, self.expired, self.forgotten = [], {}, set(), set()
        self.numbers, self.pairs = count(), {}
        self.append([first], rests=False)

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    @rule(examples=st.lists(EXAMPLE, min_size=1, max_size=3), rests=st.booleans())
    def append(self, examples, rests):
        for run, label, *predictions in examples:
            number = next(self.numbers)
            self.labels[number] = label
            for (model, file), y_pred in zip(self.live.items(), predictions, strict=True):
                score = (number * 7 + len(self.rows)) % 16 / 16
                values = (model, run, number, "de" if number % 3 else "fr", y_pred, score)
                self.rows.append(Row(dict(zip(COLUMNS, values, strict=True)), file))
        for file in self.live.values():
            self.save(file, unfinished="new,r" if rests else "")
        self.ingest()

    @rule(model=st.sampled_from(["old", "new"]), ending=st.sampled_from(["csv", "csv.gz"]))
    def rotate(self, model, ending):
        name = f"{next(self.numbers)}.{ending}"
        for row in self.in_file(self.live[model]):
            row.file = name
        self.save(name)
        self.save(self.live[model])

    @precondition(lambda self: self.rotated())
    @rule(place=PLACE)
    def delete(self, place):
        name = pick(self.rotated(), place)
        (self.folder / "logs" / name).unlink()
        for row in self.in_file(name):
            row.file = None

    @precondition(lambda self: self.has_truth and self.rows)
    @rule(place=PLACE, label=LABEL)
    def label_or_correct(self, place, label):
        self.labels[pick({row.logged["id"] for row in self.rows}, place)] = label
        self.ingest()

    @precondition(lambda self: self.has_truth)
    @rule(run=RUN)
    def roll_the_truth_past(self, run):
        ids = (row.logged["id"] for row in self.rows if row.logged["run"] == run)
        self.expired |= {key for key in ids if self.labels[key]}

    @precondition(lambda self: any(row.file for row in self.rows))
    @rule(place=PLACE)
    def correct_a_log(self, place):
        name = pick({row.file for row in self.rows if row.file}, place)
        before = self.in_file(name)
        self.rows += [Row(row.logged | {"p": next(self.numbers) / 1024}, name) for row in before]
        for row in before:
            row.file = None
        self.save(name)
        runs = {row.run for row in self.rows if row.file} - self.forgotten
        given_up = [row for row in self.rows if not row.file and row.run in runs]
        self.rows = [row for row in self.rows if row not in given_up]
        self.ingest(afresh={row.run for row in given_up}, on_overlap="replace")

    @precondition(lambda self: self.counted())
    @rule(place=PLACE)
    def forget(self, place):
        run = pick({row.logged["run"] for row in self.counted()}, place)
        self.forgotten |= set(self.history.forget(run=run).rows())
        for row in self.counted():
            row.state = "left out" if row.run in self.forgotten else row.state
        self.pairs.pop(run, None)
        self.check()

    @precondition(lambda self: self.forgotten)
    @rule()
    def restore(self):
        runs = self.forgotten & {row.run for row in self.rows if row.file}
        self.forgotten -= runs
        for row in self.rows:
            row.state = "new" if row.file and row.run in runs else row.state
        self.ingest(restore=True)

    def ingest(self, afresh=(), on_overlap="add", restore=False):
        labels = {key: label for key, label in self.labels.items() if key not in self.expired}
        lines = "".join(f"{key},{label}\n" for key, label in labels.items() if label)
        truth = write(self.folder / "truth.csv", "id,y_true\n" + lines) if self.has_truth else None
        how = {"truth": truth, "on_overlap": on_overlap, "restore": restore, "baseline": "old"}
        self.history.ingest(self.folder / "logs", **how, **OPTIONS)
        for run in {row.run for row in self.rows}:
            rows = [row for row in self.rows if row.run == run]
            loses = any(row.y_true and not labels.get(row.logged["id"]) for row in rows)
            is_rescored = run in afresh or (all(row.file for row in rows) and not loses)
            for row in rows:
                if run in self.forgotten:
                    row.state, row.y_true = "left out", None
                elif row.state == "new" or (is_rescored and row.state == "counted"):
                    row.state, row.y_true = "counted", labels.get(row.logged["id"])
        self.pairs = {} if afresh else self.pairs
        self.check()

    def check(self):
        rows = [row.logged | {"y_true": row.y_true} for row in self.counted()]
        assert_agrees(self.history, Oracle(rows, **OPTIONS))
        query = "FROM comparison JOIN runs USING (model, run) WHERE paired AND metric = 'accuracy'"
        found = {row["run"]: row for row in self.history.sql(query).iter_rows(named=True)}
        assert all(found[run]["n"] >= pairs for run, pairs in self.pairs.items())
        self.pairs = {run: row["n"] for run, row in found.items()}
        stale = self.history.sql("SELECT run FROM runs WHERE stale")["run"]
        for (_, run, metric), expected in Oracle(rows, baseline="old").comparison().items():
            if metric == "accuracy" and expected["paired"] and expected["n"] and run not in stale:
                assert all(found[run][name] == expected[name] for name in ("n", "value"))

    def save(self, name, unfinished=""):
        def line(row):
            label = [] if self.has_truth else [self.labels[row.logged["id"]] or ""]
            return ",".join(map(str, [*row.logged.values(), *label])) + "\n"

        header = ",".join(COLUMNS) + ("\n" if self.has_truth else ",y_true\n")
        text = (header + "".join(map(line, self.in_file(name))) + unfinished).encode()
        write(self.folder / "logs" / name, gzip.compress(text) if name.endswith("gz") else text)

    def in_file(self, name):
        return [row for row in self.rows if row.file == name]

    def rotated(self):
        return {row.file for row in self.rows if row.file} - {*self.live.values()}

    def counted(self):
        return [row for row in self.rows if row.state == "counted"]


def pick(choices, place):
    return sorted(choices)[place % len(choices)]


TestNights = Nights.TestCase
TestNights.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=10)
