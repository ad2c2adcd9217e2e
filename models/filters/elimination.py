"""Solves the small systems inside a filter's compiled step, where calling LAPACK would cost more."""

import math

from models.arrays import Floats
from streams.compiled import compiled


@compiled
def solve_in_place(matrix: Floats, sides: Floats, size: int) -> float:
    """Replaces B (`sides`) with M⁻¹ B by Gauss-Jordan elimination, spoils M, and returns log |M|.

    Only the first `size` unknowns count. M is positive definite, and so needs no pivoting.
    """
    log_determinant = 0.0
    for pivot in range(size):
        log_determinant += math.log(abs(matrix[pivot, pivot]))
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
                for column in range(sides.shape[1]):
                    sides[row, column] -= factor * sides[pivot, column]
    for row in range(size):
        for column in range(sides.shape[1]):
            sides[row, column] /= matrix[row, row]
    return log_determinant
