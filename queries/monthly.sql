-- One row a model and month, named by its first day, from the summed counts of its runs.
-- How does a model do over the long term?
SELECT * EXCLUDE (place, line)
FROM _store.monthly
ORDER BY place, line
