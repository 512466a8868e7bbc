"""False-discovery rates. docs/validation-calls.md gives the method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0, M1, M2

Array = NDArray[np.float64]

MIN_LOCI = 200
"""Fewer loci say too little about how many are accelerated."""

MAX_SHARE = 0.4
"""If more of the loci look accelerated, they were probably picked for it. M1 and M2 together weigh no more."""

_PSEUDO_LOCI = np.array([10.0, 1.0, 1.0, 0.5])
"""Added to the count of each model, and of gene conversion alone. They settle doubt in favour of M0."""

_STRONG_EVIDENCE = 5
"""A log Bayes factor that lineage sorting seldom gives an st locus."""

WORST = 4
"""No locus on a list is more than so many times as likely to be false as the list's rate. Otherwise many clear cases
would carry doubtful ones along, until no room was left for the errors that the model cannot foresee."""

UNSEEN_NULL_LOCI = 3
"""Added to the count of null loci that beat a locus. A count of 0 allows a true mean of 3, at 95% confidence."""

NOWHERE, IN_TARGETS, ELSEWHERE = range(3)
"""Where a locus is accelerated."""

CONVERTED = 3
"""The place of gene conversion alone, after the three models."""

_MOST_STEPS = 200

TOO_FEW, NEEDS_NULL, NO_DRAWS, ENRICHED = "too_few_loci", "needs_calibration", "no_draws", "enriched_list"


@dataclass(frozen=True)
class Evidence:
    """Per locus and model, but for the last two; NaN where either was not fitted. Two are probabilities.

    Only the differences between a locus's log evidences have a meaning. `converted` has two log Bayes factors for
    gene conversion: without an acceleration, and with one. They are NaN for a locus that was not probed.
    """

    log_evidence: Array
    accelerated: Array
    off_target: Array
    sites: NDArray[np.int64]
    converted: Array | None = None

    def __getitem__(self, loci: Any) -> "Evidence":
        return Evidence(**{name: values[loci] for name, values in vars(self).items() if values is not None})

    @property
    def with_conversion(self) -> Array:
        """The log evidences, and that of gene conversion alone after them."""
        converted = np.nan if self.converted is None else self.converted[:, 0]
        return np.column_stack([self.log_evidence, self.log_evidence[:, M0] + converted])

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


def relative_to_m0(log_bf: Array) -> Array:
    """The log evidences that the log Bayes factors imply."""
    bf1, _, bf3 = log_bf.T
    return np.column_stack([np.where(np.isnan(bf3), np.nan, 0), bf1, bf3])


@dataclass(frozen=True)
class Discoveries:
    """Per locus, but for `weights` and `accelerated_share`. A note says why a q-value is NaN, or is to be doubted."""

    weights: Array
    accelerated_share: float
    q_target: Array
    q_any: Array
    notes: NDArray[np.object_]


Blocks = Callable[[], Iterable[Evidence]]
"""Gives all loci, a few at a time, as often as it is called."""


def discoveries(
    blocks: Blocks, is_st: NDArray[np.bool_], has_targets: bool, null: Evidence | None = None
) -> Discoveries:
    """`null` holds loci without acceleration, simulated under the coalescent and fitted as the run's own were."""
    usable, has_numbers = _of_all(blocks, lambda fits: (fits.is_complete, fits.has_numbers))
    gt, st = usable & ~is_st, usable & is_st
    # Lineage sorting makes st loci look accelerated, so they have a say only where there is little else.
    weights = _weights_from(blocks(), gt if gt.sum() >= MIN_LOCI else usable)
    is_strong, is_probable = _of_all(blocks, lambda fits: _look_accelerated(fits, weights))
    share = np.where(is_st, is_strong, is_probable)[usable].sum() / max(usable.sum(), 1)

    q_target, q_any = np.full((2, len(usable)), np.nan)
    if usable.sum() >= MIN_LOCI and null is not None and st.any():
        q_target[usable], q_any[usable] = _against_null(blocks, usable, weights, null[null.is_complete])
    elif gt.sum() >= MIN_LOCI:
        q_target[gt] = q_values(_chance_of(blocks, weights, NOWHERE, ELSEWHERE)[gt])
        q_any[gt] = q_values(_chance_of(blocks, weights, NOWHERE)[gt])

    notes = np.full(len(usable), None)
    notes[has_numbers] = NO_DRAWS
    notes[usable] = TOO_FEW if usable.sum() < MIN_LOCI else NEEDS_NULL
    notes[~np.isnan(q_any)] = ENRICHED if share > MAX_SHARE else None
    if not has_targets:
        q_target[:] = np.nan
    return Discoveries(weights, float(share), q_target, q_any, notes)


def _of_all(blocks: Blocks, values_of: Callable[[Evidence], Any]) -> NDArray[Any]:
    return np.concatenate([values_of(fits) for fits in blocks()], axis=-1)


def _chance_of(blocks: Blocks, weights: Array, *places: int) -> Array:
    return _of_all(blocks, lambda fits: probabilities(fits, weights)[1][list(places)].sum(axis=0))


def _against_null(blocks: Blocks, usable: NDArray[np.bool_], weights: Array, null: Evidence) -> tuple[Array, Array]:
    """The q-values of the usable loci, for the targets alone and for anywhere."""
    typical = np.median(_log_bayes_factors(null), axis=0)
    target, anywhere = _of_all(blocks, lambda fits: _scores(fits[fits.is_complete], typical, weights))
    null_target, null_anywhere = _scores(null, typical, weights)
    p_converted = _of_all(blocks, lambda fits: _posterior(fits, weights)[:, CONVERTED])[usable]
    p_elsewhere = _chance_of(blocks, weights, ELSEWHERE)[usable]
    return (
        calibrated_q_values(-target, -null_target, p_elsewhere + p_converted),
        calibrated_q_values(-anywhere, -null_anywhere, p_converted),
    )


def _weights_from(blocks: Iterable[Evidence], is_used: NDArray[np.bool_]) -> Array:
    log_evidences, start = [], 0
    for fits in blocks:
        log_evidences.append(fits.with_conversion[is_used[start : (start := start + len(fits.sites))]])
    weights = mixture_weights(log_evidences)
    if weights[M0] < 1 - MAX_SHARE:
        return np.array([1 - MAX_SHARE, *weights[1:] * MAX_SHARE / weights[1:].sum()])
    return weights


def mixture_weights(log_evidences: Sequence[Array]) -> Array:
    """The share of loci for which each model is the most probable, given those shares. 0 for one that was not fitted.

    Plain maximum likelihood would weigh M1 and M2 too high: their priors hold accelerations too weak to detect, and it
    would take null loci for those wherever the strong ones are common.
    """
    is_fitted = np.any([~np.isnan(block).all(axis=0) for block in log_evidences], axis=0)
    counts = pseudo_loci = _PSEUDO_LOCI * (is_fitted | ~is_fitted.any())
    for _ in range(_MOST_STEPS):
        winners = ((_relative(block) * counts).argmax(axis=1) for block in log_evidences)
        counts, before = sum(np.bincount(models, minlength=len(counts)) for models in winners) + pseudo_loci, counts
        if (counts == before).all():
            break
    return counts / counts.sum()


def _look_accelerated(fits: Evidence, weights: Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """If they were fitted in st mode, and if in gt mode."""
    _, p_target, p_elsewhere = probabilities(fits, weights)[1]
    return _relative(fits.log_evidence)[:, M0] < np.exp(-_STRONG_EVIDENCE), p_target + p_elsewhere > 0.5


def _relative(log_evidence: Array) -> Array:
    """Evidence as a part of each locus's largest, and 0 where there is none."""
    return np.nan_to_num(np.exp(log_evidence - np.fmax.reduce(log_evidence, axis=1, keepdims=True)))


def _posterior(fits: Evidence, weights: Array) -> Array:
    """Of each model, and of gene conversion alone.

    Conversion is taken to be as common among accelerated loci as among the others. If that is a share s, the evidences
    of M1 and M2 gain the factor (1 - s) + s * (the Bayes factor for adding conversion).
    """
    log_evidence = fits.with_conversion
    if fits.converted is not None and (share := weights[CONVERTED] / (weights[M0] + weights[CONVERTED])):
        gain = np.logaddexp(np.log1p(-share), np.log(share) + np.nan_to_num(fits.converted[:, 1]))
        log_evidence[:, [M1, M2]] += gain[:, None]
    joint = _relative(log_evidence) * weights
    joint[~fits.is_complete] = np.nan
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def probabilities(fits: Evidence, weights: Array) -> tuple[Array, Array]:
    """Of each model; and of no acceleration, of acceleration in the targets alone, and of some elsewhere.

    Gene conversion alone counts as M0.
    """
    p_model, p_converted = np.hsplit(_posterior(fits, weights), [CONVERTED])
    p_model[:, M0] += p_converted[:, 0]
    accelerated, off_target = np.nan_to_num(fits.accelerated), np.nan_to_num(fits.off_target)
    kinds = np.stack([1 - accelerated, accelerated - off_target, off_target]).clip(0, 1)
    return np.where(np.isnan(fits.log_evidence), np.nan, p_model), (kinds * p_model).sum(axis=2)


def _log_bayes_factors(fits: Evidence) -> Array:
    """Of M1 and of M2, against M0."""
    return fits.log_evidence[:, 1:] - fits.log_evidence[:, [M0]]


def _scores(fits: Evidence, typical: Array, weights: Array) -> tuple[Array, Array]:
    """How far each locus stands out from the null's `typical` evidence: in the targets alone, and anywhere.

    The evidence that lineage sorting can feign grows about as the root of a locus's length. Without that scale, the
    long null loci would hide all short accelerated ones. Any scale gives valid ranks, so it decides only the power.
    """
    scores = np.nan_to_num((_log_bayes_factors(fits) - typical) / np.sqrt(fits.sites)[:, None], nan=-np.inf)
    _, p_target, p_elsewhere = probabilities(fits, weights)[1]
    scores[_posterior(fits, weights)[:, CONVERTED] > 0.5] = -np.inf
    return np.where(p_elsewhere > p_target, -np.inf, scores[:, 0]), scores.max(axis=1)


def q_values(p_false: Array) -> Array:
    """The mean chance of being false among the loci at least as convincing as each (Newton et al. 2004).

    None is below the locus's own chance over `WORST`.
    """
    ranked = np.sort(p_false)
    calls = np.searchsorted(ranked, p_false, side="right")
    return np.clip(ranked.cumsum()[calls - 1] / calls, p_false / WORST, 1)


def calibrated_q_values(score: Array, null_scores: Array, p_other_error: Array) -> Array:
    """Benjamini and Hochberg (1995), on ranks among the null's scores, where low is convincing.

    `p_other_error` is each locus's chance of being false in a way that the null does not hold. The list that ends
    at a locus is expected to hold (all loci) * (its p-value) + (the list's sum of `p_other_error`) false calls.
    """
    order = score.argsort(kind="stable")
    ranked = score[order]
    calls = np.searchsorted(ranked, ranked, side="right")
    null_as_low = np.searchsorted(np.sort(null_scores), ranked, side="right")
    p_values = (UNSEEN_NULL_LOCI + null_as_low) / (1 + len(null_scores))
    false_calls = len(score) * p_values + p_other_error[order].cumsum()[calls - 1]
    q = np.empty(len(score))
    q[order] = np.minimum.accumulate((false_calls / calls)[::-1])[::-1].clip(0, 1)
    return q
