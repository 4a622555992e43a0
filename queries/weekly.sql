-- One row a model and ISO week, named by its Monday, from the summed counts of its runs.
-- How does a model do over time, with less noise?
SELECT * EXCLUDE (place, line)
FROM _store.weekly
ORDER BY place, line
