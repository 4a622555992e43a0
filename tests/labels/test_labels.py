import polars as pl
import pytest

import batcheval as be
from batcheval.labels.vocabulary import Vocabulary
from batcheval.options import Options
from tests.support import cells, only, refused, scored


def classes(y_true, y_pred, **options):
    return scored(y_true, y_pred, **options).classes()["class"].to_list()


@pytest.mark.parametrize(
    ("y_true", "y_pred", "expected"),
    [
        ([1, 0], [1.0, -0.0], ["0", "1"]),
        (["1", "0"], ["1.0", " 0 "], ["0", "1"]),
        (["007", "7"], ["007", "7"], ["007", "7"]),
        (["250.1", "250.10"], ["250.1", "250.10"], ["250.1", "250.10"]),
        ([True, False], ["TRUE", "false"], ["false", "true"]),
        ([True, False], [1, 0], ["0", "1"]),
        (["caf\xe9", "tea"], ["cafe\u0301", "tea "], ["caf\xe9", "tea"]),
        (["Cat", "Dog"], ["cat", "dog"], ["Cat", "Dog"]),
        (["a", "A"], ["a", "A"], ["A", "a"]),
        ([1, "b"], ["1", "b"], ["1", "b"]),
    ],
)
def test_spellings_of_one_class_match(y_true, y_pred, expected):
    assert classes(y_true, y_pred) == expected
    assert scored(y_true, y_pred).summary()["accuracy"].item() == 1


@pytest.mark.parametrize("word", ["NA", "n/a", "NaN", "NULL", "\\N"])
def test_words_for_no_value_are_missing_among_numbers_and_a_question_among_words(word):
    assert only(scored(["1", word], ["1", "0"]).summary())["unlabelled"] == 1
    assert only(scored(["TRUE", "FALSE"], ["TRUE", word]).summary())["unanswered"] == 1
    words = ["EU", word]
    with refused("`missing=`", "`labels=`"):
        scored(words, words)
    assert classes(words, words, missing=word) == ["EU"]
    assert set(classes(words, words, labels=words)) == set(words)


def test_none_is_a_class_among_words_and_a_question_among_numbers():
    assert classes(["None", "mild"], ["None", "mild"]) == ["None", "mild"]
    with refused("'None'", "`missing=`"):
        scored(["0", "1"], ["1", "None"])


def test_mixed_case_is_a_question():
    y_true, y_pred = ["cat", "Cat", "dog"], ["cat", "cat", "dog"]
    with refused("'Cat' and 'cat'", "`case=`"):
        scored(y_true, y_pred)
    assert len(classes(y_true, y_pred, case="fold")) == 2
    assert len(classes(y_true, y_pred, case="keep")) == 3


def test_columns_that_cannot_match_are_refused_rather_than_scored_zero():
    with refused("different kinds", "`rename=`"):
        scored(["cat", "dog"], [0, 1])
    with refused("look like scores", "`y_score=`"):
        scored([0, 1], [0.2, 0.9])
    with refused("look like lists", "`label_separator=`"):
        scored(["['a', 'b']"], ["['a']"])


def test_renaming_can_match_and_merge_labels():
    log = {"y_true": ["cat", "dog", "wolf"], "y_pred": [0, 1.0, 1]}
    found = cells(log, rename={0: "cat", 1: "dog", "wolf": "dog"})
    assert found == {("cat", "cat"): 1, ("dog", "dog"): 2}


def test_the_positive_class_is_never_guessed():
    assert scored([0, 1], [0, 1]).positive == "1"
    assert scored([True], [False]).positive == "true"
    assert scored([0, 1], [0, 1], rename={1: "nine"}).positive == "nine"
    assert scored(["yes", "no"], ["yes", "no"]).positive is None
    assert scored([1, 2], [1, 2]).positive is None
    with refused("no class 'frod'", "fraud, ok"):
        scored(["fraud", "ok"], ["ok", "ok"], positive="frod")


def test_label_rules_leave_keys_alone():
    log = {"model": ["1.1", "1.10"], "region": ["NA", "NA"], "y_true": [1, 1], "y_pred": [1, 1]}
    table = be.evaluate(log, by="region").summary()
    assert table.select("model", "region").rows() == [("1.1", "NA"), ("1.10", "NA")]


def test_too_many_classes_or_groups_are_refused():
    log = pl.select(y_true=pl.int_range(150_000), y_pred=0, user=pl.int_range(150_000) % 50)
    with refused("more than 100,000 classes", "`max_classes=`"):
        be.evaluate(log)
    with refused("more than 10 groups", "`max_groups=`"):
        be.evaluate(log.head(100), by="user", max_groups=10)
    assert be.evaluate(log, max_classes=200_000).classes().height == 150_000


@pytest.mark.parametrize("weight", [-1, None, float("inf"), "heavy"])
def test_a_bad_weight_is_refused(weight):
    with refused("column 'w'"):
        be.evaluate({"y_true": [1, 0], "y_pred": [1, 0], "w": [1, weight]}, weight="w")


def test_float32_weights_do_not_stall():
    log = pl.DataFrame({"y_true": 1, "y_pred": 1, "w": pl.Series([2**24, 1, 1], dtype=pl.Float32)})
    assert only(be.evaluate(log, weight="w").counts())["weight"] == 2**24 + 2


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u3000", "  ", "\t", " \u200b"])
def test_labels_that_differ_only_in_their_spaces_are_one_class(space):
    odd = f"sea{space}lion"
    assert cells({"y": ["sea lion"], "pred": [odd]}) == {("sea lion", "sea lion"): 1}
    assert classes(["Sea lion"], [odd]) == ["Sea lion"]
    assert classes([[odd, "sea lion"]], [[odd]]) == ["sea lion"]
    assert classes([odd], [odd], rename={"sea lion": "seal"}) == ["seal"]
    assert scored([odd, "x"], [odd, "x"], positive="sea lion").positive == odd


def test_a_history_keeps_its_classes_however_they_are_spaced():
    both = ["sea lion", "sea\xa0lion"]
    vocabulary = Vocabulary(frozenset(both), frozenset(both))
    assert vocabulary.settle(Options(), known=both).spellings == dict(zip(both, both, strict=True))
    history = be.History("h.duckdb")
    for run, label in enumerate(reversed(both)):
        history.ingest({"run": [run], "y_true": [label], "y_pred": [label]})
    assert cells(history) == {(both[1], both[1]): 2}


def test_a_rename_that_matches_no_label_gets_a_notice(caplog):
    scored(["1.0", "Wolf"], ["1", "Wolf"], rename={1: "dog", "wolf": "dog"}, case="fold")
    assert not caplog.text
    scored(["wolf"], ["dog"], rename={"wolv": "dog"})
    assert "names 'wolv', but the logs have no such label. Did you mean 'wolf'?" in caplog.text
