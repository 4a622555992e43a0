"""Published values, from real logs as their authors saved them."""

import json

import polars as pl
from pytest import approx

import batcheval as be
from tests.support import only, refused

NETWORKS = ("googlenet", "vgg19", "resnet152")


def test_the_accuracies_of_geirhos_et_al(public_data):
    logs = public_data / "contrast" / "logs"
    roles = {"model": "subj", "run": "session", "y_true": "category", "by": "condition"}
    files = [logs / f"*{name}*" for name in NETWORKS]
    networks = be.evaluate(files, y_pred="object_response_sums", **roles).pool("run").summary()
    with refused("'na'", "`missing=`"):
        be.evaluate(logs / "*subject*", y_pred="object_response", **roles)
    people = be.evaluate(logs / "*subject*", y_pred="object_response", missing="na", **roles)
    people = people.pool("model", "run").summary().with_columns(model=pl.lit("humans"))
    found = pl.concat([networks, people])
    assert found["n"].sum() == 33_280
    published = pl.read_csv(public_data / "contrast" / "published_accuracy.csv")
    for condition, model, accuracy in published.unpivot(index="condition").rows():
        assert only(found, model=model, condition=condition)["accuracy"] == approx(accuracy)


def test_the_reference_values_of_yardstick(public_data):
    folder = public_data / "yardstick"
    names = {"f_meas": "f1", "kap": "kappa"}
    checked = 0
    for metric, plain in json.loads((folder / "reference_values.json").read_text()).items():
        for weight, values in ((None, plain), ("weight", plain.pop("case_weight", {}))):
            binary = be.evaluate(folder / "two_class_example.csv", positive="Class1", weight=weight)
            several = be.evaluate(
                folder / "hpc_cv.csv", labels=["VF", "F", "M", "L"], weight=weight
            )
            for kind, value in values.items():
                prefix = kind.removesuffix("binary").removesuffix("multiclass").rstrip("_")
                name = f"{prefix}_{names.get(metric, metric)}".lstrip("_")
                evaluation = binary if "binary" in kind else several
                assert evaluation.summary(name)[name].item() == approx(value, abs=1e-12), name
                checked += 1
    assert checked == 42


def test_yardsticks_scores_and_pathology(public_data):
    folder = public_data / "yardstick"
    two = be.evaluate(folder / "two_class_example.csv", y_score="Class1", positive="Class1")
    assert two.auc()["roc_auc"].item() == approx(0.93931, abs=5e-6)
    scans = be.evaluate(folder / "pathology.csv", y_true="pathology", y_pred="scan")
    row = only(scans.classes(), **{"class": "abnorm"})
    assert (row["tp"], row["fn"], row["fp"], row["tn"]) == (231, 27, 32, 54)


def test_detectors_flag_non_native_writers(public_data):
    log = public_data / "detectors" / "detectors.csv"
    evaluation = be.evaluate(log, y_true="kind", model="detector", by="native", positive="AI")
    row = only(evaluation.pool("model").classes(), native="No", **{"class": "AI"})
    assert (row["fp"], row["fp"] + row["tn"]) == (390, 637)
    assert evaluation.summary()["n"].sum() == 6185
    assert "No" in evaluation.findings().filter(kind="weak_slice")["native"]


def test_audioset(public_data):
    row = only(be.evaluate(public_data / "audioset" / "audioset_eval.parquet").summary())
    assert row["n"] == 20_371
    assert (row["micro_f1"], row["macro_f1"]) == approx((0.406613, 0.220968), abs=1e-6)
