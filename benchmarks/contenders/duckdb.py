import duckdb


def _query(sql, source):
    if not isinstance(source, str):
        duckdb.register("log", source)
    return duckdb.sql(sql.format(log=f"'{source}'" if isinstance(source, str) else "log")).pl()


def counts(source, log):
    keys = "" if isinstance(source, dict) else ", ".join(log.keys) + ","
    return _query(f"SELECT {keys} y_true, y_pred, count(*) AS n FROM {{log}} GROUP BY ALL", source)


# Counting is the least that a summary in SQL would cost.
summary = counts


def wide(source, log):
    rows = "{log} UNPIVOT (y_pred FOR model IN (COLUMNS('model_.*')))"
    return _query(
        f"SELECT model, run, y_true, y_pred, count(*) AS n FROM {rows} GROUP BY ALL", source
    )


def where(source, log):
    sql = """SELECT model, run, y_true, y_pred, count(*) AS n
        FROM {log} WHERE slice0 <> 'value_0' GROUP BY ALL"""
    return _query(sql, source)


def weighted(source, log):
    sql = """SELECT model, run, y_true, y_pred, count(*) AS n, sum(weight) AS weight
        FROM {log} GROUP BY ALL"""
    return _query(sql, source)


def by_day(source, log):
    sql = "SELECT model, time::DATE AS run, y_true, y_pred, count(*) AS n FROM {log} GROUP BY ALL"
    return _query(sql, source)


def truth(source, log):
    sql = f"""SELECT model, run, y_true, y_pred, count(*) AS n
        FROM {{log}} LEFT JOIN '{log.truth}' USING (id) GROUP BY ALL"""
    return _query(sql, source)


def multilabel(source, log):
    sql = """SELECT model, run, class, count(*) FILTER (is_hit) AS tp FROM (
            SELECT model, run, class, list_contains(y_pred, class) AS is_hit
            FROM (SELECT *, unnest(y_true) AS class FROM {log})
            UNION ALL SELECT model, run, unnest(y_pred), false FROM {log}
        ) GROUP BY ALL"""
    return _query(sql, source)


def paired(source, log):
    sql = """SELECT own.model, run, own.y_true, own.y_pred, other.y_pred AS y_baseline,
            count(*) AS n
        FROM {log} own JOIN (FROM {log} WHERE model = 'model_0') other USING (run, id)
        WHERE own.model <> 'model_0' GROUP BY ALL"""
    return _query(sql, source)


def calibration(source, log):
    sql = """SELECT model, run, ceil(score * 10)::BIGINT AS bin, count(*) AS n,
        avg(score), avg(y_true) FROM {log} GROUP BY ALL"""
    return _query(sql, source)
