"""A whole search: its stages in order, and what they found."""

import dataclasses
import functools
import logging

from threadpoolctl import threadpool_limits

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.relaxed.fit import network_at, saturation_index
from phyloacc_gpu.networks.relaxed.miscalls import as_lengths, fitted_rates
from phyloacc_gpu.networks.search import stages
from phyloacc_gpu.networks.search.choice import choose
from phyloacc_gpu.networks.search.clock import ClockLandscape, landscape_of
from phyloacc_gpu.networks.search.dated import dated_from
from phyloacc_gpu.networks.search.fit import FittedNetwork
from phyloacc_gpu.networks.search.landscape import Landscape
from phyloacc_gpu.networks.search.result import SearchResult, Solution, ranked
from phyloacc_gpu.networks.search.runner import Progress, Runner
from phyloacc_gpu.networks.search.settings import SearchSettings
from phyloacc_gpu.networks.search.stages import Explored

log = logging.getLogger(__name__)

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
        land = landscape_of(markers, model, settings, device)
        if isinstance(land, ClockLandscape) and (seconds := land.seconds_per_gradient()) > _SLOW_GRADIENT_SECONDS:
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
    size, tests = choose(land, final.fits)
    chosen, reported = final.best(size)[0], {fit.dated.key: fit for fit in best + by_size}
    is_known = {key: isinstance(land, ClockLandscape) and _theta_is_known(land, fit) for key, fit in reported.items()}
    # Under conditioning, the scale rests on how often a site mutates twice, which two states get wrong for DNA.
    has_scale = settings.theta is not None or not land.model.polymorphic_only
    solutions, wrong_alleles = {}, {}
    for key, fit in reported.items():
        solutions[key], wrong_alleles[key] = _solution(land, fit, has_scale and is_known[key])

    if skipped := len({key for explored in (final, *replicates) for key in explored.skipped}):
        log.warning("Warning: %d candidate networks were passed over, as too costly to score.", skipped)
    if isinstance(land, ClockLandscape) and 2 * land.exact.rate * chosen.dated.heights[-1] > _SATURATED:
        log.warning(
            "Warning: the chosen network's root is so high that the markers are saturated. Its deepest edges may only "
            "make up for a misfit, such as species of unequal diversity or rate, or a wrong pi0 or polymorphic_only."
        )
    return SearchResult(
        [solutions[fit.dated.key] for fit in best],
        [solutions[fit.dated.key] for fit in by_size],
        [[_replicated(land, fit, solutions[chosen.dated.key]) for fit in explored.fits] for explored in replicates],
        unit,
        size,
        isinstance(land, ClockLandscape) and _units_are_known(land, is_known[chosen.dated.key]),
        tests,
        [explored.chosen_size for explored in replicates],
        wrong_alleles[chosen.dated.key],
    )


def _solution(land: Landscape, fit: FittedNetwork, theta_is_known: bool = False) -> tuple[Solution, dict[str, float]]:
    """With each species' rate of wrong alleles, where the markers show it."""
    if isinstance(land, ClockLandscape):
        return Solution(fit.dated.network.without_zero_lengths(), fit.loglik, theta_is_known), {}
    point, model = land.relaxed.solve(fit.dated), land.model
    # A species' edge takes in its wrong alleles, as it does with constant sites, so that it predicts the markers.
    values, seen = point.values.copy(), land.observed
    rates = fitted_rates(seen.miscalled, point.miscalled)
    values[: len(rates)] += as_lengths(rates, seen.distances, seen.largest)
    # SNPs show the scale only by how often a site has mutated twice.
    scale = (
        values[saturation_index(fit.dated)] / (model.u + model.v) if model.polymorphic_only else land.observed.largest
    )
    network = network_at(fit.dated, values, scale)
    by_species = dict(zip(land.markers.species, rates.clip(0).tolist(), strict=True)) if model.polymorphic_only else {}
    return Solution(network.without_zero_lengths(), fit.loglik), by_species


def _replicated(land: Landscape, fit: FittedNetwork, chosen: Solution) -> Solution:
    """A replicate of the distances keeps the lengths of its clock, on the scale of the chosen network."""
    if isinstance(land, ClockLandscape):
        return _solution(land, fit)[0]
    height = dated_from(chosen.network, 0.0).heights[-1]
    network = fit.dated.with_root_height(height).network.with_theta(chosen.network.root_theta)
    return Solution(network.without_zero_lengths(), fit.loglik)


def _find(land: Landscape, runner: Runner) -> Explored:
    settings = land.settings

    def with_restarts(title: str, found: Explored, count: int, exact: bool) -> Explored:
        restarts = [functools.partial(stages.restart, earlier=found, number=n, exact=exact) for n in range(count)]
        return stages.pooled(land, [found, *runner.run(title, restarts)])

    (found,) = runner.run("Ascent from the starting tree", [stages.ascent])
    found = with_restarts(
        "Annealing", found, land.restarts if settings.restarts is None else settings.restarts, exact=False
    )
    if land.has_proxy:
        refine = functools.partial(stages.refinement, on_proxy=found)
        (trees,) = runner.run("Exact fits of trees", [functools.partial(refine, size=0, theta=land.theta)])
        sizes, theta = range(1, settings.max_reticulations + 1), trees.best(0)[0].dated.theta
        networks = runner.run("Exact fits of networks", [functools.partial(refine, size=n, theta=theta) for n in sizes])
        found = stages.pooled(land, [trees, *networks])
        found = with_restarts("Exact annealing", found, land.exact_restarts, exact=True)
    return runner.run("Final fits", [functools.partial(stages.conclusion, earlier=found)])[0]


def _sees_drift(land: ClockLandscape) -> bool:
    return land.has_several_copies or (land.settings.likelihood == "full" and len(land.markers.species) > 3)


def _theta_is_known(land: ClockLandscape, fit: FittedNetwork) -> bool:
    if land.settings.theta is not None or not _sees_drift(land):
        return land.settings.theta is not None
    (halved,) = dataclasses.replace(land.exact, fits_theta=False).fit([fit.dated.with_theta(fit.dated.theta / 2)])
    return fit.loglik - halved.loglik > _NOISE * land.exact.unit


def _units_are_known(land: ClockLandscape, theta_is_known: bool) -> bool:
    """Whether lengths in coalescent units are. Conditioning hides the scale of theta and of lengths alike."""
    if not land.model.polymorphic_only:
        return theta_is_known
    return land.has_several_copies or (theta_is_known and _sees_drift(land))
