"""Counts bank conflicts and global traffic by running a case in the simulator."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raddle import sim
from raddle.bench import flow
from raddle.bench.case import Case, Shape
from raddle.compiled import Compiled
from raddle.dtypes import DType

_LABEL = re.compile(r"\s*([\w$]+):")
_BRANCH = re.compile(r"\bbra(?:\.uni)?\s+([\w$]+)")
_LLVM_LABEL = re.compile(r'([\w.$"-]+):')
_LLVM_BRANCH = re.compile(r'label %([\w.$"-]+)')
_GPU_ALIGNMENT = 256


class Conflicts(NamedTuple):
    """The wavefronts that bank conflicts add."""

    in_main_loops: int
    elsewhere: int
    # By warps, in main loops.
    accesses: int


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that lies as a GPU's allocator would place it, since sectors follow addresses."""
    memory = np.empty(array.nbytes + _GPU_ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _GPU_ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _aligned_results(compiled: Compiled, *arguments: Any) -> tuple[NDArray[Any], ...]:
    results = compiled.simulate(*arguments)
    return tuple(map(aligned, results if isinstance(results, tuple) else [results]))


def arguments_of(case: Case, forward: Compiled | None = None) -> list[Any]:
    """For a gradient, with what `forward` saves."""
    random = np.random.default_rng(0)

    def normal(dtype: DType, shape: Shape, mean: float) -> NDArray[Any]:
        return aligned(random.normal(mean, 1, shape).astype(dtype.numpy))

    arguments = case.arguments(normal, aligned, checking=False)
    if case.gradient and forward:
        return case.gradient.with_saved(arguments, functools.partial(_aligned_results, forward))
    return arguments


def main_loop_lines(ptx: str, busy_lines: Collection[int]) -> set[int]:
    """The lines of the innermost loops that hold a busy line. Loops that only wait hold none."""
    labels: dict[str, int] = {}
    loops = []
    for number, line in enumerate(ptx.splitlines(), 1):
        if label := _LABEL.match(line):
            labels[label[1]] = number
        if (branch := _BRANCH.search(line)) and branch[1] in labels:
            loop = range(labels[branch[1]], number + 1)
            if any(busy in loop for busy in busy_lines):
                loops.append(loop)
    return {
        number
        for loop in loops
        if not any(loop[0] < other[0] and other[-1] <= loop[-1] for other in loops)
        for number in loop
    }


def llvm_main_loop_lines(ir: str, busy_lines: Collection[int]) -> set[int]:
    """The same for LLVM IR, whose blocks stand in any order."""
    labels: dict[str, int] = {}
    blocks: list[dict[int, str]] = [{}]
    for number, line in enumerate(ir.splitlines(), 1):
        if label := _LLVM_LABEL.match(line):
            labels[label[1]] = len(blocks)
            blocks.append({})
        blocks[-1][number] = line
    successors = [
        [labels[name] for name in _LLVM_BRANCH.findall("\n".join(block.values()))]
        for block in blocks
    ]
    busy = [at for at, block in enumerate(blocks) if not block.keys().isdisjoint(busy_lines)]
    bodies = flow.innermost_loops(successors, busy).values()
    return {number for body in bodies for at in body for number in blocks[at]}


def bank_conflicts(compiled: Compiled, arguments: Sequence[Any]) -> Conflicts:
    counts: dict[str, sim.Counts] = {}
    compiled.simulate(*arguments, counts=counts)
    kernels = (kernel for stage in compiled.kernels for kernel in stage.alternatives)
    return split_conflicts(
        (x.ptx or x.ll, counts[x.name].shared) for x in kernels if x.name in counts
    )


def split_conflicts(kernels: Iterable[tuple[str, Mapping[int, sim.Conflicts]]]) -> Conflicts:
    """From the PTX or LLVM IR of each kernel, and its counts by line."""
    inside: list[sim.Conflicts] = []
    outside: list[sim.Conflicts] = []
    for code, shared in kernels:
        lines = (llvm_main_loop_lines if "amdgpu_kernel" in code else main_loop_lines)(code, shared)
        for line, counted in shared.items():
            (inside if line in lines else outside).append(counted)
    return Conflicts(
        sum(x.excess for x in inside),
        sum(x.excess for x in outside),
        sum(x.accesses for x in inside),
    )


def traffic_over_least(compiled: Compiled, arguments: Sequence[Any]) -> float:
    """Over moving each large operand once. Small ones, such as a gain, stay in the cache."""
    results = _aligned_results(compiled, *arguments)
    counts: dict[str, sim.Counts] = {}
    compiled.simulate(*arguments, out=results, counts=counts)
    sizes = [getattr(operand, "nbytes", 0) for operand in (*arguments, *results)]
    least = dict(zip(compiled.operand_names, sizes, strict=False))
    small = {name for name, size in least.items() if size < max(sizes) / 2}
    moved: Counter[str] = Counter()
    for counted in counts.values():
        for name, traffic in counted.traffic.items():
            if name not in small:
                moved[name] += traffic.read + traffic.written
    # A backward pass takes operands that it has no use for.
    return moved.total() / sum(size for name, size in least.items() if moved[name])
