"""A whole search: its stages in order, and what they found."""

import dataclasses
import functools
import logging

from threadpoolctl import threadpool_limits

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.search import stages
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.result import SearchResult, Solution, ranked
from phyloacc_gpu.networks.search.runner import Progress, Runner
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.stages import Explored

log = logging.getLogger(__name__)

MIN_GAIN, MIN_GAIN_OF_DISTANCES = 6.0, 2.5
"""The pseudo-likelihood of one gene copy per species sees little but distances, so it has less noise to fit."""
_SLOW_GRADIENT_SECONDS = 0.2
_NOISE = 2
"""In the fitter's units. Theta is determined if halving it costs more."""
_SATURATED = 5
"""Across a root this high, in units of 1 / (2 (u + v)), alleles correlate by under 1%."""


def search_networks(
    markers: Markers,
    model: MarkerModel,
    settings: SearchSettings,
    threads: int = 1,
    device: Device | None = None,
    progress: Progress | None = None,
) -> SearchResult:
    """The result does not depend on `threads`, or on where an earlier attempt stopped."""
    with threadpool_limits(1):  # the matrices are small, and their rounding must not depend on the cores
        land = Landscape(markers, model, settings, device)
        if land.has_proxy and (seconds := land.seconds_per_gradient()) > _SLOW_GRADIENT_SECONDS:
            log.warning(
                f"One gradient of this likelihood takes {seconds:.2g} s on a tree, and more on a network. A search "
                "needs thousands; a smaller max_reticulations, or max_copies, will shorten it."
            )
        runner = Runner(land, threads, progress or Progress())
        final = _find(land, runner)
        numbers = range(settings.replicates)
        replicates = runner.run(
            "Bootstrap", [functools.partial(stages.replicate, final=final, number=n) for n in numbers]
        )
        return _result(land, final, replicates)


def _result(land: Landscape, final: Explored, replicates: list[Explored]) -> SearchResult:
    settings, unit = land.settings, land.exact.unit
    best = ranked(final.fits, unit)[: settings.networks]
    by_size = [final.best(size)[0] for size in sorted({fit.reticulations for fit in final.fits})]
    # A spare reticulation fits noise, and can upset the major tree, so each must pay for itself.
    min_gain = _usual_gain(land) if settings.min_gain is None else settings.min_gain
    chosen = max(by_size, key=lambda fit: fit.loglik / unit - min_gain * fit.reticulations)
    reported = {fit.dated.key: fit for fit in best + by_size}
    is_known = {key: _theta_is_known(land, fit) for key, fit in reported.items()}
    # Under conditioning, the scale rests on how often a site mutates twice, which two states get wrong for DNA.
    has_scale = settings.theta is not None or not land.model.polymorphic_only
    solutions = {key: _solution(fit, has_scale and is_known[key]) for key, fit in reported.items()}

    if skipped := len({key for explored in (final, *replicates) for key in explored.skipped}):
        log.warning("Warning: %d candidate networks were passed over, as too costly to score.", skipped)
    if 2 * land.exact.rate * chosen.dated.heights[-1] > _SATURATED:
        log.warning(
            "Warning: the chosen network's root is so high that the markers are saturated. Its deepest edges may only "
            "make up for a misfit, such as species of unequal diversity or rate, or a wrong pi0 or polymorphic_only."
        )
    return SearchResult(
        [solutions[fit.dated.key] for fit in best],
        [solutions[fit.dated.key] for fit in by_size],
        [list(map(_solution, explored.fits)) for explored in replicates],
        unit,
        chosen.reticulations,
        _units_are_known(land, is_known[chosen.dated.key]),
    )


def _usual_gain(land: Landscape) -> float:
    gain = MIN_GAIN if land.settings.likelihood == "full" else MIN_GAIN_OF_DISTANCES
    if land.settings.likelihood == "pseudo" and land.has_several_copies:
        # Averaging over draws removes noise within species: about half of all, if they are a small share of the copies.
        drawn, sampled = land.model.drawn(land.markers.sampled).sum(axis=1), land.markers.sampled.sum(axis=1)
        gain = MIN_GAIN * (1 + float((drawn / sampled.clip(1)).mean())) / 2
    if land.inflation > 1:
        log.info(
            "Linked sites make the noise %.2g times as large, so min_gain is %.3g.",
            land.inflation,
            gain * land.inflation,
        )
    return gain * land.inflation


def _solution(fit: FittedNetwork, theta_is_known: bool = False) -> Solution:
    return Solution(fit.dated.network.without_zero_lengths(), fit.loglik, theta_is_known)


def _find(land: Landscape, runner: Runner) -> Explored:
    settings = land.settings

    def with_restarts(title: str, found: Explored, count: int, exact: bool) -> Explored:
        restarts = [functools.partial(stages.restart, earlier=found, number=n, exact=exact) for n in range(count)]
        return stages.pooled(land, [found, *runner.run(title, restarts)])

    (found,) = runner.run("Ascent from the starting tree", [stages.ascent])
    found = with_restarts("Annealing", found, settings.restarts, exact=False)
    if land.has_proxy:
        refine = functools.partial(stages.refinement, on_proxy=found)
        (trees,) = runner.run("Exact fits of trees", [functools.partial(refine, size=0, theta=land.theta)])
        sizes, theta = range(1, settings.max_reticulations + 1), trees.best(0)[0].dated.theta
        networks = runner.run("Exact fits of networks", [functools.partial(refine, size=n, theta=theta) for n in sizes])
        found = stages.pooled(land, [trees, *networks])
        found = with_restarts("Exact annealing", found, land.exact_restarts, exact=True)
    return runner.run("Final fits", [functools.partial(stages.conclusion, earlier=found)])[0]


def _sees_drift(land: Landscape) -> bool:
    return land.has_several_copies or (land.settings.likelihood == "full" and len(land.markers.species) > 3)


def _theta_is_known(land: Landscape, fit: FittedNetwork) -> bool:
    if land.settings.theta is not None or not _sees_drift(land):
        return land.settings.theta is not None
    (halved,) = dataclasses.replace(land.exact, fits_theta=False).fit([fit.dated.with_theta(fit.dated.theta / 2)])
    return fit.loglik - halved.loglik > _NOISE * land.exact.unit


def _units_are_known(land: Landscape, theta_is_known: bool) -> bool:
    """Whether lengths in coalescent units are. Conditioning hides the scale of theta and of lengths alike."""
    if not land.model.polymorphic_only:
        return theta_is_known
    return land.has_several_copies or (theta_is_known and _sees_drift(land))
