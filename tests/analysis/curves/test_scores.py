import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import batcheval as be
from batcheval.counting import spill
from tests.support import assert_same, cells, only, random_log, refused, write

PROBABILITY = st.one_of(st.sampled_from([0, 0.25, 0.5, 1.0]), st.floats(0, 1))


def rows_with(scores):
    row = st.tuples(st.integers(0, 1), scores, st.floats(0.01, 100))
    return st.lists(row, max_size=30).map(lambda rows: [(0, 0.5, 1.0), (1, 0.5, 1.0), *rows])


def evaluated(rows, weighted=False, **options):
    y_true, score, weight = map(np.array, zip(*rows, strict=True))
    log = {"y_true": y_true, "p": score, "w": weight}
    evaluation = be.evaluate(log, y_score="p", weight="w" if weighted else None, **options)
    return evaluation, y_true, score, weight if weighted else None


@pytest.mark.parametrize(
    ("y_true", "score", "area"),
    [([1, 0, 0], [0.3] * 3, 0.5), ([0, 1, 0, 1], [0.2, 0.6, 0.6, 0.9], 0.875), ([1], [0.3], None)],
)
def test_ties_count_half(y_true, score, area):
    assert be.evaluate({"y_true": y_true, "p": score}, y_score="p").auc()["roc_auc"].item() == area


@given(rows_with(PROBABILITY), st.booleans())
def test_probabilities_score_as_in_scikit_learn(rows, weighted):
    evaluation, y_true, score, weight = evaluated(rows, weighted)
    row = only(evaluation.auc())
    references = {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
    }
    for name, reference in references.items():
        assert row[name] == approx(reference(y_true, score, sample_weight=weight), abs=1e-11), name
    assert row["dummy_roc_auc"] == 0.5
    assert row["dummy_average_precision"] == approx(np.average(y_true, weights=weight))


@given(rows_with(st.floats(-1e300, 1e300)), st.booleans())
def test_any_finite_scores_rank_as_in_scikit_learn(rows, weighted):
    evaluation, y_true, score, weight = evaluated([*rows, (1, 7.0, 1.0)], weighted, threshold=0)
    row = only(evaluation.auc())
    assert row["roc_auc"] == approx(sk.roc_auc_score(y_true, score, sample_weight=weight))
    assert row["log_loss"] is row["brier"] is None
    precision, recall, cuts = sk.precision_recall_curve(y_true, score, sample_weight=weight)
    table = evaluation.thresholds(points=None).reverse()
    assert table["threshold"].to_list() == list(cuts)
    assert table["precision"].to_numpy() == approx(precision[:-1])
    assert table["recall"].to_numpy() == approx(recall[:-1])


def test_each_group_is_ranked_apart_and_pooling_ranks_them_together():
    log = random_log(runs=range(40), rows=60, classes=[0, 1]).with_columns(pl.col("p") ** 40)
    evaluation = be.evaluate(log, y_score="p")
    for model, run, area in evaluation.auc().select("model", "run", "roc_auc").rows():
        part = log.filter(model=model, run=int(run))
        assert area == approx(sk.roc_auc_score(part["y_true"], part["p"]))
    pooled = evaluation.pool("model", "run").auc()["roc_auc"].item()
    assert pooled == approx(sk.roc_auc_score(log["y_true"], log["p"]))


def test_delongs_interval():
    log = random_log(models="a", classes=[0, 1]).with_columns(pl.col("p").round(1))
    positive, negative = (log.filter(y_true=side)["p"].to_numpy() for side in (1, 0))
    wins = (np.sign(positive[:, None] - negative) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    row = only(be.evaluate(log, y_score="p").auc(intervals=True))
    expected = wins.mean() + 1.959964 * np.sqrt(variance) * np.array([-1, 1])
    assert [row["roc_auc_low"], row["roc_auc_high"]] == approx(expected)


def test_one_score_a_class_predicts_the_top_class_and_ranks_each_against_the_rest():
    rng, names = np.random.default_rng(0), np.array(["cat", "dog", "fox"])
    scores, y_true = rng.dirichlet([1, 1, 1], 100), rng.choice(names, 100)
    log = {"y_true": y_true} | {f"prob_{name}": scores[:, i] for i, name in enumerate(names)}
    evaluation = be.evaluate(log, y_score="prob_*")
    assert evaluation.summary()["accuracy"].item() == np.mean(names[scores.argmax(1)] == y_true)
    expected = sk.roc_auc_score(y_true, scores, multi_class="ovr", average=None)
    assert evaluation.auc()["roc_auc"].to_numpy() == approx(expected)


def test_it_is_always_clear_which_class_a_score_belongs_to():
    log = {"y_true": ["ham", "spam"], "p": [0.1, 0.9], "p_ham": [0.9, 0.1]}
    with refused("not clear which class", "`positive=`"):
        be.evaluate(log, y_score="p")
    with refused("named after the class 'ham'"):
        be.evaluate(log, y_score="p_ham", positive="spam")
    assert cells(log, y_score="p_ham") == {("ham", "ham"): 1, ("spam", "spam"): 1}


def test_thresholds_make_predictions_for_all_models_or_for_each():
    log = {"model": ["a", "b"], "y_true": [1, 1], "p": [0.3, 0.3]}
    assert cells(log, y_score="p", threshold=0.3) == {("1", "1"): 2}
    assert cells(log, y_score="p", threshold={"a": 0.2, "b": 0.4}) == {("1", "1"): 1, ("1", "0"): 1}
    with refused("models with no `threshold=`: b"):
        be.evaluate(log, y_score="p", threshold={"a": 0.2})


def test_logits_rank_without_a_threshold_and_predict_only_with_one():
    log = {"run": ["r"] * 4, "y_true": [1, 1, 0, 0], "p": [2.5, -1, -0.5, -3]}
    evaluation = be.evaluate(log, y_score="p")
    assert only(evaluation.pool("run").auc())["roc_auc"] == 0.75
    assert only(evaluation.thresholds(maximize="recall", subject_to="fp = 0"))["threshold"] == 2.5
    assert evaluation.check("roc_auc > 0.7", table="auc")
    assert "roc_auc" in repr(evaluation)
    for table in ("counts", "summary", "classes", "baselines", "compare", "findings", "report"):
        with refused("'2.5' in column 'p', so it is no probability", "`threshold=`"):
            getattr(evaluation.pool("run"), table)()
    with refused("no probability"):
        be.History("history.duckdb").ingest(log, y_score="p")


def test_a_threshold_for_no_model_is_a_mistake():
    with refused("names bb, but the logs' models are b"):
        be.evaluate({"model": ["b"], "y": [1], "p": [0.3]}, y_score="p", threshold=[0.5, "bb=0.2"])


def test_a_float32_score_reaches_the_threshold_that_it_equals():
    log = {"y_true": [1], "p": np.array([0.7], np.float32)}
    assert cells(log, y_score="p", threshold=0.7) == {("1", "1"): 1}


def test_models_that_are_columns_each_have_their_own_score():
    log = {"y": [0, 1], "a_pred": [0, 1], "b_pred": [1, 0], "b_p": [0.9, 0.1], "a_p": [0.1, 0.9]}
    areas = be.evaluate(log, y_pred="*_pred", y_score="*_p").auc()
    assert areas.select("model", "roc_auc").rows() == [("a_pred", 1), ("b_pred", 0)]
    with refused("needs one column for each"):
        be.evaluate(log, y_pred="*_pred", y_score="a_p")


def test_rows_with_no_score_are_accounted_for_and_bad_scores_are_errors():
    evaluation = be.evaluate({"y_true": [0, 1, 1], "p": [0.1, 0.9, None]}, y_score="p")
    assert evaluation.auc().select("n", "unscored", "roc_auc").row(0) == (2, 1, 1)
    assert evaluation.summary()["unanswered"].item() == 1
    for bad in (np.inf, "high"):
        with refused(f"'{bad}' in column 'p'"):
            be.evaluate({"y_true": [0, 1], "p": [0.1, bad]}, y_score="p")


def test_a_thinned_curve_runs_from_the_most_confident_row_to_everything():
    log = random_log(rows=5000, models="a", classes=[0, 1])
    table = be.evaluate(log, y_score="p").thresholds()
    assert 100 < table.height <= 200
    assert (table["tp"] + table["fp"]).gather([0, -1]).to_list() == [1, 5000]


def test_the_best_threshold_for_each_goal():
    evaluation = be.evaluate(random_log(models="b", classes=[0, 1]), y_score="p")
    every = evaluation.thresholds(points=None)
    assert evaluation.thresholds(maximize="f1")["f1"].item() == every["f1"].max()
    bound = evaluation.thresholds(maximize="recall", subject_to="fpr <= 0.1")
    assert bound["recall"].item() == every.filter(pl.col("fpr") <= 0.1)["recall"].max()
    cheapest = evaluation.thresholds(fp_cost=1, fn_cost=3)
    assert cheapest["cost"].item() == (every["fp"] + 3 * every["fn"]).min()
    unmet = evaluation.thresholds(maximize="recall", subject_to="precision > 1")
    assert unmet["threshold"].to_list() == [None]


def test_calibration_bins_are_scikit_learns():
    log = random_log(models="a", classes=[0, 1]).with_columns(pl.col("p").round(2))
    table = be.evaluate(log, y_score="p").calibration()
    rate, mean = calibration_curve(log["y_true"], log["p"], n_bins=10, strategy="uniform")
    assert table["positive_rate"].to_numpy() == approx(rate)
    assert table["mean_score"].to_numpy() == approx(mean)
    assert table["ece"][0] == approx(np.average(abs(rate - mean), weights=table["n"]))


def test_reweighting_reaches_the_curves():
    log = random_log(models="a", classes=[0, 1])
    share = pl.when(y_true=1).then(0.01).otherwise(0.99) / pl.len().over("y_true")
    reweighted = be.evaluate([log[:90], log[90:]], y_score="p").reweight({1: 0.01})
    weighted = be.evaluate(log.with_columns(w=share), y_score="p", weight="w")
    assert_same(reweighted.auc(), weighted.auc())


@pytest.mark.parametrize("memory", [0, spill.MEMORY_BYTES])
@pytest.mark.parametrize("form", ["file", "arrays", "frame", "lazy"])
def test_an_evaluation_is_a_snapshot_of_its_source(form, memory, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", memory)
    log = {"y_true": np.array([1, 1, 0, 0]), "p": np.array([0.9, 0.3, 0.4, 0.1]), "w": np.ones(4)}
    file = write("log.parquet", pl.DataFrame(log))
    forms = {"file": file, "arrays": log, "frame": pl.DataFrame(log), "lazy": pl.scan_parquet(file)}
    evaluation = be.evaluate(forms[form], y_score="p", weight="w")
    log["p"][:], log["w"][0] = 1 - log["p"], 9
    write(file, pl.DataFrame(log))
    for same in (evaluation, evaluation, pickle.loads(pickle.dumps(evaluation))):
        assert only(same.auc())["roc_auc"] == 0.75


def test_scores_predict_each_label_of_a_separate_truth_of_lists():
    log = {"id": [1, 2], "p_a": [0.9, 0.2], "p_b": [0.8, 0.1]}
    truth = {"id": [1, 2], "y_true": [["a", "b"], []]}
    assert cells(log, truth=truth, y_score="p_*") == {('["a","b"]',) * 2: 1, ("[]", "[]"): 1}


def test_the_scale_of_weights_changes_no_interval_of_roc_auc():
    def auc(weight):
        log = {"y_true": [1, 0, 0], "p": [0.5, 0.4, 0.6], "w": [weight] * 3}
        return be.evaluate(log, y_score="p", weight="w").auc("roc_auc", intervals=True)

    assert_same(auc(0.1), auc(1.0))


P = pl.col("p")


def with_a_model_that_logs(score):
    log = pl.select(y_true=pl.int_range(60) % 2, p=(pl.int_range(60) * 37 % 60 + 0.5) / 60)
    log = log.with_columns(y_pred=(P > 0.5).cast(pl.Int8), run=pl.lit("r"))
    odd = log.with_columns(p=score, model=pl.lit("odd"))
    return [log.with_columns(model=pl.lit("sound")), *odd.iter_slices(7)]


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (pl.max_horizontal(P, 1 - P), "the confidence of the prediction"),
        (pl.max_horizontal(P, 1 - P) * 100, "the confidence of the prediction"),
        (1 - P, "score another class"),
    ],
)
def test_a_confidence_or_the_other_class_is_not_taken_for_the_score(score, message):
    logs = with_a_model_that_logs(score)
    with refused("'p' of 'odd'", message):
        be.evaluate(logs, y_score="p").auc()
    with refused(message):
        be.History("history.duckdb").ingest(logs, y_score="p")


@pytest.mark.parametrize("score", [0.5 + P / 2, P * 1000 + 300, P - 9, P * 7 % 1, pl.lit(0.9)])
def test_other_scores_beside_predictions_are_taken(score):
    logs = with_a_model_that_logs(score)
    expected = be.evaluate([log.drop("y_pred") for log in logs], y_score="p", threshold=0).auc()
    assert_same(be.evaluate(logs, y_score="p").auc(), expected)


def test_a_threshold_is_not_applied_to_a_confidence():
    logs = with_a_model_that_logs(pl.max_horizontal(P, 1 - P))
    for job in (be.evaluate, be.History("history.duckdb").ingest):
        with refused("'p' of 'odd'", "the confidence of the prediction"):
            job(logs, y_score="p", threshold=0.7)
    high = be.evaluate(with_a_model_that_logs(0.5 + P / 2), y_score="p", threshold=0.75)
    assert only(high.classes(), model="odd", **{"class": "1"})["support"] == 30
