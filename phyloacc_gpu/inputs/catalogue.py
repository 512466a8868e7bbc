"""The list of a run's loci. Their texts, such as names, can stay on disk, in lines of JSON that hold many each."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.formats.text import Texts, compact

TEXTS_A_LINE = 256


def store_texts(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(part)}\n" for part in in_parts(texts))


def in_parts(texts: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(texts)
    return iter(lambda: list(itertools.islice(rest, TEXTS_A_LINE)), [])


class StoredTexts:
    def __init__(self, path: Path, count: int) -> None:
        self._path, self._count, self._line = path, count, functools.lru_cache(2)(_read_line)
        with path.open("rb") as file:
            self._starts = [0, *itertools.accumulate(map(len, file))]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> str:
        return self._line(self._path, self._starts[index // TEXTS_A_LINE])[index % TEXTS_A_LINE]

    def __iter__(self) -> Iterator[str]:
        with self._path.open("rb") as file:
            for line in file:
                yield from json.loads(line)


def _read_line(path: Path, start: int) -> list[str]:
    with path.open("rb") as file:
        file.seek(start)
        return json.loads(file.readline())


AnyTexts = Texts | StoredTexts


@dataclass(frozen=True)
class Catalogue:
    """An entry per locus, in input order. `lengths` counts alignment columns.

    Genome coordinates are as in BED. Where they are unknown, the chromosome is "", and the start and the end are -1.
    """

    names: AnyTexts
    lengths: NDArray[np.int64]
    chromosomes: AnyTexts
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: NDArray[np.int64]) -> "Catalogue":
        names, chromosomes = (compact(map(texts.__getitem__, indices)) for texts in (self.names, self.chromosomes))
        return Catalogue(names, self.lengths[indices], chromosomes, self.starts[indices], self.ends[indices])


def without_coordinates(names: Texts, lengths: NDArray[np.int64]) -> Catalogue:
    unknown = np.full(len(names), -1)
    return Catalogue(names, lengths, np.zeros_like(names), unknown, unknown)
