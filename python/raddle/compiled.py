"""A compiled operator: launching, simulating, saving and loading."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle import (
    _cache,
    _compiler,
    _dlpack,
    _explain,
    _launcher,
    _locations,
    _nibbles,
    _runtime,
    _vendor,
    _written,
    dtypes,
    sim,
)
from raddle._fallbacks import FallbackWarnings
from raddle._files import write_atomically
from raddle._runtime import MANIFEST, REPORT
from raddle.errors import Error, PerformanceWarning
from raddle.source import error, user_line

_CODE_KEYS = ("ptx", "cubin", "ll", "isa", "hsaco")
_SCALAR_CLASSES: dict[str, Any] = {"float": Real, "int": Integral, "bool": bool}


@dataclass(frozen=True)
class Kernel:
    """The code of one kernel, and the kernel that takes the operands which it cannot.

    An NVIDIA kernel has `ptx` and `cubin`, and an AMD one `ll`, `isa` and `hsaco`. The others are
    empty.
    """

    name: str
    ptx: str = field(repr=False)
    cubin: bytes = field(repr=False)
    ll: str = field(repr=False)
    isa: str = field(repr=False)
    hsaco: bytes = field(repr=False)
    fallback: Kernel | None = None

    @property
    def alternatives(self) -> tuple[Kernel, ...]:
        """This kernel and its fallbacks, in the order in which a call tries them."""
        return (self, *(self.fallback.alternatives if self.fallback else ()))


def _kernel(entry: Mapping[str, Any], files: Mapping[str, bytes]) -> Kernel:
    fallback = _kernel(entry["fallback"], files) if "fallback" in entry else None
    ptx, cubin, ll, isa, hsaco = (files[entry[key]] if key in entry else b"" for key in _CODE_KEYS)
    return Kernel(entry["name"], ptx.decode(), cubin, ll.decode(), isa.decode(), hsaco, fallback)


@dataclass(frozen=True)
class _Slot:
    """An argument or a result, as the manifest declares it."""

    label: str
    dtype: dtypes.DType
    #: The manifest's size expressions, or None for a scalar.
    shape: Sequence[Any] | None

    @property
    def is_scalar(self) -> bool:
        return self.shape is None


def _slots(kind: str, entries: Sequence[Mapping[str, Any]]) -> list[_Slot]:
    return [
        _Slot(f"{kind} '{entry['name']}'", dtypes.from_name(entry["dtype"]), entry.get("shape"))
        for entry in entries
    ]


def _operand_names(manifest: Mapping[str, Any]) -> list[str]:
    """A name that is taken already gets its operand's number, as in `out#3`."""
    names: list[str] = []
    for section in ("arguments", "results", "workspace", "constants"):
        for entry in manifest.get(section, ()):
            name = entry["name"]
            names.append(f"{name}#{len(names)}" if name in names else name)
    return names


def _scalar(value: Any, slot: _Slot) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, _SCALAR_CLASSES[slot.dtype.kind]):
        raise error(
            f"{slot.label} must be a scalar of type {slot.dtype}, not {type(value).__name__}"
        )
    try:
        if slot.dtype.kind == "int":
            limits = np.iinfo(slot.dtype.numpy)
            if not limits.min <= value <= limits.max:
                raise OverflowError
        return np.array(value, slot.dtype.numpy)
    except OverflowError:
        raise error(f"{slot.label} is {value}, which does not fit {slot.dtype}") from None


def _describe_array(array: Any, slot: _Slot, operand: _runtime.Operand) -> None:
    if not isinstance(array, np.ndarray):
        raise error(f"{slot.label} must be a NumPy array, not {type(array).__name__}")
    if array.dtype != slot.dtype.passed.numpy and not (
        slot.dtype.takes_bytes and array.dtype == np.uint8
    ):
        how = ", with two to a uint8" * slot.dtype.is_packed
        raise error(f"{slot.label} must be {slot.dtype}{how}, but is {array.dtype}")
    if any(stride % array.itemsize for stride in array.strides):
        raise error(f"{slot.label} has strides of {array.strides} bytes, which split its elements")
    strides = [stride // array.itemsize for stride in array.strides]
    operand.fill(array.ctypes.data, slot.dtype, array.shape, strides)


def _as_in_memory(value: Any, slot: _Slot) -> Any:
    if slot.dtype.is_packed and isinstance(value, np.ndarray) and value.dtype == slot.dtype.numpy:
        return _nibbles.pack(value, slot.label)
    return value


def _poisoned(shape: tuple[int, ...], dtype: dtypes.DType) -> NDArray[Any]:
    """An array in which an element that is never written shows."""
    dtype = dtype.passed
    if dtype.kind == "int":
        return np.full(shape, np.iinfo(dtype.numpy).max, dtype.numpy)
    return np.full(shape, np.nan, np.float32).astype(dtype.numpy)


def _whole_number(value: object, name: str, least: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise error(f"`{name}` must be an integer from {least} up, not {value!r}")
    return int(value)


def _stream_handle(stream: Any) -> int:
    """The handle of a PyTorch or CuPy stream, or of a plain integer."""
    return _whole_number(
        getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), "stream", 0
    )


def _scratch(
    workspace: Any, vendor: _vendor.Vendor, stream: int, alive: list[object]
) -> tuple[int, int]:
    """The address and the size of a workspace."""
    label, memory = "`workspace`", _runtime.Operand()
    _dlpack.gpu_of(workspace, label, vendor)
    alive.append(_dlpack.export(workspace, label, stream, memory))
    if (
        memory.dtype != dtypes.u8
        or memory.rank != 1
        or (memory.shape[0] > 1 and memory.strides[0] != 1)
    ):
        raise error(f"{label} must be a contiguous u8 tensor with one axis")
    return memory.data or 0, memory.shape[0]


class Compiled:
    """An operator's artifact, ready to run. Made by `Operator.compile` or `load`."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = dict(files)
        self._module = _runtime.Module(files)
        manifest = json.loads(files[MANIFEST])
        self._arguments = _slots("argument", manifest["arguments"])
        self._results = _slots("result", manifest["results"])
        self._returns_tuple = len(self._results) > 1 or bool(manifest.get("tuple"))
        #: For each result that is written in place, the number of its argument.
        self.in_place: dict[int, int] = {
            number: entry["in_place"]
            for number, entry in enumerate(manifest["results"])
            if "in_place" in entry
        }
        self.operand_names = _operand_names(manifest)
        others = manifest.get("other_targets", [])
        plans = [manifest, *(json.loads(files[f"{target}.{MANIFEST}"]) for target in others)]
        self._needs_workspace = any(plan["workspace"] for plan in plans)
        self._has_workspace = self._needs_workspace or any("copiers" in plan for plan in plans)
        self.name: str = manifest["name"]
        self.target: str = manifest["target"]
        self.targets: tuple[str, ...] = (self.target, *others)
        self._vendor = _vendor.of(self.target)
        self.report: dict[str, Any] = json.loads(files[REPORT])
        self.kernels = tuple(_kernel(entry, files) for entry in manifest["kernels"])
        self._copiers = tuple(
            _kernel(json.loads(files[entry["manifest"]])["kernels"][0], files)
            for entry in manifest.get("copiers", ())
        )
        self._fallbacks = FallbackWarnings(self._module, self.report)
        self._launcher: _launcher.Launcher | None = None

    def __repr__(self) -> str:
        return f"<Compiled {self.name} for {', '.join(self.targets)}>"

    def for_target(self, target: str) -> Compiled:
        """The part for one of the `targets`. A launch picks one by itself, and all else here is
        about the first."""
        if target not in self.targets:
            raise error(f"{self.name} was compiled for {', '.join(self.targets)}, not {target!r}")
        if target == self.target:
            return self
        prefix = f"{target}."
        files = {k.removeprefix(prefix): v for k, v in self._files.items() if k.startswith(prefix)}
        files |= {name: data for name, data in self._files.items() if name.endswith(".h")}
        report = self.report["other_targets"][target] | {"source": self.report.get("source", [])}
        return Compiled(files | {REPORT: json.dumps(report, indent=2).encode()})

    def __reduce__(self) -> tuple[type[Compiled], tuple[dict[str, bytes]]]:
        return Compiled, (self._files,)

    def __call__(
        self, *arguments: Any, out: Any = None, stream: Any = None, workspace: Any = None
    ) -> Any:
        """Launches on the tensors' GPU, by default on their framework's current stream.

        `out` is a tensor, or a tuple with one for each result, to write in place of new ones.
        `workspace` is a u8 vector to use as scratch memory in place of a new one. A result that is
        written in place is its argument, and may be None in `out`.
        """
        if not self.in_place:
            return self._launch(arguments, out, stream, workspace)
        self._check_count(arguments)
        written = [arguments[number] for number in self.in_place.values()]
        for tensor, number in zip(written, self.in_place.values(), strict=True):
            _written.check(tensor, self._arguments[number].label)
        given = None if out is None else tuple(self._given_results(out, arguments))
        results = self._launch(arguments, given, stream, workspace)
        _written.announce(written)
        return results

    def _launch(self, arguments: tuple[Any, ...], out: Any, stream: Any, workspace: Any) -> Any:
        if self._launcher and stream is None and workspace is None:
            launched = self._launcher(arguments, out)
            if launched is not None:
                return launched
        operands, alive = self._start_call(arguments)
        given = self._given_results(out, arguments)
        slots = self._arguments + self._results
        tensors = {
            i: value for i, value in enumerate((*arguments, *given)) if not slots[i].is_scalar
        }
        if not tensors:
            raise error(f"{self.name} has no tensor to take a GPU from; pass `out=`")
        (device_type, gpu), *_ = (
            _dlpack.gpu_of(tensor, slots[i].label, self._vendor) for i, tensor in tensors.items()
        )
        if not self._launcher:
            self._launcher = self._launcher_within(None, device_type)
            if self._launcher:
                return self._launch(arguments, out, stream, workspace)
        framework = _dlpack.framework_of(next(iter(tensors.values())), gpu)
        handle = (framework.current_stream or 0) if stream is None else _stream_handle(stream)

        # Work already queued on the launch's own stream needs no waiting for.
        order = handle or self._vendor.dlpack_default_stream
        if handle == framework.current_stream:
            order = _dlpack.NO_SYNCHRONIZATION
        must_wait = stream is None

        def export(i: int, tensor: Any) -> None:
            alive.append(_dlpack.export(tensor, slots[i].label, order, operands[i]))

        with framework.on_gpu:
            for i, tensor in tensors.items():
                # A copy may be dropped at once only on the stream that made it.
                may_copy = i < len(arguments) and handle == framework.current_stream
                export(i, _dlpack.with_its_sign(tensor) if may_copy else tensor)
            results = given
            if out is None:
                results = self._make_results(framework.empty, operands, arguments)
                for i, tensor in enumerate(results, len(arguments)):
                    export(i, tensor)
            needed = self._module.workspace_bytes(operands) if self._has_workspace else 0
            if workspace is None and needed and (framework.can_allocate or self._needs_workspace):
                workspace = framework.scratch(needed, handle)
                must_wait = True
            address, size = (
                (0, 0) if workspace is None else _scratch(workspace, self._vendor, order, alive)
            )
        self._module.launch(operands, address, size, handle)
        if must_wait and framework.current_stream is None:
            self._module.synchronize(gpu, handle)
        self._fallbacks.flush()
        return tuple(results) if self._returns_tuple else results[0]

    def simulate(
        self,
        *arguments: Any,
        seed: int = 0,
        sm_count: int | None = None,
        out: Any = None,
        trace: dict[str, list[tuple[int, int]]] | None = None,
        counts: dict[str, sim.Counts] | None = None,
    ) -> Any:
        """Runs the emitted code on NumPy arrays in the simulator, with every check on.

        `seed` picks the interleaving and `sm_count` shrinks the GPU. `trace` receives, under the
        name of each kernel that ran, the `(warp, line)` of all that block 0 executed. `counts`
        receives their bank conflicts and global traffic in the same way.
        """
        seed = _whole_number(seed, "seed", 0)
        sm_count = 0 if sm_count is None else _whole_number(sm_count, "sm_count", 1)
        for name, given in (("trace", trace), ("counts", counts)):
            if given is not None and not isinstance(given, dict):
                raise error(f"`{name}` must be a dict to fill, not {type(given).__name__}")
        operands, results, _alive = self._host_call(arguments, out)
        sink = None if trace is None else trace.__setitem__
        names = None if counts is None else self.operand_names
        counted = self._module.simulate(operands, seed, sm_count, sink, names)
        if counts is not None:
            counts.update(counted)
        self._fallbacks.flush()
        return results

    def run(self, *arguments: Any, out: Any = None) -> Any:
        """Copies NumPy arrays to the first GPU, runs there, and copies the results back."""
        operands, results, _alive = self._host_call(arguments, out)
        self._module.run(operands, self._vendor)
        self._fallbacks.flush()
        return results

    def kernels_for(self, *arguments: Any, out: Any = None) -> tuple[Kernel, ...]:
        """The kernels that a call on these GPU tensors or NumPy arrays would launch, in order.

        They equal `kernels` unless the call copies a view, takes a fallback, or has a stage with
        nothing to do.
        """
        operands, _alive = self._describe_call(arguments, out)
        firsts = self._copiers + self.kernels
        by_name = {kernel.name: kernel for best in firsts for kernel in best.alternatives}
        return tuple(by_name[name] for name in self._module.list_kernels(operands))

    def workspace_bytes(self, *arguments: Any, out: Any = None) -> int:
        """How large `workspace=` must be for a call on these GPU tensors or NumPy arrays."""
        operands, _alive = self._describe_call(arguments, out)
        if out is None:
            self._module.describe_results(operands)
        return self._module.workspace_bytes(operands)

    def _describe_call(
        self, arguments: Sequence[Any], out: Any
    ) -> tuple[_runtime.Operands, list[object]]:
        operands, alive = self._start_call(arguments)
        values = (*arguments, *self._given_results(out, arguments))
        slots = self._arguments + self._results
        for value, slot, operand in zip(values, slots, operands, strict=False):
            if slot.is_scalar:
                continue
            if isinstance(value, np.ndarray):
                alive.append(_as_in_memory(value, slot))
                _describe_array(alive[-1], slot, operand)
            else:
                _dlpack.gpu_of(value, slot.label, self._vendor)
                value = _dlpack.with_its_sign(value)
                alive.append(_dlpack.export(value, slot.label, _dlpack.NO_SYNCHRONIZATION, operand))
        return operands, alive

    def gpu_problem(self) -> str | None:
        """Why the first GPU cannot run this, or None if it can."""
        return self._module.gpu_problem()

    def explain(self, html: str | os.PathLike[str] | None = None) -> str:
        """What the compiler decided, as text. A notebook shows it as the page that `html` gets."""
        explanation = _explain.Explanation.of(self.report)
        if html is not None:
            if not isinstance(html, str | os.PathLike):
                raise error(f"`html` must be the path of the page to write, not {html!r}")
            write_atomically(Path(html), explanation.page())
        return explanation

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Replaces the artifact in `folder` in one step, and leaves other files there alone."""
        _runtime.write_files(folder, self._files)

    def _launcher_within(
        self,
        bounds: Sequence[Sequence[tuple[int, int]] | None] | None,
        device_type: int,
        only_gpu: int | None = None,
    ) -> _launcher.Launcher | None:
        """One for arguments whose sizes lie within `bounds`, or by default for any."""

        def pattern(slot: _Slot, own: Sequence[tuple[int, int]] | None) -> _launcher.Pattern:
            if slot.shape is None:
                return _launcher.Pattern(slot.dtype, None)
            if own and slot.dtype.is_packed:
                own = [*own[:-1], ((own[-1][0] + 1) // 2, own[-1][1] // 2)]
            return _launcher.Pattern(slot.dtype, own or [_launcher.ANY_SIZE] * len(slot.shape))

        arguments = list(map(pattern, self._arguments, bounds or [None] * len(self._arguments)))
        results = [
            pattern(slot, None)._replace(in_place=self.in_place.get(number, -1))
            for number, slot in enumerate(self._results)
        ]
        return _launcher.make(
            self._module,
            self._fallbacks,
            device_type,
            arguments,
            results,
            self._has_workspace,
            self._returns_tuple,
            only_gpu,
        )

    def _check_count(self, arguments: Sequence[Any]) -> None:
        if len(arguments) != len(self._arguments):
            raise error(
                f"{self.name} takes {len(self._arguments)} arguments, but got {len(arguments)}"
            )

    def _start_call(self, arguments: Sequence[Any]) -> tuple[_runtime.Operands, list[object]]:
        """The operands with the scalars filled in, and the objects that those point into."""
        self._check_count(arguments)
        operands = (_runtime.Operand * (len(arguments) + len(self._results)))()
        alive: list[object] = []
        for value, slot, operand in zip(arguments, self._arguments, operands, strict=False):
            if slot.is_scalar:
                alive.append(_scalar(value, slot))
                _describe_array(alive[-1], slot, operand)
        return operands, alive

    def _given_results(self, out: Any, arguments: Sequence[Any]) -> list[Any]:
        if out is None:
            return []
        results = list(out) if isinstance(out, tuple | list) else [out]
        if len(results) != len(self._results):
            raise error(
                f"{self.name} has {len(self._results)} results, but `out` has {len(results)}"
            )
        for number, argument in self.in_place.items():
            results[number] = arguments[argument] if results[number] is None else results[number]
        return results

    def _make_results(
        self,
        make: Callable[[tuple[int, ...], dtypes.DType], Any],
        operands: _runtime.Operands,
        arguments: Sequence[Any],
    ) -> list[Any]:
        self._module.describe_results(operands)
        return [
            arguments[self.in_place[n]] if n in self.in_place else make(result.sizes, result.dtype)
            for n, result in enumerate(operands[len(self._arguments) :])
        ]

    def _host_call(
        self, arguments: Sequence[Any], out: Any
    ) -> tuple[_runtime.Operands, Any, list[object]]:
        """The operands, the results, and what else must live as long as the operands."""
        operands, alive = self._start_call(arguments)
        for number, (value, slot) in enumerate(zip(arguments, self._arguments, strict=True)):
            if not slot.is_scalar:
                is_written = number in self.in_place.values()
                alive.append(value if is_written else _as_in_memory(value, slot))
                _describe_array(alive[-1], slot, operands[number])
        for number in self.in_place.values():
            if not arguments[number].flags.writeable:
                raise error(
                    f"{self._arguments[number].label} is written in place, but is read-only"
                )
        results = self._given_results(out, arguments)
        if out is None:
            results = self._make_results(_poisoned, operands, arguments)
        for i, (array, slot) in enumerate(zip(results, self._results, strict=True), len(arguments)):
            _describe_array(array, slot, operands[i])
            if not array.flags.writeable:
                raise error(f"{slot.label} is read-only")
        return operands, tuple(results) if self._returns_tuple else results[0], alive


def gpu_target() -> str | None:
    """The target that makes the most of the first GPU, or None if no driver finds one."""
    for vendor in (_vendor.NVIDIA, _vendor.AMD):
        with contextlib.suppress(Error):
            return _runtime.target_of(vendor, 0)
    return None


def load(folder: str | os.PathLike[str]) -> Compiled:
    """Reads the artifact that `Compiled.save` or `raddle-compile` wrote."""
    files = _runtime.read_files(folder)
    try:
        json.loads(files[REPORT])
    except (KeyError, ValueError, RecursionError):
        raise error(f"{Path(folder, REPORT)} is missing or damaged") from None
    return Compiled(files)


def compile_mlir(
    text: str | bytes,
    target: str | Sequence[str],
    typical: Mapping[str, float] | None = None,
    **options: object,
) -> Compiled:
    """Compiles a function given as MLIR text or bytecode. Needs no GPU.

    With `cache=True`, takes the artifact from the disk cache, or else leaves it there.
    """
    if not isinstance(text, str | bytes):
        raise error(f"the MLIR must be given as a string or as bytes, not {type(text).__name__}")
    cache = options.pop("cache", False)
    if not isinstance(cache, bool):
        raise error(f"`cache` must be True or False, not {cache!r}; RADDLE_CACHE names its folder")
    compile_to_files = _cache.compile_to_files if cache else _compiler.compile_to_files
    files = compile_to_files(text, _compiler.command_for(target, typical, options))
    report = json.loads(files[REPORT]) | {"source": _locations.quote(text, files[REPORT].decode())}
    if complaint := _explain.complaint(report):
        warnings.warn_explicit(complaint, PerformanceWarning, *user_line())
    return Compiled(files | {REPORT: json.dumps(report, indent=2).encode()})
