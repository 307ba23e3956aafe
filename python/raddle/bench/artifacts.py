"""Gets the benchmark's artifacts: by compiling in a checkout, and ready-made in a bundle."""

from __future__ import annotations

import functools
import math
import os
import resource
import runpy
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from raddle import _launcher, _native
from raddle.bench.case import Case, Spec
from raddle.bench.worker import Worker
from raddle.compiled import Compiled, compile_mlir, load
from raddle.dtypes import DType, TensorType
from raddle.errors import Error, PerformanceWarning
from raddle.gradients import vjp
from raddle.operators import Operator

TARGETS = ("sm_90a", "gfx942", "gfx950", "sm_80", "sm_89", "sm_100a", "sm_120")
BUNDLE_LIMIT = 50_000_000

_COMPILE_SECONDS = 600
_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKOUT = _PACKAGE.parents[1]
_BUNDLED = Path("bench", "_artifacts")
_BUNDLED_TARGET = _BUNDLED / "target"


def operator_of(spec: Spec) -> Operator:
    file, function = spec.operator.split(".")
    operator: Operator = runpy.run_path(str(_CHECKOUT / "examples/operators" / f"{file}.py"))[
        function
    ]
    return operator


def pass_of(spec: Spec) -> tuple[Operator, Sequence[DType | TensorType]]:
    """The operator to compile, and its types."""
    operator = operator_of(spec)
    if not spec.gradient:
        return operator, spec.types
    inputs, _ = spec.gradient.split(spec.types)
    names = list(operator.signature(*inputs))
    forward, backward = vjp(operator, [names[at] for at in spec.gradient.wrt], saved=True)
    if spec.is_forward:
        return forward, inputs
    saved_types = functools.partial(forward.result_types, constants=spec.constants)
    return backward, spec.gradient.with_saved(spec.types, saved_types)


def gather(case: Case, artifact_of: Callable[[Spec], Compiled | str]) -> list[Compiled] | str:
    """The artifact of each of the case's specs, or the reason that one is missing."""
    found = []
    for spec in case.specs:
        artifact = artifact_of(spec)
        if isinstance(artifact, str):
            return f"needs a forward pass that {artifact}" if spec.is_forward else artifact
        found.append(artifact)
    return found


class Compiler:
    """Runs in a new worker each time, whose largest child is then this compile's."""

    def compile(self, spec: Spec, target: str, cache: bool = False) -> tuple[Compiled, int]:
        operator, types = pass_of(spec)
        text = operator.mlir(*types, constants=spec.constants, in_place=spec.in_place)
        # The tables show what the warning would say.
        with warnings.catch_warnings(action="ignore", category=PerformanceWarning):
            compiled = compile_mlir(text, target, spec.typical, cache=cache)
        return compiled, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def _unpack(spec: Spec) -> Compiled | str:
    archive, excuse = (_PACKAGE / _BUNDLED / f"{spec.name}.{kind}" for kind in ("zip", "txt"))
    if not archive.exists():
        return excuse.read_text() if excuse.exists() else "was left out of this bundle"
    try:
        with tempfile.TemporaryDirectory(prefix="raddle-") as folder:
            shutil.unpack_archive(archive, folder)
            return load(folder)
    except (Error, OSError) as problem:
        return f"does not load: {problem}"


class Artifacts:
    """Each spec's artifact, or the reason that there is none. Compiles a spec only once."""

    def __init__(self, target: str | None = None, deadline: float = math.inf) -> None:
        """The target is by default that of the bundle, or Hopper."""
        self.are_bundled = (_PACKAGE / _BUNDLED).is_dir()
        self.target = target or TARGETS[0]
        if self.are_bundled:
            self.target = (_PACKAGE / _BUNDLED_TARGET).read_text()
            if target not in (None, self.target):
                raise Error(f"this bundle is for {self.target}; make another for {target}")
        # By the name of a spec, the memory of the largest process that compiled it.
        self.peak_bytes: dict[str, int] = {}
        # Not at first, since the figures without a GPU include what a compile costs.
        self.uses_cache = False
        self._deadline = deadline
        self._found: dict[str, Compiled | str] = {}

    def get(self, spec: Spec) -> Compiled | str:
        if spec.name not in self._found:
            self._found[spec.name] = _unpack(spec) if self.are_bundled else self._compile(spec)
        return self._found[spec.name]

    def compile_together(self, cases: Iterable[Case]) -> None:
        if self.are_bundled:
            return
        specs = {spec.name: spec for case in cases for spec in case.specs}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(self.get, specs.values()))

    def _compile(self, spec: Spec) -> Compiled | str:
        try:
            with Worker(f"{__name__}:Compiler", _COMPILE_SECONDS, self._deadline) as worker:
                answer: tuple[Compiled, int] = worker.call(
                    "compile", spec, self.target, self.uses_cache
                )
        except Error as problem:
            return f"does not compile: {problem}"
        compiled, self.peak_bytes[spec.name] = answer
        print(f"Compiled {spec.name}", file=sys.stderr)
        return compiled


def make_bundle(cases: Sequence[Case], folder: Path, target: str | None = None) -> int:
    """Fills `folder` with all that `python -m raddle.bench` needs there. Returns its bytes."""
    package = folder / "raddle"
    if package.exists() and not (package / _BUNDLED).is_dir():
        raise Error(f"{package} exists and is not part of an earlier bundle")
    artifacts = Artifacts(target)
    if artifacts.are_bundled:
        raise Error("this is a bundle, and only a checkout can make one")
    artifacts.compile_together(cases)
    found = {spec.name: artifacts.get(spec) for case in cases for spec in case.specs}
    if not any(isinstance(artifact, Compiled) for artifact in found.values()):
        raise Error(f"there is nothing to bundle; the first case {next(iter(found.values()))}")

    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(_PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / _BUNDLED).mkdir()
    (package / _BUNDLED_TARGET).write_text(artifacts.target)
    (package / "_bin").mkdir()
    for library in (_native.library_path(), _launcher.library_path()):
        shutil.copy(library, package / "_bin")
    shutil.copy(_CHECKOUT / "LICENSE", folder)
    for name, artifact in found.items():
        if isinstance(artifact, Compiled):
            with tempfile.TemporaryDirectory(prefix="raddle-") as saved:
                artifact.save(saved)
                shutil.make_archive(str(package.resolve() / _BUNDLED / name), "zip", saved)
        else:
            print(f"{name} {artifact}", file=sys.stderr)
            (package / _BUNDLED / f"{name}.txt").write_text(artifact)
    size = sum(path.stat().st_size for path in package.rglob("*") if path.is_file())
    if size > BUNDLE_LIMIT:
        raise Error(f"the bundle has {size} bytes, over the limit of {BUNDLE_LIMIT}")
    return size
