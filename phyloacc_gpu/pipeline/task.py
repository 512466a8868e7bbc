"""What a driver is given, and what it gives back."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.sampler.fit import LocusResult
from phyloacc_gpu.sampler.start import ChainFactory


class Task(NamedTuple):
    """A locus that `reason_to_skip` has passed. Tasks of one run may have different factories.

    On the CPU, a long fit is kept in `checkpoint` now and then, and taken up from there.
    """

    key: int
    factory: ChainFactory
    locus: Locus
    checkpoint: Path | None = None


Results = Iterator[tuple[int, LocusResult]]
"""Each task's key and result, as it finishes."""
