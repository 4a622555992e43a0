-- One row a model, run and class, against the rest.
-- Which classes does a model fail on, and by which kind of error?
SELECT
    model,
    run,
    class,
    $class_metrics,
    time
FROM _store.outcomes
WHERE is_shown
ORDER BY place, line
