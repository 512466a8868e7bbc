"""How well a score tells positive loci from negative ones, and how sure that figure is."""

import math
from collections.abc import Callable

import numpy as np
from scipy import stats

from benchmarks.validation.rate_shifts._design import PAPER_LOCI
from benchmarks.validation.rate_shifts._fits import Array

RESAMPLES = 400


def precision_recall(positives: Array, negatives: Array, ratio: float) -> tuple[Array, Array]:
    """With each positive's score as the cutoff. Negatives are weighted so that there are `ratio` to a positive."""
    cutoffs = np.sort(positives)[::-1]
    recall, false_rate = (1 - np.searchsorted(np.sort(each), cutoffs) / len(each) for each in (positives, negatives))
    return recall / (recall + ratio * false_rate), recall


def auprc(positives: Array, negatives: Array, ratio: float) -> float:
    """The area under the precision-recall curve, as average precision."""
    return float(precision_recall(positives, negatives, ratio)[0].mean())


def auroc(positives: Array, negatives: Array) -> float:
    return float(stats.mannwhitneyu(positives, negatives).statistic) / len(positives) / len(negatives)


def true_positive_rate(positives: Array, negatives: Array, false_positive_rate: float) -> float:
    """At the lowest cutoff that lets no more than this share of the negatives through."""
    return float(np.mean(positives > np.sort(negatives)[-1 - int(false_positive_rate * len(negatives))]))


def standard_error(figure: Callable[[Array, Array], float], positives: Array, negatives: Array) -> float:
    """By the bootstrap over loci, which are the rows."""
    random = np.random.default_rng(0)
    resamples = ([random.choice(each, len(each)) for each in (positives, negatives)] for _ in range(RESAMPLES))
    return float(np.std([figure(*resample) for resample in resamples]))


def sampling_margin(share: float, loci: int) -> float:
    """Three standard errors of the difference between a share in the paper and ours, from `loci` loci."""
    share = min(max(share, 0.02), 0.98)  # none of 100 does not mean never
    return round(3 * math.sqrt(share * (1 - share) * (1 / PAPER_LOCI + 1 / loci)), 3)
