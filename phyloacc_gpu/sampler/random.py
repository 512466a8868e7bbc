"""A counter-based random stream: the n-th number depends on the chain's key and on n alone."""

import math

import numpy as np

from phyloacc_gpu.common.jit import Record, compiled, inlined

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inlined
def scramble(bits: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * _MULTIPLIERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MULTIPLIERS[1]
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(core: Record) -> float:
    """Strictly between 0 and 1."""
    core.random_counter += _GOLDEN_RATIO
    return float((np.int64(scramble(core.random_counter ^ core.random_key) >> np.uint64(12)) + 0.5) * 2.0**-52)


@inlined
def key(core: Record) -> np.uint32:
    """For a stream of vectors."""
    return np.uint32(uniform(core) * 2.0**32)


@inlined
def below(core: Record, count: int) -> int:
    return int(uniform(core) * count)


@inlined
def exponential(core: Record) -> float:
    return -math.log(uniform(core))


@inlined
def stride(core: Record) -> float:
    """A symmetric step of size about 1. It avoids 0, since tiny steps waste a likelihood."""
    step = 2 * uniform(core) - 1
    return step + math.copysign(0.4, step)


@inlined
def accepts(core: Record, log_ratio: float) -> bool:
    """The Metropolis rule. NaN rejects."""
    return log_ratio >= 0 or uniform(core) < math.exp(log_ratio)


@compiled
def gamma(core: Record, shape: float) -> float:
    """Marsaglia and Tsang's method, at scale 1."""
    boost = uniform(core) ** (1 / shape) if shape < 1 else 1.0
    mode = (shape + 1 if shape < 1 else shape) - 1 / 3
    while True:
        normal = math.sqrt(2 * exponential(core)) * math.cos(2 * math.pi * uniform(core))
        cube = (1 + normal / math.sqrt(9 * mode)) ** 3
        if cube > 0 and -exponential(core) < normal * normal / 2 + mode * (1 - cube + math.log(cube)):
            return float(boost * mode * cube)


@compiled
def beta(core: Record, a: float, b: float) -> float:
    if a == 1:
        return -math.expm1(-exponential(core) / b)
    if b == 1:
        return math.exp(-exponential(core) / a)
    successes = gamma(core, a) + 1e-300
    return successes / (successes + gamma(core, b))
