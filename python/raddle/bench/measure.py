"""The steps of the benchmark that touch the GPU. They run in a worker, since any may hang."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch._inductor.config

from raddle import _torch, dtypes
from raddle.bench import check, peers
from raddle.bench.case import Case
from raddle.bench.results import RADDLE
from raddle.bench.worker import describe
from raddle.compiled import Compiled


def _operands(case: Case, arguments: Sequence[Any], forward: Compiled | None) -> Sequence[Any]:
    """What the measured artifact takes."""
    return case.gradient.with_saved(arguments, forward) if case.gradient and forward else arguments


class Gpu:
    """Holds one case at a time. The methods stand in the order in which a case goes through."""

    copy_bytes = 2**30
    gemm_size = 8192

    def __init__(self) -> None:
        torch.zeros(1, device=_torch.DEVICE)
        if torch.version.hip:
            torch.backends.cuda.preferred_blas_library("hipblaslt")
        # What Inductor tunes while `compile_peers` shares the GPU must not be kept.
        torch._inductor.config.autotune_local_cache = False
        self._clear()

    def _clear(self) -> None:
        torch.cuda.synchronize()
        self._sets: list[Sequence[Any]] = []
        self._results: Sequence[Any] = ()
        self._peers: dict[str, peers.Peer] = {}
        self._calls: dict[str, list[peers.Call]] = {}
        self._batches: dict[str, _torch.Batch] = {}
        torch.cuda.empty_cache()

    def compile_peers(self, case: Case) -> None:
        """Fills their caches. Other workers do the same meanwhile."""
        torch._inductor.config.compile_threads = 1
        torch.compiler.reset()
        if slow := [peer for name, peer in peers.of(case).items() if name in peers.COMPILED]:
            arguments = case.arguments(_torch.normal, _torch.upload, checking=False)
            for peer in slow:
                peer(*arguments)()
            del arguments
        self._clear()

    def card(self) -> dict[str, str]:
        driver = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
        return {
            "name": torch.cuda.get_device_name(),
            "software": f"PyTorch {torch.__version__}, {driver}",
        }

    def ceiling(self, kind: str) -> float:
        """Bytes a second for "copy", or operations a second in a GEMM of the named type."""
        call: Callable[[], Any]
        if kind == "copy":
            source = _torch.normal(dtypes.f32, (self.copy_bytes // 4,), 0)
            call, work = source.clone, 2 * self.copy_bytes
        else:
            size = self.gemm_size
            a, b = (_torch.normal(dtypes.from_name(kind), (size, size), 0) for _ in range(2))
            call = peers.scaled_mm(a, b, 1.0, 1.0) if a.itemsize == 1 else lambda: a @ b.T
            work = 2 * size**3
        # These calls are long enough to hide the host's time.
        return work / _torch.median_seconds({kind: _torch.batch([call], as_graph=False)})[kind]

    def launch(self, case: Case, compiled: Compiled, forward: Compiled | None = None) -> int:
        """Runs the case on the check's arguments. Returns the least bytes that it must move."""
        self._clear()
        torch.manual_seed(0)
        arguments = case.arguments(_torch.normal, _torch.upload, checking=True)
        self._results = _torch.run_into_poison(compiled, _operands(case, arguments, forward))
        self._sets = [arguments]
        return _torch.total_bytes([*arguments, *self._results]) - case.unread_bytes

    def check(self, case: Case) -> float:
        return check.share_of_allowed_error(case, self._sets[0], self._results)

    def prepare(self, case: Case, compiled: Compiled, forward: Compiled | None = None) -> list[str]:
        """Makes the arguments to time with. Returns the names of the peers."""
        self._clear()
        # Past a few shapes, torch.compile would stop compiling.
        torch.compiler.reset()
        self._sets = _torch.rotation(
            lambda: case.arguments(_torch.normal, _torch.upload, checking=False)
        )
        self._calls[RADDLE] = [
            functools.partial(compiled, *_operands(case, x, forward)) for x in self._sets
        ]
        self._results = _torch.as_tuple(self._calls[RADDLE][0]())
        torch.cuda.synchronize()
        self._peers = peers.of(case)
        return list(self._peers)

    def try_peer(self, name: str) -> float | str:
        """How far the peer's result is from Raddle's, or why it has none."""
        try:
            calls = [self._peers[name](*arguments) for arguments in self._sets]
            # A peer may leave out the later results, such as the log-sum-exp.
            distances = list(map(_torch.difference, _torch.as_tuple(calls[0]()), self._results))
        except Exception as problem:
            # This raises too if the peer has left the GPU unusable, which replaces the worker.
            torch.cuda.synchronize()
            return describe(problem)
        self._calls[name] = calls
        return math.nan if any(map(math.isnan, distances)) else max(distances)

    def enter(self, name: str, as_graph: bool) -> None:
        self._batches[name] = _torch.batch(self._calls[name], as_graph)
        # If it is going to fail, it must do so while it is the only suspect.
        self._batches[name].enqueue()
        torch.cuda.synchronize()

    def time(self) -> dict[str, float]:
        return _torch.median_seconds(self._batches)
