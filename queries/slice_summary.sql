-- One row a model, run, slice column and value.
-- Where is a model weak?
SELECT * EXCLUDE (place, line)
FROM _store.slice_summary
ORDER BY place, line
