"""From Bayes factors to calls."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cutoffs:
    """`best_model` is M1 above `log_bf1` and `log_bf2`, else M2 above `log_bf3`, else M0."""

    log_bf1: float = 5.0
    log_bf2: float = 0.0
    log_bf3: float = 5.0
    q_value: float = 0.05


DEFAULT_CUTOFFS = Cutoffs()
