"""Checks Raddle's kernels on a GPU and times them beside their peers.

Without a GPU, prints what the compiler, the machine code and the simulator show.
"""

from __future__ import annotations

import argparse
import math
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from raddle.bench import gpu, static
from raddle.bench.artifacts import TARGETS, Artifacts, make_bundle
from raddle.bench.case import Case
from raddle.bench.cases import QUICK, ROWS, all_cases, representatives
from raddle.bench.worker import OutOfTime, Worker
from raddle.compiled import Compiled
from raddle.errors import Error

# Leaves a few seconds of the three minutes for starting and printing.
_QUICK_MINUTES = 2.9


def positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number below a million")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m raddle.bench", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help="run the cases whose names contain one of these")
    add("--row", type=int, choices=ROWS, action="append", help="run this row; may be repeated")
    add("--quick", action="store_true", help="run a case or two of each row, within 3 minutes")
    add("--list", action="store_true", help="print the rows and names of the cases")
    add("--target", choices=TARGETS, help="sm_90a by default; in a bundle, that of the bundle")
    add("--static", action="store_true", help="do not use a GPU")
    add("--bundle", type=Path, metavar="FOLDER", help="make a bundle there")
    add(
        "--out",
        type=Path,
        default=Path("bench-results"),
        metavar="FOLDER",
        help="for a GPU's figures and chart (default %(default)s)",
    )
    add("--resume", action="store_true", help="keep the cases that --out holds, and run the rest")
    add("--minutes", type=positive, help="stop then, and print the figures so far")
    add(
        "--timeout",
        type=positive,
        default=gpu.STEP_SECONDS,
        help="seconds for one step (default %(default)s)",
    )
    return parser


def _selected(flags: argparse.Namespace) -> list[Case]:
    cases = [
        case
        for case in all_cases()
        if any(part in case.name for part in flags.only or [""])
        and case.row in (flags.row or ROWS)
        and (case.name in QUICK or not flags.quick)
    ]
    if not cases:
        raise Error("no case fits that choice; --list shows them all")
    return cases


def _has_gpu(cases: Sequence[Case], artifacts: Artifacts) -> bool:
    for case in representatives(cases):
        if isinstance(artifact := artifacts.get(case.spec), Compiled):
            if problem := artifact.gpu_problem():
                print(f"No GPU to run on: {problem}")
            return problem is None
    return False


def _run(flags: argparse.Namespace) -> bool:
    cases = _selected(flags)
    if flags.list:
        print(*(f"{case.row:>2} {case.name}" for case in cases), sep="\n")
        return True
    if flags.bundle:
        size = make_bundle(cases, flags.bundle, flags.target)
        print(f"{flags.bundle} has {size / 1e6:.1f} MB. In it, run: python -m raddle.bench")
        return True

    minutes = flags.minutes or (_QUICK_MINUTES if flags.quick else math.inf)
    deadline = time.monotonic() + 60 * minutes
    artifacts = Artifacts(flags.target, deadline)
    if not flags.static and _has_gpu(cases, artifacts):
        artifacts.uses_cache = True
        artifacts.compile_together(cases)
        gpu.compile_peers(cases, deadline)
        with Worker(gpu.STEPS, flags.timeout, deadline) as worker:
            results = gpu.measure(cases, artifacts.get, worker, flags.out, flags.resume)
        print(f"\n{results.text()}\nThe figures and the chart are in {flags.out}.")
        return not any(outcome.problem for outcome in results.outcomes)
    with Worker(static.inspector_for(artifacts.target), flags.timeout, deadline) as worker:
        report = static.StaticReport(artifacts, worker)
        report.add(representatives(cases))
    print(*report.lines(), sep="\n")
    return report.is_complete


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return 0 if _run(_parser().parse_args(arguments)) else 1
    except Error as problem:
        print(f"error: {problem}", file=sys.stderr)
    except OutOfTime:
        print("error: time ran out before the first case", file=sys.stderr)
    return 1


if __name__ == "__main__":
    # Unwinding ends the worker, which may be holding the GPU.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
