"""Runs a call both in the simulator and on the GPU, and measures how far apart they end."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_kit.results import Outcome
from raddle.bench.worker import describe
from raddle.compiled import Compiled, gpu_target
from raddle.errors import Error

# These calls are small enough to simulate, so the GPU needs milliseconds.
LAUNCH_SECONDS = 20.0
# Approximate instructions and the order of sums may move a bf16 result by a unit, or 0.8%.
_MOST_DISTANCE = 0.01

# Where terms cancel or errors compound, the simulator's own seeds end further apart than that.
_OTHER_SEEDS = (101, 102, 103)

_simulate = Compiled.simulate


def _as_list(results: Any) -> list[NDArray[Any]]:
    return list(results) if isinstance(results, tuple | list) else [results]


def distance(found: NDArray[Any], expected: NDArray[Any]) -> float:
    """The relative distance of floats, or the share of integers that differ."""
    if expected.dtype.kind in "iub":
        return int(np.count_nonzero(found != expected)) / max(expected.size, 1)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(found) & np.isfinite(expected)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return math.inf
    error, size = np.linalg.norm(found[finite] - expected[finite]), np.linalg.norm(expected[finite])
    return float(error / size) if size else math.inf if error else 0.0


def _farthest(found: Any, expected: Any) -> float:
    return max(distance(*pair) for pair in zip(_as_list(found), _as_list(expected), strict=True))


def _copy_written(compiled: Compiled, arguments: Sequence[Any], out: Any) -> tuple[list[Any], Any]:
    """The call's operands, with copies of those that it writes. `run` needs them contiguous."""
    written = compiled.in_place
    own = [np.array(x, order="C") if n in written.values() else x for n, x in enumerate(arguments)]
    if out is None:
        return own, None
    return own, [
        None if n in written else np.array(x, order="C") for n, x in enumerate(_as_list(out))
    ]


class Comparison:
    """Of the calls of one case."""

    def __init__(self) -> None:
        self._distances: list[float] = []
        self._differs = False
        self._kernels: set[str] = set()
        # Kept here too, since a test may catch the error.
        self._failure: Outcome | None = None
        # This makes the context, which must not count towards a launch's time.
        gpu_target()

    def call(self, compiled: Compiled, *arguments: Any, out: Any = None, **options: Any) -> Any:
        """As `simulate`, but the results are the GPU's. What faults there is not launched."""
        before = _copy_written(compiled, arguments, out)
        results = _simulate(compiled, *arguments, out=out, **options)
        own, copies = _copy_written(compiled, *before)
        self._kernels.update(x.name for x in compiled.kernels_for(*own, out=copies))
        found = self._within_time(lambda: compiled.run(*own, out=copies))
        self._distances.append(gap := _farthest(found, results))
        if gap > _MOST_DISTANCE:
            calls = ((seed, *_copy_written(compiled, *before)) for seed in _OTHER_SEEDS)
            others = (_simulate(compiled, *x, out=y, seed=seed) for seed, x, y in calls)
            self._differs |= not any(gap <= 2 * _farthest(x, results) < math.inf for x in others)
        for ours, simulated in zip(_as_list(found), _as_list(results), strict=True):
            simulated[...] = ours
        return results

    def _within_time(self, launch: Callable[[], Any]) -> Any:
        answers: list[Any] = []

        def attempt() -> None:
            try:
                answers.append(launch())
            except Exception as problem:
                self._failure = Outcome("failed", describe(problem))

        if not self._failure:
            thread = threading.Thread(target=attempt, daemon=True)
            thread.start()
            thread.join(LAUNCH_SECONDS)
            if thread.is_alive():
                self._failure = Outcome("hung", f"a launch did not end in {LAUNCH_SECONDS:g} s")
        if self._failure:
            raise Error(self._failure.summary)
        return answers[0]

    def outcome(self, otherwise: Outcome | None = None) -> Outcome:
        """`otherwise` is what became of the case apart from its launches, if it did not pass."""
        worst = max(self._distances, default=0.0)
        if self._failure or (otherwise and (otherwise.is_problem or not self._distances)):
            outcome = self._failure or otherwise
            assert outcome
        elif not self._distances:
            outcome = Outcome("skipped", "it launches nothing on this GPU")
        else:
            summary = f"{worst:.2g} from the simulator"
            outcome = Outcome("differs" if self._differs else "passed", summary)
        outcome.details |= {
            "kernels": sorted(self._kernels),
            "calls": len(self._distances),
            "equal_calls": self._distances.count(0),
            "distance": worst if math.isfinite(worst) else None,
        }
        return outcome


def summary(outcomes: Collection[Outcome]) -> str:
    calls, equal = (
        sum(x.details.get(key, 0) for x in outcomes) for key in ("calls", "equal_calls")
    )
    passed = [x.details["distance"] for x in outcomes if x.status == "passed"]
    near = [x for x in passed if x <= _MOST_DISTANCE]
    return (
        f"{equal} of {calls} calls equal the simulator's; {len(near)} cases are within "
        f"{max(near, default=0):.2g}, and {len(passed) - len(near)} more within its seeds' spread"
    )
