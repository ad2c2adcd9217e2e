"""The members of all a site's rules, side by side as the columns of the latches."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from twin.alarms.kinds.evaluator import Bounds, Evaluator


class LatchedMember(NamedTuple):
    """A member of a rule, as one column of the latches."""

    evaluator: Evaluator
    position: int  # among the evaluator's own members
    key: str  # of the cause that it gives its alarm


def members_of(evaluators: Sequence[Evaluator]) -> list[LatchedMember]:
    """Gives each member a key that stays the same when the site file gains or loses other rules."""
    places = [(evaluator, position) for evaluator in evaluators for position in range(len(evaluator.members))]
    keys = numbered(
        json.dumps([evaluator.rule.name, evaluator.TAG, *evaluator.members[position]])
        for evaluator, position in places
    )
    return [LatchedMember(*place, key) for place, key in zip(places, keys, strict=True)]


def numbered(names: Iterable[str]) -> Iterator[str]:
    """Makes the names unique, by adding to each how often it has occurred so far."""
    occurrences: Counter[str] = Counter()
    for name in names:
        occurrences[name] += 1
        yield f"{name} {occurrences[name]}"


def locate(all_bounds: list[Bounds], column: int) -> tuple[Bounds, int]:
    """The bounds that hold a column of the latches, and its place in them."""
    starts = np.cumsum([0, *(bounds.lower.shape[1] for bounds in all_bounds)])
    index = starts.searchsorted(column, "right") - 1
    return all_bounds[index], int(column - starts[index])


def describe(all_bounds: list[Bounds], row: int, column: int, evaluator: Evaluator, level: int) -> str:
    """The message for a column of the latches that is past the limit of this level."""
    bounds, member = locate(all_bounds, column)
    return bounds.describe(row, member) + evaluator.limit_message(level)
