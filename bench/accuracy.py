"""Measures how closely outputs follow their references."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Agreement:
    """Each figure is the worst over a model's outputs. A token is a vector along the last axis."""

    relative_error: float
    cosine: float
    worst_token_cosine: float

    def reaches(self, cosine: float) -> bool:
        """A cosine is blind to scale, so the error must also be within what that cosine allows at the right scale."""
        return self.cosine >= cosine and self.relative_error <= math.sqrt(2 * (1 - cosine))

    def __str__(self) -> str:
        return f"cosine {self.cosine:.6f}, worst token {self.worst_token_cosine:.6f}, error {self.relative_error:.1e}"


def _figures(actual: np.ndarray, expected: np.ndarray) -> tuple[float, float, float]:
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    dots, actual_squares, expected_squares = (
        np.einsum("...i,...i", *pair) for pair in ((actual, expected), (actual, actual), (expected, expected))
    )
    with np.errstate(all="ignore"):
        return (
            np.sqrt(np.square(actual - expected).sum() / expected_squares.sum()),
            dots.sum() / np.sqrt(actual_squares.sum() * expected_squares.sum()),
            np.min(dots / np.sqrt(actual_squares * expected_squares)),
        )


def compare(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> Agreement:
    """A NaN in any output gives NaN figures, which pass no threshold."""
    found, wanted = ([f"{array.dtype}{list(array.shape)}" for array in arrays] for arrays in (actual, expected))
    if found != wanted:
        raise ValueError(f"the outputs are {found}, but should be {wanted}")
    errors, cosines, tokens = zip(*map(_figures, actual, expected), strict=True)
    return Agreement(float(np.max(errors)), float(np.min(cosines)), float(np.min(tokens)))
