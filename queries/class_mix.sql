-- One row a model, run and class, in the order of the runs.
-- Have the classes shifted, in the truth or in the predictions?
SELECT
    outcomes.model,
    outcomes.run,
    class,
    (tp + fn)${whole} AS support,
    (tp + fp)${whole} AS predicted,
    (tp + fn) / nullif(total, 0) AS true_share,
    (tp + fp) / nullif(total, 0) AS predicted_share,
    outcomes.time
FROM _store.outcomes
JOIN _store.runs USING (place)
WHERE is_shown
ORDER BY position, place, outcomes.line
