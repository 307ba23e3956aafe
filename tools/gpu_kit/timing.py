"""Takes the benchmark's cases through its own steps: a check at full size, then times."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from gpu_kit import kinds
from gpu_kit.results import Outcome, Status
from gpu_kit.stage import Stage
from raddle.bench import gpu, results
from raddle.bench.artifacts import Artifacts, gather
from raddle.bench.cases import all_cases, most_telling_first
from raddle.bench.worker import Worker


class Time(Stage):
    """One case of each variant."""

    name = "time"
    steps = gpu.STEPS
    timeout = gpu.STEP_SECONDS
    most_workers = 1

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self._cases = {case.name: case for case in most_telling_first(all_cases())}
        self._run: gpu.Run | None = None

    def cases(self, deadline: float) -> list[str]:
        return list(kinds.cases())

    def prepare(self, names: Sequence[str], deadline: float) -> None:
        self._run = None
        self._artifacts = Artifacts(self.target, deadline)
        self._artifacts.uses_cache = True
        cases = [self._cases[name] for name in names]
        self._artifacts.compile_together(cases)
        gpu.compile_peers(cases, deadline)

    def run(self, worker: Worker, name: str) -> Outcome:
        self._run = self._run or gpu.Run(worker)
        case = self._cases[name]
        found = self._run.measure(case, gather(case, self._artifacts.get))
        details = {"case": dataclasses.asdict(found), "card": dataclasses.asdict(self._run.card)}
        if found.problem:
            status: Status = "hung" if self._run.has_hung(case) else "failed"
            return Outcome(status, found.problem, details, is_figure=True)
        _, _, microseconds, _, _, share, ratio, peers = found.cells()
        summary = f"{microseconds} us, {share} of ceiling, ratio {ratio} to {peers or 'no peer'}"
        return Outcome("passed", summary, details, is_figure=True)

    def summary(self, outcomes: Collection[Outcome]) -> str:
        measured = [x.details for x in outcomes if x.details]
        if not measured:
            return ""
        card = results.Card(**measured[-1]["card"])
        means = results.Results(card, [results.Outcome(**x["case"]) for x in measured]).means()
        ratios = ", ".join(f"{mean.title} {mean.ratio:.2f}" for mean in means if mean.ratio)
        return f"{card} Mean ratios: {ratios or 'none'}"


class Sweep(Time):
    """The other sizes."""

    name = "sweep"
    goes_last = True

    def cases(self, deadline: float) -> list[str]:
        return [name for name in self._cases if name not in kinds.cases()]
