"""The oracle's metrics for one group of labelled rows, as docs/metrics.md defines them."""

import math
import sys
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

BINS = 10


class Answer(NamedTuple):
    """One row. A label is text, a frozenset of texts, or None."""

    id: object
    true: object
    predicted: object
    n: int
    weight: float
    scores: dict


def rows(answers):
    return sum(answer.n for answer in answers)


def total(answers):
    return sum(answer.weight for answer in answers)


def ratio(part, whole):
    return part / whole if whole else None


def mean(answers, value):
    return ratio(sum(answer.weight * value(answer) for answer in answers), total(answers))


def members(label):
    return label if isinstance(label, frozenset) else {label} - {None}


def classes_of(answers):
    return {name for item in answers for name in members(item.true) | members(item.predicted)}


def outcomes(answers, name, is_called):
    counts = {"tp": 0, "fp": 0, "fn": 0, "tn": 0}
    for answer in answers:
        if name in members(answer.true):
            counts["tp" if is_called(answer) else "fn"] += answer.weight
        else:
            counts["fp" if is_called(answer) else "tn"] += answer.weight
    return counts


def rates(tp, fp, fn):
    return {
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


def one_class(answers, name):
    counts = outcomes(answers, name, lambda answer: name in members(answer.predicted))
    tp, fp, fn, _ = counts.values()
    return {"support": tp + fn, **counts, **rates(tp, fp, fn)}


def averages(classes, answers):
    """A null counts as 0, unless there are no rows to average over."""
    summed = rates(*(sum(item[name] for item in classes) for name in ("tp", "fp", "fn")))
    supports, result = [item["support"] for item in classes], {}
    for name, micro in summed.items():
        values = [item[name] or 0 for item in classes]
        weighted = sum(value * support for value, support in zip(values, supports, strict=True))
        result[f"micro_{name}"] = micro
        result[f"macro_{name}"] = ratio(sum(values), len(values))
        result[f"weighted_{name}"] = ratio(weighted, sum(supports))
    return {name: (value or 0) if total(answers) else None for name, value in result.items()}


def metrics(answers, positive):
    classes = [one_class(answers, name) for name in classes_of(answers)]
    recalls = [item["recall"] for item in classes if item["support"]]
    result = averages(classes, answers) | {
        "accuracy": mean(answers, lambda answer: answer.true == answer.predicted),
        "balanced_accuracy": ratio(sum(recalls), len(recalls)),
        "mcc": mcc(answers),
    }
    if positive is not None:
        of_positive = one_class(answers, positive)
        result |= {name: of_positive[name] for name in ("precision", "recall", "f1")}
    return result


def multilabel_metrics(answers):
    classes = [one_class(answers, name) for name in classes_of(answers)]
    wrong = sum(item["fp"] + item["fn"] for item in classes)
    return averages(classes, answers) | {
        "subset_accuracy": mean(answers, lambda answer: answer.true == answer.predicted),
        "hamming_loss": ratio(wrong, total(answers) * len(classes)),
    }


def mcc(answers):
    """The correlation of the truth's and the predictions' indicators. No answer is one more."""
    answers = [answer for answer in answers if answer.weight]
    if len({answer.true for answer in answers}) < 2:
        return None
    if len({answer.predicted for answer in answers}) < 2:
        return 0
    # Fractions, since these differences cancel where one class has nearly all the weight.
    true, called, right = Counter(), Counter(), 0
    for answer in answers:
        true[answer.true] += Fraction(answer.weight)
        called[answer.predicted] += Fraction(answer.weight)
        right += Fraction(answer.weight) * (answer.true == answer.predicted)

    def above_chance(agreeing, first, second):
        return agreeing * true.total() - sum(first[name] * second[name] for name in first)

    spreads = (above_chance(true.total(), side, side) for side in (true, called))
    return above_chance(right, true, called) / math.sqrt(math.prod(spreads))


def mcnemar(own, theirs):
    """The exact two-sided p: a fair coin's chance of splitting the disagreements so unevenly."""
    gains = [
        (one.true == one.predicted) - (other.true == other.predicted)
        for one, other in zip(own, theirs, strict=True)
    ]
    wins, losses = gains.count(1), gains.count(-1)
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / 2 ** (wins + losses), 1)


def with_scores(answers, name):
    return [answer for answer in answers if answer.scores[name] is not None]


def thresholds(answers, name):
    scored = with_scores(answers, name)
    return {
        least: outcomes(scored, name, lambda answer, least=least: answer.scores[name] >= least)
        for least in {answer.scores[name] for answer in scored if answer.weight}
    }


def auc(answers, name):
    scored = with_scores(answers, name)
    positives = [answer for answer in scored if name in members(answer.true) and answer.weight]
    negatives = [answer for answer in scored if name not in members(answer.true)]
    curve = thresholds(answers, name)

    def share_beaten(positive):
        own = positive.scores[name]
        return mean(
            negatives, lambda item: (own > item.scores[name]) + (own == item.scores[name]) / 2
        )

    def precision_at(positive):
        counts = curve[positive.scores[name]]
        return counts["tp"] / (counts["tp"] + counts["fp"])

    def miss(answer):
        return abs((name in members(answer.true)) - answer.scores[name])

    def surprise(answer):
        return -math.log(max(1 - miss(answer), sys.float_info.epsilon))

    return {
        "n": rows(scored),
        "unscored": rows(answers) - rows(scored),
        "prevalence": ratio(total(positives), total(scored)),
        "roc_auc": mean(positives, share_beaten) if total(negatives) else None,
        "average_precision": mean(positives, precision_at),
        "log_loss": mean(scored, surprise),
        "brier": mean(scored, lambda answer: miss(answer) ** 2),
    }


def calibration(answers, name):
    """By bin, from 1. A bin holds its upper edge, as in scikit-learn."""
    scored, table, gaps = with_scores(answers, name), {}, 0
    for place in range(1, BINS + 1):
        inside = [item for item in scored if max(math.ceil(item.scores[name] * BINS), 1) == place]
        if total(inside):
            score = mean(inside, lambda answer: answer.scores[name])
            rate = mean(inside, lambda answer: name in members(answer.true))
            table[place] = {"n": rows(inside), "mean_score": score, "positive_rate": rate}
            gaps += total(inside) * abs(rate - score)
    return {place: columns | {"ece": gaps / total(scored)} for place, columns in table.items()}
