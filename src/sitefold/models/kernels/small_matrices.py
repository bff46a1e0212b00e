"""Linear algebra on the 3 x 3 matrices of a cluster's effects, which are held row by row."""

import math

from sitefold.models.kernels.lanes import Pointer, lane_helper


@lane_helper
def solve_three(matrix: Pointer, x: float, y: float, z: float) -> tuple[float, float, float]:
    """For a positive definite matrix, of which it reads the upper triangle."""
    first, second = matrix[1] / matrix[0], matrix[2] / matrix[0]
    pivot, cross = matrix[4] - first * matrix[1], matrix[5] - first * matrix[2]
    y -= first * x
    z = (z - second * x - cross / pivot * y) / (matrix[8] - second * matrix[2] - cross * cross / pivot)
    y = (y - cross * z) / pivot
    return x / matrix[0] - first * y - second * z, y, z


@lane_helper
def _turn(values: Pointer, one: int, other: int, cosine: float, sine: float) -> None:
    values[one], values[other] = (
        cosine * values[one] - sine * values[other],
        sine * values[one] + cosine * values[other],
    )


@lane_helper
def diagonalise(matrix: Pointer, axes: Pointer, size: int) -> None:
    """By Jacobi's rotations. The diagonal becomes the eigenvalues, and the rows of `axes` their vectors."""
    matrix[3], matrix[6], matrix[7] = matrix[1], matrix[2], matrix[5]
    for entry in range(9):
        axes[entry] = 1.0 if entry % 4 == 0 else 0.0
    for _ in range(4 if size == 3 else 1):
        for one in range(size):
            for other in range(one + 1, size):
                cross = matrix[3 * one + other]
                if abs(cross) < 1e-9:
                    continue
                gap = (matrix[4 * other] - matrix[4 * one]) / (2 * cross)
                tangent = math.copysign(1.0, gap) / (abs(gap) + math.sqrt(gap * gap + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                for index in range(3):
                    _turn(matrix, 3 * one + index, 3 * other + index, cosine, tangent * cosine)
                    _turn(axes, 3 * one + index, 3 * other + index, cosine, tangent * cosine)
                for index in range(3):
                    _turn(matrix, 3 * index + one, 3 * index + other, cosine, tangent * cosine)
