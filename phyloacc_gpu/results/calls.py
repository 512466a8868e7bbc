"""From Bayes factors to calls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.model.hypotheses import M0, M1, M2, MODEL_NAMES

NO_MODEL = -1


@dataclass(frozen=True)
class Cutoffs:
    """`best_model` is M1 above `log_bf1` and `log_bf2`, else M2 above `log_bf3`, else M0."""

    log_bf1: float = 5.0
    log_bf2: float = 0.0
    log_bf3: float = 5.0
    q_value: float = 0.05

    def best_models(self, log_bf: NDArray[np.float64]) -> NDArray[np.int64]:
        """Per locus. NO_MODEL where nothing was fitted."""
        bf1, bf2, bf3 = log_bf.T
        conditions = [np.isnan(bf3), (bf1 > self.log_bf1) & (bf2 > self.log_bf2), bf3 > self.log_bf3]
        return np.select(conditions, [NO_MODEL, M1, M2], M0)

    def rule(self, model: int) -> str:
        if model == M1:
            return f"log_bf1 > {self.log_bf1:g} and log_bf2 > {self.log_bf2:g}"
        return f"log_bf3 > {self.log_bf3:g}"


DEFAULT_CUTOFFS = Cutoffs()


def model_names(models: NDArray[np.int64]) -> NDArray[np.object_]:
    return np.array([*MODEL_NAMES, None], object)[models]
