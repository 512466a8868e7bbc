"""Newton's method for the log thetas, on gradients that have Monte Carlo noise.

EM would crawl where a locus says little about its gene tree. The information is the variance of the loci's gradients.
The covariance of two independent chains measures that free of their noise, and their difference measures the noise.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from phyloacc_gpu.theta.sizes import PLAUSIBLE, SPREAD

Array = NDArray[np.float64]

MIN_STEPS, MAX_STEPS = 10, 48
GAIN, LONGEST_STEP = 0.6, 1.0
"""The gain is the part of Newton's step that is taken."""

SETTLED = 1.5
"""How far the later steps' mean position may be from the maximum, in standard errors and in any direction."""

OUTLYING = 10.0
"""The gradient from a coalescence so late that the model gives it a chance of about 1 in 60,000."""

WIDE_SPREAD = 3.0
"""The prior standard deviation, about the start, of the log thetas' mean and of each other parameter."""


class ThetaSteps:
    """Arrays run over the log thetas, then the other parameters.

    A step aims at the end of Newton's whole step. The estimate is the mean aim of the later half of the steps.
    """

    def __init__(self, log_thetas: Array, others: Array) -> None:
        self._thetas = slice(len(log_thetas))
        self._prior = np.linalg.inv(
            linalg.block_diag(
                SPREAD**2 * np.eye(len(log_thetas)) + WIDE_SPREAD**2, WIDE_SPREAD**2 * np.eye(len(others))
            )
        )
        self.position = self._start = np.concatenate([log_thetas, others])
        self._aims: list[Array] = []
        self._gradients: list[Array] = []
        self._informations: list[Array] = []
        self._noises: list[Array] = []
        self._outliers: list[Array] = []

    @property
    def steps(self) -> int:
        return len(self._aims)

    def step(self, gradients: Array) -> None:
        """`gradients` runs over loci, two chains, and parameters."""
        is_outlying = self._is_outlying(gradients)
        self._outliers.append(is_outlying.sum())
        gradients = gradients[~is_outlying]
        centred = gradients - gradients.mean(axis=(0, 1))
        self._informations.append(_shrunk(centred[:, 0].T @ centred[:, 1], len(gradients)))
        self._noises.append(((gradients[:, 0] - gradients[:, 1]) ** 2).sum(axis=0) / 4)
        gradient = gradients.mean(axis=1).sum(axis=0) - self._prior @ (self.position - self._start)
        gradient[self._thetas] -= self._pull_of_chance()
        self._gradients.append(gradient)
        # With a curvature below the gradient's noise, a step would mostly follow that noise.
        step = np.linalg.solve(self._information(share=1 / 3, least=1) + self._prior, self._gradients[-1])
        step = step.clip(-LONGEST_STEP / GAIN, LONGEST_STEP / GAIN)
        self._aims.append(self._bounded(self.position + step))
        self.position = self._bounded(self.position + GAIN * step)

    def is_done(self) -> bool:
        return self.steps >= MAX_STEPS or (self.steps >= MIN_STEPS and self.has_converged())

    def has_converged(self) -> bool:
        """The path has settled, and a typical Monte Carlo error is well below its statistical error."""
        (covariance, monte_carlo), thetas = self._variances(), self._thetas
        left = (covariance @ _last(self._gradients, 1 / 2).mean(axis=0))[thetas]
        is_settled = left @ np.linalg.solve(covariance[thetas, thetas], left) < SETTLED**2
        return bool(is_settled and np.median(monte_carlo / covariance.diagonal()) < 0.5)

    def estimate(self) -> tuple[Array, Array]:
        """The log thetas, and their standard errors."""
        covariance, monte_carlo = self._variances()
        errors = np.sqrt(covariance.diagonal() + monte_carlo)
        return _last(self._aims, 1 / 2).mean(axis=0)[self._thetas], errors[self._thetas]

    def outlying(self) -> int:
        """How many loci were left out of a step that counts for the estimate, on average."""
        return round(float(_last(self._outliers, 1 / 2).mean()))

    def _is_outlying(self, gradients: Array) -> NDArray[np.bool_]:
        """One chain that is stuck with a deep coalescence, or one paralogue, can outweigh all the other loci.

        The limit grows where most gradients are large: on a branch with many lineages, or far from the maximum.
        """
        sizes = np.abs(gradients[..., self._thetas]).max(axis=1)
        return np.asarray((sizes > OUTLYING * np.median(sizes, axis=0).clip(1)).any(axis=1))

    def _pull_of_chance(self) -> float:
        """What summing over the branches' thetas takes from the gradient of their mean, per branch (Laplace's method).

        A weakly informed branch has information in proportion to its theta squared. So those that are high by chance
        count for more than those that are low, and would lift the mean.
        """
        spreads = np.full(len(self.position), WIDE_SPREAD)
        spreads[self._thetas] = SPREAD
        given_mean = np.linalg.inv(self._information(1 / 3, 0) + np.diag(spreads**-2))[self._thetas, self._thetas]
        from_data, from_mean = 1 - given_mean.diagonal() / SPREAD**2, given_mean.sum(axis=1) / SPREAD**2
        return float((from_data * from_mean).mean())

    def _bounded(self, position: Array) -> Array:
        position[self._thetas] = position[self._thetas].clip(*np.log(PLAUSIBLE))
        return position

    def _variances(self) -> tuple[Array, Array]:
        """The statistical covariance, and each parameter's Monte Carlo variance."""
        covariance, noises = np.linalg.inv(self._information(1 / 2, 0) + self._prior), _last(self._noises, 1 / 2)
        return np.asarray(covariance, np.float64), covariance**2 @ noises.mean(axis=0) / len(noises)

    def _information(self, share: float, least: float) -> Array:
        """The mean over the last `share` of the steps. In every direction, it is at `least` so many times the noise."""
        noise = np.sqrt(_last(self._noises, share).mean(axis=0) + 1e-6)
        scales = np.outer(noise, noise)
        sizes, directions = np.linalg.eigh(_last(self._informations, share).mean(axis=0) / scales)
        return (directions * sizes.clip(least)) @ directions.T * scales


def _shrunk(products: Array, loci: int) -> Array:
    """Towards the diagonal, as by one more locus for each parameter.

    Unless loci far outnumber branches, some directions get next to no information by chance, and steps overshoot there.
    """
    kept = loci / (loci + len(products))
    return kept * (products + products.T) / 2 + (1 - kept) * np.diag(products.diagonal())


def _last(values: list[Array], share: float) -> Array:
    return np.array(values[-max(int(share * len(values)), 1) :])
