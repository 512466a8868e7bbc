"""The counts expected of a few gene copies, drawn at each site from those that a species has there.

Every individual still informs them, and the cost of a score no longer grows with the sample.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.networks.markers import MarkerModel, Markers
from phyloacc_gpu.networks.moran import binomials
from phyloacc_gpu.networks.network import Floats

_SITES_AT_ONCE = 2048


def drawn_tables(
    markers: Markers, model: MarkerModel, readings: list[NDArray[np.int64]]
) -> dict[tuple[int, int], Floats]:
    """For each pair of species in order: the sites by the first's reading, the second's, and any later species'."""
    first, choose = np.cumsum([0, *map(len, readings)]), binomials(int(markers.sampled.max()))
    pairs = itertools.combinations(range(len(readings) - 1), 2)
    tables = {(a, b): np.zeros((len(readings[a]), len(readings[b]), first[-1] - first[b + 1])) for a, b in pairs}
    for part in markers.parts(_SITES_AT_ONCE):
        chances = [_chances(*own, model, choose) for own in zip(readings, part.sampled, part.ones, strict=True)]
        stacked = np.vstack(chances)
        for (a, b), table in tables.items():
            both = (chances[a][:, None] * chances[b]).reshape(-1, part.sites)
            table += (both @ stacked[first[b + 1] :].T).reshape(table.shape)
    return tables


def _chances(
    readings: NDArray[np.int64], sampled: NDArray[np.uint8], ones: NDArray[np.uint8], model: MarkerModel, choose: Floats
) -> Floats:
    """Hypergeometric, with a row for each reading and a column for each site."""
    (sizes, carriers), drawn = np.divmod(readings[:, None], 256), model.drawn(sampled)
    return (sizes == drawn) * choose[ones, carriers] * choose[sampled - ones, sizes - carriers] / choose[sampled, drawn]
