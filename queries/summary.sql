-- One row a model and run.
-- How good was each model in each run?
SELECT * EXCLUDE (place, line)
FROM _store.summary
ORDER BY place, line
