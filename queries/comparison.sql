-- One row a model, run, baseline and metric; against the dummies where a run has no baseline.
-- Is a model really better than the champion?
SELECT * EXCLUDE (place, line)
FROM _store.comparison
ORDER BY place, line
