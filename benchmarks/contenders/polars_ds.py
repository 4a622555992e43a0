import polars as pl
import polars_ds


def roc_auc(source, log):
    area = polars_ds.query_roc_auc("y_true", "score")
    return pl.scan_parquet(source).group_by("model", "run").agg(roc_auc=area).collect()
