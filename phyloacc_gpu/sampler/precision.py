"""The numbers that a locus reports, and whether they are precise enough."""

import enum
import math
from dataclasses import dataclass

import numpy as np

from phyloacc_gpu.model.hypotheses import BAYES_FACTORS, M0
from phyloacc_gpu.sampler.chain import MODELS
from phyloacc_gpu.sampler.evidence import Array, Estimate
from phyloacc_gpu.sampler.settings import Settings

MIN_ASCENTS = 8
"""Standard errors are trusted once each posterior was reached from the prior this many times."""

MIN_DRAWS = 300
"""Visits to each model's posterior, for its summaries."""

MOST_BATCHES = 40
"""Rounds grow, so however many there are, the errors rest on about this many batches of like size."""

_CONTRASTS = np.vstack([np.eye(MODELS), *(np.eye(MODELS)[one] - np.eye(MODELS)[other] for one, other in BAYES_FACTORS)])
"""The three log evidences, then the three log Bayes factors."""


class Need(enum.Enum):
    """What a locus lacks most."""

    EVIDENCE = enum.auto()
    BAYES_FACTORS = enum.auto()
    DRAWS = enum.auto()
    NOTHING = enum.auto()


@dataclass(frozen=True)
class Evidence:
    """Per model, and per Bayes factor. NaN where a model was not fitted."""

    log_evidence: Array
    log_evidence_se: Array
    log_bf: Array
    log_bf_se: Array
    is_precise: bool
    effort: float


class Judge:
    def __init__(self, models: list[int], settings: Settings) -> None:
        self.models, self.settings = np.array(models), settings
        self.contrasts = np.ascontiguousarray(_CONTRASTS[:, models])
        self.contrasts[np.delete(_CONTRASTS, models, axis=1).any(axis=1)] = np.nan

    def judge(self, estimate: Estimate, ascents: int, effort: float) -> tuple[Evidence, Need]:
        """`ascents` is the count of the model that has the fewest."""
        settings = self.settings
        values, errors = self.contrasts @ estimate.log_evidence[-1], np.sqrt(estimate.variances.max(axis=0))
        relative = settings.relative_se * np.abs(values[MODELS:])
        # The errors are estimates too. Without a margin, a run would stop whenever they are low by chance.
        cautious = errors * (1 + 1 / math.sqrt(min(estimate.batches, MOST_BATCHES)))
        lacks_bayes_factors = (cautious[MODELS:] > np.maximum(settings.bayes_factor_se, relative)).any()
        if ascents < MIN_ASCENTS or (cautious[:MODELS] > max(settings.evidence_se, np.fmax.reduce(relative))).any():
            need = Need.EVIDENCE
        elif missing_draws(estimate) > 0:  # draws come first, since they also settle a null locus's Bayes factors
            need = Need.DRAWS
        else:
            need = Need.BAYES_FACTORS if lacks_bayes_factors else Need.NOTHING
        is_precise = need != Need.EVIDENCE and not lacks_bayes_factors
        return Evidence(values[:MODELS], errors[:MODELS], values[MODELS:], errors[MODELS:], is_precise, effort), need


def missing_draws(estimate: Estimate) -> float:
    """Those of the model that has the fewest."""
    return MIN_DRAWS - float(estimate.occupancy[-1].min())


def with_m0_from(first: Evidence, second: Evidence) -> Evidence:
    """Join M0's evidence from one run of a locus to M1's and M2's from another."""
    values, errors = (
        np.where(np.arange(MODELS) == M0, one, other)
        for one, other in ((first.log_evidence, second.log_evidence), (first.log_evidence_se, second.log_evidence_se))
    )
    independent = np.sqrt(np.square(_CONTRASTS[MODELS:]) @ np.square(errors))
    bayes_factor_errors = np.where(np.isnan(second.log_bf_se), independent, second.log_bf_se)
    return Evidence(values, errors, _CONTRASTS[MODELS:] @ values, bayes_factor_errors, False, second.effort)
