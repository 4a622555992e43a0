import batcheval as be


def counts(source, log):
    return be.evaluate(source, by=log.by).counts()


def summary(source, log):
    return be.evaluate(source, by=log.by).summary()


def classification_report(source, log):
    return be.evaluate(source).summary()


def wide(source, log):
    return be.evaluate(source, y_pred="model_*").counts()


def where(source, log):
    return be.evaluate(source, where="slice0 <> 'value_0'").counts()


def weighted(source, log):
    return be.evaluate(source, weight="weight").counts()


def by_day(source, log):
    return be.evaluate(source, time="time").counts()


def truth(source, log):
    return be.evaluate(source, truth=log.truth).counts()


def multilabel(source, log):
    return be.evaluate(source).classes().select("model", "run", "class", "tp")


def paired(source, log):
    return be.evaluate(source, baseline="model_0").compare()


def roc_auc(source, log):
    return be.evaluate(source, y_score="score").auc("roc_auc")


def best_threshold(source, log):
    return be.evaluate(source, y_score="score").thresholds(maximize="f1")


def calibration(source, log):
    return be.evaluate(source, y_score="score").calibration().select("model", "run", "bin", "n")


def intervals(source, log):
    return be.evaluate(source).summary(intervals=True)
