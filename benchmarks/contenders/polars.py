import polars as pl

CELL = ["model", "run", "y_true", "y_pred"]


def scan(source):
    if isinstance(source, str):
        readers = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}
        return readers[source.rpartition(".")[2]](source)
    return source.lazy() if isinstance(source, pl.DataFrame) else pl.DataFrame(source).lazy()


def counts(source, log):
    keys = [] if isinstance(source, dict) else log.keys
    return scan(source).group_by(*keys, "y_true", "y_pred").len("n").collect()


summary = counts


def wide(source, log):
    rows = scan(source).unpivot(index=["run", "y_true"], variable_name="model", value_name="y_pred")
    return rows.group_by(CELL).len("n").collect()


def where(source, log):
    return scan(source).filter(pl.col("slice0") != "value_0").group_by(CELL).len("n").collect()


def weighted(source, log):
    return scan(source).group_by(CELL).agg(pl.sum("weight"), n=pl.len()).collect()


def by_day(source, log):
    return scan(source).with_columns(run=pl.col("time").dt.date()).group_by(CELL).len("n").collect()


def truth(source, log):
    return scan(source).join(scan(log.truth), on="id", how="left").group_by(CELL).len("n").collect()


def paired(source, log):
    rows, is_baseline = scan(source), pl.col("model") == "model_0"
    other = rows.filter(is_baseline).select("run", "id", y_baseline="y_pred")
    joint = rows.filter(~is_baseline).join(other, on=["run", "id"])
    return joint.group_by(*CELL, "y_baseline").len("n").collect()


def best_threshold(source, log):
    rows = scan(source).sort("score", descending=True).group_by("model", "run")
    f1 = 2 * pl.col("y_true").cum_sum() / (pl.int_range(1, pl.len() + 1) + pl.sum("y_true"))
    return rows.agg(f1=f1.max()).collect()


def calibration(source, log):
    bins = scan(source).group_by("model", "run", bin=(pl.col("score") * 10).ceil().cast(pl.Int64))
    return bins.agg(pl.mean("score", "y_true"), n=pl.len()).collect()
