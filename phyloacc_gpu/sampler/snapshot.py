"""A fit that is under way, as bytes from which any driver can take it up. Its chains must be between two moves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.sampler.chain import Chain, as_bytes
from phyloacc_gpu.sampler.fit import Fit


def snapshot(fit: Fit, replicates: Chain) -> bytes:
    return b"".join([*(as_bytes(part).tobytes() for part in _parts_in_use(replicates)), fit.history().tobytes()])


def restore(fit: Fit, replicates: Chain, saved: bytes) -> None:
    """`fit` has just been started on the same locus."""
    fit.replay(replicates, np.frombuffer(saved, offset=_fill(replicates, saved)))
    _fill(replicates, saved)  # the replay has set weights and sweeps


def _fill(replicates: Chain, saved: bytes) -> int:
    """Returns the bytes taken."""
    taken = 0
    for part in map(as_bytes, _parts_in_use(replicates)):
        part[...] = np.frombuffer(saved, np.uint8, part.size, taken).reshape(part.shape)
        taken += part.size
    return taken


def _parts_in_use(replicates: Chain) -> Iterator[NDArray[Any]]:
    """The cores come first, since they say how much of the rest is in use."""
    yield (core := replicates.core)
    yield from (replicates.request, replicates.edges, replicates.genes, replicates.branches)
    yield replicates.rungs[:, : core["rungs"][0]]
    yield replicates.bases[:, :, :, : core["words"][0]]
    for chain, seen in enumerate(core["draws_seen"]):
        yield from (replicates.draws[chain, :seen], replicates.drawn_nodes[chain, :seen])
