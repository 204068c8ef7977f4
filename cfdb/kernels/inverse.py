"""Inverting a positive definite matrix in place, in steps short enough for Ctrl-C."""

from functools import partial

import numpy as np

from cfdb import progress
from cfdb.kernels.threads import run_all

# Wide enough for BLAS to run at full speed.
STRIP = 384


def strips(size: int, width: int = STRIP) -> list[slice]:
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]


def invert(matrix: np.ndarray, threads: int) -> None:
    """Sweep each strip of the lower triangle in turn: n³ operations, as in LAPACK's one call."""
    parts = strips(len(matrix))
    for pivot in parts:
        progress.step("Solving for the weights", pivot.start, len(matrix))
        columns = np.vstack([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
        root = np.linalg.inv(np.linalg.cholesky(columns[pivot]))
        halves = columns @ root.T
        run_all(partial(_eliminate, matrix, halves), parts[::-1], threads)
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
