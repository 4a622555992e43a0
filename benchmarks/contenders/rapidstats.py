import polars as pl
import rapidstats


def roc_auc(source, log):
    rows = pl.read_parquet(source, columns=["model", "run", "y_true", "score"])
    groups = rows.partition_by("model", "run", as_dict=True)
    areas = [
        (*key, rapidstats.metrics.roc_auc(part["y_true"], part["score"]))
        for key, part in groups.items()
    ]
    return pl.DataFrame(areas, ["model", "run", "roc_auc"], orient="row")


def intervals(source, log):
    found = rapidstats.Bootstrap(seed=0).confusion_matrix(source["y_true"], source["y_pred"])
    return {"mcc": [found.mcc[1]]}
