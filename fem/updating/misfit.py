"""How far the model is from the measured modes, as a function of its parameters. FE solves happen here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fem.analysis.spectrum import Spectrum
from fem.errors import StructureError
from fem.modal import Floats
from fem.structure.parameters import Factors
from fem.updating.pairing import FURTHEST, Measured, follow_modes, match_shapes

# Takes factors and a number of modes. A model with fewer modes gives all that it has.
Solve = Callable[[Factors, int], Spectrum]

STEP = 0.01  # of one parameter at a time, in the logarithm of its factor
_FIRST_MODES, _MOST_MODES = 24, 200
_SPARE_MODES = 4
_LOST_BELOW_MAC = 0.4


class UpdateError(StructureError):
    """The measured modes or the settings, rather than the structure, stand in the way."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The model's modes at one point, their pairing with the measured ones, and the residuals."""

    spectrum: Spectrum
    pairs: dict[Measured, int]
    residuals: Floats  # (fitted modes,), of frequency, in standard deviations


class Misfit:
    """The residuals ln(model's frequency / measured frequency) / σ, as a function of ln(factor) for `names`.

    σ combines each measurement's relative error with `model_error`. No point is solved twice.
    """

    def __init__(
        self, solve: Solve, names: Sequence[str], measured: Sequence[Measured], model_error: float
    ) -> None:
        self._solve, self._names = solve, names
        self._typed = [mode for mode in measured if mode.kinds]
        self._modes = _FIRST_MODES
        self.solves = 0

        origin = np.zeros(len(names))
        highest_hz = FURTHEST * max(mode.frequency_hz for mode in measured)
        self._initial = self._spectrum(origin, lambda spectrum: spectrum.frequency_hz[-1] > highest_hz)
        self._matched = match_shapes(measured, self._initial)
        pairs = self._pairs(self._initial)
        _refuse_mispaired(self._typed, pairs, self._initial)
        self.fitted = [mode for mode in measured if mode.fit and mode in pairs]
        if not self.fitted:
            raise UpdateError(
                "no measured mode is clearly one of the model's. Check the sensors' positions and signs, "
                "or list the modes by type and order in [[mode]] tables"
            )
        self.relative_std = np.hypot([mode.std_hz / mode.frequency_hz for mode in self.fitted], model_error)
        self._modes = min(self._modes, max(pairs.values()) + 1 + _SPARE_MODES)
        self._cache = {origin.tobytes(): self._compare(self._initial)}

    def __call__(self, logs: Floats) -> Evaluation:
        if not self.is_cached(logs):
            spectrum = self._spectrum(logs, self._has_all_modes)
            if any(mode not in self._pairs(spectrum) for mode in self._typed):
                raise UpdateError(
                    f"with {self._describe(logs)}, the model loses a measured mode. Narrow the bounds"
                )
            self._cache[_key(logs)] = self._compare(spectrum)
        return self._cache[_key(logs)]

    def is_cached(self, logs: Floats) -> bool:
        return _key(logs) in self._cache

    def _spectrum(self, logs: Floats, is_enough: Callable[[Spectrum], bool]) -> Spectrum:
        """Solves the model, and again for more modes until `is_enough` or the model has no more."""
        while True:
            self.solves += 1
            try:
                spectrum = self._solve(self._factors(logs), self._modes)
            except StructureError as error:
                if not logs.any():
                    raise
                raise StructureError(f"{error} (while updating tried {self._describe(logs)})") from None
            if is_enough(spectrum) or len(spectrum.frequency_hz) < self._modes or self._modes == _MOST_MODES:
                return spectrum
            self._modes = min(self._modes * 3 // 2, _MOST_MODES)

    def _factors(self, logs: Floats) -> Factors:
        return {name: float(np.exp(log)) for name, log in zip(self._names, logs, strict=True) if log}

    def _describe(self, logs: Floats) -> str:
        return ", ".join(f"{name} × {factor:.3g}" for name, factor in self._factors(logs).items())

    def _has_all_modes(self, spectrum: Spectrum) -> bool:
        _, similarity = follow_modes(self._matched, self._initial, spectrum)
        is_typed = all(mode.index_by_type(spectrum) is not None for mode in self._typed)
        return is_typed and bool(np.all(similarity > _LOST_BELOW_MAC))

    def _pairs(self, spectrum: Spectrum) -> dict[Measured, int]:
        followed, _ = follow_modes(self._matched, self._initial, spectrum)
        typed = {mode: index for mode in self._typed if (index := mode.index_by_type(spectrum)) is not None}
        return typed | dict(zip(self._matched, followed, strict=True))

    def _compare(self, spectrum: Spectrum) -> Evaluation:
        """Compares frequencies.

        Shapes only pair the modes: where two cross they mix, which would trap the search.
        """
        pairs = self._pairs(spectrum)
        measured_hz = [mode.frequency_hz for mode in self.fitted]
        model_hz = spectrum.frequency_hz[[pairs[mode] for mode in self.fitted]]
        return Evaluation(spectrum, pairs, np.log(model_hz / measured_hz) / self.relative_std)


def _key(logs: Floats) -> bytes:
    return (logs.round(9) + 0.0).tobytes()  # the sum turns −0 into 0


def _refuse_mispaired(typed: list[Measured], pairs: dict[Measured, int], spectrum: Spectrum) -> None:
    """Refuses a mode whose type or order is probably wrong, since it would be fitted to a wrong model."""
    owners: dict[int, Measured] = {}
    for mode in typed:
        stated = f"the {mode.label} mode, measured at {mode.frequency_hz:g} Hz,"
        if mode not in pairs:
            problem = f"is not among the model's modes up to {spectrum.frequency_hz[-1]:.3g} Hz"
        elif _is_too_far(model_hz := spectrum.frequency_hz[pairs[mode]], mode.frequency_hz):
            problem = f"is at {model_hz:.4g} Hz in the model, which is too far to fit"
        elif (owner := owners.setdefault(pairs[mode], mode)) is not mode:
            problem = f"is the same mode of the model as the {owner.label}"
        else:
            continue
        raise UpdateError(
            f"{stated} {problem}. Check its type, symmetry and order, and the structure's figures"
        )


def _is_too_far(model_hz: float, measured_hz: float) -> bool:
    return bool(abs(np.log(model_hz / measured_hz)) > np.log(FURTHEST))
