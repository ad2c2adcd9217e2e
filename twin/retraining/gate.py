"""The gate's rule: a candidate must be better on held-out measurements, and no worse in simulated extremes.

The comparisons that it decides on come from `twin.retraining.comparisons`.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from models.evaluation.paired_comparison import PooledChange, pooled_change
from twin.registry.provenance import Comparison

_ALLOWED_SIMULATED_LOSS = 0.02  # a few minutes of simulation cannot resolve less
# In any one comparison, and in a measured one whose loss is beyond doubt.
_ALLOWED_SINGLE_LOSS, _ALLOWED_CERTAIN_LOSS = 0.1, 0.05
# In standard errors: Student's t with seven degrees of freedom exceeds these by chance in 1 and 5 % of cases.
_DECISIVE_STDS, _LOST_STDS = 3.0, 1.9


def rejection_reason(comparisons: Sequence[Comparison]) -> str | None:
    """Says why the candidate must not be promoted, or returns None if it passes."""
    measured = _pooled(comparisons, is_simulated=False)
    if measured is None:
        return "The held-out records have too few readings to judge the candidate by."
    if not np.isfinite([comparison.candidate_m for comparison in comparisons]).all():
        return "The candidate gives values that are not numbers."
    if _decisive_gain(comparisons):
        return _loss(comparisons)
    error = _in_words(measured.change)
    if measured.change >= 0:
        return f"The candidate is no better on the held-out records: its error is {error}."
    if measured.may_be_chance:
        return f"The candidate's gain on the held-out records may be chance: its error is {error}."
    return _loss(comparisons)


def summary(comparisons: Sequence[Comparison]) -> str:
    """Says what a candidate that passes has gained."""
    measured, simulated = _pooled(comparisons, is_simulated=False), _pooled(comparisons, is_simulated=True)
    assert measured is not None
    extremes = f", and in the simulated extremes {_in_words(simulated.change)}" if simulated else ""
    if measured.may_be_chance and (won := _decisive_gain(comparisons)):
        return f"In one comparison ({won.name}) the error is {_in_words(won.change)}{extremes}."
    return f"On the held-out records the error is {_in_words(measured.change)}{extremes}."


def retried_on_loss(
    first: list[Comparison], on_two_more_bridges: Callable[[], Iterable[Iterable[Comparison]]]
) -> list[Comparison]:
    """Returns the comparisons on a first simulated bridge, or if they are lost, the median of three bridges.

    A bridge may by chance lie nearer to the old model, and one earthquake can then double an error.
    """
    if not _loss(first):
        return first
    return [
        sorted(on_three_bridges, key=lambda comparison: comparison.change)[1]
        for on_three_bridges in zip(first, *on_two_more_bridges(), strict=True)
    ]


def _decisive_gain(comparisons: Sequence[Comparison]) -> Comparison | None:
    """Returns a measured comparison that is won beyond doubt, provided that none is clearly lost.

    A comparison that a change hardly affects is steady, and so would outweigh the one that shows the change.
    """
    measured = [each for each in comparisons if not each.is_simulated and each.standard_error]
    stds = [np.log1p(each.change) / each.standard_error for each in measured]
    if not stds or min(stds) > -_DECISIVE_STDS or max(stds) > _LOST_STDS:
        return None
    return measured[int(np.argmin(stds))]


def _loss(comparisons: Sequence[Comparison]) -> str | None:
    """Describes a loss that no gain elsewhere can make up for."""
    simulated = _pooled(comparisons, is_simulated=True)
    if simulated and simulated.change > _ALLOWED_SIMULATED_LOSS:
        return (
            f"The candidate is worse in the simulated extremes: its error is {_in_words(simulated.change)}."
        )
    if worst := max(filter(_is_lost, comparisons), key=lambda comparison: comparison.change, default=None):
        error = _in_words(worst.change)
        return f"The candidate is worse in one comparison ({worst.name}): its error is {error}."
    return None


def _is_lost(comparison: Comparison) -> bool:
    change = comparison.change
    is_certain = not comparison.is_simulated and np.log1p(change) > _DECISIVE_STDS * comparison.standard_error
    return change > (_ALLOWED_CERTAIN_LOSS if is_certain else _ALLOWED_SINGLE_LOSS)


def _pooled(comparisons: Sequence[Comparison], is_simulated: bool) -> PooledChange | None:
    """The weighted change over the simulated comparisons or the measured ones, if there are any."""
    chosen = [comparison for comparison in comparisons if comparison.is_simulated == is_simulated]
    if not chosen:
        return None
    return pooled_change(
        [comparison.change for comparison in chosen], [comparison.standard_error for comparison in chosen]
    )


def _in_words(change: float) -> str:
    if not round(change, 3):
        return "all but the same"
    return f"{100 * abs(change):.1f} % {'lower' if change < 0 else 'higher'}"
