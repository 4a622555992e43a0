"""Few cases that together hold every pair of choices.

A choice is (dimension, value), and `forbidden` holds the sets of choices that no case may have.
"""

import random
from collections import Counter
from itertools import combinations


def pairs_in(case):
    return {frozenset(pair) for pair in combinations(case.items(), 2)}


def all_pairs(dimensions):
    return [
        frozenset({(one, first), (other, second)})
        for one, other in combinations(dimensions, 2)
        for first in dimensions[one]
        for second in dimensions[other]
    ]


def allowed(case, name, values, forbidden):
    """The values of this dimension that can join the case."""
    chosen = set(case.items())
    banned = [rest for choices in forbidden if len(rest := choices - chosen) == 1]
    return [value for value in values if {(name, value)} not in banned]


def covering_cases(dimensions, forbidden, seed=0, thrifty=()):
    """Greedy: start from a pair that is still wanted, and add the values that cover most others.

    Where values are equally good, a `thrifty` dimension takes its first, and others any.
    """
    wanted, cases, shuffled = set(all_pairs(dimensions)) - forbidden, [], random.Random(seed).sample
    # Choices that go with few others, or are one of many, are hard to fit in later.
    conflicts = Counter(choice for choices in forbidden for choice in choices)

    def difficulty(pair):
        return max(len(dimensions[name]) for name, _ in pair), sum(map(conflicts.__getitem__, pair))

    def best_first(case, name, values):
        def gain(value):
            pairs = ({choice, (name, value)} for choice in case.items())
            return sum(difficulty(pair)[0] ** 2 for pair in pairs if pair in wanted)

        values = values if name in thrifty else shuffled(values, len(values))
        return sorted(values, key=gain, reverse=True)

    def complete(case):
        free = {
            name: allowed(case, name, values, forbidden)
            for name, values in dimensions.items()
            if name not in case
        }
        if not free:
            return {name: case[name] for name in dimensions}
        # A dead end shows at once. Otherwise the widest dimension goes first.
        name = min(free, key=lambda name: (len(free[name]) > 1, -len(free[name])))
        attempts = (complete(case | {name: value}) for value in best_first(case, name, free[name]))
        return next(filter(None, attempts), None)

    for pair in sorted(all_pairs(dimensions), key=difficulty, reverse=True):
        if pair in wanted:
            if (case := complete(dict(sorted(pair)))) is None:
                raise ValueError(f"No case can hold {sorted(pair)}. List the pair as infeasible.")
            cases.append(case)
            wanted -= pairs_in(case)
    return cases
