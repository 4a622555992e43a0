from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import batcheval as be
from tests.support import assert_same, cells, random_log, refused, write

ONE = "y_true,y_pred\n1,1\n"


def groups(source, **options):
    return be.evaluate(source, **options).summary().select("model", "run", "n").rows()


def test_a_folder_passes_over_what_is_not_a_log(caplog):
    for name in ("a.csv", "deep/b.csv", "_SUCCESS", ".a.crc", "_tmp/c.csv", "README.md", "x.png"):
        write(f"logs/{name}", ONE)
    assert groups("logs") == [("model", "all", 2)]
    assert "x.png" in caplog.text
    assert "2 logs are pooled" in caplog.text


def test_a_file_named_twice_counts_once(tmp_path):
    write("logs/a.csv", ONE)
    (tmp_path / "link.csv").symlink_to("logs/a.csv")
    assert groups(["logs", "logs/*.csv", "./logs/a.csv", "link.csv"]) == [("model", "all", 1)]


def test_a_name_with_brackets_is_not_a_glob():
    write("run1.csv", "y_true,y_pred\n0,0\n")
    assert cells(write("run[1].csv", ONE)) == {("1", "1"): 1}


def test_paths_and_constants_give_columns():
    write("hive/model=007/run=a%2Fb/part.csv", ONE)
    write("flat/m1/2027-01-02.csv", ONE)
    assert groups("hive") == [("007", "a/b", 1)]
    assert groups("flat/{model}/{run}.csv") == [("m1", "2027-01-02", 1)]
    assert groups("flat", set={"model": "x", "run": 3}) == [("x", "3", 1)]


def test_placeholders_are_unescaped_only_in_hive_folders():
    write("logs/m=a%2Fb/50%25.csv", ONE)
    write("logs/m=__HIVE_DEFAULT_PARTITION__/x.csv", ONE)
    assert groups("logs/m={model}/{run}.csv") == [("a/b", "50%25", 1), (None, "x", 1)]


def test_hadoop_folder_markers_are_passed_over(caplog):
    write("logs/a/part.csv", ONE)
    write("logs/a_$folder$", "")
    assert groups("logs") == [("model", "all", 1)]
    assert groups("logs/{run}") == [("model", "a", 1)]
    assert not caplog.text


@pytest.mark.parametrize(
    "marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"]
)
def test_table_formats_are_refused_from_above_and_from_inside(marker, tmp_path):
    one = write("lake/table/data/day=1/part.csv", ONE)
    write("lake/plain/export.csv", ONE)
    write(f"lake/table/{marker}", "{}")
    (tmp_path / "link").symlink_to("lake/table/data")
    inside = ("lake/table/data/day=1", "lake/table/data/*/*.csv", "lake/*/data/*", "link")
    for source in ("lake", "lake/table", *inside):
        with refused("superseded", "In Python, pass"):
            be.evaluate(source)
    for source in (one, "lake/plain", "lake/*/export.csv"):
        assert groups(source) == [("model", "all", 1)]


def test_a_source_that_matches_nothing_is_refused_even_among_others():
    with refused("gone/*.csv matches no file"):
        be.evaluate([write("a.csv", ONE), "gone/*.csv"])


def test_files_may_differ_in_format_order_columns_and_types():
    write("logs/a.parquet", pl.DataFrame({"y_pred": [1.0], "y_true": [1], "extra": "x"}))
    write("logs/b.csv", "Label,Prediction\n1,TRUE\n")
    write("logs/c.jsonl", '{"y_true": "1", "y_pred": 1}')
    assert cells("logs") == {("1", "1"): 3}


def test_the_faulty_one_of_many_small_files_is_named():
    for number in range(12):
        write(f"logs/{number}.parquet", pl.DataFrame({"y_true": [1], "y_pred": [1]}))
    assert groups("logs/{run}.parquet") == [("model", str(number), 1) for number in range(12)]
    write("logs/7.parquet", b"PAR1 cut off")
    with refused("7.parquet cannot be read"):
        be.evaluate("logs")


def test_small_files_of_changing_layout_keep_their_own_keys():
    parts = [random_log(seed, 5, [f"m{seed % 3}", "x"][: 1 + (seed == 17)]) for seed in range(30)]
    parts[8] = parts[8].select("y_pred", "y_true", "model", "run")
    parts[20] = parts[20].clear()
    for number, part in enumerate(parts):
        write(f"logs/city={number % 2}/{number:02}.parquet", part)
    whole = [part.with_columns(city=number % 2) for number, part in enumerate(parts)]
    assert_same(be.evaluate("logs", by="city").counts(), be.evaluate(whole, by="city").counts())


def test_one_column_a_model():
    log = {"label": [1, 0], "old_pred": [0, 0], "new_pred": [1, 0]}
    table = be.evaluate(log, y_pred="*_pred").summary()
    assert table.select("model", "accuracy").rows() == [("new_pred", 1), ("old_pred", 0.5)]


@pytest.mark.parametrize("path", ["log.csv", "log.parquet", "log.jsonl"])
def test_where_means_the_same_in_every_format(path):
    log = random_log()
    expected = cells(log.filter(pl.col("id") >= 20, pl.col("country") != "de", pl.col("p") < 0.9))
    assert cells(write(path, log), where="id >= 20 AND country <> 'de' AND p < 0.9") == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("cuntry = 'de'", "Did you mean 'country'"),
        ("id >", "Cannot evaluate"),
        ("id + 1", "not true or false"),
        ("id < 0", "no rows that meet"),
        ("id IN (SELECT 1)", "each row by itself"),
    ],
)
def test_a_mistaken_predicate_is_explained(where, message):
    with refused(message):
        be.evaluate(random_log(), where=where)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("ts >= '2027-01-02 05:00'", 1),
        ("ts = '2027-01-02'", 1),
        ("zoned < '2027-01-02 05:00'", 2),
        ("flag = 'true' AND k < '3'", 1),
        ("code = '007'", 1),
        ("code LIKE '0%' AND k > 5", 1),
    ],
)
def test_text_is_compared_as_what_it_holds(where, rows):
    lines = [
        "ts,zoned,flag,k,code,y_true,y_pred",
        "2027-01-02T00:00:00,2027-01-02T06:00:00+02:00,True,10,007,1,1",
        "2027-01-02T03:00,2027-01-02T03:00:00Z,True,2,7,1,1",
        "2027-01-02T07:00:00,2027-01-02T04:00:00-02:00,False,1,8,1,1",
    ]
    assert groups(write("log.csv", "\n".join(lines)), where=where)[0][2] == rows


def test_a_boolean_slice_is_one_slice_in_every_format():
    logs = [write("a.csv", "flag,y,pred\nTrue,1,1\n"), {"flag": [True], "y": [1], "pred": [1]}]
    assert be.evaluate(logs, by="flag").summary().select("flag", "n").rows() == [("true", 2)]


def runs(times, **options):
    log = {"at": times, "y_true": [1] * len(times), "y_pred": [1] * len(times)}
    return be.evaluate(log, time="at", **options).summary()["run"].to_list()


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-14",
        "2027-01-14 10:30",
        "2027-01-14T23:59:59.999Z",
        "2027-01-15T00:30:00+01:00",
        "2027-01-13 22:00:00 -0500",
        "2027-01-14 10:30:00 UTC",
        "2027/01/14",
        "14.01.2027",
        "14/01/27 10:30",
        "1/14/2027 10:30 PM",
        "14 Jan 2027",
        "January 14, 2027",
        20270114,
        1799922600,
        1799922600_000,
        "1799922600.5",
        date(2027, 1, 14),
        datetime(2027, 1, 14, 23, tzinfo=UTC),
    ],
)
def test_usual_spellings_of_a_time(time):
    assert runs([time]) == ["2027-01-14"]


def test_runs_are_named_by_their_start_in_the_time_zone():
    late = ["2027-01-31T23:30:00Z"]
    assert runs(late, every="hour") == ["2027-01-31T23:00"]
    assert runs(late, every="week") == ["2027-01-25"]
    assert runs(late, every="month") == ["2027-01-01"]
    assert runs(late, timezone="Europe/Paris") == ["2027-02-01"]


def test_day_against_month_is_decided_by_all_the_dates_or_asked():
    assert runs(["01/02/2027", "13/02/2027"]) == ["2027-02-01", "2027-02-13"]
    with refused("'01/02/2027'", "`time_format=`"):
        runs(["01/02/2027"])
    assert runs(["01/02/2027"], time_format="%m/%d/%Y") == ["2027-01-02"]
    with refused("'soon'", "not a time"):
        runs(["2027-01-01", "soon"])


def test_a_window_keeps_runs_by_date_or_age():
    today = datetime.now(UTC).date()
    days = [str(today - timedelta(days)) for days in (9, 5, 3, 0)]
    assert runs(days, since="5d", until="3d") == days[1:3]
    assert runs(days, since=days[2]) == days[2:]
    with refused("No run lies in the window"):
        runs(days, until="20d")


def test_a_truth_that_fits_a_placeholder_is_no_model():
    write("m1.csv", "id,pred\n1,a\n")
    summary = be.evaluate("{model}.csv", truth=write("truth.csv", "id,label\n1,a\n")).summary()
    assert summary["model"].to_list() == ["m1"]


def test_an_empty_part_of_a_spark_job_has_no_rows():
    write("out/part-00000.csv", "y_true,y_pred\na,a\n")
    write("out/part-00001.csv", "")
    assert cells("out") == {("a", "a"): 1}


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl"])
def test_where_sees_no_padding_in_any_format(name):
    log = pl.DataFrame({"y_true": "a", "y_pred": "a", "split": ["test", "test ", "train"]})
    assert cells(write(name, log), where="split = 'test'") == {("a", "a"): 2}
