"""Create the views from queries/, the macros from the formulas, and the comments on both."""

import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

import duckdb

from batcheval.counting.counts import Counts
from batcheval.history.glossary import describe
from batcheval.history.store.file import Store
from batcheval.history.store.stored import slice_columns
from batcheval.logs.values.predicate import identifier, literal
from batcheval.metrics.formulas import METRICS, MULTILABEL_ONLY, Fraction, Outcomes, f_terms
from batcheval.metrics.statistics import compared_names, default_names


def update(store: Store, counts: Counts, is_rebuilt: bool) -> None:
    """Does nothing while the queries and the tables' columns are as they were."""
    slices = zip(slice_columns(store.facts), counts.slices, strict=True)
    words = dict(zip(("first", "second", "third"), compared_names(counts), strict=True)) | {
        "metrics": ", ".join(map(identifier, default_names(counts))),
        "amount": counts.amount,
        "slices": "".join(f"{column} AS {identifier(name)}, " for column, name in slices),
    }
    sources = sorted(files("batcheval.queries").iterdir(), key=lambda source: source.name)
    texts = {
        source.name[:-4]: source.read_text() for source in sources if source.name.endswith(".sql")
    }
    queries = {name: Template(text).substitute(words) for name, text in texts.items()}
    macros = list(_macros())
    version = hashlib.sha256(repr([queries, macros]).encode()).hexdigest()
    if version == store.facts.get("views") and not is_rebuilt:
        return
    for name, query in queries.items():
        store.run(f"CREATE OR REPLACE VIEW {name} AS\n{query}")
        about = " ".join(line.removeprefix("-- ") for line in query.splitlines()[:2])
        comments = [f"COMMENT ON VIEW {name} IS {literal(about)}"]
        for column, *_ in store.rows(f"DESCRIBE {name}"):
            meaning = (
                "A slice column."
                if name == "counts" and column in counts.slices
                else describe(column, name)
            )
            comments.append(f"COMMENT ON COLUMN {name}.{identifier(column)} IS {literal(meaning)}")
        store.run(";".join(comments))
    store.run(";".join(macros))
    store.facts["views"] = version


def _macros() -> Iterator[str]:
    # DOUBLE first: the product of four margins overflows any integer.
    *counts, beta = (
        duckdb.ColumnExpression(name).cast("DOUBLE") for name in (*Outcomes._fields, "beta")
    )
    outcomes = Outcomes(*counts)
    for name, metric in METRICS.items():
        if name not in MULTILABEL_ONLY:
            yield from _macro(name, metric.of_class(outcomes), metric.meaning)
    yield from _macro(
        "f_beta", f_terms(outcomes, beta), "F-beta: recall is beta times as important as precision."
    )


def _macro(name: str, fraction: Fraction | tuple[Any, ...], meaning: str) -> Iterator[str]:
    body = "{} / nullif({}, 0)".format(*fraction)
    arguments = [item for item in (*Outcomes._fields, "beta") if re.search(rf"\b{item}\b", body)]
    yield f"CREATE OR REPLACE MACRO {identifier(name)}({', '.join(arguments)}) AS {body}"
    yield f"COMMENT ON MACRO {identifier(name)} IS {literal(meaning)}"
