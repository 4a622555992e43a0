"""Every public table, listed once. Each is a method of Evaluation, a `--table` and a view."""

from typing import NamedTuple


class Table(NamedTuple):
    name: str
    # The keywords of its method, which are also flags of `score`.
    takes: tuple[str, ...] = ()
    # Whether a gate can test it, and whether it comes from scores.
    is_gated: bool = False
    needs_scores: bool = False

    @property
    def method(self) -> str:
        return "compare" if self.name == "comparison" else self.name

    @property
    def query(self) -> str:
        """Its view. The first two lines give its grain, and the question that it answers."""
        from importlib.resources import files

        return files("batcheval.queries").joinpath(f"{self.name}.sql").read_text("utf-8")

    @property
    def about(self) -> str:
        return " ".join(line.removeprefix("-- ") for line in self.query.splitlines()[:2])


_GOAL = ("maximize", "subject_to", "fp_cost", "fn_cost")
# Given only flags, `score` prints the first that takes them.
_ALL = (
    Table("summary", ("metrics", "intervals", "across_runs"), is_gated=True),
    Table("classes", ("metrics", "intervals"), is_gated=True),
    Table("comparison", ("metrics", "across_runs"), is_gated=True),
    Table("baselines", ("metrics",), is_gated=True),
    Table("counts", is_gated=True),
    Table("findings", is_gated=True),
    Table("auc", ("metrics", "intervals"), is_gated=True, needs_scores=True),
    Table("thresholds", ("metrics", "points", *_GOAL), needs_scores=True),
    Table("calibration", ("bins",), is_gated=True, needs_scores=True),
    # These are defined by their queries, in an evaluation as in a history.
    Table("runs"),
    Table("latest"),
    Table("leaderboard"),
    Table("changes"),
    Table("top_confusions"),
    Table("class_mix"),
    Table("slice_summary"),
    Table("slice_classes"),
    Table("weekly"),
    Table("monthly"),
)
TABLES = {table.name: table for table in _ALL}
GATED = tuple(table.name for table in _ALL if table.is_gated)

# By column, or by table and column. Metrics say what they mean themselves.
COLUMN_MEANINGS = {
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
    ("weekly", "time"): "The start of the week.",
    ("monthly", "time"): "The start of the month.",
    ("weekly", "run"): "The week's Monday.",
    ("monthly", "run"): "The month's first day.",
}
