"""Newton's method for the log thetas, on gradients that have Monte Carlo noise.

EM would crawl where a locus says little about its gene tree. The information is the variance of the loci's gradients.
The covariance of two independent chains measures that free of their noise, and their difference measures the noise.
"""

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.species_tree import SpeciesTree
from phyloacc_gpu.model.theta import PLAUSIBLE

Array = NDArray[np.float64]

MIN_STEPS, MAX_STEPS = 10, 48
GAIN, LONGEST_STEP = 0.6, 1.0
"""The gain is the part of Newton's step that is taken."""

SETTLED = 0.1
"""How far the mean log theta may move over the steps that are averaged."""

SPREAD, SPREAD_OF_MEAN = 1.0, 2.0
"""Prior standard deviations: of the branches' log thetas about their mean, and of that about the first guess."""


class ThetaSteps:
    """Arrays run over the internal branches. The estimate is the mean of the later half of the path."""

    def __init__(self, species: SpeciesTree, first_guess: Array) -> None:
        branches = np.delete(np.arange(len(species.names)), species.tips)
        parents = species.parents[branches]
        # A later coalescence shortens one edge and lengthens two, so neighbours' thetas can stand in for each other.
        # Between other branches, the measured information would be mostly noise.
        self._are_near = (parents == branches[:, None]) | (parents[:, None] == branches) | (parents == parents[:, None])
        self._prior = np.linalg.inv(SPREAD**2 * np.eye(len(branches)) + SPREAD_OF_MEAN**2)
        self._path = [first_guess]
        self._informations: list[Array] = []
        self._noises: list[Array] = []

    @property
    def position(self) -> Array:
        return self._path[-1]

    def step(self, gradients: Array) -> None:
        """`gradients` runs over loci, two chains, and branches."""
        centred = gradients - gradients.mean(axis=(0, 1))
        products = centred[:, 0].T @ centred[:, 1]
        self._informations.append((products + products.T)[self._are_near] / 2)
        self._noises.append(((gradients[:, 0] - gradients[:, 1]) ** 2).sum(axis=0) / 4)
        # With a curvature below the gradient's noise, a step would mostly follow that noise.
        curvature = self._information(share=1 / 3, least=1) + self._prior
        gradient = gradients.mean(axis=1).sum(axis=0) - self._prior @ (self.position - self._path[0])
        step = np.clip(GAIN * np.linalg.solve(curvature, gradient), -LONGEST_STEP, LONGEST_STEP)
        self._path.append(np.clip(self.position + step, *np.log(PLAUSIBLE)))

    def is_done(self) -> bool:
        """Once the path has settled, and a typical branch's Monte Carlo error is well below its statistical error."""
        if not MIN_STEPS <= len(self._noises) < MAX_STEPS:
            return len(self._noises) >= MAX_STEPS
        earlier, later = np.array_split(_last(self._path, 1 / 2), 2)
        statistical, monte_carlo = self._variances()
        return bool(abs(later.mean() - earlier.mean()) < SETTLED / 2 and np.median(monte_carlo / statistical) < 0.5)

    def estimate(self) -> tuple[Array, Array]:
        """The log thetas, and their standard errors."""
        return _last(self._path, 1 / 2).mean(axis=0), np.sqrt(np.add(*self._variances()))

    def _variances(self) -> tuple[Array, Array]:
        covariance, noises = np.linalg.inv(self._information(1 / 2, 0) + self._prior), _last(self._noises, 1 / 2)
        return covariance.diagonal(), covariance**2 @ noises.mean(axis=0) / len(noises)

    def _information(self, share: float, least: float) -> Array:
        """The mean over the last `share` of the steps. In every direction, it is at `least` so many times the noise."""
        information = np.zeros(self._are_near.shape)
        information[self._are_near] = _last(self._informations, share).mean(axis=0)
        noise = np.sqrt(_last(self._noises, share).mean(axis=0) + 1e-6)
        scales = np.sqrt(np.outer(noise, noise))
        sizes, directions = np.linalg.eigh(information / scales)
        return (directions * sizes.clip(least)) @ directions.T * scales


def _last(values: list[Array], share: float) -> Array:
    return np.array(values[-max(int(share * len(values)), 1) :])
