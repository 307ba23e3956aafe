"""Runs `raddle-compile`. A process of its own keeps its LLVM apart from any other library's."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real

from raddle import _native, _runtime
from raddle.errors import Error
from raddle.source import error

_OPTIONS = (
    "any_schedule",
    "entry",
    "keep_casts",
    "machine",
    "ptxas",
    "regions",
    "tiling",
    "tuning",
    "unordered_adds",
)
_IN_A_FILE = re.compile(r"(?!<stdin>|<unknown>).+:\d+: ")


def _typical_flags(typical: Mapping[str, float] | None) -> list[str]:
    if typical is None:
        return []
    if not isinstance(typical, Mapping):
        raise error(f"`typical` must map names to numbers, as in {{'S': 8192}}, not {typical!r}")
    flags: list[str] = []
    for name, value in typical.items():
        if not (isinstance(name, str) and name.isidentifier() and isinstance(value, Real)):
            raise error(f"`typical` must map names to numbers, but has {name!r}: {value!r}")
        flags.append(f"--typical={name}={int(value) if isinstance(value, Integral) else value}")
    return flags


def _tiling_flags(tiling: object) -> list[str]:
    each = [tiling] if isinstance(tiling, str) else tiling
    if not isinstance(each, list | tuple) or not all(isinstance(x, str | None) for x in each):
        raise error(
            "`tiling` must be the text of a kernel's `tiling` in the report, or a list with that "
            f"or None for each stage, not {tiling!r}"
        )
    return [f"--tiling={'-' if text is None else text}" for text in each]


def _option_flags(options: Mapping[str, object]) -> list[str]:
    given = {name: value for name, value in options.items() if value is not None}
    if "ptxas" not in given and (ptxas := _native.cuda_tool("ptxas")):
        given["ptxas"] = ptxas
    for name in options:
        if name not in _OPTIONS:
            known = ", ".join(("cache", "in_place", *_OPTIONS))
            raise error(f"there is no option `{name}`; the options are {known}")
    tilings = _tiling_flags(given.pop("tiling", ()))
    for name, value in given.items():
        if name == "any_schedule":
            if not isinstance(value, Integral) or not 0 <= int(value) < 2**32:
                raise error(f"`any_schedule` must be a seed from 0 to 2**32 - 1, not {value!r}")
        elif name in ("keep_casts", "unordered_adds"):
            if not isinstance(value, bool):
                raise error(f"`{name}` must be True or False, not {value!r}")
        elif not isinstance(value, str | os.PathLike):
            raise error(f"`{name}` must be a string or a path, not {value!r}")
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()] + tilings


def _tidy(diagnostics: str) -> str:
    """Puts diagnostics in the form of Raddle's other errors. Python lines have no columns."""
    text = re.sub(
        r"^(?!<stdin>)(.+:\d+):\d+: (.*\n) *(.*\n) *\^\n", r"\1: \2    \3", diagnostics, flags=re.M
    )
    text = re.sub(r"^(?!<stdin>)(.+:\d+):\d+: ", r"\1: ", text, flags=re.M)
    text = re.sub(r"^(raddle-compile|<unknown>:0): ", "", text, flags=re.M)
    return text.replace("error: ", "", 1).strip()


def command_for(
    target: str | Sequence[str], typical: Mapping[str, float] | None, options: Mapping[str, object]
) -> list[str]:
    """The compiler, and the flags that decide what it makes."""
    if isinstance(target, list | tuple):
        target = ",".join(map(str, target))
    flags = [f"--target={target}", *_typical_flags(typical), *_option_flags(options)]
    return [str(_native.tool("raddle-compile")), *flags]


@contextlib.contextmanager
def _terminal() -> Iterator[tuple[int, ...]]:
    """A copy of standard error if that is a terminal, since the compiler's own is captured."""
    copies = (os.dup(2),) if sys.stderr is sys.__stderr__ and os.isatty(2) else ()
    try:
        yield copies
    finally:
        for descriptor in copies:
            os.close(descriptor)


def compile_to_files(text: str | bytes, command: Sequence[str]) -> dict[str, bytes]:
    """The artifact for the MLIR in `text`. Raises the compiler's diagnostics."""
    with tempfile.TemporaryDirectory(prefix="raddle-") as folder, _terminal() as terminal:
        progress = [f"--progress-fd={descriptor}" for descriptor in terminal]
        _run([*command, *progress, "-", "-o", folder], text, terminal)
        return _runtime.read_files(folder)


def transform(text: str, flags: Sequence[str]) -> str:
    """What `raddle-opt` makes of `text`. Raises its diagnostics."""
    return _run([str(_native.tool("raddle-opt")), *flags], text).decode()


def _run(command: Sequence[str], text: str | bytes, passed: Sequence[int] = ()) -> bytes:
    try:
        source = text.encode(errors="replace") if isinstance(text, str) else text
        done = subprocess.run(command, input=source, capture_output=True, pass_fds=passed)
    except (OSError, ValueError) as problem:
        raise error(f"cannot run the compiler: {problem}") from None
    message = _tidy(done.stderr.decode(errors="replace").replace("\r\n", "\n"))
    if done.returncode != 0:
        if _IN_A_FILE.match(message):
            raise Error(message)
        raise error(message or f"the compiler stopped with status {done.returncode}")
    if message:
        warnings.warn(message, stacklevel=4)
    return done.stdout
