"""What a search says at its end."""

import logging
from pathlib import Path

from phyloacc_gpu.common.messages import some
from phyloacc_gpu.networks.search.result import Reticulation, SearchResult
from phyloacc_gpu.networks.search.settings import SearchSettings

log = logging.getLogger(__name__)

_MOST_NAMES = 6
_FEWEST_FOR_RATES = 6
"""With fewer species, some rates of wrong alleles show little but their prior."""


def report(result: SearchResult, settings: SearchSettings, out: Path) -> None:
    log.info("Reticulations  Best log-likelihood")
    for solution in result.by_size:
        log.info("%13d  %.4f%s", solution.reticulations, solution.loglik, "  chosen" * (solution is result.chosen))
    for reticulation in result.reticulations:
        _describe(reticulation)
    if reason := _why_no_more(result, settings):
        log.info(reason)
    if len(result.wrong_alleles) >= _FEWEST_FOR_RATES:
        worst = sorted(result.wrong_alleles.items(), key=lambda item: -item[1])
        listed = some([f"{name} {rate:.1%}" for name, rate in worst], _MOST_NAMES)
        log.info("Rough rates of wrong alleles, highest first: %s", listed)
    if (tied := result.ranks.count(1)) > 1 and result.best[0].reticulations == result.chosen_size:
        log.warning("The first %d networks tie: these data cannot tell them apart.", tied)
    if not result.chosen.theta_is_known:
        log.info("Theta is not determined, and nor are the absolute heights. The [theta] in the tables is no estimate.")
    elif not result.coalescent_units_are_known:
        log.warning(
            "With polymorphic sites alone and one gene copy per species, the scale of lengths is not determined."
        )
    log.info("The figures and trees in %s show the chosen network.", out)


def _group(species: tuple[str, ...]) -> str:
    if not species:
        return "an unsampled lineage"
    return species[0] if len(species) == 1 else f"({some(species, _MOST_NAMES)})"


def _describe(own: Reticulation) -> None:
    log.info(
        f"{_group(own.hybrid)} takes {_share(own.gamma)} of its genome (95% interval {own.gamma_low:.0%} to "
        f"{own.gamma_high:.0%}) from a relative of {_group(own.minor_parent)}, and the rest from one of "
        f"{_group(own.major_parent)}."
    )
    log.info("  Against the network without it, z = %.1f and p = %.2g.", own.z, own.p_value)
    if own.shown_by:
        first, second, third, fourth = own.shown_by
        log.info("  %s shares more alleles with %s than %s does, as against %s.", first, third, second, fourth)
    if own.other_hybrids:
        log.warning("  The direction is uncertain: the hybrid could instead be %s.", some(own.other_hybrids, 4))


def _share(gamma: float) -> str:
    return f"{gamma:.0%}" if gamma >= 0.01 else "under 1%"


def _why_no_more(result: SearchResult, settings: SearchSettings) -> str | None:
    if settings.min_gain is not None:
        return f"The size was chosen by min_gain={settings.min_gain:g}, and not by the test."
    if len(result.chosen.network.names) < 4 and len(result.by_size) > 1:
        return "No reticulation was chosen: with three species, unequal rates can explain any distances."
    if larger := [size for size in result.tests if size > result.chosen_size]:
        weakest = result.tests[larger[0]][-1]
        return (
            f"{'No further' if result.chosen_size else 'No'} reticulation was chosen. The best candidate, from a "
            f"relative of {_group(weakest.minor_parent)} into {_group(weakest.hybrid)}, has z = {weakest.z:.1f} "
            f"and p = {weakest.p_value:.2g}, which is above significance={settings.significance:g}."
        )
    if result.chosen_size:
        return "Every reticulation that was tried is supported. Raise max_reticulations to look for more."
    return None
