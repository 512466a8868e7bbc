"""A problem and its settings, laid out for compiled code."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.likelihood.interface import NONE, blank_trees
from phyloacc_gpu.likelihood.lanes import WIDTH, aligned
from phyloacc_gpu.model.priors import CutGamma
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import BRANCH, CORE, GENE, Chain
from phyloacc_gpu.sampler.constants import MODELS, RATE_PRIOR, RULES, SPECIES, STAYS_CONSERVED, Constants
from phyloacc_gpu.sampler.digest import words_for
from phyloacc_gpu.sampler.evidence import COLUMNS
from phyloacc_gpu.sampler.ladder import MAX_BRIDGE, MAX_LADDER
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.state import CELL, DRAW, ERAS, LINEAGE, PROGRESS, STEP_SUMS, TOPOLOGY, Anchors, Sample, State
from phyloacc_gpu.sampler.surrogate.grid import SURROGATE
from phyloacc_gpu.sampler.survey import MAX_SURROGATES, Plan

ST_EVIDENCE_SE = 1.0
"""In `st` mode the log evidences come with the Bayes factors, so they are always measured."""

KEPT_TOPOLOGIES = 64

GATE_HAZARD = 6.0
"""A coalescence is deep if the lineage first passed through whole branches with this hazard, or reached the root."""

TRIAL_SPREADS, SLOWEST_TRIAL = 8, -7.0
"""A fit starts from the best of sixteen rates. Their logarithms span so many spreads of r1's prior, down to this."""

RATE_RANGE = (1e-30, 1e12)
"""Single precision holds these, and no prior has mass to speak of outside them."""


class Sampler:
    """Holds what all loci of a problem share."""

    def __init__(self, problem: Problem, settings: Settings, seed: int) -> None:
        self.problem, self.settings, self._seed = problem, settings, seed
        priors, branches = problem.priors, len(problem.species.names)
        rules = _rules(problem, settings)
        shapes = np.column_stack([rules["switch_prior"][0], rules["switch_prior"][0].sum(axis=1)])[:, :, None]
        self.constants = Constants(
            rules,
            np.array([_rate_prior(priors.r1), _rate_prior(priors.r2)], RATE_PRIOR),
            _species(problem),
            special.gammaln(shapes + np.arange(branches)) - special.gammaln(shapes),
            problem.substitution.spectra(problem.compositions),
            problem.composition_log_prior,
        )
        self.blocks = settings.site_blocks if problem.mode == "gt" else 1
        self.first_chain = _first_chain(problem, self.blocks)
        rungs = MAX_BRIDGE + (MAX_LADDER if rules["wants_evidence"] else 1) if problem.mode == "gt" else 1
        self.cells = MODELS + rungs

    def keys(self, names: Iterable[str]) -> NDArray[np.uint64]:
        """A locus's random streams depend on the seed and its name alone."""
        digests = (hashlib.shake_128(f"{self._seed}:{name}".encode()).digest(8) for name in names)
        return np.frombuffer(b"".join(digests), "<u8").copy()

    def new_state(self) -> State:
        chains, branches = self.settings.replicates, len(self.problem.species.names)
        draws, topologies = 2 * -(-self.settings.draws // (2 * MODELS)), KEPT_TOPOLOGIES * (self.problem.mode == "gt")
        return State(
            np.zeros(1, PROGRESS),
            Chain._make(np.zeros((chains, *field.shape[1:]), field.dtype) for field in self.first_chain),
            Plan(
                np.zeros(MAX_SURROGATES, SURROGATE),
                aligned(MAX_SURROGATES, branches),
                aligned(branches * WIDTH),
                aligned(branches),
            ),
            aligned(MAX_SURROGATES, branches),
            np.zeros(branches, LINEAGE),
            Anchors(
                aligned(chains + 1, MODELS, branches), np.zeros(MODELS), np.zeros(chains, np.int64), np.zeros(chains)
            ),
            np.zeros(self.cells, CELL),
            np.zeros((ERAS, chains, self.cells, COLUMNS)),
            Sample(
                np.zeros((MODELS, draws), DRAW),
                np.zeros((MODELS, draws, words_for(branches)), np.uint32),
                np.zeros(MODELS, STEP_SUMS),
                np.zeros(topologies, TOPOLOGY),
                np.zeros((topologies, branches), np.uint16),
                aligned(topologies, MODELS, branches),
            ),
        )


def _rules(problem: Problem, settings: Settings) -> NDArray[np.void]:
    priors, rules = problem.priors, np.zeros(1, RULES)
    rules["has_gene_tree"], rules["has_targets"] = problem.mode == "gt", len(problem.models) == MODELS
    rules["reversal"], rules["log_deleted_weight"] = priors.reversal, np.log(priors.deleted_weight)
    rules["wants_evidence"] = problem.mode == "st" or settings.evidence_se is not None or settings.site_blocks > 1
    rules["evidence_se"] = ST_EVIDENCE_SE if settings.evidence_se is None else settings.evidence_se
    rules["root_log_prior"] = np.log(1 / 2)
    rules["switch_prior"] = [(prior.a, prior.b) for prior in (priors.alpha, priors.beta, priors.beta2)]
    rules["free_branches"] = problem.free.sum(axis=1)
    for name in ("bayes_factor_se", "relative_se", "min_effort", "max_effort"):
        rules[name] = getattr(settings, name)
    _, _, _, lowest, highest, centre, spread = _rate_prior(priors.r1)
    log_rates = centre + spread * TRIAL_SPREADS * (np.arange(WIDTH) / (WIDTH - 1) - 0.5)
    rules["trial_rates"] = np.exp(log_rates.clip(max(lowest, SLOWEST_TRIAL), highest))
    return rules


def _rate_prior(prior: CutGamma) -> tuple[float, ...]:
    log_constant = -prior.shape * np.log(prior.scale) - special.gammaln(prior.shape) - np.log(prior.kept_mass())
    lowest, highest = np.log(np.clip([prior.lower, prior.upper], *RATE_RANGE))
    below, centre, above = np.log(prior.quantile(special.ndtr([-1, 0, 1])).clip(*RATE_RANGE))
    return prior.shape, 1 / prior.scale, log_constant, lowest, highest, centre, (above - below) / 2


def _species(problem: Problem) -> NDArray[np.void]:
    tree = problem.species
    species, heights = np.zeros(len(tree.names), SPECIES), np.zeros(len(tree.names), int)
    species["parent"] = [*tree.parents[:-1], NONE]
    species["left"], species["right"] = np.transpose([below or [NONE, NONE] for below in tree.children])
    species["is_free"] = species["may_be_fast"] = problem.free.T
    for branch in range(tree.root):
        heights[tree.parents[branch]] = max(heights[tree.parents[branch]], heights[branch] + 1)
    for branch in reversed(range(tree.root)):
        species["may_be_fast"][branch] |= species["may_be_fast"][tree.parents[branch]]
    species["by_height"] = heights.argsort(kind="stable")
    return species


def _first_chain(problem: Problem, blocks: int) -> Chain:
    """A pool of one chain, whose gene tree is the species tree. In `st` mode it stays so."""
    species, (request, edges) = problem.species, blank_trees(1, len(problem.species.tips))
    steps = np.full(edges.shape, STAYS_CONSERVED, np.uint8)
    chain = Chain(np.zeros(1, CORE), request, edges, np.zeros(edges.shape, GENE), np.zeros(edges.shape, BRANCH), steps)
    core, edges, genes, branches = chain.core, edges[0], chain.genes[0], chain.branches[0]
    typical_wait = 0.0 if problem.thetas is None else float(np.nanmean(problem.thetas)) / 2
    core["blocks"], core["typical_wait"], core["power"] = blocks, typical_wait, 1
    core["composition_prior_sites"] = problem.priors.pi.a + problem.priors.pi.b

    is_tip = np.isin(np.arange(len(branches)), species.tips)
    node_in = np.where(is_tip, np.cumsum(is_tip), len(species.tips) + np.cumsum(~is_tip)) - 1
    branches["bottom"], branches["top"] = species.heights, [*species.heights[species.parents[:-1]], np.inf]
    if problem.thetas is not None:
        branches["coalescence_rate"] = np.nan_to_num(2 / problem.thetas)
    branches["parent"], branches["clade_start"] = [*species.parents[:-1], NONE], species.clade_starts
    branches["tip"], branches["first_event"] = np.where(is_tip, node_in, NONE), np.where(is_tip, NONE, node_in)
    branches["gate"] = _gates(branches)
    branches["entering"] = np.where(is_tip, 1, 2)

    waits = np.minimum(typical_wait, (branches["top"] - branches["bottom"]) / 2)
    genes["branch"][node_in] = np.arange(len(branches))
    genes["height"][node_in] = branches["bottom"] + waits * ~is_tip
    genes["next_event"] = edges["left"] = edges["right"] = edges["parent"] = NONE
    edges["parent"][node_in[:-1]] = node_in[species.parents[:-1]]
    for node, below in zip(node_in, species.children, strict=True):
        if below:
            edges["left"][node], edges["right"][node] = node_in[below]
    request["root"], request["first_changed"] = node_in[-1], NONE
    return chain


def _gates(branches: NDArray[np.void]) -> list[int]:
    hazards = (branches["coalescence_rate"] * (branches["top"] - branches["bottom"]).clip(max=1e9)).tolist()
    parents, root, gates = branches["parent"].tolist(), len(branches) - 1, []
    for parent in parents[:-1]:
        gate, passed = parent, 0.0
        while gate != root and passed < GATE_HAZARD:
            gate, passed = parents[gate], passed + hazards[gate]
        gates.append(gate)
    return [*gates, root]
