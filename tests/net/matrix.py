"""The dimensions of the matrix, the pairs that cannot go together, and how to run one case."""

from itertools import product
from pathlib import Path

import batcheval as be
from tests.net.features import FEATURES
from tests.net.sizes import SIZES
from tests.net.sources import SOURCES, frame_of, reading_options

DIMENSIONS = {name: list(values) for name, values in FEATURES.items()} | {
    "source": list(SOURCES),
    "entry": ["evaluate", "ingest", "cluster"],
    "sizes": list(SIZES),
}

_IN_MEMORY = ",".join(name for name, source in SOURCES.items() if source.is_in_memory)

INFEASIBLE = {
    f"entry=cluster source={_IN_MEMORY}": "Workers read only files.",
    "entry=ingest runs=none": "A history needs runs.",
    "truth=runs runs=none": "The truth's runs would match no row.",
    "truth=none slices=truth": "There is no truth to take the column from.",
    "truth=none where=truth": "There is no truth to take the column from.",
    "truth=none amounts=truth_weights": "There is no truth to take the column from.",
    "truth=default amounts=truth_weights": "An example that the truth omits has no weight.",
    "truth=default labels=sets": "The default is one label.",
    "amounts=counts truth=runs,no_runs,default": "A row that stands for many has no one id.",
    "amounts=counts slices=truth": "Counts cannot have a truth.",
    "amounts=counts where=truth": "Counts cannot have a truth.",
    "scores=threshold labels=words,numbers,sets": "A threshold decides between two classes.",
    "scores=one labels=sets": "Sets of labels have no positive class.",
    "scores=each_class labels=numbers": "It would take thousands of columns.",
    "pairing=columns scores=threshold,each_class": "Such a model has a label and one score.",
    "pairing=columns amounts=counts": "The oracle pairs by id, and counts have none.",
    "pairing=columns duplicates=first,last,keep": "The oracle pairs by id, not by row.",
    "pairing=ids duplicates=keep": "A repeated id has no one partner.",
}


def combinations_in(text):
    """`a=1,2 b=3` is {(a, 1), (b, 3)} and {(a, 2), (b, 3)}."""
    parts = dict(part.split("=") for part in text.split())
    choices = ([(name, value) for value in values.split(",")] for name, values in parts.items())
    return set(map(frozenset, product(*choices)))


FORBIDDEN = {pair for text in INFEASIBLE for pair in combinations_in(text)}


def arguments(log, source_name, folder, arrange=lambda frame: [frame]):
    """The source and the keywords that give the product this log in this form.

    `arrange` turns the log, and then the truth, into the frames that are given in their place.
    """
    source = SOURCES[source_name]

    def made(rows, name):
        parts = enumerate(arrange(frame_of(log.as_written(rows), source)))
        return [
            source.make(part, Path(folder, f"{name}{place}").resolve()) for place, part in parts
        ]

    options = log.oracle.options() | log.reading_options | reading_options(log.rows, source)
    if log.truth is not None:
        options["truth"] = made(log.truth, "truth")
    # Two threads on any machine, so that every machine cuts a log into the same pieces.
    return made(log.rows, "log"), options | {"threads": 2}


def result_of(log, case, folder, client=None):
    """An Evaluation or a History."""
    source, options = arguments(log, case["source"], folder)
    if case["entry"] != "ingest":
        return be.evaluate(source, cluster=client, **options)
    history = be.History(Path(folder, "history.duckdb"))
    history.ingest(source, **options)
    return history
