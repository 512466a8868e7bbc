"""The GPU's share of a round: the surveys of all the chains in a pool, through kernels/survey.cu."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.boxes import boxed
from phyloacc_gpu.common.bundles import mapped, rows_of
from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.launcher import THREADS, WARP, ArraySizes, Definitions, Program, Records
from phyloacc_gpu.drivers.pool import RUNGS, TRIALS, TURN, Jobs, Pool, Shared, Slots, list_jobs
from phyloacc_gpu.likelihood.cuda import JOB, Capacity, order_trees, profile_trees, score_trees
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import most_patterns
from phyloacc_gpu.model.priors import CONSERVED
from phyloacc_gpu.sampler import constants, digest, survey
from phyloacc_gpu.sampler.chain import BRANCH, CORE, GENE, Chain
from phyloacc_gpu.sampler.posterior import blank_fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.surrogate import density, grid, hidden_tree, potentials
from phyloacc_gpu.sampler.survey import MAX_SURROGATES

MAX_SITES = 4096
"""A launch lasts as long as its longest locus, so longer ones are left to the cores."""

PATTERNS_A_SLOT = 256
"""On average. Where loci have more, fewer of them fill the GPU."""

TEAM = grid.GRID // 4
"""The lanes that work out one draw's densities. Each takes four points of the grid, which load at once."""

DENSITIES = np.dtype([("logs", "f4", (MAX_SURROGATES, WIDTH)), ("scales", "f4", (MAX_SURROGATES, 2, WIDTH))])
"""Of one set's draws, under each surrogate. The scales are those with which it would propose the two rates."""

_TRAVELLING = "spans", "turns", "bases", "weights"
_STEP_NAMES = "STAYS_BACKGROUND", "TURNS_CONSERVED", "STAYS_CONSERVED", "TURNS_FAST", "TURNS_BACK", "STAYS_FAST"
_SHARED_CONSTANTS = {
    constants: ("MODELS", "STEPS", "STATE_AFTER_BITS", "ALPHA", "BETA", "BETA2", *_STEP_NAMES),
    digest: ("STEP_BITS", "STEPS_A_WORD", "ALL_CONSERVED", "LEAST_SHARE", "ALONE"),
    survey: ("MAX_SURROGATES", "HELD"),
    grid: ("GRID", "CENTRAL_POINT", "LOGISTIC_SCALE", "PARAMETERS", "TRIGAMMA", "LEAST_SHAPE"),
    potentials: ("TOPS",),
    hidden_tree: ("NEVER",),
    density: ("COUNTS",),
}


class Layout:
    """The arrays of a pool of so many slots, on the host and on the device."""

    def __init__(self, sampler: Sampler, slots: int) -> None:
        self.sampler, self.slots, problem = sampler, slots, sampler.problem
        self.chains, tips = sampler.settings.replicates, len(problem.species.tips)
        self.has_one_tree = problem.mode == "st"
        trees_a_locus = 1 if self.has_one_tree else self.chains
        self.tables = slots * trees_a_locus * MAX_SURROGATES
        self.sets = slots * self.chains * (MAX_SURROGATES + 1)
        patterns = slots * PATTERNS_A_SLOT + most_patterns(MAX_SITES, sampler.blocks)
        shape = tips, sampler.blocks, len(problem.compositions)
        self.capacity = Capacity(*shape, slots, patterns, slots * self.chains, trees_a_locus, self.tables, self.sets)
        self.words = digest.words_for(self.capacity.nodes)

    def constants(self) -> Definitions:
        shared = {name: getattr(module, name) for module, names in _SHARED_CONSTANTS.items() for name in names}
        polynomials = {"CHEBYSHEV_NODES": potentials._NODES, "TO_POLYNOMIAL": potentials._TO_POLYNOMIAL}
        sizes = {"CHAINS": self.chains, "WORDS": self.words, "TEAM": TEAM}
        codes = {"CONSERVED": CONSERVED, "RUNGS": RUNGS, "TRIALS": TRIALS}
        return {**self.capacity.constants(), **shared, **polynomials, **sizes, **codes}

    def records(self) -> Records:
        problem = {"Species": constants.SPECIES, "Rules": constants.RULES, "RatePrior": constants.RATE_PRIOR}
        state = {"Core": CORE, "Gene": GENE, "Branch": BRANCH, "Turn": TURN, "Surrogate": grid.SURROGATE}
        return {**self.capacity.records(), **problem, **state, "Densities": DENSITIES, "Sheet": digest.SHEET}

    def sizes(self) -> ArraySizes:
        slots, trees, nodes = self.slots, self.capacity.trees, self.capacity.nodes
        return {
            **self.capacity.sizes(),
            "species": (nodes, constants.SPECIES),
            "species_order": (nodes, np.uint16),
            "rules": (1, constants.RULES),
            "rate_priors": (2, constants.RATE_PRIOR),
            "log_gammas": (self.sampler.constants.log_gammas.size, np.float64),
            "turns": (trees, TURN),
            "cores": (trees, CORE),
            "genes": (trees * nodes, GENE),
            "branches": (trees * nodes, BRANCH),
            "held_steps": (trees * nodes, np.uint8),
            "surrogates": (slots * MAX_SURROGATES, grid.SURROGATE),
            "references": (slots * MAX_SURROGATES * nodes, np.float32),
            "rung_rates": (slots * nodes * WIDTH, np.float32),
            "deletions": (slots * nodes, np.float32),
            "tables": (self.tables * potentials.table_rows(nodes) * grid.GRID, np.float32),
            "chances": (self.tables * hidden_tree.odds_rows(nodes) * grid.GRID, np.float32),
            "log_totals": (self.tables, np.float32),
            "table_jobs": (self.tables, JOB),
            "densities": (self.sets, DENSITIES),
            "sheets": (self.sets, digest.SHEET),
            "steps": (self.sets * self.words * WIDTH, np.uint32),
            "rates": (self.sets * nodes, np.float32),
            "rungs": (trees * self.capacity.blocks * WIDTH, np.float64),
        }

    def new_pool(self) -> Pool:
        slots, capacity = self.slots, self.capacity
        states = mapped(lambda array: np.zeros((slots, *array.shape), array.dtype), self.sampler.new_state())
        for field, first in zip(states.chains, self.sampler.first_chain, strict=True):
            field[...] = first  # the kernels order the trees of empty slots too
        digests = digest.new_digest(capacity.nodes, capacity.blocks, self.sets)
        return Pool(
            states,
            blank_fits(slots, capacity.nodes, self.sampler.problem.mode == "gt"),
            np.zeros(slots, np.uint64),
            np.zeros((slots, capacity.tips), bool),
            np.zeros(slots, np.int64),
            np.zeros(slots, capacity.span),
            np.zeros((slots, self.chains), TURN),
            np.zeros(capacity.patterns * capacity.tips, np.uint8),
            np.zeros(capacity.patterns, np.float32),
            Jobs._make(np.zeros(count, JOB) for count in (capacity.trees, self.tables, self.tables, self.sets)),
            digests._replace(rungs=np.zeros((slots, self.chains, len(digests.rungs)))),
        )


def chain_arrays(chains: Chain, slots: int) -> dict[str, NDArray[np.void]]:
    """Those of the first so many slots, by the kernels' names."""
    names = {"core": "cores", "request": "requests", "steps": "held_steps"}
    return {names.get(name, name): field[:slots] for name, field in chains._asdict().items()}


class Surveys:
    """A pool, and its twin on the device. May raise MemoryError."""

    def __init__(self, device: Device, layout: Layout) -> None:
        self.layout, self.program = layout, Program(device, layout.sizes())
        self.program.compile("pruning", layout.capacity.constants(), layout.capacity.records())
        self.program.compile("survey", layout.constants(), layout.records())
        pool, fixed = layout.new_pool(), layout.sampler.constants
        states = pool.states._replace(
            chains=mapped(device.pinned, pool.states.chains), plan=mapped(device.pinned, pool.states.plan)
        )
        travelling: dict[str, Any] = {name: device.pinned(getattr(pool, name)) for name in _TRAVELLING}
        travelling |= {name: mapped(device.pinned, getattr(pool, name)) for name in ("jobs", "digests")}
        self.pool = pool._replace(states=states, **travelling)
        self.shared = boxed(Shared(fixed, layout.sampler.first_chain, self.pool))
        self.program.upload(
            spectra=fixed.spectra,
            species=fixed.species,
            species_order=_larger_clades_first(fixed.species),
            rules=fixed.rules,
            log_gammas=fixed.log_gammas,
            rate_priors=fixed.rate_priors,
            **chain_arrays(states.chains, layout.slots),
        )
        order_trees(self.program)
        self.program.wait()

    def send_patterns(self, first: int, end: int) -> None:
        pool, tips = self.pool, self.layout.capacity.tips
        self.program.upload_at("bases", pool.bases[first * tips : end * tips], first * tips)
        self.program.upload_at("weights", pool.weights[first:end], first)
        self.program.upload(spans=pool.spans)

    def run(self, slots: Slots) -> None:
        """Fill the pool's digests for these slots, which ascend."""
        program, pool, end = self.program, self.pool, slots[-1] + 1
        trees, profiles, tables, sets = counts = list_jobs(self.shared, slots, self.layout.has_one_tree)
        plan, chains = rows_of(pool.states.plan, slice(end))._asdict(), end * self.layout.chains
        if self.layout.has_one_tree:
            del plan["rung_rates"]
            program.upload(held_steps=pool.states.chains.steps[:end])
        else:
            program.upload(**chain_arrays(pool.states.chains, end))
            order_trees(program)
        jobs = {name: own[:count] for name, own, count in zip(Jobs._fields, pool.jobs, counts, strict=True)}
        program.upload(turns=pool.turns[:end], **jobs, **plan)
        program.launch("place_knots", profiles * WARP, count=profiles)
        profile_trees(program, profiles)
        program.launch("fit_polynomials", profiles * self.layout.capacity.nodes, count=profiles)
        program.launch("tabulate", tables * WARP, count=tables)
        program.launch("sum_states", tables * WARP, count=tables)
        program.launch("draw_states", sets * WIDTH, count=sets)
        program.launch("draw_rates", sets * WIDTH * TEAM, count=sets)
        program.launch("stretch_edges", sets * THREADS)
        score_trees(program, trees, sets)
        program.launch("digest_surveys", chains * WARP, count=chains)
        sheets, steps, rates, rungs = pool.digests
        program.download(sheets=sheets[:sets], steps=steps[:sets], rates=rates[:sets], rungs=rungs[:end])
        program.wait()


def _larger_clades_first(species: NDArray[np.void]) -> NDArray[np.uint16]:
    """A post-order in which at most log2(tips) + 1 clades wait for their siblings."""
    children, sizes = species[["left", "right"]].tolist(), np.ones(len(species), int)
    for branch, parent in enumerate(species["parent"][:-1]):
        sizes[parent] += sizes[branch]
    backwards, waiting = [], [len(species) - 1]
    while waiting:
        backwards.append(branch := waiting.pop())
        if children[branch][0] != NONE:
            waiting += sorted(children[branch], key=lambda child: -sizes[child])
    return np.array(backwards[::-1], np.uint16)
