"""Scratch tensors and timing on a GPU through PyTorch, for tuning and for the benchmark."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from raddle.dtypes import DType

DEVICE = "cuda"

# Behind the L2 cache of an MI300X or MI355X, which is all that PyTorch reports.
_AMD_LAST_CACHE_BYTES = 2**28
_MOST_ARGUMENT_SETS = 128
_BATCH_SECONDS = 2e-3
_WARM_UP_ROUNDS = 3
_ROUNDS = 15
# Slow calls get fewer rounds.
_LEAST_ROUNDS = 3
_PATIENCE_SECONDS = 1.0
_ELEMENTS_AT_ONCE = 2**26


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def normal(dtype: DType, shape: tuple[int, ...], mean: float) -> Any:
    element = getattr(torch, dtype.numpy_name)
    # PyTorch draws no fp8 numbers.
    drawn = torch.float16 if element.itemsize == 1 else element
    return torch.empty(shape, dtype=drawn, device=DEVICE).normal_(mean).to(element)


def upload(array: NDArray[Any]) -> Any:
    # PyTorch takes no bf16 or fp8 from NumPy, so those go as their bits.
    bits = array.copy().view(f"i{array.itemsize}")
    return torch.from_numpy(bits).to(DEVICE).view(getattr(torch, array.dtype.name))


def run_into_poison(compiled: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The results, in which an element that is never written shows: as NaN, or as -1."""
    in_place = getattr(compiled, "in_place", {})
    arguments = [x.clone() if at in in_place.values() else x for at, x in enumerate(arguments)]
    results = as_tuple(compiled(*arguments))
    for number, result in enumerate(results):
        if number not in in_place:
            result.view(-1).view(torch.uint8).fill_(255)
    compiled(*arguments, out=results)
    torch.cuda.synchronize()
    return results


def difference(result: Any, expected: Any) -> float:
    """The relative distance of two float tensors, or the share of integers that differ."""
    if result.shape != expected.shape:
        return math.inf
    error = size = 0.0
    for a, b in zip(
        *(x.flatten().split(_ELEMENTS_AT_ONCE) for x in (result, expected)), strict=True
    ):
        if expected.is_floating_point():
            a, b = a.double(), b.double()
            error += float((a - b).masked_fill((a == b) | a.isnan() & b.isnan(), 0).square().sum())
            size += float(b.nan_to_num(0, 0, 0).square().sum())
        else:
            error += int((a != b).sum())
            size += len(b)
    share = error / size if size else math.inf if error else 0.0
    return math.sqrt(share) if expected.is_floating_point() else share


def total_bytes(arguments: Sequence[Any]) -> int:
    return sum(getattr(argument, "nbytes", 0) for argument in arguments)


def rotation(make: Callable[[], Sequence[Any]]) -> list[Sequence[Any]]:
    """So many sets of arguments that each has left the caches before it is used again."""
    first = make()
    cache = torch.cuda.get_device_properties(None).L2_cache_size
    times_over = (_AMD_LAST_CACHE_BYTES if torch.version.hip else cache) / max(
        1, total_bytes(first)
    )
    count = 1 if times_over < 1 / 8 else min(1 + math.ceil(2 * times_over), _MOST_ARGUMENT_SETS)
    return [first, *(make() for _ in range(count - 1))]


class Batch(NamedTuple):
    """Calls that are timed as one."""

    enqueue: Callable[[], None]
    calls: int


def _seconds(enqueue: Callable[[], None]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The first batch keeps the GPU busy while the host enqueues the timed one.
    enqueue()
    start.record()
    enqueue()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


def batch(calls: Sequence[Callable[[], Any]], as_graph: bool = True) -> Batch:
    """Goes through `calls` often enough to be timed. A graph leaves the host's time out."""

    def enqueue(passes: int) -> None:
        for _ in range(passes):
            # Holding the results gives each call its own.
            results = [call() for call in calls]
            del results

    passes = math.ceil(_BATCH_SECONDS / max(_seconds(lambda: enqueue(1)), 1e-5))
    if not as_graph:
        return Batch(lambda: enqueue(passes), passes * len(calls))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="relaxed"):
        enqueue(passes)

    def replay(calls: object = calls) -> None:
        """Keeps `calls` alive, since the graph points into their tensors."""
        graph.replay()

    return Batch(replay, passes * len(calls))


def median_seconds(batches: Mapping[str, Batch]) -> dict[str, float]:
    """The seconds of one call. The batches take turns, so that all see the same clocks."""
    rounds: list[list[float]] = []
    while len(rounds) < _WARM_UP_ROUNDS + _ROUNDS:
        rounds.append([_seconds(batch.enqueue) for batch in batches.values()])
        if len(rounds) >= _LEAST_ROUNDS and sum(map(sum, rounds)) > _PATIENCE_SECONDS:
            break
    kept = rounds[min(_WARM_UP_ROUNDS, len(rounds) - _LEAST_ROUNDS) :]
    return {
        name: statistics.median(samples) / batch.calls
        for (name, batch), samples in zip(batches.items(), zip(*kept, strict=True), strict=True)
    }
