"""How fast an engine fits loci on the hardware at hand."""

import contextlib
import time
from dataclasses import replace

import numpy as np

from phyloacc_gpu.drivers.backends import SECONDS_A_TIP, Engine, fit_on
from phyloacc_gpu.drivers.gpu import fit_on_gpus
from phyloacc_gpu.drivers.task import task_of
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.sampler.sampler import Sampler
from phyloacc_gpu.sampler.settings import Settings

TIPS = 43
SECONDS = 6.0
"""The work is what the CPU is forecast to do in so long. An engine that needs twice as long is cut short."""

DISTINCT_LOCI, LOCI_A_TASK = 200, 256


def genome_like_loci(problem: Problem, count: int) -> list[Locus]:
    """Their lengths have a median of 110. Simulating is slow, so the same ones come again under other names."""
    sites = np.random.default_rng(0).lognormal(4.7, 0.55, min(count, DISTINCT_LOCI)).clip(50).astype(int)
    distinct = synthetic_loci(problem, len(sites), sites)
    return [replace(distinct[index % len(distinct)], name=f"L{index}") for index in range(count)]


def loci_a_second(engine: Engine, mode: str) -> float:
    """Compiling is not timed, but filling and emptying a GPU's pools is."""
    problem = synthetic_problem(TIPS, mode)
    loci = genome_like_loci(problem, int(SECONDS * engine.threads / (TIPS * SECONDS_A_TIP[mode])) + 1)
    briefest = [task_of(Sampler(problem, Settings(max_effort=1), 1), loci[:1])]
    if engine.devices:
        list(fit_on_gpus(engine.devices, engine.gpu_sampler, briefest, 1))
    else:
        list(fit_on(engine, briefest))

    whole = task_of(Sampler(problem, Settings(), 1), loci)
    tasks = [whole.part(whole.indices[first : first + LOCI_A_TASK]) for first in range(0, len(loci), LOCI_A_TASK)]
    began, fitted = time.perf_counter(), 0
    with contextlib.closing(fit_on(engine, tasks)) as results:
        for indices, _ in results:
            fitted, seconds = fitted + len(indices), time.perf_counter() - began
            if seconds > 2 * SECONDS:
                break
    return fitted / seconds
