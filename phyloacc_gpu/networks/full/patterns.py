"""Markers as distinct site patterns, and what each species shows as a polynomial."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.full.passes import Leaves
from phyloacc_gpu.networks.genotypes import is_polymorphic
from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.moran import sample_polynomial

Codes = NDArray[np.uint16]


class MarkerPatterns(NamedTuple):
    """Arrays of codes have a row per pattern, and pick one of each species' polynomials.

    With conditioning, `constant` holds the two constant patterns for each pattern of missing data, one after the other,
    and `conditioned` counts the sites with that pattern of missing data.
    """

    leaves: Leaves
    observed: Codes
    counts: Doubles
    of_site: NDArray[np.intp]
    constant: Codes
    conditioned: Doubles
    log_heterozygotes: float


def scored_sites(markers: Markers, model: MarkerModel) -> Markers:
    is_kept = (markers.sampled.min(axis=0) if model.drop_incomplete_sites else markers.sampled.max(axis=0)) > 0
    if model.polymorphic_only:
        is_kept &= is_polymorphic(markers)
    return markers if is_kept.all() else markers.at_sites(is_kept)


def marker_patterns(markers: Markers, model: MarkerModel) -> MarkerPatterns:
    markers = scored_sites(markers, model)
    observed, counts, of_site = distinct_rows(markers.sampled.T.astype(np.uint16) << 8 | markers.ones.T)
    samples, conditioned, _ = distinct_rows(
        markers.sampled.T[: None if model.polymorphic_only else 0].astype(np.uint16)
    )
    constant = np.stack([samples << 8, samples << 8 | samples], axis=1).reshape(-1, len(markers.species))

    copies, starts, coefficients = [], [0], []
    for species, sampled in enumerate(markers.sampled):
        codes, indices = np.unique(np.append(observed[:, species], constant[:, species]), return_inverse=True)
        observed[:, species], constant[:, species] = indices[: len(observed)], indices[len(observed) :]
        most = int(sampled.max(initial=0))
        copies.append(most * model.copies_per_unit)
        coefficients += [sample_polynomial(most, code >> 8, code & 255, model) for code in codes.tolist()]
        starts.append(starts[-1] + len(codes) * (copies[-1] + 1))
    leaves = Leaves(np.array(copies), np.array(starts), np.concatenate([np.empty(0), *coefficients]))
    heterozygotes = 0 if markers.heterozygotes is None else int(markers.heterozygotes.sum())
    return MarkerPatterns(leaves, observed, counts, of_site, constant, conditioned, heterozygotes * math.log(2))


def distinct_rows(codes: NDArray[Any]) -> tuple[Codes, Doubles, NDArray[np.intp]]:
    """The rows, how often each occurs, and which of them each given row is."""
    as_bytes = np.ascontiguousarray(codes).view(np.dtype((np.void, 2 * codes.shape[1])))
    rows, inverse, counts = np.unique(as_bytes.ravel(), return_inverse=True, return_counts=True)
    return rows.view(np.uint16).reshape(-1, codes.shape[1]), counts.astype(float), inverse
