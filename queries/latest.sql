-- One row a model: its summary in its latest run that has labels, or else in its latest run.
-- How is each model doing now?
WITH newest AS (
    SELECT place
    FROM _store.runs
    WHERE is_latest
)
SELECT * EXCLUDE (place, line)
FROM _store.summary
SEMI JOIN newest USING (place)
ORDER BY place
