"""The device sampler: chains stay on the GPU, and one CUDA graph takes them all through many steps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.device import Device, DeviceArray
from phyloacc_gpu.common.launcher import PythonKernel
from phyloacc_gpu.drivers.pools import Kind, idle_slots
from phyloacc_gpu.drivers.step_kernel import PARAMETERS, SHAPE, step_kernel
from phyloacc_gpu.likelihood.cuda import CudaScorer
from phyloacc_gpu.model.locus import Patterns
from phyloacc_gpu.sampler.chain import OWN_FIELDS, Chain

STEPS_A_LAUNCH = 64
"""A slot whose round has ended waits for the rest of these. The shortest rounds have a few hundred steps."""


class DevicePool:
    """The host holds one slot's worth of chains, through which all transfers pass."""

    def __init__(self, device: Device, kind: Kind, slots: int) -> None:
        problem, capacity = kind.factory.problem, kind.capacity(slots)
        self._replicates, self._chains = kind.factory.settings.replicates, capacity.trees
        self.scorer = scorer = CudaScorer(device, problem.substitution, problem.compositions, capacity)
        self._kernel, self._stream = PythonKernel(device, step_kernel, PARAMETERS), scorer.stream
        self._staged = staged = Chain._make(map(device.pinned, kind.one_slot()))
        self._scores = device.pinned(np.zeros((self._replicates, capacity.blocks)))
        self._arrays = {"request": scorer.device_requests, "edges": scorer.device_edges}
        for name, field in staged._asdict().items():
            if name not in self._arrays:
                self._arrays[name] = DeviceArray(device, field.size * (slots if name in OWN_FIELDS else 1), field.dtype)

        self._shape, shape = DeviceArray(device, 1, SHAPE), np.zeros(1, SHAPE)
        shape["chains"], shape["replicates"], shape["blocks"] = capacity.trees, self._replicates, capacity.blocks
        shape["draws"], shape["nodes"] = staged.drawn_nodes.shape[1:]
        shape["words"], shape["compositions"] = staged.bases.shape[3], len(staged.compositions)
        idle_cores = np.zeros(capacity.trees, staged.core.dtype)
        self._shape.upload(shape, self._stream)
        self._arrays["core"].upload(idle_cores, self._stream)
        self._arrays["request"].upload(scorer.requests, self._stream)
        self.store(0, Chain._fields[len(OWN_FIELDS) :])
        self.launch = device.record(self._enqueue_steps, self._stream)

    def _enqueue_steps(self) -> None:
        arguments = *(self._arrays[name] for name in Chain._fields), self.scorer.device_loglik, self._shape
        for _ in range(STEPS_A_LAUNCH):
            self._kernel.launch(self._chains, self._stream, *arguments)
            self.scorer.enqueue_scoring()
        self.scorer.device_requests.download(self.scorer.requests, self._stream)

    def fetch(self, slot: int, fields: Sequence[str]) -> Chain:
        for name in fields:
            field = getattr(self._staged, name)
            self._arrays[name].download(field, self._stream, start=slot * field.size)
        self._stream.synchronize()
        return self._staged

    def store(self, slot: int, fields: Sequence[str]) -> None:
        for name in fields:
            field = getattr(self._staged, name)
            self._arrays[name].upload(field, self._stream, start=slot * field.size)
        self._stream.synchronize()

    def load(self, slot: int, patterns: Patterns) -> None:
        self.scorer.load(slot, patterns)

    def scores(self, slot: int) -> NDArray[np.float64]:
        self.scorer.device_loglik.download(self._scores, self._stream, start=slot * self._scores.size)
        self._stream.synchronize()
        return self._scores

    def wait(self) -> NDArray[np.bool_]:
        self._stream.synchronize()
        return idle_slots(self.scorer.requests, self._replicates)
