"""How alike two mode shapes are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fem.modal import Floats


def mac(first: NDArray[Any], second: NDArray[Any]) -> Floats:
    """The modal assurance criterion |aᴴb|² / (|a|² |b|²), (first, second), of shapes in rows."""
    norms = np.outer(*(np.sum(np.abs(each) ** 2, axis=1) for each in (first, second)))
    return np.asarray(np.abs(first.conj() @ second.T) ** 2 / np.where(norms > 0, norms, np.inf))
