-- One row a model, run, slice column, value and class.
-- Which class fails in a weak slice?
SELECT
    model,
    run,
    slice,
    value,
    class,
    $class_metrics,
    time
FROM _store.slice_outcomes
WHERE is_shown
ORDER BY place, line
