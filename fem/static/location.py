"""Says where a loss of stiffness would explain a change of the static features.

Each hypothesis is a loss over a tenth of one span. The model gives its signature s. With the size of the loss
unknown, the change d is normal with the mean s and the covariance Σ + s sᵀ, to which the model's own error is
added. A gauge at the edge of the stretch may lie inside it or outside, so its own strain is left free. The
probability of each stretch then follows by Bayes' rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fem.modal import Floats, ModalModel
from fem.static.deck import Deck
from fem.static.history import Departures
from fem.static.indicators import gain_signatures
from fem.static.prediction import Channels, Prediction

_LOSS, _SHARE_OF_SPAN, _STRETCHES = 0.15, 0.1, 10
# The error of a signature, as a share of each of its values and of the typical change.
_OWN_ERROR, _TYPICAL_ERROR = 0.25, 0.5
# No stretch explains a change if the best leaves this χ² for each feature, and this share of it all.
_WORST_MISFIT, _MOST_UNEXPLAINED = 3.0, 0.5
_MISLEADING_MODEL = 0.1  # the probability that the model is too wrong to tell the spans apart


@dataclass(frozen=True)
class Location:
    """The likeliest span, and the likeliest stretch of it."""

    span: int  # from 0, in order of x
    spans: int
    probability: float  # of that span
    start_m: float
    end_m: float


class DamageSignatures:
    """`signatures` (features, stretches) is how the loss of each stretch moves the features.

    The features are those of each of `departures` in turn. Those of a mode that the model lacks stay still.
    """

    def __init__(self, model: ModalModel, channels: Channels, departures: Sequence[Departures]) -> None:
        deck, prediction = Deck(model), Prediction(model, channels, [each.usual for each in departures])
        self._spans = len(deck.span_ends_m) - 1
        self._stretches_m = np.array(
            [
                (at_m, at_m + _SHARE_OF_SPAN * (end_m - start_m))
                for start_m, end_m in pairwise(deck.span_ends_m)
                for at_m in np.linspace(start_m, end_m - _SHARE_OF_SPAN * (end_m - start_m), _STRETCHES)
            ]
        )
        sound, _ = prediction(model)
        damaged = np.array(
            [prediction(deck.modified(1 - _LOSS * deck.share_within(*ends)))[0] for ends in self._stretches_m]
        )
        columns = [np.full((len(damaged), each.is_used.sum()), np.nan) for each in departures]
        for row, number in enumerate(prediction.used):
            columns[number] = departures[number].between(sound[row], damaged[:, row])
        self._is_modelled = np.isfinite(np.hstack(columns)).all(axis=0)
        self.signatures: Floats = np.nan_to_num(np.hstack(columns).T)

        gauges = list(channels.gauges)
        self._gains = _LOSS * gain_signatures(departures)[:, gauges]
        # A table of modes need not say where its gauges are, but an influence line peaks at its gauge.
        peaks_m = deck.x_m[np.abs(channels.influence_lines(model)[:, gauges]).argmax(axis=0)]
        self._gauges_m = np.array(
            [
                model.places_m.get(place, (x_m,))[0]
                for place, x_m in zip(channels.gauges.values(), peaks_m.tolist(), strict=True)
            ]
        )
        self._reach_m = float(np.diff(deck.x_m).max())

    def locate(self, columns: Sequence[int], change: Floats, covariance: Floats) -> Location | None:
        """Takes the change of the features `columns`. Returns None if no stretch explains it."""
        kept = self._is_modelled[columns]
        if not kept.any():
            return None
        columns, change = np.asarray(columns)[kept].tolist(), change[kept]
        covariance = covariance[np.ix_(kept, kept)]
        typical = _TYPICAL_ERROR * np.median(np.abs(change))
        misfits, log_likelihood = np.zeros((2, len(self._stretches_m)))
        for number, (start_m, end_m) in enumerate(self._stretches_m):
            signature = self.signatures[columns, number]
            is_near = (start_m - self._reach_m < self._gauges_m) & (self._gauges_m < end_m + self._reach_m)
            free = np.c_[signature, self._gains[columns][:, is_near]]
            total = covariance + free @ free.T + np.diag((_OWN_ERROR * signature) ** 2 + typical**2)
            misfits[number] = (change - signature) @ np.linalg.solve(total, change - signature)
            log_likelihood[number] = -(misfits[number] + np.linalg.slogdet(total).logabsdet) / 2
        unexplained = change @ np.linalg.solve(covariance + typical**2 * np.eye(len(change)), change)
        if misfits.min() > max(_WORST_MISFIT * len(change), _MOST_UNEXPLAINED * unexplained):
            return None
        weights = np.exp(log_likelihood - log_likelihood.max()).reshape(self._spans, _STRETCHES)
        span = int(weights.sum(axis=1).argmax())
        start_m, end_m = self._stretches_m[span * _STRETCHES + weights[span].argmax()].tolist()
        share = float(weights[span].sum() / weights.sum())
        probability = (1 - _MISLEADING_MODEL) * share + _MISLEADING_MODEL / self._spans
        return Location(span, self._spans, probability, start_m, end_m)
