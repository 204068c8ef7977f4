"""Inverting a positive definite matrix in place, in steps short enough for Ctrl-C.

SciPy's `potrf` and `potri` take two thirds of the time, but as single calls that run for minutes
on a large matrix. Neither Ctrl-C nor the budget of `tune` could stop them.
"""

from functools import partial

import numpy as np

from cfdb.kernels.workers import Workers, strips

# Wide enough for BLAS to run at full speed.
_STRIP = 384


def invert(matrix: np.ndarray, workers: Workers) -> None:
    """Sweep each strip of the lower triangle in turn: n³ operations, as in LAPACK's one call."""
    parts = strips(len(matrix), _STRIP)
    for number, pivot in enumerate(parts):
        columns = np.vstack([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
        root = np.linalg.inv(np.linalg.cholesky(columns[pivot]))
        halves = columns @ root.T
        eliminate = partial(_eliminate, matrix, halves)
        workers.round(number, len(parts)).run("Solving for the weights", eliminate, parts[::-1])
        swept = halves @ root
        swept[pivot] = -root.T @ root
        matrix[pivot, : pivot.start] = swept[: pivot.start].T
        matrix[pivot.start :, pivot] = swept[pivot.start :]
    # Sweeping leaves the inverse negated, in the lower triangle.
    for part in parts:
        matrix[part, : part.stop] *= -1
        matrix[: part.start, part] = matrix[part, : part.start].T


def _eliminate(matrix: np.ndarray, halves: np.ndarray, part: slice) -> None:
    matrix[part, : part.stop] -= halves[part] @ halves[: part.stop].T
