"""Hold an Evaluation or a History against the oracle, through the public API alone."""

import math

import batcheval as be

COST = be.Metric("cost", lambda c: (c.fp + 20 * c.fn, c.support))


def assert_agrees(result, oracle):
    """Every table has the oracle's rows and no others, with the oracle's values."""
    tables = _views(result, oracle) if isinstance(result, be.History) else _tables(result, oracle)
    for name, found, keys, expected in tables:
        wrong = list(_differences(found, keys, expected))
        assert not wrong, f"{name} differs in {len(wrong)} places:\n" + "\n".join(wrong[:8])


def _tables(evaluation, oracle):
    keys = oracle.keys
    yield "counts", evaluation.counts(), (*keys, "y_true", "y_pred"), oracle.counts()
    yield "classes", evaluation.classes(), (*keys, "class"), oracle.classes()
    yield "summary", evaluation.summary(), keys, oracle.summary()
    yield "own metric", evaluation.classes(COST), (*keys, "class"), _costs(oracle.classes())
    for name in oracle.by[:1]:
        table = evaluation.slice_summary().filter(slice=name)
        yield "slice_summary", table, ("model", "run", "value"), oracle.keeping(name).summary()
    if oracle.baseline:
        yield _comparison(evaluation.compare(), oracle)
    if oracle.y_score:
        curves = evaluation.thresholds(points=None)
        yield from _scores(evaluation.auc(), evaluation.calibration(), curves, oracle)


def _costs(classes):
    return {
        key: {"cost": (row["fp"] + 20 * row["fn"]) / row["support"] if row["support"] else None}
        for key, row in classes.items()
    }


def _views(history, oracle):
    """Only `counts` and the slice views keep the slices."""

    def view(name):
        return history.sql(f"FROM {name}")

    overall = oracle.keeping()
    yield "counts", view("counts"), (*oracle.keys, "y_true", "y_pred"), oracle.counts()
    yield "classes", view("classes"), ("model", "run", "class"), overall.classes()
    yield "summary", view("summary"), ("model", "run"), overall.summary()
    for name in oracle.by:
        sliced, keys = oracle.keeping(name), ("model", "run", "value")
        summary, classes = (
            history.sql(f"FROM {table} WHERE slice = ?", [name])
            for table in ("slice_summary", "slice_classes")
        )
        yield f"slice_summary of {name}", summary, keys, sliced.summary()
        yield f"slice_classes of {name}", classes, (*keys, "class"), sliced.classes()
    if oracle.baseline:
        yield _comparison(view("comparison"), overall)
    if oracle.y_score:
        # Exact while a group has too few distinct scores for its curve to be binned or thinned.
        yield from _scores(view("auc"), view("calibration"), view("thresholds"), overall)


def _comparison(found, oracle):
    expected = oracle.comparison()
    f1 = "macro_f1" if oracle.positive is None else "f1"
    is_multilabel = any(key[-1] == "subset_accuracy" for key in expected)
    defaults = (
        ("macro_f1", "micro_f1", "subset_accuracy") if is_multilabel else ("mcc", f1, "accuracy")
    )
    expected = {key: row for key, row in expected.items() if key[-1] in defaults}
    return "comparison", found, (*oracle.keys, "metric"), expected


def _scores(auc, calibration, thresholds, oracle):
    keys = (*oracle.keys, "class")
    yield "auc", auc, keys, oracle.auc()
    yield "calibration", calibration, (*keys, "bin"), oracle.calibration()
    yield "thresholds", thresholds, (*keys, "threshold"), oracle.thresholds()


def _differences(table, keys, expected):
    found = {tuple(row[name] for name in keys): row for row in table.iter_rows(named=True)}
    if len(found) < table.height:
        yield f"{table.height - len(found)} rows repeat another's {keys}"
    for key in sorted({*found, *expected}, key=repr):
        if key not in found:
            yield f"{key} is missing: {expected[key]}"
        elif key not in expected:
            yield f"{key} is extra: {found[key]}"
        else:
            for name, value in expected[key].items():
                if not _is_close(found[key][name], value):
                    yield f"{key} has {name} {found[key][name]}, and the oracle has {value}"


def _is_close(found, expected):
    if found is None or expected is None:
        return found is expected
    return math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-9)
