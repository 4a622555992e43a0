-- One row a model, run, slice column, value and class.
-- Which class fails in a weak slice?
SELECT * EXCLUDE (place, line)
FROM _store.slice_classes
ORDER BY place, line
