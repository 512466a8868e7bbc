"""The comparisons that `doctor` runs on real hardware, and the tests run on whatever they have."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.likelihood.comparison import TOLERANCE, Backend, disagreement
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.likelihood.device import Device
from phyloacc_gpu.likelihood.reference import ReferenceScorer
from phyloacc_gpu.model.locus import MISSING, site_patterns
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
from phyloacc_gpu.pipeline.lockstep import fit_in_lockstep
from phyloacc_gpu.pipeline.task import Task
from phyloacc_gpu.pipeline.threaded import fit_on_threads
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory

LIKELIHOOD_CASES = ((2, 1, 1), (5, 40, 3), (43, 300, 1), (64, 100, 10), (1000, 2000, 1))
"""Tips, sites and blocks."""


class Check(NamedTuple):
    subject: str
    deviation: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.deviation <= self.limit


def check_likelihoods(backend: Backend) -> Iterator[Check]:
    """Against the double-precision reference, on loci with gaps and ambiguous bases."""
    random = np.random.default_rng(0)
    for tips, sites, blocks in LIKELIHOOD_CASES:
        problem = synthetic_problem(tips, "gt")
        loci = []
        for locus in synthetic_loci(problem, 3 if tips < 100 else 1, sites):
            noise = random.integers(1, MISSING + 1, locus.bases.shape, np.uint8)
            loci.append(site_patterns(np.where(random.random(noise.shape) < 0.02, noise, locus.bases), blocks))
        compositions = np.vstack([problem.compositions[50:-50], problem.substitution.frequencies])
        deviation = disagreement(backend, ReferenceScorer, problem.substitution, compositions, loci)
        yield Check(f"likelihood of {tips:,} tips x {sites:,} sites, relative error", deviation, TOLERANCE)


def check_sampler(device: Device, tips: int, loci: int) -> Check:
    """Whole runs through the lockstep driver, against the CPU driver with another seed."""
    problem = synthetic_problem(tips, "gt")
    data = dict(enumerate(synthetic_loci(problem, loci, 60)))
    found = dict(fit_in_lockstep(ChainFactory(problem, Settings(), 1), data, 2, functools.partial(CudaScorer, device)))
    again = ChainFactory(problem, Settings(), 2)
    scores = []
    for key, result in fit_on_threads((Task(key, again, locus) for key, locus in data.items()), 2):
        one, other = result.evidence, found[key].evidence
        scores.append((one.log_evidence - other.log_evidence) / np.hypot(one.log_evidence_se, other.log_evidence_se))
    deviation = float(np.nan_to_num(np.abs(scores), nan=np.inf).max())
    return Check(f"evidence of {loci} loci against the CPU's, in standard errors", deviation, 5)
