"""Checks Raddle's kernels on a GPU and times them beside their peers.

Without a GPU, prints what the machine code, the compiler and the simulator show.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from raddle.bench import artifacts, gpu, static
from raddle.bench.cases import Case, all_cases
from raddle.compiled import Compiled
from raddle.errors import Error


def _parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m raddle.bench", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names contain one of these")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--static", action="store_true", help="do not use a GPU")
    parser.add_argument("--bundle", type=Path, metavar="FOLDER", help="make a bundle there")
    parser.add_argument(
        "--timeout", type=float, default=60, help="seconds to check or time a case (default 60)"
    )
    return parser.parse_args()


def _on_gpu(cases: Sequence[Case], found: dict[str, Compiled | str], timeout: float) -> bool:
    worker = gpu.Worker("raddle.bench.measure", timeout)
    try:
        try:
            heading = worker.call("describe_gpu")
        except Error as problem:
            raise Error(f"the benchmark needs PyTorch with CUDA on this GPU: {problem}") from None
        outcomes = gpu.measure(cases, found, worker)
    finally:
        worker.stop()
    print(heading, *gpu.report(outcomes), sep="\n")
    return not any(outcome.problem for outcome in outcomes)


def _run(flags: argparse.Namespace) -> bool:
    cases = [case for case in all_cases() if any(part in case.name for part in flags.only or [""])]
    if not cases:
        raise Error(f"no case has {' or '.join(flags.only)} in its name; --list shows them")
    if flags.list:
        print(*(case.name for case in cases), sep="\n")
        return True
    if flags.bundle:
        size = artifacts.make_bundle(cases, flags.bundle)
        print(f"{flags.bundle} has {size / 1e6:.1f} MB. In it, run: python -m raddle.bench")
        return True

    few = static.representatives(cases)
    found = artifacts.obtain(few)
    compiled = [artifact for artifact in found.values() if isinstance(artifact, Compiled)]
    if compiled and not flags.static:
        problem = compiled[0].gpu_problem()
        if problem is None:
            found |= artifacts.obtain([case for case in cases if case.spec.name not in found])
            return _on_gpu(cases, found, flags.timeout)
        print(f"No GPU to run on: {problem}\n")
    print(*static.report(few, found), sep="\n")
    return len(compiled) == len(found)


def main() -> int:
    try:
        return 0 if _run(_parse_flags()) else 1
    except Error as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
