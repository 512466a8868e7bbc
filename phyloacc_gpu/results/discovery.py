"""False-discovery rates. docs/results.md gives the method, and its measured accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0

Array = NDArray[np.float64]

MIN_LOCI = 200
"""Fewer loci say too little about how many are accelerated."""

MAX_SHARE = 0.4
"""If more of the loci look accelerated, they were probably picked for it. M1 and M2 together weigh no more."""

_PSEUDO_LOCI = np.array([10.0, 1.0, 1.0])
"""Added to each model's count. They keep every weight above 0, and settle doubt in favour of M0."""

_STRONG_EVIDENCE = 5
"""A log Bayes factor that lineage sorting seldom gives an st locus."""

UNSEEN_NULL_LOCI = 3
"""Added to the count of null loci that beat a locus. A count of 0 allows a true mean of 3, at 95% confidence."""

TOO_FEW, NEEDS_NULL, NO_DRAWS, ENRICHED = "too_few_loci", "needs_calibration", "no_draws", "enriched_list"


@dataclass(frozen=True)
class Fits:
    """Per locus and model, but for `sites`; NaN where either was not fitted. The middle two are probabilities."""

    log_evidence: Array
    accelerated: Array
    off_target: Array
    sites: NDArray[np.int64]

    def __getitem__(self, loci: Any) -> "Fits":
        return Fits(self.log_evidence[loci], self.accelerated[loci], self.off_target[loci], self.sites[loci])

    @property
    def has_numbers(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.log_evidence[:, M0])

    @property
    def has_draws(self) -> NDArray[np.bool_]:
        """Per model. A locus that was stopped very early may have evidence for a model, but no draws from it."""
        return ~np.isnan(self.accelerated)

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        return self.has_numbers & (self.has_draws | np.isnan(self.log_evidence)).all(axis=1)


@dataclass(frozen=True)
class Discoveries:
    """Per locus, but for `weights` and `accelerated_share`. A note says why a q-value is NaN, or is to be doubted."""

    weights: Array
    accelerated_share: float
    p_model: Array
    p_target: Array
    p_any: Array
    q_target: Array
    q_any: Array
    notes: NDArray[np.object_]


def discoveries(fits: Fits, is_st: NDArray[np.bool_], has_targets: bool, null: Fits | None = None) -> Discoveries:
    """`null` holds loci without acceleration, simulated under the coalescent and fitted as the run's own were."""
    usable = fits.is_complete
    gt, st = usable & ~is_st, usable & is_st
    # Lineage sorting makes st loci look accelerated, so they have a say only where there is little else.
    weights = mixture_weights(fits.log_evidence[gt if gt.sum() >= MIN_LOCI else usable])
    if weights[M0] < 1 - MAX_SHARE:
        weights = np.array([1 - MAX_SHARE, *weights[1:] * MAX_SHARE / weights[1:].sum()])
    p_model, (p_none, p_target, p_elsewhere) = _probabilities(fits, weights)
    p_any, p_not_target = p_target + p_elsewhere, p_none + p_elsewhere
    is_strong = _relative(fits.log_evidence)[:, M0] < np.exp(-_STRONG_EVIDENCE)
    share = np.where(is_st, is_strong, p_any > 0.5)[usable].sum() / max(usable.sum(), 1)

    q_target, q_any = np.full((2, len(usable)), np.nan)
    if usable.sum() >= MIN_LOCI and null is not None and st.any():
        null = null[null.is_complete]
        (target, anywhere), (null_target, null_anywhere) = (
            _scores(part, null, weights) for part in (fits[usable], null)
        )
        q_target[usable] = calibrated_q_values(-target, -null_target, p_elsewhere[usable])
        q_any[usable] = calibrated_q_values(-anywhere, -null_anywhere, np.zeros(usable.sum()))
    elif gt.sum() >= MIN_LOCI:
        q_target[gt], q_any[gt] = q_values(p_not_target[gt]), q_values(p_none[gt])

    notes = np.full(len(usable), None)
    notes[fits.has_numbers] = NO_DRAWS
    notes[usable] = TOO_FEW if usable.sum() < MIN_LOCI else NEEDS_NULL
    notes[~np.isnan(q_any)] = ENRICHED if share > MAX_SHARE else None
    if not has_targets:
        q_target[:] = p_target[:] = np.nan
    return Discoveries(weights, float(share), p_model, p_target, p_any, q_target, q_any, notes)


def mixture_weights(log_evidence: Array) -> Array:
    """The share of loci for which each model is the most probable, given those shares. 0 for one that was not fitted.

    Plain maximum likelihood would weigh M1 and M2 too high: their priors hold accelerations too weak to detect, and it
    would take null loci for those wherever the strong ones are common.
    """
    likelihoods = _relative(log_evidence)
    pseudo_loci = _PSEUDO_LOCI * ~(np.isnan(log_evidence).all(axis=0) & (len(log_evidence) > 0))
    counts = pseudo_loci
    for _ in range(200):
        counts, before = np.bincount((likelihoods * counts).argmax(axis=1), minlength=len(counts)) + pseudo_loci, counts
        if (counts == before).all():
            break
    return counts / counts.sum()


def _relative(log_evidence: Array) -> Array:
    """Evidence as a part of each locus's largest, and 0 where there is none."""
    return np.nan_to_num(np.exp(log_evidence - np.fmax.reduce(log_evidence, axis=1, keepdims=True)))


def _probabilities(fits: Fits, weights: Array) -> tuple[Array, Array]:
    """Of each model; and of no acceleration, of acceleration in the targets alone, and of some elsewhere."""
    joint = _relative(fits.log_evidence) * weights
    joint[~fits.is_complete] = np.nan
    p_model = joint / joint.sum(axis=1, keepdims=True)
    accelerated, off_target = np.nan_to_num(fits.accelerated), np.nan_to_num(fits.off_target)
    kinds = np.stack([1 - accelerated, accelerated - off_target, off_target]).clip(0, 1)
    return np.where(np.isnan(fits.log_evidence), np.nan, p_model), (kinds * p_model).sum(axis=2)


def _scores(fits: Fits, null: Fits, weights: Array) -> tuple[Array, Array]:
    """How far each locus stands out from the null: in the targets alone, and anywhere.

    The evidence that lineage sorting can feign grows about as the root of a locus's length. Without that scale, the
    long null loci would hide all short accelerated ones. Any scale gives valid ranks, so it decides only the power.
    """
    log_bf, null_log_bf = (part.log_evidence[:, 1:] - part.log_evidence[:, [M0]] for part in (fits, null))
    scores = np.nan_to_num((log_bf - np.median(null_log_bf, axis=0)) / np.sqrt(fits.sites)[:, None], nan=-np.inf)
    _, p_target, p_elsewhere = _probabilities(fits, weights)[1]
    return np.where(p_elsewhere > p_target, -np.inf, scores[:, 0]), scores.max(axis=1)


def q_values(p_false: Array) -> Array:
    """The mean chance of being false among the loci that are at least as convincing as each."""
    ranked = np.sort(p_false)
    calls = np.searchsorted(ranked, p_false, side="right")
    return np.minimum(ranked.cumsum()[calls - 1] / calls, 1)


def calibrated_q_values(score: Array, null_scores: Array, p_other_error: Array) -> Array:
    """Benjamini-Hochberg on ranks among the null's scores, where low is convincing.

    `p_other_error` is each locus's chance of being false in a way that the null does not hold.
    """
    order = score.argsort(kind="stable")
    ranked = score[order]
    calls = np.searchsorted(ranked, ranked, side="right")
    p_values = (UNSEEN_NULL_LOCI + np.searchsorted(np.sort(null_scores), ranked, side="right")) / (1 + len(null_scores))
    rates = (len(score) * p_values + p_other_error[order].cumsum()[calls - 1]) / calls
    q = np.empty(len(score))
    q[order] = np.minimum.accumulate(rates[::-1])[::-1].clip(0, 1)
    return q
