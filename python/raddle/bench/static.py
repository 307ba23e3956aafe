"""What can be measured without a GPU: the machine code, the compiler and the simulator."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raddle import _native
from raddle._explain import table
from raddle.bench import sass
from raddle.bench.cases import Attention, Case
from raddle.compiled import Compiled

_SIMULATED = Attention(d=128, causal=False, length=1024, tokens=1024, hidden=128)
_HEADINGS = ("case", "schedule", "II", "bound", "loop", "length", "spills", "C75xx", "compile s")


def _distinct(values: Iterable[object]) -> str:
    return "/".join(dict.fromkeys(map(str, values))) or "-"


def _loop_cells(case: Case, compiled: Compiled) -> list[str]:
    if _native.cuda_tool("nvdisasm") is None:
        return ["no nvdisasm", "-", "-"]
    codes = [sass.disassemble(kernel.cubin) for kernel in compiled.kernels]
    steady = [loop for code in codes for loop in code.steady_loops()]
    if not steady:
        return ["-", "-", "-"]
    worst = max(loop.length_per(case.unit_multiply_adds) for loop in steady)
    spills = sum(loop.spills for code in codes for loop in code.loops())
    return [_distinct(map(len, steady)), f"{worst:.2f} per {case.work_unit}", str(spills)]


def _row(case: Case, compiled: Compiled) -> list[str]:
    kernels = compiled.report["kernels"]
    schedules = [schedule for kernel in kernels for schedule in kernel["schedules"]]
    return [
        case.name,
        *(_distinct(entry[key] for entry in schedules) for key in ("status", "ii", "lower_bound")),
        *_loop_cells(case, compiled),
        str(sum("(C75" in note for kernel in kernels for note in kernel["ptxas_notes"])),
        f"{compiled.report['compile_seconds']:.1f}",
    ]


def _simulator_line(compiled: Compiled) -> str:
    if importlib.util.find_spec("ml_dtypes") is None:
        return "The simulator was not timed, since bf16 arrays need ml_dtypes."
    random = np.random.default_rng(0)
    inputs = [
        random.standard_normal(shape).astype(_SIMULATED.dtype.numpy) for shape in _SIMULATED.shapes
    ]
    start = time.perf_counter()
    compiled.simulate(*inputs)
    seconds = time.perf_counter() - start
    return f"The simulator ran one head of 1024 x 1024, d = 128, in {seconds:.2f} s, all checks on."


def representatives(cases: Sequence[Case]) -> list[Case]:
    """One case of each variant."""
    return list({case.variant: case for case in cases}.values())


def report(cases: Sequence[Case], artifacts: Mapping[str, Compiled | str]) -> list[str]:
    rows: list[Sequence[str]] = [_HEADINGS]
    notes = []
    for case in cases:
        artifact = artifacts[case.spec.name]
        if isinstance(artifact, Compiled):
            rows.append(_row(case, artifact))
        else:
            notes.append(f"{case.variant} {artifact}")
    if isinstance(simulated := artifacts.get(_SIMULATED.spec.name), Compiled):
        notes.append(_simulator_line(simulated))
    return [
        "Nothing here ran on a GPU. II and its bound are the model's cycles. `loop` counts the",
        "instructions of each role's steady loop in the machine code, and `spills` those in loops.",
        "",
        *table(rows),
        "",
        *notes,
    ]
