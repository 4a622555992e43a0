import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batcheval as be
from batcheval.counting import spill
from batcheval.counting.matching import match
from tests.support import assert_same, cells, only, random_log, refused, write

LOG = pl.DataFrame({"id": [1, 2, 3], "y_pred": ["a", "b", "b"]})
TRUTH = pl.DataFrame({"id": [2, 1, 9], "y_true": ["a", "a", "b"]})
JOINED = {("a", "a"): 1, ("a", "b"): 1, (None, "b"): 1}


def test_every_prediction_and_example_is_accounted_for():
    row = only(be.evaluate(LOG, truth=TRUTH).summary())
    assert (row["n"], row["unlabelled"], row["unpredicted"]) == (2, 1, 1)
    assert cells(LOG, truth=TRUTH) == JOINED


def test_both_sides_may_use_one_name_and_different_id_types():
    log = write("log.parquet", LOG.rename({"y_pred": "label"}))
    truth = write("truth.csv", TRUTH.rename({"y_true": "label"}))
    assert cells(log, truth=truth) == JOINED
    assert cells(LOG, truth=TRUTH.cast(pl.String)) == JOINED
    assert cells(LOG.cast({"id": pl.Float64}), truth=TRUTH) == JOINED


@pytest.mark.parametrize(
    ("ids", "matched"), [(["1", "x2"], 1), (["001", "002"], 2), (["u", "v"], 0)]
)
def test_text_ids_meet_integer_ones(ids, matched, caplog):
    evaluation = be.evaluate({"id": ids, "y_pred": ["a", "a"]}, truth=TRUTH)
    assert evaluation.summary()["n"].item() == matched
    assert ("No id of the truth" in caplog.text) == (not matched)


def test_a_default_labels_the_examples_that_the_truth_omits():
    row = only(be.evaluate(LOG, truth=TRUTH, truth_default="b").summary())
    assert (row["n"], row["unlabelled"], row["unpredicted"]) == (3, 0, None)


def test_a_join_never_multiplies_rows():
    assert cells(LOG, truth=pl.concat([TRUTH, TRUTH])) == JOINED
    other = pl.DataFrame({"id": [1], "y_true": ["b"]})
    with refused("id '1' has two true labels"):
        be.evaluate(LOG, truth=[TRUTH, other])
    assert cells(LOG, truth=[TRUTH, other], duplicates="first") == JOINED
    assert ("b", "a") in cells(LOG, truth=[TRUTH, other], duplicates="last")


@pytest.mark.parametrize(
    ("duplicates", "expected"),
    [
        ("first", {("a", "a"): 1}),
        ("last", {("a", "b"): 1}),
        ("keep", {("a", "a"): 1, ("a", "b"): 1}),
    ],
)
def test_a_repeated_id_needs_a_decision(duplicates, expected):
    log = pl.DataFrame({"id": [1, 1], "y_pred": ["a", "b"]})
    with refused("more than once", "`duplicates=`"):
        be.evaluate(log, truth=TRUTH)
    assert cells(log, truth=TRUTH, duplicates=duplicates) == expected


def test_rows_without_an_id_match_nothing():
    log, truth = ({"id": [None, None], name: ["a", "a"]} for name in ("y_pred", "y_true"))
    assert cells(log, truth=truth) == {(None, "a"): 2}


def test_rows_that_where_drops_are_not_unpredicted():
    evaluation = be.evaluate(LOG, truth=TRUTH, where="id > 1")
    assert evaluation.summary().select("n", "unpredicted").row(0) == (1, 1)


def test_files_line_up_by_position_on_request():
    write("truth.txt", "a\nb\nb\n")
    write("models/one.txt", "a\nb\na\n")
    write("models/two.txt", "a\nb\nb\n")
    options = {"truth": "truth.txt", "align": "rows", "columns": "y_pred"}
    table = be.evaluate("models/{model}.txt", **options).summary()
    assert table.select("model", "accuracy").rows() == [("one", 2 / 3), ("two", 1)]
    write("models/three.txt", "a\nb\n")
    with refused("three.txt has 2 rows", "truth.txt has 3"):
        be.evaluate("models/{model}.txt", **options)


def test_an_error_quotes_a_text_id_as_it_is_written():
    log = write("log.csv", "id,y_pred\n007,a\nuser-1,a\nuser-1,b\n")
    with refused("id 'user-1' occurs more than once"):
        be.evaluate(log, truth={"id": ["x"], "y_true": ["a"]})
    with refused("id '007' has two true labels"):
        be.evaluate(log, truth={"id": ["007", "007"], "y_true": ["a", "b"]}, duplicates="keep")


@pytest.mark.parametrize("memory", [0, spill.MEMORY_BYTES])
@pytest.mark.parametrize(
    ("logged", "listed", "matched"),
    [
        (["1.0", "2.0", "unknown"], [1, 2, 3], 2),
        ([" 1", "a ", "3"], ["1", "a", "3.00"], 3),
        (["007", "x", "8"], ["7", "x", "08"], 3),
        (["007", "7", "8"], ["7", "9", "10"], 1),
        (["NA", "1", "2"], ["NA", "1", "2"], 2),
        (["NA", "1", "DE"], ["NA", "1", "2"], 2),
    ],
)
def test_an_id_matches_alike_in_one_file_and_in_many(logged, listed, matched, memory, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", memory)
    log, truth = pl.DataFrame({"id": logged, "y_pred": "a"}), pl.DataFrame({"id": listed, "y": "a"})
    for source in (log, list(log.iter_slices(1))):
        for labels in (truth, list(truth.iter_slices(1))):
            assert be.evaluate(source, truth=labels).summary()["n"].item() == matched


def test_pairing_does_not_depend_on_which_log_comes_first():
    logs = random_log(models="abc").partition_by("model")
    logs[2] = logs[2].drop("id")
    for order in (logs, logs[::-1]):
        table = be.evaluate(order, baseline="a").compare("accuracy")
        assert table.select("model", "paired").rows() == [("b", True), ("c", False)]


@pytest.mark.parametrize("step", [1, -1])
def test_runs_in_only_some_files_of_a_join_are_refused(step):
    log, truth = (side.with_columns(run=pl.lit("r")) for side in (LOG, TRUTH))
    with refused("Only some logs have a run"):
        be.evaluate([log, LOG][::step], truth=truth)
    with refused("Only some files of the truth have a run"):
        be.evaluate(log, truth=[truth, TRUTH][::step])


SPLIT = "id,y_true,split,w\n1,a,test,1\n2,a,test,3\n3,b,train,5\n8,a,test,1\n9,b,train,1\n"


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("split = 'test'", (2, 0, 1)),
        ("w > 2", (2, 0, 0)),
        ("split = 'test' AND y_pred = 'b'", (1, 0, 1)),
        ("split IS NULL OR id = 3", (1, 1, 2)),
    ],
)
def test_where_sees_both_sides_of_the_join(where, expected):
    log = pl.concat([LOG, pl.DataFrame({"id": 4, "y_pred": "a"})])
    summary = be.evaluate(log, truth=write("truth.csv", SPLIT), where=where).summary()
    assert summary.select("n", "unlabelled", "unpredicted").row(0) == expected


def test_weights_come_from_the_truth_if_the_logs_have_none():
    truth = write("truth.csv", SPLIT)
    for log, accuracy in ((LOG, 6 / 9), (LOG.with_columns(w=1), 2 / 3)):
        assert only(be.evaluate(log, truth=truth, weight="w").summary())["accuracy"] == accuracy
    with refused("`truth_default=` would have none"):
        be.evaluate(LOG, truth=truth, weight="w", truth_default="a")
    with refused("The DataFrame has no column 'splat'"):
        be.evaluate(LOG, truth=truth, where="splat = 'test'")


@pytest.mark.parametrize("duplicates", ["first", "last"])
def test_ids_that_restart_in_each_slice_are_not_repeats(duplicates):
    log = pl.DataFrame({"task": list("aaabbb"), "id": [1, 2, 3] * 2, "y_true": 1, "y_pred": 1})
    with refused("Most rows of task", "ids of another slice"):
        be.evaluate(log, by="task", duplicates=duplicates)
    moved = log.with_columns(id=pl.Series([1, 2, 3, 3, 4, 5]))
    assert be.evaluate(moved, by="task", duplicates=duplicates).summary()["n"].sum() == 5


ROWS = st.lists(
    st.tuples(*map(st.sampled_from, ("ab", "rs", [None, *range(6)], ["x", "y", None]))), min_size=1
)


@given(
    ROWS,
    st.dictionaries(
        st.tuples(st.sampled_from("rs"), st.integers(0, 7)), st.sampled_from("xy"), min_size=1
    ),
    st.sampled_from(
        [pl.col("id"), pl.col("id") * -(10**17), pl.format("u{}", "id"), pl.format("0{}", "id")]
    ),
    st.sampled_from(["first", "last"]),
    st.sampled_from(["csv", "parquet"]),
    st.sampled_from([0, 1 << 20]),
)
def test_joins_and_pairs_equal_plain_ones(rows, labels, ids, duplicates, form, memory):
    schema = {"model": pl.String, "run": pl.String, "id": pl.Int64, "y_pred": pl.String}
    log = pl.DataFrame([("a", "r", 0, "x"), *rows], schema, orient="row").with_columns(id=ids)
    truth = pl.DataFrame(
        [(*key, label) for key, label in labels.items()], ["run", "id", "y_true"], orient="row"
    ).with_columns(id=ids)
    files = [write(f"{place}.{form}", part) for place, part in enumerate([log[:3], log[3:]])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "MEMORY_BYTES", memory)
        evaluation = be.evaluate(files, truth=truth, duplicates=duplicates, baseline="a")
    kept = log.drop_nulls("id").unique(["model", "run", "id"], keep=duplicates)
    plain = pl.concat([kept, log.filter(pl.col("id").is_null())]).join(
        truth, on=["run", "id"], how="left"
    )
    assert_same(evaluation.counts(), be.evaluate(plain.drop("id")).counts())
    summary = evaluation.summary().join(truth.group_by("run").len(), on="run")
    assert (summary["n"] + summary["unpredicted"] == summary["len"]).all()
    shared = plain.drop_nulls("y_true").filter(pl.len().over("run", "id") == 2, model="b")
    assert evaluation.compare("accuracy").filter("paired")["n"].sum() == shared.height


def test_many_text_ids_each_find_their_own_truth():
    truth = pl.select(
        id=pl.format("user-{}", pl.int_range(100_000)), y_true=pl.int_range(100_000) % 97
    )
    log = truth.reverse().rename({"y_true": "y_pred"})
    assert be.evaluate(log, truth=truth).summary().select("n", "accuracy").row(0) == (100_000, 1)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("ids", [pl.col("id"), pl.col("id") * 10**12, pl.format("user-{}", "id")])
def test_a_truth_kept_apart_scores_as_one_kept_within(ids, on_disk, monkeypatch):
    log = random_log(rows=40, runs=["r1", "r2"]).with_columns(ids.alias("id"))
    options = {"by": "country", "baseline": "a", "y_score": "p", "positive": "fox"}
    within = be.evaluate(log, **options)
    expected = within.summary().drop("unpredicted"), within.compare(), within.auc()
    if on_disk:
        monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    truth = log.select("run", "id", "country", "y_true").unique()
    shuffled = log.drop("y_true", "country").sample(fraction=1, shuffle=True, seed=0)
    apart = be.evaluate(shuffled, truth=truth, **options)
    assert apart.summary()["unpredicted"].sum() == 0
    assert_same(apart.summary().drop("unpredicted"), expected[0])
    assert_same(apart.compare(), expected[1])
    assert_same(apart.auc(), expected[2])


def test_an_empty_set_in_text_can_be_the_first_truth():
    log, truth = write("log.csv", "id,y_pred\n1,a\n"), write("truth.csv", "id,y_true\n1,\n1,a\n")
    assert cells(log, truth=truth, label_separator="|", duplicates="first") == {("[]", '["a"]'): 1}


def test_counts_are_compared_unpaired_whatever_happens_to_duplicates():
    log = {"model": ["a", "b"], "id": [1, 1], "y_true": [1, 1], "y_pred": [1, 0], "k": [5, 900]}
    compared = be.evaluate(log, count="k", baseline="a", duplicates="first").compare("accuracy")
    assert compared["paired"].to_list() == [False]


def test_too_many_groups_or_classes_are_refused_before_any_join(monkeypatch):
    monkeypatch.setattr(match, "with_one_spelling", None)
    with refused("more than 2 groups"):
        be.evaluate(LOG.with_columns(user="id"), truth=TRUTH, by="user", max_groups=2)
    with refused("more than 2 classes in y_true"):
        be.evaluate(LOG, truth=TRUTH.with_columns(y_true="id"), max_classes=2)
