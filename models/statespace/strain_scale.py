"""The scale from strain to displacement, and the variance that its error gives in proportion to the response.

Each gauge's strain ε is multiplied by a factor. A deck that is a `Tie` also gets back the share of its axial
strain that a sticking bearing has taken, which counts as one more ε with one more factor. With Σ the
covariance of the factors, an output with the sensitivity g to the gauges has the variance (g ∘ ε)ᵀ Σ (g ∘ ε).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from models.arrays import Floats
from models.statespace.priors import Priors
from models.statespace.tie import Tie

_NEGLIGIBLE = 1e-3  # of the usual eigenvalue


@dataclass(frozen=True, eq=False)
class StrainScale:
    """What turns each gauge's strain into the one that the model has for the same deflection."""

    parameters: Floats  # the factor on each gauge, and then that on a tie's axial strain
    covariance: Floats  # Σ
    tie: Tie | None = None

    @classmethod
    def unknown(cls, gauges: int, priors: Priors, tie: Tie | None = None) -> "StrainScale":
        covariance = priors.strain_scale_error**2 + priors.gauge_gain_error**2 * np.eye(gauges)
        if not tie:
            return cls(np.ones(gauges), covariance)
        return cls(np.r_[np.ones(gauges), 0], block_diag(covariance, np.array([[priors.tie_relief**2]])), tie)

    @property
    def factor(self) -> Floats:
        """The factors (gauges,) on the gauges."""
        return self.parameters[:-1] if self.tie else self.parameters

    def relief(self, strain: Floats) -> Floats | float:
        """What a sticking bearing has taken from these strains (rows, gauges), of which some may be NaN."""
        if not self.tie:
            return 0.0
        return np.outer(self.parameters[-1] * self.tie.axial_strain(strain), self.tie.is_relieved)

    def terms(self, strain: Floats, sensitivity: Floats) -> tuple[Floats, Floats]:
        """ε (rows, parameters) and g (outputs, parameters), from those of the gauges."""
        if not self.tie:
            return strain, sensitivity
        return (
            np.column_stack([strain, self.tie.axial_strain(strain)]),
            np.column_stack([sensitivity, sensitivity @ self.tie.is_relieved]),
        )

    def variance(self, strain: Floats, sensitivity: Floats) -> Floats:
        """The variance (rows, outputs) for `strain` (rows, gauges) and `sensitivity` (outputs, gauges)."""
        strain, sensitivity = self.terms(strain, sensitivity)
        usual, differences, directions = self._low_rank_form
        variance = usual * strain**2 @ sensitivity.T**2
        for difference, direction in zip(differences, directions, strict=True):
            variance += difference * (strain * direction @ sensitivity.T) ** 2
        return np.asarray(np.maximum(variance, 0))

    @cached_property
    def _low_rank_form(self) -> tuple[float, Floats, Floats]:
        """Σ = d I + Σᵢ λᵢ uᵢ uᵢᵀ as (d, λ, u). Few terms remain, which makes many gauges cheap."""
        values, vectors = np.linalg.eigh(self.covariance)
        usual = float(np.median(values))
        differs = np.abs(values - usual) > _NEGLIGIBLE * usual
        return usual, values[differs] - usual, vectors.T[differs]
