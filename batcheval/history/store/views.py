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
    version = hashlib.sha256(repr([queries, list(sql.macros(own))]).encode()).hexdigest()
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
    functions = "SELECT DISTINCT function_name, internal FROM duckdb_functions()"
    known = store.rows(functions) if own or "views" in store.facts else []
    # Those of metrics that the user has dropped go. One named like `sum` would hide that function.
    dropped = [f"DROP MACRO {identifier(name)}" for name, is_built_in in known if not is_built_in]
    free = tuple(metric for metric in own if (metric.name, True) not in known)
    store.run(";".join([*dropped, *sql.macros(free)]))
    store.facts["views"] = version
