"""A long fit on disk, so that a stopped run takes it up where it was.

A schedule depends on nothing but the cores and rungs at the end of each round. Shown those again, it is as it was.
"""

import time
from pathlib import Path

import numpy as np

from phyloacc_gpu.files import replacing
from phyloacc_gpu.sampler.chain import OWN_FIELDS, Chain
from phyloacc_gpu.sampler.fit import Fit

INTERVAL = 30.0
"""In seconds. Most loci are done long before their first checkpoint."""


class Checkpoint:
    """Takes a fit that has just been started from round to round. Without a path, it saves nothing."""

    def __init__(self, path: Path | None, fit: Fit, chains: Chain) -> None:
        self._path, self._fit, self._chains = path, fit, chains
        self._watched = chains.core, chains.rungs[:, : chains.core["rungs"][0]]
        self._round_ends: list[bytes] = []
        self._due, self._is_saved = time.monotonic() + INTERVAL, False

    def next_round(self) -> int:
        """Its sweeps, or 0 at the end."""
        self._round_ends.append(b"".join(records.tobytes() for records in self._watched))
        if self._fit.next_round(self._chains):
            return int(self._chains.core["sweeps_left"][0])
        if self._path and self._is_saved:
            self._path.unlink(missing_ok=True)
        return 0

    def save_if_due(self, sweeps_left: int) -> None:
        if not self._path or time.monotonic() < self._due:
            return
        fields = {name: getattr(self._chains, name) for name in OWN_FIELDS}
        round_ends = np.array([np.frombuffer(end, np.uint8) for end in self._round_ends])
        with replacing(self._path) as partial, partial.open("wb") as file:
            np.savez(file, sweeps_left=sweeps_left, round_ends=round_ends, **fields)
        self._due, self._is_saved = time.monotonic() + INTERVAL, True

    def first_round(self) -> int:
        """The sweeps of the first round, or those that were left of the one saved."""
        if not self._path or not self._path.exists():
            return self.next_round()
        with np.load(self._path) as saved:
            for end in saved["round_ends"]:
                for records, part in zip(self._watched, np.split(end, [self._chains.core.nbytes]), strict=True):
                    records[...] = part.view(records.dtype).reshape(records.shape)
                self.next_round()
            for name in OWN_FIELDS:
                getattr(self._chains, name)[...] = saved[name]
            self._is_saved = True
            return int(saved["sweeps_left"])
