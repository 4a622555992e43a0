-- One row a confusion cell, with the slice columns.
-- What did each model answer for each true label? A null label is a missing one.
SELECT model, run, ${slices}y_true, y_pred, COLUMNS('^(n|weight)$$')$time
FROM _store.counts
ORDER BY place, line
