"""Checks and times one case on the GPU. Runs in a worker process, since a kernel may hang."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from raddle.bench import peers
from raddle.bench.cases import Case
from raddle.compiled import Compiled

DEVICE = "cuda"

_ROUNDS = 15
_WARM_UP_ROUNDS = 3
_LEAST_CALLS = 4
_MOST_INPUT_SETS = 64


def _inputs(case: Case, mean: float = 0.0) -> list[Any]:
    dtype = getattr(torch, case.dtype.numpy_name)
    return [(torch.randn(shape, device=DEVICE) + mean).to(dtype) for shape in case.shapes]


def _errors(result: Any, exact: Any) -> list[float]:
    """The relative error of the whole result and of its worst row."""
    difference = result.double() - exact
    rows = difference.norm(dim=-1) / exact.norm(dim=-1)
    return [(difference.norm() / exact.norm()).item(), rows.max().item()]


def check(case: Case, compiled: Compiled) -> float:
    """The largest error as a share of what is allowed, so that up to 1 is right.

    Twice the error of a plain implementation is allowed, plus one rounding of the result.
    """
    torch.manual_seed(0)
    inputs = _inputs(case, mean=0.25)
    exact, plain = peers.reference(case, inputs), peers.plain(case, inputs)
    results = tuple(torch.full_like(x, math.nan) for x in plain)
    compiled(*inputs, out=results)
    torch.cuda.synchronize()
    shares = [
        error / (2 * usual + torch.finfo(result.dtype).eps / 2)
        for result, baseline, truth in zip(results, plain, exact, strict=True)
        for error, usual in zip(_errors(result, truth), _errors(baseline, truth), strict=True)
    ]
    return math.inf if any(map(math.isnan, shares)) else float(max(shares))


def _median_seconds(
    functions: Mapping[str, Callable[..., Any]], calls: Sequence[Sequence[Any]]
) -> dict[str, float]:
    """Replays each function's calls as a graph, taking turns so that all see the same clocks."""
    graphs = {}
    for name, function in functions.items():
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[name]):
            # Holding the results gives each call its own.
            results = [function(*inputs) for inputs in calls]
        del results
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(_WARM_UP_ROUNDS + _ROUNDS):
        for name, graph in graphs.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # The first replay keeps the GPU busy while the host enqueues the timed one.
            graph.replay()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(start.elapsed_time(end) / 1000 / len(calls))
    return {name: statistics.median(times[_WARM_UP_ROUNDS:]) for name, times in samples.items()}


def time(case: Case, compiled: Compiled) -> dict[str, float]:
    """The seconds of one call, for Raddle and for each peer that takes the case."""
    sets = [_inputs(case)]
    # Enough inputs that each has left the L2 cache before it is used again.
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    wanted = 1 + math.ceil(2 * cache_bytes / sum(x.nbytes for x in sets[0]))
    sets += [_inputs(case) for _ in range(min(wanted, _MOST_INPUT_SETS) - 1)]

    compiled(*sets[0])
    functions: dict[str, Callable[..., Any]] = {"Raddle": compiled}
    for name, peer in peers.peers(case).items():
        try:
            peer(*sets[0])
        except (ImportError, RuntimeError):
            continue
        functions[name] = peer
    torch.cuda.synchronize()
    return _median_seconds(functions, sets * math.ceil(_LEAST_CALLS / len(sets)))


def describe_gpu(copy_bytes: int = 2**30) -> str:
    """The card, the software, and the bandwidth of a plain copy, which bounds small cases."""
    source = torch.randn(copy_bytes // 4, device=DEVICE)
    seconds = _median_seconds({"copy": torch.clone}, [[source]] * _LEAST_CALLS)["copy"]
    return (
        f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}, "
        f"CUDA {torch.version.cuda}. A copy moves {2 * copy_bytes / seconds / 1e12:.2f} TB/s."
    )
