import numba
import numpy as np
import pytest
from scipy import special, stats

from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.sampler.beta import draw_log_odds


@numba.njit
def draws(a, b):
    log_odds, padding = np.zeros(len(a) + WIDTH, np.float32), np.ones(WIDTH, np.float32)
    draw_log_odds(np.uint32(7), np.concatenate((a, padding)), np.concatenate((b, padding)), len(a), log_odds)
    return log_odds[: len(a)]


@pytest.mark.parametrize("a", [0.001, 0.3, 1, 1.0005, 2, 40, 1e6])
@pytest.mark.parametrize("b", [0.001, 1, 3.5, 1e6])
def test_draws_follow_the_beta_distribution_over_all_the_shapes_that_a_prior_may_have(a, b):
    """Every second draw is uniform, so one that is rejected must keep its own shapes."""
    shapes = np.tile(np.float32([[a, b], [1, 1]]), (64_001, 1))
    values = special.expit(draws(*shapes.T.copy()).astype(float))
    # Double precision cannot tell apart the values nearest to 0 and 1.
    cuts = stats.beta.ppf(np.linspace(0.01, 0.99, 50), a, b).clip(1e-20, 1 - 1e-12)
    expected = (stats.beta.cdf(cuts, a, b) + cuts) / 2
    assert (values[:, None] <= cuts).mean(axis=0) == pytest.approx(expected, abs=0.005)
