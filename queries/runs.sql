-- One row a model and run, in the order of the runs.
-- What is in the history, where did it come from, and is it up to date?
SELECT model, run, position, time, rows, sources, ingested_at, stale
FROM _store.runs
ORDER BY position, place
