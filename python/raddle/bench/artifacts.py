"""Gets the benchmark's artifacts: by compiling in a checkout, and ready-made in a bundle."""

from __future__ import annotations

import os
import runpy
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from raddle import _native
from raddle.bench.cases import Case, Spec
from raddle.compiled import Compiled, compile_mlir, load
from raddle.errors import Error

TARGET = "sm_90a"
BUNDLE_LIMIT = 50_000_000

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKOUT = _PACKAGE.parents[1]
_BUNDLED = Path("bench", "_artifacts")


def _load_bundled(spec: Spec) -> Compiled | str:
    folder = _PACKAGE / _BUNDLED / spec.name
    if folder.is_dir():
        return load(folder)
    excuse = folder.with_suffix(".txt")
    return excuse.read_text() if excuse.exists() else "left out of this bundle"


def trace(spec: Spec) -> str:
    operator = runpy.run_path(str(_CHECKOUT / "examples" / spec.file))[spec.operator]
    return str(operator.mlir(*spec.types, constants=spec.constants))


def _compile(spec: Spec, text: str) -> Compiled | str:
    try:
        return compile_mlir(text, TARGET, spec.typical)
    except Error as problem:
        return f"does not compile: {problem}"


def obtain(cases: Sequence[Case]) -> dict[str, Compiled | str]:
    """By the name of each case's spec, its artifact or the reason that there is none."""
    specs = {case.spec.name: case.spec for case in cases}
    if (_PACKAGE / _BUNDLED).is_dir():
        return {name: _load_bundled(spec) for name, spec in specs.items()}
    print(f"Compiling {len(specs)} artifacts", file=sys.stderr)
    texts = [trace(spec) for spec in specs.values()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(specs, pool.map(_compile, specs.values(), texts), strict=True))


def make_bundle(cases: Sequence[Case], folder: Path) -> int:
    """Fills `folder` with all that `python -m raddle.bench` needs there. Returns its bytes."""
    package = folder / "raddle"
    if package.exists() and not (package / _BUNDLED).is_dir():
        raise Error(f"{package} exists and is not part of an earlier bundle")
    artifacts = obtain(cases)
    if not any(isinstance(artifact, Compiled) for artifact in artifacts.values()):
        raise Error(f"there is nothing to bundle; the first case {next(iter(artifacts.values()))}")

    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(_PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / _BUNDLED).mkdir()
    (package / "_bin").mkdir()
    shutil.copy(_native.library_path(), package / "_bin")
    shutil.copy(_CHECKOUT / "LICENSE", folder)
    for name, artifact in artifacts.items():
        if isinstance(artifact, Compiled):
            artifact.save(package / _BUNDLED / name)
        else:
            print(f"{name} {artifact}", file=sys.stderr)
            (package / _BUNDLED / f"{name}.txt").write_text(artifact)
    size = sum(path.stat().st_size for path in package.rglob("*") if path.is_file())
    if size > BUNDLE_LIMIT:
        raise Error(f"the bundle has {size} bytes, over the limit of {BUNDLE_LIMIT}")
    return size
