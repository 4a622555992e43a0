-- One row a model and run, ranked within the run by $first.
-- Which model leads, and how far is it above the best dummy?
WITH floors AS (
    SELECT
        place,
        max($first) AS first_floor,
        max($second) AS second_floor,
        max($third) AS third_floor
    FROM _store.baselines
    GROUP BY place
)
SELECT
    summary.model,
    summary.run,
    CASE WHEN $first IS NOT NULL THEN
        rank() OVER (PARTITION BY summary.run ORDER BY $first DESC NULLS LAST)
    END AS rank,
    summary.n,
    $first,
    $second,
    $third,
    $first - first_floor AS lift,
    $second - second_floor AS ${second}_lift,
    $third - third_floor AS ${third}_lift,
    summary.time
FROM _store.summary
JOIN floors USING (place)
JOIN _store.runs USING (place)
ORDER BY position, rank, place
