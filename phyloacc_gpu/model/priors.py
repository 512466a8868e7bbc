"""Priors on the rates, the state transitions and the base composition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

BACKGROUND, CONSERVED, ACCELERATED = 0, 1, 2


@dataclass(frozen=True)
class Beta:
    a: float = 1.0
    b: float = 1.0


@dataclass(frozen=True)
class CutGamma:
    """A gamma distribution, cut to the range from `lower` to `upper` and renormalised."""

    shape: float
    scale: float
    lower: float = 0.0
    upper: float = np.inf

    def _uncut_range(self) -> NDArray[np.float64]:
        return np.asarray(special.gammainc(self.shape, np.array([self.lower, self.upper]) / self.scale))

    def kept_mass(self) -> float:
        start, stop = self._uncut_range()
        return float(stop - start)

    def quantile(self, probability: ArrayLike) -> NDArray[np.float64]:
        start, stop = self._uncut_range()
        return np.asarray(self.scale * special.gammaincinv(self.shape, start + (stop - start) * np.array(probability)))


@dataclass(frozen=True)
class Priors:
    """`pi` is the prior of 2 pi_A. `beta2` counts only with `reversal`.

    `deleted_weight` is the relative chance that an element is deleted in a species whose branch is conserved.
    """

    alpha: Beta = Beta()
    beta: Beta = Beta()
    beta2: Beta = Beta()
    r1: CutGamma = CutGamma(5, 0.04, upper=1.0)
    r2: CutGamma = CutGamma(10, 0.2, lower=0.6)
    pi: Beta = Beta(10, 10)
    reversal: bool = False
    deleted_weight: float = 1.0
