"""Reversible four-state substitution models, and their eigendecompositions as a table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

COMPOSITION_GRID = 512
"""How many values of pi_A stand for the continuous range in `gt` mode."""

SPECTRUM = np.dtype(
    [("frequencies", "f4", 4), ("eigenvalues", "f4", 4), ("projectors", "f4", (3, 16)), ("axes", "f4", (3, 4))],
    align=True,
)
"""P(t) = I + sum over k < 3 of expm1(eigenvalues[k] t) projectors[k]. The fourth eigenvalue is 0.

The model is reversible, so frequencies[i] projectors[k][i, j] = axes[k, i] axes[k, j].
"""


@dataclass(frozen=True)
class SubstitutionModel:
    """Bases are in the order ACGT. The exchangeabilities are symmetric, with a zero diagonal."""

    frequencies: NDArray[np.float64]
    exchangeabilities: NDArray[np.float64]

    def rate_matrices(self, frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
        """Q_ij = s_ij pi_j, not rescaled, for each row of base frequencies."""
        rates = self.exchangeabilities * frequencies[..., None, :]
        return np.asarray(rates - np.eye(4) * rates.sum(axis=-1, keepdims=True))

    def spectra(self, frequencies: NDArray[np.float64]) -> NDArray[np.void]:
        root = np.sqrt(frequencies)
        similarity = root[:, :, None] / root[:, None, :]
        eigenvalues, vectors = np.linalg.eigh(self.rate_matrices(frequencies) * similarity)
        projectors = np.einsum("gik,gjk->gkij", vectors, vectors) / similarity[:, None]
        table = np.zeros(len(frequencies), SPECTRUM)
        table["frequencies"] = frequencies
        table["eigenvalues"][:, :3] = eigenvalues[:, :3]
        table["projectors"] = projectors[:, :3].reshape(-1, 3, 16)
        table["axes"] = (vectors * root[:, :, None]).swapaxes(1, 2)[:, :3]
        return table


def strand_symmetric(pi_a: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.stack([pi_a, 0.5 - pi_a, 0.5 - pi_a, pi_a], axis=-1)
