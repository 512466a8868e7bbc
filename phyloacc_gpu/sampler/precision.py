"""The numbers that a locus reports, and whether they are precise enough."""

import enum
import math
from dataclasses import dataclass

import numpy as np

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

WALK_ERROR = 2.0
"""About the noise of a slow walk along the ladder, in log units."""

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


def with_brackets(measured: Evidence, brackets: dict[int, tuple[float, float]], effort: float) -> Evidence:
    """Take the log evidence of some models from the middle of their bounds, and its error from their distance."""
    values, errors, log_bf_se = measured.log_evidence.copy(), measured.log_evidence_se.copy(), measured.log_bf_se.copy()
    for model, (lower, upper) in brackets.items():
        values[model], errors[model] = (lower + upper) / 2, math.hypot((upper - lower) / 2, WALK_ERROR)
    for index, (one, other) in enumerate(BAYES_FACTORS):
        if one in brackets or other in brackets:
            log_bf_se[index] = math.hypot(errors[one], errors[other])
    log_bf = np.array([values[one] - values[other] for one, other in BAYES_FACTORS])
    return Evidence(values, errors, log_bf, log_bf_se, False, effort)
