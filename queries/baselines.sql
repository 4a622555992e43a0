-- One row a model, run and dummy, scored on that model's rows.
-- What would a model that never looks at an example have scored?
SELECT * EXCLUDE (place, line)
FROM _store.baselines
ORDER BY place, line
