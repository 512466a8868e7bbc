"""Parts of what is shown while inputs are read."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm


def progress(task: str, items: Iterable[Any] | None = None, unit: str = " loci") -> Any:
    """A bar that shows only once the task has taken a while, and seldom in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, task, unit=unit, unit_scale=True, delay=max(interval, 2), mininterval=interval)


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(name[:80] for name in names[:most]) + ", ..." * (len(names) > most)
