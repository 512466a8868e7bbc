"""Progress bars, and lists of names in messages."""

import bisect
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

from phyloacc_gpu.common.errors import nearest


def progress(task: str, items: Iterable[Any] | None = None, unit: str = " loci") -> Any:
    """A bar that shows only once the task has taken a while, and seldom in a log file."""
    pace = _pace()
    return tqdm(items, task, unit=unit, unit_scale=unit == "B", delay=max(pace["mininterval"], 2), **pace)


def sampling_progress(loci: int, results: Iterable[Any] | None = None) -> Any:
    """Loci differ a hundredfold in cost, so the time left rests on the whole run's pace (no smoothing)."""
    layout = "{n_fmt}/{total_fmt} loci |{bar}| {elapsed} spent, {remaining} left"
    return tqdm(results, total=loci, bar_format=layout, smoothing=0, **_pace())


def _pace() -> dict[str, float]:
    interval = 0.2 if sys.stderr.isatty() else 30
    return {"mininterval": interval, "maxinterval": interval, "miniters": 1}


def nearest_of_many(name: str, known: Iterable[str]) -> str:
    """Looks only among its neighbours in the alphabet, since to compare all of a genome's loci takes seconds."""
    names = sorted(known, key=str.lower)
    place = bisect.bisect(names, name.lower(), key=str.lower)
    return nearest(name, names[max(place - 500, 0) : place + 500])


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(name[:80] for name in names[:most]) + ", ..." * (len(names) > most)
