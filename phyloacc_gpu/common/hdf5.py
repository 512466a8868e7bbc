"""Writing HDF5 where the disk may fill up.

After a failed write the HDF5 library can crash, and h5py ignores failures that come as a dataset is closed. So HDF5
writes through a file that keeps the failure to itself, and we raise it.
"""

import io
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

RaiseIfFailed = Callable[[], None]
"""Raises if the file is lost, so that long work can stop early."""


class _File(io.FileIO):
    failure: OSError | None = None
    is_abandoned = False

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure
        if self.is_abandoned:
            raise CancelledError


def write_hdf5(path: Path, mode: str, write: Callable[[h5py.File, RaiseIfFailed], None], **options: Any) -> None:
    """Open `path` in h5py's `mode` "w" or "r+", and call `write` on it."""

    def work() -> None:
        try:
            with h5py.File(raw, mode, **options) as file:
                write(file, raw.check)
        finally:
            raw.check()

    # On the main thread, Ctrl-C would raise inside `_File.write`, and so be a failed write.
    with _File(path, "w+" if mode == "w" else "r+") as raw, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(int).result()  # an interrupt while the thread starts would close the file under it
            pool.submit(work).result()
        except BaseException:
            raw.is_abandoned = True
            raise


Chunks = list[tuple[int, bytes]]
"""Compressed, each after its first row."""


class RowWriter:
    """Fills a dataset from its first row on, and grows it if need be. It must have the filters shuffle and gzip.

    ISA-L makes the same format as HDF5's own gzip, several times as fast.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._chunk = dataset, np.zeros(dataset.chunks, dataset.dtype)
        self._rows, self._room = 0, len(dataset)

    def take(self, rows: NDArray[Any]) -> Chunks:
        """Returns the chunks that they complete. It leaves the file alone, so several writers can do this at once."""
        chunks = []
        while len(rows):
            start = self._rows % len(self._chunk)
            part, rows = rows[: len(self._chunk) - start], rows[len(self._chunk) - start :]
            self._chunk[start : start + len(part)], self._rows = part, self._rows + len(part)
            if start + len(part) == len(self._chunk):
                chunks.append((self._rows - len(self._chunk), self._compressed()))
        return chunks

    def write(self, chunks: Chunks) -> None:
        if self._rows > self._room:
            self._room = self._rows
            self._dataset.resize(self._room, axis=0)
        for first, content in chunks:
            self._dataset.id.write_direct_chunk((first, *[0] * (self._chunk.ndim - 1)), content)

    def close(self) -> None:
        if filled := self._rows % len(self._chunk):
            self.write([(self._rows - filled, self._compressed())])

    def _compressed(self) -> bytes:
        return isal_zlib.compress(self._chunk.view(np.uint8).reshape(-1, self._chunk.itemsize).T.copy(), 1)
