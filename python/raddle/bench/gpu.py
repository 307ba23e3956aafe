"""Takes cases through their steps on a GPU, so that no failure costs more than its own figure."""

from __future__ import annotations

import contextlib
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from raddle._files import write_atomically
from raddle.bench import artifacts, chart, program_cases
from raddle.bench.case import Case, Spec
from raddle.bench.cases import most_telling_first
from raddle.bench.results import CEILINGS, RADDLE, Card, Outcome, Results, read
from raddle.bench.worker import Hang, OutOfTime, Worker
from raddle.compiled import Compiled
from raddle.errors import Error

STEPS = "raddle.bench.measure:Gpu"
STEP_SECONDS = 80

_PEER_COMPILE_SECONDS = 180
# A launch compiles nothing, so one that hangs need not be waited for as long.
_LAUNCH_SHARE = 0.25
_MOST_HANGS_OF_A_PEER = 2
# Each holds a case's tensors in the GPU's memory.
_MOST_COMPILING_WORKERS = 16
# Further from Raddle's right result than this, a peer has computed something else.
_MOST_PEER_DISTANCE = 0.2


class _WorkerLost(Exception):
    """The timing must start again, without what has just ended the worker."""


class Run:
    """Remembers failures, so as not to pay for the same one in every case."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._hanging_variants: set[str] = set()
        self._hangs_of_peers: Counter[str] = Counter()
        # By row and contender.
        self._without_graph: set[tuple[int, str]] = set()
        try:
            self.card = Card(**worker.call("card"))
        except Error as problem:
            raise Error(f"the benchmark needs a PyTorch that runs on this GPU: {problem}") from None
        for kind in CEILINGS:
            try:
                self.card.ceilings[kind] = worker.call("ceiling", kind)
            except Error as problem:
                self.card.notes.append(f"The ceiling for {kind} was not measured: {problem}")

    def measure(self, case: Case, passes: Sequence[Compiled] | str) -> Outcome:
        outcome = Outcome(case.name, case.row, case.flops)
        if isinstance(passes, str):
            outcome.problem = passes
        elif self.has_hung(case):
            outcome.problem = "was not run, since its variant has hung"
        else:
            try:
                self._check(case, passes, outcome)
                self._time(case, passes, outcome)
            except Error as problem:
                outcome.problem = f"failed: {problem}"
        return outcome

    def has_hung(self, case: Case) -> bool:
        """Whether Raddle's kernel has, in any case of that variant."""
        return case.variant in self._hanging_variants

    def _check(self, case: Case, passes: Sequence[Compiled], outcome: Outcome) -> None:
        try:
            moved = self._worker.call("launch", case, *passes, share_of_timeout=_LAUNCH_SHARE)
        except Hang:
            self._hanging_variants.add(case.variant)
            raise
        outcome.bytes = moved
        outcome.floor_seconds = self.card.floor_seconds(case, moved)
        # The time is worth having even so, since the fault may be the check's.
        try:
            error = self._worker.call("check", case)
        except Error as problem:
            outcome.problem = f"is UNCHECKED: {problem}"
            return
        outcome.error = error if math.isfinite(error) else None
        if not error <= 1:
            outcome.problem = f"is WRONG: its error is {error:.3g} times what is allowed"

    def _time(self, case: Case, passes: Sequence[Compiled], outcome: Outcome) -> None:
        while not outcome.seconds:
            try:
                peers = self._worker.call("prepare", case, *passes)
                self._enter(case, RADDLE, outcome)
                for name in peers:
                    if name not in outcome.absent_peers and self._takes_part(name, outcome):
                        self._enter(case, name, outcome)
                outcome.seconds = self._worker.call("time")
            except _WorkerLost:
                continue
        outcome.without_graph = [x for x in outcome.seconds if (case.row, x) in self._without_graph]

    def _takes_part(self, peer: str, outcome: Outcome) -> bool:
        if self._hangs_of_peers[peer] >= _MOST_HANGS_OF_A_PEER:
            outcome.absent_peers[peer] = "it has hung in earlier cases"
            return False
        try:
            distance = self._worker.call("try_peer", peer)
        except Error as problem:
            self._hangs_of_peers[peer] += isinstance(problem, Hang)
            outcome.absent_peers[peer] = str(problem)
            raise _WorkerLost from None
        if isinstance(distance, str):
            outcome.absent_peers[peer] = distance
        elif not (outcome.problem or distance <= _MOST_PEER_DISTANCE):
            outcome.absent_peers[peer] = f"its result is off by {distance:.2g}"
        return peer not in outcome.absent_peers

    def _enter(self, case: Case, name: str, outcome: Outcome) -> None:
        as_graph = (case.row, name) not in self._without_graph
        try:
            self._worker.call("enter", name, as_graph)
        except Error as problem:
            if as_graph:
                self._without_graph.add((case.row, name))
                raise _WorkerLost from None
            # So the graph was not at fault.
            self._without_graph.discard((case.row, name))
            if name == RADDLE:
                raise
            outcome.absent_peers[name] = str(problem)
            raise _WorkerLost from None


def compile_peers(cases: Sequence[Case], deadline: float) -> None:
    """Compiles them on all cores, so that the one worker that times them finds them cached."""
    # Whole programs take longest, so they start first.
    pending = iter(sorted(cases, key=lambda case: case.row != program_cases.ROW))

    def drain(_: int) -> None:
        with Worker(STEPS, _PEER_COMPILE_SECONDS, deadline) as worker:
            for case in pending:
                # If it fails again when it is timed, that is reported.
                with contextlib.suppress(Error):
                    worker.call("compile_peers", case)

    count = min(len(os.sched_getaffinity(0)), _MOST_COMPILING_WORKERS, len(cases))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(drain, range(count)))


def _smallest_first(cases: Sequence[Case]) -> list[Case]:
    variants = [case.variant for case in cases]
    return sorted(cases, key=lambda case: (variants.index(case.variant), *case.sizes.values()))


def _write(results: Results, folder: Path) -> None:
    write_atomically(folder / "results.json", results.json())
    write_atomically(folder / "results.txt", results.text())
    write_atomically(folder / "results.svg", chart.draw(results))


def measure(
    cases: Sequence[Case],
    artifact_of: Callable[[Spec], Compiled | str],
    worker: Worker,
    folder: Path,
    resume: bool = False,
) -> Results:
    """Rewrites the files in `folder` after each case. `resume` keeps the cases that they hold."""
    run = Run(worker)
    results = Results(run.card)
    if resume and (folder / "results.json").exists():
        earlier = read(folder / "results.json")
        if earlier.card.name != run.card.name:
            raise Error(f"{folder} holds figures of {earlier.card.name}, not of {run.card.name}")
        results.outcomes = earlier.outcomes
    print(run.card, flush=True)
    _write(results, folder)

    places = {case.name: place for place, case in enumerate(_smallest_first(cases))}
    done = {outcome.name for outcome in results.outcomes}
    pending = [case for case in most_telling_first(cases) if case.name not in done]
    for number, case in enumerate(pending):
        try:
            outcome = run.measure(case, artifacts.gather(case, artifact_of))
        except OutOfTime:
            run.card.notes.append(f"Time ran out. --resume runs the other {len(pending) - number}.")
            _write(results, folder)
            break
        results.outcomes.append(outcome)
        results.outcomes.sort(key=lambda outcome: (outcome.row, places.get(outcome.name, -1)))
        _write(results, folder)
        print(f"[{number + 1}/{len(pending)}] {outcome}", flush=True)
    return results
