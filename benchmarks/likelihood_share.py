"""What part of the engine's time goes to likelihoods."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point
from phyloacc_gpu.drivers import threaded
from phyloacc_gpu.drivers.backends import has_device_sampler
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.likelihood.cpu import Workspace, rescore, revert
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.model.locus import Locus
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import Chain, chain_in
from phyloacc_gpu.sampler.settings import Settings
from phyloacc_gpu.sampler.start import ChainFactory
from phyloacc_gpu.sampler.step import decide, propose

INTERRUPTED = 3_000_000
"""A step of more cycles than this lost its core to another process, and is left out."""


@intrinsic
def _cycles(_: Any) -> tuple[Any, Callable[..., Any]]:
    def lower(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        counter = builder.module.declare_intrinsic("llvm.readcyclecounter", fnty=ir.FunctionType(ir.IntType(64), []))
        return builder.call(counter, [])

    return types.int64(), lower


@entry_point
def _counted_round(replicates: Chain, work: Workspace, loglik: NDArray[np.float64], cycles: NDArray[np.int64]) -> None:
    """The CPU's loop has no calls left for a profiler to see. This copy counts cycles: the likelihood's, and all."""
    for index in range(len(replicates.core)):
        chain = chain_in(replicates, index)
        chain.core.needs_full_score = True
        last = _cycles()
        while propose(chain):
            start = _cycles()
            flipped = rescore(work, chain.request, chain.edges, loglik)
            end = _cycles()
            if end - last < INTERRUPTED:
                cycles[0] += end - start
                cycles[1] += end - last
            last = end
            if not decide(chain, loglik):
                revert(work, flipped)


def on_the_cpu(problem: Problem, loci: Sequence[Locus], seconds: float) -> float:
    """From the first rounds of some loci, in about this many seconds."""
    cycles, spent = np.zeros(2, np.int64), [0.0]

    def counted(replicates: Chain, work: Workspace, loglik: NDArray[np.float64], _most: int) -> None:
        if not cycles[1]:
            _counted_round(replicates, work, loglik, cycles)  # this call may compile
            return
        start = time.thread_time()
        _counted_round(replicates, work, loglik, cycles)
        spent[0] += time.thread_time() - start
        if spent[0] > seconds:
            raise TimeoutError

    factory = ChainFactory(problem, Settings(), 1)
    with mock.patch.object(threaded, "run_steps", counted), contextlib.suppress(TimeoutError):
        list(threaded.fit_on_threads((Task(key, factory, locus) for key, locus in enumerate(loci)), 1))
    return float(cycles[0] / cycles[1])


@contextlib.contextmanager
def watching_the_gpu() -> Iterator[Callable[[float], float]]:
    """Gives a function from the engine's seconds to the share.

    For the host sampler, that is the time for which the host waits. For the device sampler, it is the time of the
    likelihood kernels over that of whole steps, in the tenth launch, with nothing else on the device.
    """
    waits, collect = [0.0], CudaScorer.collect
    shares: list[float] = []

    def timed_collect(scorer: CudaScorer) -> NDArray[np.float64]:
        waits[0] += _seconds(scorer.stream.synchronize)
        return collect(scorer)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(CudaScorer, "collect", timed_collect))
        if has_device_sampler():
            from phyloacc_gpu.drivers.resident import STEPS_A_LAUNCH, DevicePool

            pools: list[DevicePool] = []
            wait = DevicePool.wait

            def probing_wait(pool: DevicePool) -> NDArray[np.bool_]:
                pools.extend([pool] * (len(pools) < 10))
                if len(pools) == 10 and not shares:
                    list(map(wait, pools))
                    scoring = _seconds(*[pool.scorer.enqueue_scoring] * STEPS_A_LAUNCH, pool.scorer.stream.synchronize)
                    shares.append(scoring / _seconds(pool.launch, pool.scorer.stream.synchronize))
                    pools[:] = [pool] * 10
                return wait(pool)

            stack.enter_context(mock.patch.object(DevicePool, "wait", probing_wait))
        yield lambda seconds: shares[0] if shares else waits[0] / seconds


def _seconds(*calls: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - start
