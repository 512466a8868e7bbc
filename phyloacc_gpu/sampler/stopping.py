"""When a locus has been measured for long enough."""

import math

from phyloacc_gpu.common.jit import Record, inlined
from phyloacc_gpu.sampler import keeping
from phyloacc_gpu.sampler.constants import MODELS
from phyloacc_gpu.sampler.evidence import round_trips
from phyloacc_gpu.sampler.leaps import SUSPICIOUS
from phyloacc_gpu.sampler.state import QUANTITIES, RUNG, State

MIN_DRAWS, MIN_GENE_TREES = 150, 6
"""The effective draws of each model's posterior that its summaries need, and the cycles' worth of gene trees."""

MIN_VISITS = 2
"""To each cell."""

MIN_STAYS, MIN_TRIPS = 70, 5
"""For a locus with suspects: its visits to M0, and its round trips between neighbouring models. Its explanations change
seldom, and the errors must have seen that."""

USUAL_ERROR, HIDDEN_ERROR = 0.2, 2.0
"""The default error of a log Bayes factor, and the one that a bridge can still hide after that effort."""


@inlined
def still_needed(rules: Record, state: State, cap: int) -> tuple[float, float]:
    """How many times as long the measuring must go on, and the fewest cycles that it may have."""
    progress, cores = state.progress[0], state.chains.core
    cells, care = state.cells[: progress.cells], _care(rules, progress)
    shortfall = _shortfall(rules, progress, cells, len(cores))
    # Restarts drop the stretches with large errors. So the last must be long enough to meet their cause.
    least = care * progress.attempt_start * rules.has_gene_tree
    if cores[0].extra_moves >= SUSPICIOUS:
        shortfall = max(shortfall, care * MIN_TRIPS / _fewest_trips(rules, progress))
        cycles_a_visit = (progress.cycles - progress.attempt_start) / max(cells[0].visits, 0.5)
        least = max(least, care * min(MIN_STAYS * cycles_a_visit, cap / 3))
    return shortfall, least


@inlined
def _shortfall(rules: Record, progress: Record, cells: Record, chains: int) -> float:
    """For the errors and the summaries. Errors fall as 1 / sqrt(time)."""
    # The errors are estimates too. Without a margin, a run would stop whenever they are low by chance.
    margin = 1 + 1 / math.sqrt(progress.era * chains)
    worst = largest = 0.0
    for quantity in range(QUANTITIES - 1, -1, -1):
        relative = rules.relative_se * abs(progress.values[quantity])
        if quantity >= MODELS and relative > largest:
            largest = relative
        allowed = max(rules.bayes_factor_se, relative) if quantity >= MODELS else max(rules.evidence_se, largest)
        if not math.isnan(relative) and (quantity >= MODELS or rules.wants_evidence):
            worst = max(worst, (margin * progress.errors[quantity] / allowed) ** 2)
    for cell in cells:
        worst = worst if cell.is_closed else max(worst, MIN_VISITS / max(cell.visits, 0.5))
        if cell.model != RUNG:
            worst = max(worst, MIN_DRAWS / keeping.effective_draws(progress, cell.model))
            worst = max(worst, rules.has_gene_tree * MIN_GENE_TREES / progress.mass[cell.model])
    return worst


@inlined
def _care(rules: Record, progress: Record) -> float:
    """The share of the effort for suspects that a locus needs. It falls with the square of the allowed error."""
    allowed = math.inf if progress.bridges[0] + progress.bridges[1] else 0.0
    for gap in range(MODELS - 1):
        if progress.bridges[gap]:
            log_bf = progress.values[MODELS + (gap if rules.has_targets else 2)]
            allowed = min(allowed, rules.relative_se * abs(log_bf))
    return (min(USUAL_ERROR / rules.bayes_factor_se, 1.0) * HIDDEN_ERROR / max(HIDDEN_ERROR, allowed)) ** 2


@inlined
def _fewest_trips(rules: Record, progress: Record) -> float:
    """The errors cannot show what a gap between two models hides, if the chains have hardly passed it."""
    fewest = math.inf
    for gap in range(1 + rules.has_targets):
        fewest = fewest if gap == progress.closed_gap else min(fewest, round_trips(progress, gap))
    return max(fewest, 0.5)
