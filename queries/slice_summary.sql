-- One row a model, run, slice column and value.
-- Where is a model weak?
-- Each class's row repeats the totals of its group, so any one of them will do.
SELECT
    model,
    run,
    slice,
    value,
    any_value(n) AS n,
    any_value(unlabelled) AS unlabelled,
    any_value(unanswered) AS unanswered,
    any_value(unpredicted) AS unpredicted,
    $summary_metrics,
    any_value(time) AS time
FROM _store.slice_outcomes
GROUP BY model, run, slice, value
ORDER BY any_value(place), min(line)
