"""The comparisons that `doctor` runs on real hardware, and the tests run on whatever they have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phyloacc_gpu.drivers.backends import Engine, fit_on
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.likelihood.comparison import TOLERANCE, Backend, disagreement
from phyloacc_gpu.likelihood.reference import ReferenceScorer
from phyloacc_gpu.model.locus import MISSING, site_patterns
from phyloacc_gpu.model.synthetic import synthetic_loci, synthetic_problem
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

    def __str__(self) -> str:
        return f"{'ok' if self.passed else 'FAILED':7}{self.subject}: {self.deviation:.2g} (limit {self.limit:g})"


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


def check_sampler(engine: Engine, mode: str, tips: int, loci: int, sites: int = 60) -> Iterator[Check]:
    """Whole runs on a GPU, against the CPU's with another seed."""
    problem = synthetic_problem(tips, mode)
    data = synthetic_loci(problem, loci, sites)
    evidences = []
    for seed, each in enumerate((engine, Engine((), engine.threads))):
        factory = ChainFactory(problem, Settings(), seed)
        results = dict(fit_on(each, [Task(key, factory, locus) for key, locus in enumerate(data)]))
        in_order = [results[key].evidence for key in range(loci)]
        evidences.append([(evidence.log_evidence, evidence.log_evidence_se) for evidence in in_order])
    (found, found_se), (expected, expected_se) = np.transpose(evidences, (0, 2, 1, 3))
    scores = np.nan_to_num((found - expected) / np.hypot(found_se, expected_se), nan=np.inf)
    subject = f"{engine.gpu_sampler} sampler, {mode}, {loci} loci against the CPU's, in standard errors"
    yield Check(f"{subject}, largest", float(np.abs(scores).max()), 5)
    yield Check(f"{subject}, bias", float(np.abs(scores.sum(axis=0)).max() / np.sqrt(loci)), 4)
