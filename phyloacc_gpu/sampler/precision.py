"""The numbers that a locus reports, and whether they are precise enough."""

import enum
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import BAYES_FACTORS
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
        self._models, self._settings = models, settings
        self._contrasts = _CONTRASTS[:, models]
        self._contrasts[np.delete(_CONTRASTS, models, axis=1).any(axis=1)] = np.nan

    def judge(self, estimate: Estimate, ascents: NDArray[np.int64], effort: float) -> tuple[Evidence, Need]:
        settings = self._settings
        values, errors = self._contrasts @ estimate.log_evidence[-1], estimate.standard_errors(self._contrasts)
        allowed = np.maximum(settings.bayes_factor_se, settings.relative_se * np.abs(values))
        allowed[:MODELS] = max(settings.evidence_se, settings.relative_se * np.nanmax(np.abs(values[MODELS:])))
        # The errors are estimates too. Without a margin, a run would stop whenever they are low by chance.
        margin = 1 + 1 / math.sqrt(min(len(estimate.deviations[0]), MOST_BATCHES))
        is_wanting = margin * errors > allowed
        if ascents[self._models].min() < MIN_ASCENTS or is_wanting[:MODELS].any():
            need = Need.EVIDENCE
        elif is_wanting.any():
            need = Need.BAYES_FACTORS
        else:
            need = Need.DRAWS if estimate.occupancy[-1].min() < MIN_DRAWS else Need.NOTHING
        is_precise = need in (Need.DRAWS, Need.NOTHING)
        return Evidence(values[:MODELS], errors[:MODELS], values[MODELS:], errors[MODELS:], is_precise, effort), need
