"""The benchmark on a GPU: check every case, time those that are right, and make one table."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from raddle._explain import table
from raddle.bench.cases import Case
from raddle.compiled import Compiled
from raddle.errors import Error

_START_SECONDS = 180


def _serve(module_name: str, pipe: Connection) -> None:
    try:
        module = importlib.import_module(module_name)
        pipe.send((True, None))
        while True:
            function, arguments = pipe.recv()
            pipe.send((True, getattr(module, function)(*arguments)))
    except Exception as problem:
        pipe.send((False, f"{type(problem).__name__}: {problem}"))


class Worker:
    """Calls a module's functions in another process, which is replaced after any failure.

    Only the end of its process stops a kernel that hangs, or clears a CUDA error.
    """

    def __init__(self, module_name: str, timeout: float) -> None:
        self._module_name = module_name
        self._timeout = timeout
        self._process: multiprocessing.process.BaseProcess | None = None

    def call(self, function: str, *arguments: object) -> Any:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(
                target=_serve, args=(self._module_name, theirs), daemon=True
            )
            self._process.start()
            theirs.close()
            self._answer(_START_SECONDS)
        self._pipe.send((function, arguments))
        return self._answer(self._timeout)

    def _answer(self, timeout: float) -> Any:
        try:
            succeeded, value = (
                self._pipe.recv()
                if self._pipe.poll(timeout)
                else (False, f"no answer within {timeout:g} s")
            )
        except (EOFError, OSError):
            succeeded, value = False, "the worker process died"
        if succeeded:
            return value
        self.stop()
        raise Error(value)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join(_START_SECONDS)
            self._process = None


@dataclass
class Outcome:
    case: Case
    # The error as a share of what is allowed.
    error: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    problem: str | None = None


def measure(
    cases: Sequence[Case], artifacts: Mapping[str, Compiled | str], worker: Worker
) -> list[Outcome]:
    outcomes = [Outcome(case) for case in cases]
    for step in ("check", "time"):
        for outcome in outcomes:
            artifact = artifacts[outcome.case.spec.name]
            if isinstance(artifact, str):
                outcome.problem = artifact
            if outcome.problem:
                continue
            print(f"{step} {outcome.case.name}", file=sys.stderr)
            try:
                value = worker.call(step, outcome.case, artifact)
            except Error as problem:
                outcome.problem = f"failed in its {step} step: {problem}"
                continue
            if step == "time":
                outcome.seconds = value
            else:
                outcome.error = value
                outcome.problem = None if value <= 1 else "is WRONG, and was not timed"
    return outcomes


def report(outcomes: Sequence[Outcome]) -> list[str]:
    names = list(dict.fromkeys(["Raddle", *(name for row in outcomes for name in row.seconds)]))
    rows = [["case", "error", "us", *names, "ratio"]]
    for outcome in outcomes:
        seconds = outcome.seconds
        peers = [value for name, value in seconds.items() if name != "Raddle"]
        rates = {
            name: f"{outcome.case.flops / value / 1e12:.1f}" for name, value in seconds.items()
        }
        rows.append(
            [
                outcome.case.name,
                "-" if outcome.error is None else f"{outcome.error:.2f}",
                f"{seconds['Raddle'] * 1e6:.1f}" if seconds else "-",
                *(rates.get(name, "-") for name in names),
                f"{min(peers) / seconds['Raddle']:.2f}" if peers else "-",
            ]
        )
    return [
        "Median TFLOP/s on normal inputs. `error` is a share of the error allowed, and `ratio` is",
        "Raddle's speed over the fastest peer's.",
        "",
        *table(rows),
        *(f"\n{row.case.name} {row.problem}" for row in outcomes if row.problem),
    ]
