-- One row a model, run and class, against the rest.
-- Which classes does a model fail on, and by which kind of error?
SELECT * EXCLUDE (place, line)
FROM _store.classes
ORDER BY place, line
