"""What a driver is given, and what it gives back."""

from collections.abc import Iterator
from typing import NamedTuple

from phyloacc_gpu.drivers.checkpoints import Checkpoints
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.sampler.fit import LocusResult
from phyloacc_gpu.sampler.start import ChainFactory


class Task(NamedTuple):
    """A locus that `reason_to_skip` has passed. Tasks of one run may have different factories.

    A long fit is kept in `checkpoints` now and then, and taken up from there.
    """

    key: int
    factory: ChainFactory
    locus: Locus
    checkpoints: Checkpoints | None = None

    def saved(self) -> bytes | None:
        return self.checkpoints.read(self.key) if self.checkpoints else None

    def save(self, snapshot: bytes) -> None:
        if self.checkpoints:
            self.checkpoints.write(self.key, snapshot)


Results = Iterator[tuple[int, LocusResult]]
"""Each task's key and result, as it finishes."""
