-- One row a model, run and kind of mistake, the most frequent first.
-- Which classes does a model mix up? A null y_pred is no answer.
WITH labelled AS (
    SELECT *, $amount / nullif(sum($amount) OVER (PARTITION BY model, run, y_true), 0) AS share_of_class
    FROM _store.confusions
    WHERE y_true IS NOT NULL
)
SELECT
    model,
    run,
    row_number() OVER (PARTITION BY model, run ORDER BY $amount DESC, line) AS rank,
    y_true,
    y_pred,
    n,
    share_of_class,
    time
FROM labelled
WHERE y_true IS DISTINCT FROM y_pred
ORDER BY place, rank
