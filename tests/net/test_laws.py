"""How a log is cut, ordered or written changes no table, whatever features it has.

No oracle is needed here, so these laws also hold intervals, dummies and every p-value.
"""

import tempfile
from itertools import pairwise

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import batcheval as be
from tests.net.covering import allowed
from tests.net.features import Log
from tests.net.matrix import DIMENSIONS, FORBIDDEN, arguments
from tests.net.sizes import sized
from tests.support import assert_same

# Each example makes every table twice.
fewer_examples = settings(max_examples=max(settings.default.max_examples // 5, 1))
seeds = st.integers(0, 2**32)


@st.composite
def cases(draw):
    """Drawn evenly: Hypothesis would spend the few examples on logs with no features."""
    case, pick = {"entry": "evaluate"}, draw(st.randoms(use_true_random=True)).choice
    for name, values in DIMENSIONS.items():
        if name not in case:
            assume(possible := allowed(case, name, values, FORBIDDEN))
            case[name] = pick(possible)
    return case


def tables(log, case, *arrange, **changes):
    with tempfile.TemporaryDirectory() as folder, sized(case["sizes"]):
        source, options = arguments(log, case["source"], folder, *arrange)
        evaluation = be.evaluate(source, **options | changes)
        found = [evaluation.counts(), evaluation.summary(intervals=True), evaluation.baselines()]
        if "baseline" in options:
            found.append(evaluation.compare())
        if "y_score" in options:
            found += [evaluation.auc(intervals=True), evaluation.thresholds(points=None)]
        return found


def assert_all_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert_same(one, other, rel_tol=1e-6, abs_tol=1e-6)


@fewer_examples
@given(cases(), seeds, st.lists(st.floats(0, 1), min_size=1, max_size=3))
def test_splitting_a_log_changes_nothing(case, seed, shares):
    def split(frame):
        cuts = {0, frame.height, *(round(share * frame.height) for share in shares), 1}
        return [frame[start:end] for start, end in pairwise(sorted(cuts))]

    log = Log(case, seed)
    assert_all_same(tables(log, case, split), tables(log, case))


@fewer_examples
@given(cases(), seeds)
def test_reordering_rows_and_columns_changes_nothing(case, seed):
    log = Log(case, seed)
    # Where order has a meaning, the first row of a log is the last of its reverse.
    opposite = {"first": "last", "last": "first"}.get(case["duplicates"])

    def reorder(frame):
        rows = frame.reverse() if opposite else frame.sample(fraction=1, shuffle=True, seed=seed)
        return [rows.select(log.random.sample(frame.columns, frame.width))]

    changes = {"duplicates": opposite} if opposite else {}
    assert_all_same(tables(log, case, reorder, **changes), tables(log, case))


@fewer_examples
@given(cases(), seeds)
def test_reformatting_a_log_changes_nothing(case, seed):
    log = Log(case, seed)
    assert_all_same(tables(log, case), tables(log, case | {"source": "polars", "sizes": "normal"}))
