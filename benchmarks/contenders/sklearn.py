import pandas as pd
from sklearn import metrics


def _scores(rows):
    y_true, y_pred = rows["y_true"].to_numpy(), rows["y_pred"].to_numpy()
    macro = metrics.precision_recall_fscore_support(y_true, y_pred, average="macro")
    return pd.Series(
        {
            "accuracy": metrics.accuracy_score(y_true, y_pred),
            "macro_f1": macro[2],
            "mcc": metrics.matthews_corrcoef(y_true, y_pred),
        }
    )


def summary(source, log):
    return pd.read_parquet(source).groupby(log.keys).apply(_scores).reset_index()


def classification_report(source, log):
    report = metrics.classification_report(source["y_true"], source["y_pred"], output_dict=True)
    return {"accuracy": [report["accuracy"]], "macro_f1": [report["macro avg"]["f1-score"]]}
