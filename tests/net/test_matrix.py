"""Every feature, with every other, from every source, by every entry, equals the oracle."""

import os

import pytest

from tests.net.agreement import assert_agrees
from tests.net.covering import all_pairs, covering_cases, pairs_in
from tests.net.features import FEATURES, Log
from tests.net.matrix import DIMENSIONS, FORBIDDEN, result_of
from tests.net.sizes import set_sizes, sized

# Another seed gives other cases, on other rows.
SEED = int(os.environ.get("MATRIX_SEED", "0"))
CASES = covering_cases(DIMENSIONS, FORBIDDEN, SEED, thrifty=["entry", "sizes"])

# Those cases have many features each. Logs with few take faster paths, which need their own.
BARE = {name: values[0] for name, values in DIMENSIONS.items()} | {"sizes": "shrunk"}
MERELY_COUNTED = {name: [value] for name, value in BARE.items()} | {
    "labels": ["two", "numbers", "sets"],
    "slices": ["none", "log"],
    "nulls": ["none", "everywhere"],
    "source": DIMENSIONS["source"],
}
# Here no other feature can hide what one does with nulls.
ALONE = [
    BARE | {"source": "parquet", "nulls": "everywhere", name: value}
    for name in FEATURES
    for value in DIMENSIONS[name][1:]
]
PLAIN_CASES = covering_cases(MERELY_COUNTED, FORBIDDEN, SEED) + [
    case for case in ALONE if not pairs_in(case) & FORBIDDEN
]


def name_of(case):
    return "-".join(f"{name}:{value}" for name, value in case.items() if value != "none")


def check(case, folder, client=None):
    log = Log(case, seed=f"{SEED} {name_of(case)}")
    with sized(case["sizes"], client):
        assert_agrees(result_of(log, case, folder, client), log.oracle)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["entry"] != "cluster"], ids=name_of
)
def test_one_machine_equals_the_oracle(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.parametrize("case", PLAIN_CASES, ids=name_of)
def test_a_plain_log_equals_the_oracle(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.xdist_group("net_cluster")
@pytest.mark.parametrize(
    "case", [case for case in CASES if case["entry"] == "cluster"], ids=name_of
)
def test_a_cluster_equals_the_oracle(case, tmp_path, client):
    check(case, tmp_path, client)


def test_every_pair_is_covered_or_listed_as_infeasible():
    assert set().union(*map(pairs_in, CASES)) == set(all_pairs(DIMENSIONS)) - FORBIDDEN


def test_exclusions_name_only_choices_that_exist():
    existing = {(name, value) for name, values in DIMENSIONS.items() for value in values}
    assert set().union(*FORBIDDEN) <= existing


def test_a_pair_that_no_case_can_hold_is_not_passed_over():
    forbidden = {frozenset({("a", 1), ("c", 1)}), frozenset({("b", 1), ("c", 2)})}
    with pytest.raises(ValueError, match=r"\('a', 1\), \('b', 1\)"):
        covering_cases(dict.fromkeys("abc", (1, 2)), forbidden)


def test_shrinking_a_threshold_that_is_gone_fails():
    with pytest.raises(AttributeError, match="GONE"):
        set_sizes({"options.GONE": 1})
