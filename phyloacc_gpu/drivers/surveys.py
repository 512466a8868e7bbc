"""The GPU's share of a round: the surveys of all the chains in a pool, through kernels/survey.cu."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.launcher import WARP, Definitions, Program, Records, Sizes, bytes_of
from phyloacc_gpu.drivers.pool import Pool, Slots, mapped
from phyloacc_gpu.likelihood.cuda import JOB, Capacity, order_trees, profile_trees
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import most_patterns
from phyloacc_gpu.model.priors import CONSERVED
from phyloacc_gpu.sampler import constants, survey
from phyloacc_gpu.sampler.chain import BRANCH, CORE, GENE, Chain
from phyloacc_gpu.sampler.posterior import blank_fits
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.state import PROGRESS
from phyloacc_gpu.sampler.surrogate import density, grid, hidden_tree, potentials
from phyloacc_gpu.sampler.survey import MAX_SURROGATES

MAX_SITES = 4096
"""A launch lasts as long as its longest locus, so longer ones are left to the cores."""

PATTERNS_A_SLOT = 512
"""On average. Where loci have more, fewer of them fill the GPU."""

_SHARED_CONSTANTS = {
    constants: ("MODELS", "STEPS", "STAYS_CONSERVED", "TURNS_FAST"),
    survey: ("MAX_SURROGATES", "HELD"),
    grid: ("GRID", "MAX_SWITCH_POINTS", "LOGISTIC_SCALE"),
    potentials: ("TOPS",),
    hidden_tree: ("NEVER", "POINTS"),
    density: ("COUNTS",),
}


class Layout:
    """The arrays of a pool of so many slots, on the host and on the device."""

    def __init__(self, sampler: Sampler, slots: int) -> None:
        self.sampler, self.slots, problem = sampler, slots, sampler.problem
        self.chains, tips = sampler.settings.replicates, len(problem.species.tips)
        self.tables_are_shared = problem.mode == "st"  # since all chains have one tree
        self.tables = slots * (1 if self.tables_are_shared else self.chains) * MAX_SURROGATES
        self.sheets = slots * self.chains * (MAX_SURROGATES + 1)
        patterns = slots * PATTERNS_A_SLOT + most_patterns(MAX_SITES, sampler.blocks)
        shape = tips, sampler.blocks, len(problem.compositions)
        self.capacity = Capacity(*shape, slots, patterns, slots * self.chains, self.tables)

    @functools.cached_property
    def sheet(self) -> np.dtype[Any]:
        """One set of a survey. The cores work the rates out again, which halves what the GPU sends."""
        fields = survey.new_survey(self.capacity.nodes, self.capacity.blocks)._asdict()
        return np.dtype([(name, f.dtype, f.shape[1:]) for name, f in fields.items() if name != "rates"], align=True)

    def constants(self) -> Definitions:
        shared = {name: getattr(module, name) for module, names in _SHARED_CONSTANTS.items() for name in names}
        polynomials = {"CHEBYSHEV_NODES": potentials._NODES, "TO_POLYNOMIAL": potentials._TO_POLYNOMIAL}
        states = {"STATE_AFTER": np.array(constants.STATE_AFTER, np.int32), "CONSERVED": CONSERVED}
        return {**self.capacity.constants(), **shared, **polynomials, **states, "WIDTH": WIDTH}

    def records(self) -> Records:
        problem = {"Species": constants.SPECIES, "Rules": constants.RULES, "RatePrior": constants.RATE_PRIOR}
        state = {"Core": CORE, "Gene": GENE, "Branch": BRANCH, "Progress": PROGRESS, "Surrogate": grid.SURROGATE}
        return {**self.capacity.records(), **problem, **state, "Sheet": self.sheet}

    def sizes(self) -> Sizes:
        slots, trees, nodes = self.slots, self.capacity.trees, self.capacity.nodes
        return {
            **self.capacity.sizes(),
            "species": (nodes, constants.SPECIES),
            "species_order": (nodes, np.uint16),
            "rules": (1, constants.RULES),
            "rate_priors": (2, constants.RATE_PRIOR),
            "progress": (slots, PROGRESS),
            "cores": (trees, CORE),
            "genes": (trees * nodes, GENE),
            "branches": (trees * nodes, BRANCH),
            "keys": (trees * MAX_SURROGATES, np.uint32),
            "surrogates": (slots * MAX_SURROGATES, grid.SURROGATE),
            "references": (slots * MAX_SURROGATES * nodes, np.float32),
            "rung_rates": (slots * nodes * WIDTH, np.float32),
            "deletions": (slots * nodes, np.float32),
            "tables": (self.tables * potentials.table_rows(nodes) * grid.GRID, np.float32),
            "cumulative": (self.tables * hidden_tree.POINTS, np.float32),
            "log_totals": (self.tables, np.float32),
            "draw_jobs": (self.sheets, JOB),
            "odds": (self.sheets * nodes * 3 * WIDTH, np.float32),
            "sheets": (self.sheets, self.sheet),
        }

    def new_pool(self) -> Pool:
        slots, capacity = self.slots, self.capacity
        states = mapped(lambda array: np.zeros((slots, *array.shape), array.dtype), self.sampler.new_state())
        for field, first in zip(states.chains, self.sampler.first_chain, strict=True):
            field[...] = first  # the kernels order the trees of empty slots too
        return Pool(
            states,
            blank_fits(slots, capacity.nodes, self.sampler.problem.mode == "gt"),
            np.zeros(slots, np.uint64),
            np.zeros((slots, capacity.tips), bool),
            np.zeros(slots, capacity.span),
            np.zeros((slots, self.chains, MAX_SURROGATES), np.uint32),
            np.zeros(slots, np.int64),
            np.zeros(capacity.patterns * capacity.tips, np.uint8),
            np.zeros(capacity.patterns, np.float32),
            np.zeros(self.sheets, self.sheet),
        )


def bytes_a_slot(sampler: Sampler) -> tuple[int, int]:
    """On the host, and on the device."""
    one, two = Layout(sampler, 1), Layout(sampler, 2)
    return _bytes_in(two.new_pool()) - _bytes_in(one.new_pool()), bytes_of(two.sizes()) - bytes_of(one.sizes())


def _bytes_in(arrays: tuple[Any, ...]) -> int:
    return sum(_bytes_in(each) if isinstance(each, tuple) else each.nbytes for each in arrays)


def chain_arrays(chains: Chain, slots: int) -> dict[str, NDArray[np.void]]:
    """Those of the first so many slots, by the kernels' names."""
    names = {"core": "cores", "request": "requests"}
    return {names.get(name, name): field[:slots] for name, field in chains._asdict().items()}


class Surveys:
    """A pool, and its twin on the device. May raise MemoryError."""

    def __init__(self, device: Device, layout: Layout) -> None:
        self.layout, self.program = layout, Program(device, layout.sizes())
        self.program.compile("pruning", layout.capacity.constants(), layout.capacity.records())
        self.program.compile("survey", layout.constants(), layout.records())
        pool, shared = layout.new_pool(), layout.sampler.constants
        states = pool.states._replace(
            chains=mapped(device.pinned, pool.states.chains), plan=mapped(device.pinned, pool.states.plan)
        )
        self.pool = pool._replace(states=states, sheets=device.pinned(pool.sheets))
        self.program.upload(
            spectra=shared.spectra,
            species=shared.species,
            species_order=_larger_clades_first(shared.species),
            rules=shared.rules,
            rate_priors=shared.rate_priors,
            **chain_arrays(states.chains, layout.slots),
        )
        self.program.wait()

    def send_patterns(self, first: int, end: int) -> None:
        pool, tips = self.pool, self.layout.capacity.tips
        self.program.upload_at("bases", pool.bases[first * tips : end * tips], first * tips)
        self.program.upload_at("weights", pool.weights[first:end], first)
        self.program.upload(spans=pool.spans)

    def run(self, slots: Slots) -> None:
        """Fill the pool's sheets for these slots, which ascend."""
        program, states, end = self.program, self.pool.states, slots[-1] + 1
        profile_jobs, draw_jobs = self._jobs(slots)
        program.upload(
            profile_jobs=profile_jobs,
            draw_jobs=draw_jobs,
            progress=states.progress[:end],
            keys=self.pool.survey_keys[:end],
            **mapped(lambda array: array[:end], states.plan)._asdict(),
            **chain_arrays(states.chains, end),
        )
        tables, sheets = len(profile_jobs), len(draw_jobs)
        order_trees(program)
        program.launch("place_knots", tables * WARP, count=tables)
        profile_trees(program, tables)
        program.launch("tabulate", tables * WARP, count=tables)
        program.launch("sum_states", tables * WARP, count=tables)
        program.launch("draw_states", sheets * WIDTH, count=sheets)
        program.launch("score_draws", sheets * WIDTH * WARP, count=sheets)
        program.download(sheets=self.pool.sheets[:sheets])
        program.wait()

    def _jobs(self, slots: Slots) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """The tables to make, and the sheets to fill."""
        layout, progress = self.layout, self.pool.states.progress[:, 0]
        is_wanted = np.arange(MAX_SURROGATES + 1) < progress["sets"][slots, None]
        is_wanted[:, MAX_SURROGATES] = progress["has_rungs"][slots]
        place, chain, own = np.nonzero(is_wanted[:, None].repeat(layout.chains, axis=1))
        self.pool.first_sheets[slots] = np.searchsorted(place, np.arange(len(slots)))
        jobs = np.zeros(len(place), JOB)
        jobs["locus"], jobs["tree"], jobs["set"] = slots[place], slots[place] * layout.chains + chain, own
        jobs["table"] = jobs["locus" if layout.tables_are_shared else "tree"] * MAX_SURROGATES + own
        is_stale = ~progress["is_prepared"][jobs["locus"]] & (own < MAX_SURROGATES)
        return jobs[is_stale & (chain == 0) if layout.tables_are_shared else is_stale], jobs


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
