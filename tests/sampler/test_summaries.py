"""A locus's summaries are those that NumPy and SciPy make of its kept draws, and those follow the draws' weights."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.hypotheses import M1, M2
from phyloacc_gpu.model.priors import Priors
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler import keeping
from phyloacc_gpu.sampler.chain import chain_in
from phyloacc_gpu.sampler.constants import STATE_AFTER, TURNS_FAST
from phyloacc_gpu.sampler.digest import new_digest
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings
from tests.support.problems import make_tasks

QUANTILES = [0.5, 0.025, 0.975]


@pytest.mark.parametrize("tips", [4, 8, 43])
def test_summaries_are_those_of_the_kept_draws(tips):
    problem = dataclasses.replace(synthetic_problem(tips, "st"), priors=Priors(reversal=True))
    (task,) = make_tasks(problem, synthetic_loci(problem, 1, 40))
    sampler, state, fits = task.sampler, task.sampler.new_state(), task.blank_fits()
    fit_loci(
        sampler.constants, sampler.first_chain, task.loci, task.keys, 0, state, new_bench(sampler, 40), fits, 2**60
    )
    count = state.progress["draws"][0, M2]
    draws = state.sample.draws[M2, :count]
    words = state.sample.steps[M2, draws["row"]]
    steps = (words[:, :, None] >> 4 * np.arange(8) & 15).reshape(count, -1)[:, : 2 * tips - 1]
    states, origins = np.take(STATE_AFTER, steps), steps == TURNS_FAST

    assert fits.state_probability[0, M2] == pytest.approx(np.eye(3)[states].mean(axis=0))
    assert fits.origin_probability[0, M2] == pytest.approx(origins.mean(axis=0))
    assert fits.origin_count_probability[0, M2] == pytest.approx(np.eye(3)[origins.sum(axis=1).clip(max=2)].mean(0))
    assert 0 < fits.off_target_probability[0, M2] == pytest.approx(origins[:, ~problem.free[M1]].any(axis=1).mean())
    times, most = (
        (states == fits.pattern[0, M2]).all(axis=1).sum(),
        np.unique(states, axis=0, return_counts=True)[1].max(),
    )
    assert times > most - most**0.5
    assert fits.pattern_probability[0, M2] == pytest.approx(times / count)

    for rates, found in zip(np.exp(draws["log_rates"].T), fits.parameters[0, M2], strict=False):
        expected = [rates.mean(), *np.sort(rates)[(np.array(QUANTILES) * count).astype(int)]]
        assert found == pytest.approx(expected, rel=3e-6)
    for switch, (mean, *quantiles) in enumerate(fits.parameters[0, M2, 2:5]):
        given_states = stats.beta(*(draws["counts"][:, switch] + sampler.constants.rules["switch_prior"][0, switch]).T)
        assert mean == pytest.approx(given_states.mean().mean())
        for share, quantile in zip(QUANTILES, quantiles, strict=True):
            assert given_states.cdf(quantile).mean() == pytest.approx(
                share, abs=4 * (share * (1 - share) / count) ** 0.5
            )


@entry_point
def keep_cycles(state, digest, chances):
    keeping.clear(state.progress[0], state.sample)
    for cycle in range(len(chances)):
        for sheet in digest.sheets:
            sheet.log_rates[WIDTH:] = cycle
        for index, sheet in enumerate(digest.sheets):
            for lane in range(WIDTH):
                digest.steps[index, 0, lane] = 100 * cycle + sheet.log_rates[lane]
        keeping.keep_draws(state.progress[0], state.sample, chain_in(state.chains, 0), digest, chances[cycle])


@pytest.mark.parametrize("cycles", [20, 50_000])
def test_kept_draws_follow_the_weights_of_cycles_and_of_draws(cycles):
    """Every cycle has the same weights, so a fixed stride would keep the same few draws again and again."""
    state = Sampler(synthetic_problem(4, "st"), Settings(draws=30_000), 1).new_state()
    digest, weights = new_digest(7, 1, 2), np.arange(2 * WIDTH) % 4 / 48
    digest.sheets["weights"] = np.tile(weights.reshape(2, WIDTH), 3)
    digest.sheets["log_rates"][:, :WIDTH] = np.arange(2 * WIDTH).reshape(2, WIDTH)
    state.progress["sets"], chances = 2, np.repeat([[0.75, 0.25, 0], [0.25, 0.75, 0]], cycles // 2, axis=0)
    keep_cycles(state, digest, chances)
    assert state.progress["draws"][0, 2] == 0
    for model, count in enumerate(state.progress["draws"][0, :2]):
        draws, in_cycles = state.sample.draws["log_rates"][model, :count].astype(int).T
        steps = state.sample.steps[model, state.sample.draws["row"][model, :count], 0]
        np.testing.assert_array_equal(steps, 100 * in_cycles + draws)
        assert 5_000 <= count <= 10_000
        assert weights[draws].all()
        assert stats.chisquare(np.bincount(draws)[weights > 0], count * weights[weights > 0]).pvalue > 0.001
        assert (in_cycles < cycles // 2).mean() == pytest.approx(chances[0, model], abs=0.001)
