"""Lists that are not sets, and two codings of two classes."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

import batcheval as be
from tests.support import cells, only, refused, scored, write

NOT_SETS = {
    "indicators": ([[1, 1, 0, 0], [0, 0, 0, 1]], [[1, 0, 0, 0], [0, 0, 1, 1]], "0/1 flags"),
    "one-hot pairs": ([[0, 1], [1, 0]], [[0, 1], [0, 1]], "0/1 flags"),
    "booleans": ([[True, False]] * 2, [[True, False]] * 2, "0/1 flags"),
    "float flags": ([[1.0, 0.0, 0.0]] * 2, [[0.0, 0.0, 1.0]] * 2, "0/1 flags"),
    "signs": ([[1, -1, -1]] * 2, [[-1, -1, 1]] * 2, "0/1 flags"),
    "ragged flags": ([[0, 0, 1], [1, 1]], [[0, 1, 1], [1, 0]], "sequences"),
    "words": ([["n", "v", "n"], ["d", "n", "n", "v"]], [["n", "n", "v"], ["d", "d"]], "sequences"),
    "tags": ([["B-ORG", "O"], ["O"]], [["O", "B-ORG"], ["O"]], "sequences"),
    "outputs": ([[2, 3], [3, 4], [4, 4]] * 9, [[3, 2], [4, 3], [4, 2]] * 9, "sequences"),
    "probabilities": ([[0.2, 0.8], [0.5, 0.5]], [[0.8, 0.2], [0.5, 0.5]], "scores"),
    "measurements": ([[2.5, 7.0], [3.5, 1.0]], [[7.0, 2.5], [3.5, 1.0]], "scores"),
}


def in_form(form, y_true, y_pred):
    """A source, and the options that it needs."""
    log = {"y_true": y_true, "y_pred": y_pred}
    if form == "lists":
        return log, {}
    if form in ("joined", "written"):
        spell = str if form == "written" else lambda row: ",".join(map(str, row))
        log = {name: list(map(spell, rows)) for name, rows in log.items()}
        return write("log.csv", pl.DataFrame(log)), {"label_separator": ","}
    frame = pl.DataFrame(log)
    return [write(f"a.{form}", frame[:1]), write(f"b.{form}", frame[1:])], {}


FORMS = pytest.mark.parametrize("form", ["lists", "parquet", "jsonl", "joined", "written"])


@FORMS
@pytest.mark.parametrize("kind", NOT_SETS)
def test_lists_that_are_not_sets_are_refused(kind, form):
    *sides, cause = NOT_SETS[kind]
    source, options = in_form(form, *sides)
    with refused("look like " + cause):
        be.evaluate(source, **options)


@FORMS
@pytest.mark.parametrize(
    ("y_true", "y_pred", "micro_f1"),
    [
        ([[0], [0, 1], [1], []], [[0], [1, 0], [0], [1]], 6 / 9),
        ([[0], [1]], [[0, 1], [0, 1]], 4 / 6),
        ([[0], [1]], [[0], [0]], 1 / 2),
        ([["a", "a", "b"], ["c"]], [["a", "b"], ["b"]], 4 / 6),
        ([["a", "a"], ["b"], ["c"]] * 9, [["a", "a"], ["b"], ["c"]] * 9, 1),
        ([["a"], ["b", "c"]], [["a", "a"], ["b", "b", "b"]], 4 / 5),
        ([["a", "b"], ["b", "c"]], [["b", "a"], ["a", "c"]], 3 / 4),
        ([["250.1"], ["250.1", "401.9"]], [["250.1", "401.9"]] * 2, 6 / 7),
        ([["x", "[noise]", "y"], ["x"]], [["x", "[noise]", "y"], ["x"]], 1),
    ],
)
def test_real_sets_are_scored(y_true, y_pred, micro_f1, form):
    source, options = in_form(form, y_true, y_pred)
    assert only(be.evaluate(source, **options).summary())["micro_f1"] == approx(micro_f1)


@pytest.mark.parametrize("form", ["lists", "parquet", "jsonl", "written"])
@pytest.mark.parametrize("member", [{"name": "cat", "box": 3}, [4, 7]])
def test_lists_of_objects_or_of_lists_are_refused(member, form):
    source, options = in_form(form, [[member]] * 2, [[member]] * 2)
    with refused("flat list of the labels"):
        be.evaluate(source, **options)


def test_a_matrix_in_one_column_is_refused_whatever_the_other_holds():
    one_hot = np.eye(3, dtype=int)
    with refused("y_true", "0/1 flags", "`y_true=`"):
        be.evaluate({"y_true": one_hot, "y_pred": [0, 1, 2]}, labels=[0, 1, 2])
    with refused("y_pred", "scores", "`y_score=`"):
        be.evaluate({"y_true": [0, 1, 2], "y_pred": one_hot * 0.7 + 0.1})


def test_listed_classes_may_look_like_scores():
    codes = [["1.5", "2.5"]]
    assert only(scored(codes, codes, labels=codes[0]).summary())["micro_f1"] == 1


def test_columns_named_0_and_1_make_sets():
    log = {"t_0": [1], "t_1": [1], "p_0": [1], "p_1": [1]}
    assert only(be.evaluate(log, y_true="t_*", y_pred="p_*").summary())["micro_f1"] == 1


@pytest.mark.parametrize(
    ("true", "predicted", "rename"),
    [
        ((-1, 1), (0, 1), {"0": "-1"}),
        ((False, True), (-1, 1), {"-1": "0"}),
        (("No", "Yes"), ("N", "Y"), {"N": "No", "Y": "Yes"}),
        (("neg", "pos"), ("LABEL_0", "LABEL_1"), {"LABEL_0": "neg", "LABEL_1": "pos"}),
    ],
)
def test_usual_codings_are_refused_with_the_rename_that_settles_them(true, predicted, rename):
    y_true, y_pred = [*true, true[0]], [*predicted, predicted[1]]
    with refused("two codings", "`rename=`", *(f"'{old}={new}'" for old, new in rename.items())):
        scored(y_true, y_pred)
    assert only(scored(y_true, y_pred, rename=rename).summary())["accuracy"] == approx(2 / 3)
    assert scored(y_true, y_pred, labels=[*true, *predicted]).classes().height > 2


def test_a_label_with_a_full_stop_is_a_question():
    y_true, y_pred = ["yes", "no", "no"], ["yes.", "no", "yes"]
    with refused("'yes.' and 'yes' differ only in a full stop", "'yes.=yes'"):
        scored(y_true, y_pred)
    assert only(scored(y_true, y_pred, rename="yes.=yes").summary())["accuracy"] == approx(2 / 3)
    assert scored(y_true, y_pred, labels=["yes", "yes.", "no"]).classes().height == 3


def test_other_codings_are_refused_once_there_are_enough_rows():
    y_true, y_pred = ["spam", "ham"], ["spam", "legit"]
    assert only(scored(y_true * 9, y_pred * 9).summary())["accuracy"] == 0.5
    with refused("two codings", "'legit=ham'"):
        scored(y_true * 10, y_pred * 10)
    with refused("two codings", "recode one column"):
        scored([1, 2] * 10, [0, 1] * 10)


@pytest.mark.parametrize(
    ("y_true", "y_pred"),
    [
        ([0, 1], [2, 2]),
        ([0, 2], [0, 1]),
        ([0, 1], [1, 2]),
        ([1] * 30, [0] * 30),
        ([0, 1, 1] * 10, [0, 1, -1] * 10),
        ([-1, 0, 1] * 10, [0, 0, 1] * 10),
        (["a", "b"] * 15, ["unsure"] * 30),
    ],
)
def test_a_class_may_be_absent_from_either_column(y_true, y_pred):
    assert only(scored(y_true, y_pred).summary())["n"] == len(y_true)


def test_one_model_among_several_may_have_its_own_coding():
    log = {"y_true": [0, 1], "tree": [0, 1], "svm": [-1, 1]}
    with refused("predictions of 'svm'", "'-1=0'"):
        be.evaluate(log, y_pred=["tree", "svm"])
    assert cells(log, y_pred=["tree", "svm"], rename={-1: 0}) == {("0", "0"): 2, ("1", "1"): 2}


@pytest.mark.parametrize(("y_true", "y_pred"), [([0, 1], [-1, 1]), ([-1, 1], [0, 1])])
def test_a_coding_that_changes_between_runs_is_refused(y_true, y_pred):
    log = {"run": [*"a" * 20, *"b" * 20], "y_true": [0, 1] * 10 + y_true * 10}
    log["y_pred"] = [0, 1] * 10 + y_pred * 10
    with refused("in run 'b' look like two codings"):
        be.evaluate(log)
    assert be.evaluate(log, rename={-1: 0}).summary()["accuracy"].to_list() == [1, 1]
    log["y_pred"][0] = -1
    assert be.evaluate(log).summary()["accuracy"].to_list() == [0.95, 0.5]


def night(run, y_true, y_pred):
    records = ({"run": run, "y_true": y, "y_pred": p} for y, p in zip(y_true, y_pred, strict=True))
    return write(f"{run}.jsonl", "\n".join(map(json.dumps, records)))


def test_ingest_refuses_the_same_shapes():
    history = be.History("h.duckdb")
    with refused("0/1 flags"):
        history.ingest(night("a", [[1, 0, 0]], [[0, 1, 0]]))
    history.ingest(night("b", [0, 1], [0, 1]))
    with refused("two codings"):
        history.ingest(night("c", [0, 1], [-1, 1]))


def test_a_night_may_lack_a_class_that_the_history_has():
    history = be.History("h.duckdb")
    history.ingest(night("a", [-1, 0, 1], [-1, 0, 1]))
    history.ingest(night("b", [-1, 1] * 10, [0, 1] * 10))
    assert history.sql("SELECT accuracy FROM summary ORDER BY run").rows() == [(1,), (0.5,)]
