-- One row a model, run and class, in the order of the runs.
-- Have the classes shifted, in the truth or in the predictions?
WITH sized AS (
    SELECT *, nullif(tp + fp + fn + tn, 0) AS total
    FROM _store.classes
)
SELECT
    sized.model,
    sized.run,
    class,
    support,
    tp + fp AS predicted,
    support / total AS true_share,
    (tp + fp) / total AS predicted_share
FROM sized
JOIN _store.runs USING (place)
ORDER BY position, place, line
