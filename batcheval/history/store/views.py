"""Create a history's views and macros, and the comments on both."""

import hashlib

from batcheval.counting.counts import Counts
from batcheval.history.store.file import Store
from batcheval.history.store.stored import slice_columns
from batcheval.logs.values.predicate import identifier, literal
from batcheval.tables import TABLES
from batcheval.views import sql


def update(store: Store, counts: Counts, is_rebuilt: bool) -> None:
    """Does nothing while the queries and the tables' columns are as they were."""
    queries, own = sql.queries(counts, slice_columns(store.facts)), counts.own_metrics
    macros = list(sql.macros(own))
    version = hashlib.sha256(repr([queries, macros]).encode()).hexdigest()
    if version == store.facts.get("views") and not is_rebuilt:
        return
    for name, query in queries.items():
        store.run(f"CREATE OR REPLACE VIEW {name} AS\n{query}")
        comments = [f"COMMENT ON VIEW {name} IS {literal(TABLES[name].about)}"]
        for column, *_ in store.rows(f"DESCRIBE {name}"):
            is_slice = name == "counts" and column in counts.slices
            meaning = "A slice column." if is_slice else sql.describe(column, name, own)
            comments.append(f"COMMENT ON COLUMN {name}.{identifier(column)} IS {literal(meaning)}")
        store.run(";".join(comments))
    # Those of metrics that the user has since dropped go too.
    old = (
        store.rows("SELECT DISTINCT function_name FROM duckdb_functions() WHERE NOT internal")
        if store.facts.get("views")
        else []
    )
    store.run(";".join([*(f"DROP MACRO {identifier(name)}" for (name,) in old), *macros]))
    store.facts["views"] = version
