"""A covariance of channels, with its inverse among those of them that are in use."""

from functools import lru_cache

import numpy as np

from streams.block import Floats, Mask

_KEPT_INVERSES = 4


class Covariance:
    """Keeps its latest inverses, since the same channels are in use for hours on end."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

        @lru_cache(_KEPT_INVERSES)
        def inverse(packed: bytes) -> Floats:
            used = np.frombuffer(packed, bool)
            return np.asarray(np.linalg.inv(matrix[np.ix_(used, used)]))

        self._inverse = inverse

    def precision(self, used: Mask) -> Floats:
        """The inverse (used, used), which must not be changed."""
        return self._inverse(used.tobytes())
