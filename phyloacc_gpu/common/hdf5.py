"""Writing HDF5 where the disk may fill up, and compressing its chunks in threads.

After a failed write the HDF5 library can crash, and h5py ignores failures that come as a dataset is closed. So HDF5
writes through a file that keeps the failure to itself, and we raise it.
"""

import functools
import io
import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_WORTH_A_THREAD = 2**15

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
                chunks += self._compressed(self._rows - len(self._chunk))
        return chunks

    def write(self, chunks: Chunks) -> None:
        if self._rows > self._room:
            self._room = self._rows
            self._dataset.resize(self._room, axis=0)
        for first, content in chunks:
            self._dataset.id.write_direct_chunk((first, *[0] * (self._chunk.ndim - 1)), content)

    def close(self) -> None:
        if filled := self._rows % len(self._chunk):
            self.write(self._compressed(self._rows - filled))

    def _compressed(self, first: int) -> Chunks:
        """A chunk that is never written reads as zeros."""
        planes = self._chunk.view(np.uint8).reshape(-1, self._chunk.itemsize).T
        return [(first, isal_zlib.compress(planes.copy(), 1))] if planes.max() else []


def write_rows(writers: Sequence[RowWriter], rows: Sequence[NDArray[Any]], pool: Executor) -> None:
    """Each writer takes its own. The pool compresses those that are worth a thread."""
    pairs = list(zip(writers, rows, strict=True))
    begun = {writer: pool.submit(writer.take, own) for writer, own in pairs if own.nbytes > _WORTH_A_THREAD}
    for writer, own in pairs:
        writer.write(begun[writer].result() if writer in begun else writer.take(own))


class RowReader:
    """Reads what a `RowWriter` wrote, several times as fast as h5py, and in several threads at once.

    It keeps its last chunks. Any other dataset, and a chunk that was not stored in that form, is left to h5py.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dtype, self._dataset, self._rows = dataset.dtype, dataset, len(dataset)
        is_ours = dataset.shuffle and dataset.compression == "gzip" and dataset.chunks[1:] == dataset.shape[1:]
        is_ours = is_ours and not self.dtype.hasobject and dataset.id.get_create_plist().get_nfilters() == 2
        self._step, compressed = dataset.chunks[0] if is_ours else 0, set[int]()
        if is_ours:
            dataset.id.chunk_iter(lambda chunk: None if chunk.filter_mask else compressed.add(chunk.chunk_offset[0]))
        read = functools.partial(_read_chunk, dataset, dataset.chunks, self.dtype, compressed)
        self._chunk = functools.lru_cache(2)(read)

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> NDArray[Any]:
        """A range of rows, or ascending ones."""
        step = self._step
        if not step:
            return np.asarray(self._dataset[rows])
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self._rows)
            firsts = range(start - start % step, stop, step)
            parts = [self._chunk(first)[max(start - first, 0) : stop - first] for first in firsts]
        else:
            groups = np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1)
            parts = [self._chunk(int(own[0] - own[0] % step))[own % step] for own in groups if len(own)]
        return np.concatenate(parts, dtype=self.dtype) if parts else np.asarray(self._dataset[:0])


def _read_chunk(
    dataset: h5py.Dataset, shape: tuple[int, ...], dtype: np.dtype[Any], compressed: set[int], first: int
) -> NDArray[Any]:
    if first not in compressed:
        return np.asarray(dataset[first : first + shape[0]])
    _, content = dataset.id.read_direct_chunk((first, *[0] * (len(shape) - 1)))
    size = math.prod(shape)
    try:
        planes = np.frombuffer(isal_zlib.decompress(content, bufsize=size * dtype.itemsize), np.uint8)
        planes = planes.reshape(dtype.itemsize, size)
    except (isal_zlib.error, ValueError) as error:  # type: ignore[misc]
        raise OSError(f"{dataset.file.filename} is damaged: {dataset.name} cannot be read at row {first}.") from error
    return np.stack(list(planes), axis=1).view(dtype).reshape(shape)
