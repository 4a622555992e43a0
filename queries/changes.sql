-- One row a model, run and metric of the summary.
-- What moved since the model's previous labelled run, and against the seven days before?
WITH scored AS (
    FROM (
        SELECT model, run, place, $metrics
        FROM _store.summary
    ) UNPIVOT INCLUDE NULLS (value FOR metric IN ($metrics))
),
week_before AS (
    FROM (
        SELECT place, $metrics
        FROM _store.trailing_weeks
    ) UNPIVOT INCLUDE NULLS (value FOR metric IN ($metrics))
)
SELECT
    scored.model,
    scored.run,
    scored.metric,
    scored.value,
    runs.previous_run,
    previous.value AS previous_value,
    scored.value - previous.value AS change,
    week_before.value AS week_value,
    scored.value - week_before.value AS change_from_week,
    runs.time
FROM scored
JOIN _store.runs ON runs.place = scored.place
LEFT JOIN scored AS previous
    ON previous.place = runs.previous_place AND previous.metric = scored.metric
LEFT JOIN week_before ON week_before.place = scored.place AND week_before.metric = scored.metric
ORDER BY runs.position, scored.place, scored.metric
