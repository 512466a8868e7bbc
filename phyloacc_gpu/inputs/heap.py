"""A genome's fragments, which come in the order of the MAF and leave in that of the loci. They wait on disk."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.inputs.fragments import FRAGMENT, join_fragments

LOCI_A_BIN = 2**14
"""The fragments of so many loci are sorted at a time."""

_STORED = np.dtype([*FRAGMENT.descr, ("offset", "i8")])


class FragmentHeap:
    def __init__(self, folder: Path, tips: int) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._codes, self._tips = folder, folder / "codes", tips
        self._bins: set[int] = set()

    def is_empty(self) -> bool:
        return not self._bins

    def add(self, fragments: NDArray[np.void], codes: NDArray[np.uint8]) -> None:
        stored, sizes = np.empty(len(fragments), _STORED), self._sizes(fragments)
        stored[list(FRAGMENT.names or ())] = fragments
        with self._codes.open("ab") as file:
            stored["offset"] = file.tell() + sizes.cumsum() - sizes
            file.write(codes.data)
        bins = fragments["locus"] // LOCI_A_BIN
        for number in np.unique(bins).tolist():
            with (self._folder / str(number)).open("ab" if number in self._bins else "wb") as file:
                file.write(stored[bins == number].tobytes())
            self._bins.add(number)

    def joined(self) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Each locus that has fragments, with its codes. This uses the heap up."""
        with self._codes.open("rb", buffering=0) as file:
            for number in sorted(self._bins):
                stored = np.fromfile(self._folder / str(number), _STORED)
                stored = stored[np.lexsort((stored["end"], stored["start"], stored["locus"]))]
                for own in np.split(stored, np.flatnonzero(np.diff(stored["locus"])) + 1):
                    spans = zip(self._sizes(own).tolist(), own["offset"].tolist(), strict=True)
                    parts = [os.pread(file.fileno(), size, offset) for size, offset in spans]
                    yield int(own["locus"][0]), join_fragments(own, parts, self._tips)
        shutil.rmtree(self._folder)

    def _sizes(self, fragments: NDArray[np.void]) -> NDArray[np.int64]:
        return fragments["columns"].astype(np.int64) * (self._tips + 1)
