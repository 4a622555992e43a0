-- One row a model, run, class and threshold, thinned to a size that plots well.
-- What would precision and recall be at another threshold?
SELECT * EXCLUDE (place, line)
FROM _store.thresholds
ORDER BY place, line
