"""What a study is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plan:
    """A quick study is small enough for the tests, and has thresholds that fit its size."""

    is_quick: bool
    threads: int
    seed: int = 1

    def size(self, quick: int, full: int) -> int:
        return quick if self.is_quick else full


class Threshold(NamedTuple):
    subject: str
    value: float
    lowest: float = -float("inf")
    highest: float = float("inf")

    @property
    def passed(self) -> bool:
        return self.lowest <= self.value <= self.highest


@dataclass(frozen=True)
class Outcome:
    """`table` has a dictionary for each row. Its keys are the headings."""

    table: list[dict[str, str | int | float]]
    thresholds: list[Threshold]
    figure: Figure
