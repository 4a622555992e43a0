-- One row a model and ISO week, named by its Monday, from the summed counts of its runs.
-- How does a model do over time, with less noise?
WITH dated AS (
    SELECT *, date_trunc('week', time)::TIMESTAMP AS start
    FROM _store.outcomes
    WHERE time IS NOT NULL
),
totals AS (
    SELECT
        model,
        start,
        sum(n)::BIGINT AS n,
        sum(unlabelled)::BIGINT AS unlabelled,
        sum(unanswered)::BIGINT AS unanswered,
        sum(unpredicted)::BIGINT AS unpredicted,
        sum(total) AS total,
        min(place) AS place
    FROM (SELECT DISTINCT model, run, start, place, n, unlabelled, unanswered, unpredicted, total FROM dated)
    GROUP BY model, start
),
summed AS (
    SELECT
        model,
        start,
        class,
        sum(tp) AS tp,
        sum(fp) AS fp,
        sum(fn) AS fn,
        bool_or(is_covered) AS is_covered,
        bool_or(is_positive) AS is_positive
    FROM dated
    GROUP BY model, start, class
),
-- A run in which a class never came up has no row for it, so tn is what the week's total leaves.
outcomes AS (
    SELECT
        totals.*,
        summed.* EXCLUDE (model, start),
        if(total - tp - fp - fn > total * 1e-13, total - tp - fp - fn, 0) AS tn
    FROM totals
    JOIN summed ON (summed.model, summed.start) IS NOT DISTINCT FROM (totals.model, totals.start)
)
SELECT
    model,
    strftime(start, '%Y-%m-%d') AS run,
    n,
    unlabelled,
    unanswered,
    unpredicted,
    $summary_metrics,
    start AS time
FROM outcomes
GROUP BY model, start, n, unlabelled, unanswered, unpredicted
ORDER BY min(min(place)) OVER (PARTITION BY model), start
