-- One row a model, run, class and tenth of the range of scores.
-- Can the scores be read as probabilities?
SELECT * EXCLUDE (place, line)
FROM _store.calibration
ORDER BY place, line
