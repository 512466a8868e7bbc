"""Priors on the rates, the state transitions and the base composition."""

from dataclasses import MISSING, dataclass

import numpy as np
import scipy  # which loads its parts on first use, so that --help is quick
from numpy.typing import ArrayLike, NDArray

from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.common.options import option

BACKGROUND, CONSERVED, ACCELERATED = 0, 1, 2
_BETA_SHAPES = (1e-3, 1e6)
_LEAST_MASS = 1e-6


@dataclass(frozen=True)
class Beta:
    a: float = option(1.0, "its beta prior's first shape", _BETA_SHAPES)
    b: float = option(1.0, "its beta prior's second shape", _BETA_SHAPES)


@dataclass(frozen=True)
class CutGamma:
    """A gamma distribution, cut to the range from `lower` to `upper` and renormalised."""

    shape: float = option(MISSING, "its gamma prior's shape", (0.1, 1e6))
    scale: float = option(MISSING, "its gamma prior's scale", (1e-9, 1e3))
    lower: float = option(0.0, "its least value")
    upper: float = option(np.inf, "its greatest value")

    def check(self, prefix: str) -> None:
        if self.kept_mass() < _LEAST_MASS:
            raise InputError(
                f"{prefix[:-1]}: a gamma with mean {self.shape * self.scale:g} has next to no mass from "
                f"{self.lower:g} to {self.upper:g}. Check that {prefix}scale is a scale and not a rate, or move "
                f"{prefix}lower or {prefix}upper."
            )

    def _uncut_range(self) -> NDArray[np.float64]:
        return np.asarray(scipy.special.gammainc(self.shape, np.array([self.lower, self.upper]) / self.scale))

    def kept_mass(self) -> float:
        start, stop = self._uncut_range()
        return float(stop - start)

    def quantile(self, probability: ArrayLike) -> NDArray[np.float64]:
        start, stop = self._uncut_range()
        return np.asarray(
            self.scale * scipy.special.gammaincinv(self.shape, start + (stop - start) * np.array(probability))
        )


@dataclass(frozen=True)
class Priors:
    alpha: Beta = option(Beta(), "the chance of a switch from background to conserved")
    beta: Beta = option(Beta(), "the chance of an acceleration on a free branch")
    beta2: Beta = option(Beta(), "with reversal, the chance that an acceleration ends")
    r1: CutGamma = option(CutGamma(5.0, 0.04, upper=1.0), "the conserved rate")
    r2: CutGamma = option(CutGamma(10.0, 0.2, lower=0.6), "the accelerated rate")
    pi: Beta = option(Beta(10.0, 10.0), "twice the frequency of A, in gt mode")
    reversal: bool = option(False, "false is Dollo's rule: an acceleration passes to all descendants")
    deleted_weight: float = option(1.0, "the relative chance that a conserved element is lost in a species", (1e-9, 1))
