-- One row a model, run and class with scores.
-- How well do the scores rank, whatever the threshold?
SELECT * EXCLUDE (place, line)
FROM _store.auc
ORDER BY place, line
