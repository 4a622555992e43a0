"""What each column of a view means."""

from batcheval.metrics.formulas import METRICS, SCORE_METRICS
from batcheval.metrics.statistics import AVERAGES

_COLUMNS = {
    "model": "The model.",
    "run": "The run.",
    "slice": "The name of a slice column.",
    "value": "The metric's value.",
    "class": "The class.",
    "y_true": "The true label; null for unlabelled rows.",
    "y_pred": "The predicted label; null for unanswered rows.",
    "n": "The rows scored.",
    "weight": "The sum of the rows' weights.",
    "unlabelled": "Rows with no true label, which are not scored.",
    "unanswered": "Rows with no prediction, which count as misses.",
    "unpredicted": "Examples in the truth that the model gave no row for; null if unknown.",
    "positive": "The class behind precision, recall and f1.",
    "support": "The rows that are the class.",
    "predicted": "The rows predicted as the class.",
    "tp": "Rows of the class, predicted as it.",
    "fp": "Other rows, predicted as the class.",
    "fn": "Rows of the class, not predicted as it.",
    "tn": "Other rows, not predicted as the class.",
    "baseline": "The model or dummy compared with.",
    "metric": "The metric's name.",
    "baseline_value": "The baseline's value.",
    "delta": "value minus baseline_value.",
    "delta_low": "The lower end of delta's 95% interval.",
    "delta_high": "The upper end of delta's 95% interval.",
    "p_value": "The two-sided p-value for no difference.",
    "p_adjusted": "p_value after Holm's correction over the run and metric.",
    "paired": "Whether the two were compared on the same examples.",
    "left_out": "Scored rows of either model that the other does not share.",
    "verdict": "better, worse or unclear, by p_adjusted at 5%.",
    "kind": "The kind of finding.",
    "message": "The finding, as a sentence.",
    "position": "The run's place in the order of all runs, from 1.",
    "time": "The time that the run's name spells, if it does.",
    "rows": "The rows read: n plus unlabelled.",
    "sources": "The logs that the run's rows came from.",
    "ingested_at": "When the run's counts last changed, in UTC.",
    "stale": "Whether late labels or a late baseline could not be applied.",
    "rank": "The place within the run, from 1.",
    "lift": "The ranking metric, minus the best dummy's.",
    "previous_run": "The model's last labelled run before this one.",
    "previous_value": "The value in previous_run.",
    "change": "value minus previous_value.",
    "week_value": "The value from the summed counts of the seven days before the run.",
    "change_from_week": "value minus week_value.",
    "share_of_class": "The share of the true class's rows that went this way.",
    "true_share": "The share of rows that are the class.",
    "predicted_share": "The share of rows predicted as the class.",
    "unscored": "Labelled rows with no score.",
    "prevalence": "The share of scored rows that are the class.",
    "roc_auc_error": "The exact ROC AUC is within this much of roc_auc.",
    "threshold": "Scores from here up predict the class.",
    "bin": "The number of the bin, from 1.",
    "score_from": "The bin's lower edge, which it does not hold unless it is 0.",
    "score_to": "The bin's upper edge.",
    "mean_score": "The mean score in the bin.",
    "positive_rate": "The share of the bin's rows that are the class.",
    "ece": "Expected calibration error:"
    " the mean gap of positive_rate and mean_score over all bins.",
    ("counts", "n"): "The rows in the cell.",
    ("slice_summary", "value"): "The slice column's value.",
    ("slice_classes", "value"): "The slice column's value.",
    ("weekly", "run"): "The week's Monday.",
    ("monthly", "run"): "The month's first day.",
}


def describe(column: str, view: str = "") -> str:
    if known := _COLUMNS.get((view, column)) or _COLUMNS.get(column) or SCORE_METRICS.get(column):
        return known
    if metric := METRICS.get(column):
        return f"{metric.meaning} Null where {metric.undefined}."
    if column.endswith("_lift"):
        return f"{column.removesuffix('_lift')}, minus the best dummy's."
    prefix, _, rest = column.partition("_")
    if prefix == "dummy":
        return f"The {rest} of a model that gives every row the prevalence as its score."
    return f"{METRICS[rest].meaning} {AVERAGES[prefix]}"
