"""The runtime's C interface, include/raddle/Runtime.h, through ctypes."""

from __future__ import annotations

import collections
import ctypes
import functools
import os
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, TypeAlias

from raddle import _native, dtypes, sim
from raddle._interrupt import interruptibly
from raddle._vendor import Vendor
from raddle.limits import OPERAND_RANK
from raddle.source import error

MANIFEST = "manifest.json"
REPORT = "report.json"

_SIMULATOR_FAULT = 4

# A type's place here is its RaddleDataType.
_TYPES = dtypes.STORAGE_TYPES
TYPE_CODES = {dtype.name: code for code, dtype in enumerate(_TYPES)}


class Operand(ctypes.Structure):
    """RaddleOperand."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * OPERAND_RANK),
        ("strides", ctypes.c_int64 * OPERAND_RANK),
    )

    def fill(
        self, data: int, dtype: dtypes.DType, shape: Sequence[int], strides: Sequence[int]
    ) -> None:
        """Describes a tensor. Strides count elements."""
        self.data = data
        self.type = TYPE_CODES[dtype.name]
        self.rank = len(shape)
        # With more axes than fit, the rank alone gets the tensor turned down.
        if len(shape) <= OPERAND_RANK:
            self.shape[: len(shape)] = shape
            self.strides[: len(shape)] = strides

    @property
    def dtype(self) -> dtypes.DType:
        return _TYPES[int(self.type)]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.shape[: self.rank])


Operands: TypeAlias = "ctypes.Array[Operand]"
TraceSink: TypeAlias = Callable[[str, list[tuple[int, int]]], None]
#: A target, one of its kernels, and why the kernel before that one declined a call.
Fallback: TypeAlias = tuple[str, str, str]


class _File(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("contents", ctypes.c_void_p), ("size", ctypes.c_size_t))


_FileCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(_File))
_KernelCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
_FallbackCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_char_p] * 3)
_TraceCallback = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t
)
_ConflictCallback = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64
)
_WorkCallback = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64
)
_TrafficCallback = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64, ctypes.c_uint64
)


class _Simulation(ctypes.Structure):
    _fields_ = (
        ("seed", ctypes.c_uint64),
        ("sm_count", ctypes.c_int64),
        ("trace", _TraceCallback),
        ("trace_context", ctypes.c_void_p),
        ("conflicts", _ConflictCallback),
        ("traffic", _TrafficCallback),
        ("count_context", ctypes.c_void_p),
    )


@functools.cache
def _api() -> ctypes.CDLL:
    api = _native.library()
    pointer = ctypes.c_void_p
    call = (pointer, pointer, ctypes.c_size_t)
    api.raddleLastError.restype = ctypes.c_char_p
    api.raddleLastFaultKind.restype = ctypes.c_char_p
    api.raddleLoadFiles.argtypes = (pointer, ctypes.c_size_t, pointer)
    api.raddleReadFiles.argtypes = (ctypes.c_char_p, _FileCallback, pointer)
    api.raddleWriteFiles.argtypes = (ctypes.c_char_p, pointer, ctypes.c_size_t)
    api.raddleUnload.argtypes = (pointer,)
    api.raddleUnload.restype = None
    api.raddleDescribeResults.argtypes = call
    api.raddleWorkspaceBytes.argtypes = (*call, pointer)
    api.raddleListKernels.argtypes = (*call, _KernelCallback, pointer)
    api.raddleWatchFallbacks.argtypes = (pointer, _FallbackCallback, pointer)
    api.raddleLaunch.argtypes = (*call, pointer, ctypes.c_size_t, pointer)
    api.raddleSimulateWork.argtypes = (*call, pointer, _WorkCallback)
    api.raddleRun.argtypes = (*call, ctypes.c_int)
    api.raddleSynchronize.argtypes = (pointer, ctypes.c_int, pointer)
    api.raddlePrepare.argtypes = (pointer, ctypes.c_int)
    api.raddleGetArchitecture.argtypes = (ctypes.c_int, ctypes.c_int, pointer)
    return api


def _last_error() -> str:
    return str(_api().raddleLastError().decode(errors="replace"))


def _explain(status: int) -> tuple[str, str | None] | None:
    """The message and the kind of fault. Only the thread that made the call can read them."""
    if status == 0:
        return None
    kind = _api().raddleLastFaultKind().decode() if status == _SIMULATOR_FAULT else None
    return _last_error(), kind


def _raise(message: str, fault: str | None) -> NoReturn:
    failure = error(message)
    raise sim.Fault(fault, str(failure)) if fault else failure


def check(status: int) -> None:
    if failure := _explain(status):
        _raise(*failure)


@functools.cache
def target_of(vendor: Vendor, gpu: int) -> str:
    """The target that makes the most of a GPU."""
    name = ctypes.c_char_p()
    check(_api().raddleGetArchitecture(vendor.device, gpu, ctypes.byref(name)))
    architecture = (name.value or b"").decode()
    return architecture + "a" if architecture in ("sm_90", "sm_100", "sm_103") else architecture


def _table(files: Mapping[str, bytes]) -> ctypes.Array[_File]:
    """Points into `files`."""
    entries = (
        _File(name.encode(), ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), len(data))
        for name, data in files.items()
    )
    return (_File * len(files))(*entries)


def read_files(folder: str | os.PathLike[str]) -> dict[str, bytes]:
    files = {}

    def receive(_: int, file: Sequence[_File]) -> None:
        contents = (ctypes.c_char * file[0].size).from_address(file[0].contents)
        files[file[0].name.decode()] = contents.raw

    check(_api().raddleReadFiles(os.fsencode(folder), _FileCallback(receive), None))
    return files


def write_files(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    check(_api().raddleWriteFiles(os.fsencode(folder), _table(files), len(files)))


class Module:
    """RaddleModule."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._handle = ctypes.c_void_p()
        check(_api().raddleLoadFiles(_table(files), len(files), ctypes.byref(self._handle)))
        # Other threads may still be launching when the interpreter exits.
        weakref.finalize(self, _api().raddleUnload, self._handle).atexit = False

    def entry_points(self) -> list[int | None]:
        """The addresses that a native launcher needs."""
        calls = _api().raddleDescribeResults, _api().raddleWorkspaceBytes, _api().raddleLaunch
        return [self._handle.value, *(ctypes.cast(call, ctypes.c_void_p).value for call in calls)]

    def describe_results(self, operands: Operands) -> None:
        check(_api().raddleDescribeResults(self._handle, operands, len(operands)))

    def workspace_bytes(self, operands: Operands) -> int:
        size = ctypes.c_size_t()
        check(
            _api().raddleWorkspaceBytes(self._handle, operands, len(operands), ctypes.byref(size))
        )
        return size.value

    def list_kernels(self, operands: Operands) -> list[str]:
        names: list[str] = []
        receive = _KernelCallback(lambda _, name: names.append(name.decode()))
        check(_api().raddleListKernels(self._handle, operands, len(operands), receive, None))
        return names

    def watch_fallbacks(self) -> list[Fallback]:
        """A list that gets each fallback when a call first takes it."""
        taken: list[Fallback] = []
        self._watch = _FallbackCallback(
            lambda _, target, kernel, reason: taken.append(
                (target.decode(), kernel.decode(), reason.decode(errors="replace"))
            )
        )
        check(_api().raddleWatchFallbacks(self._handle, self._watch, None))
        return taken

    def launch(self, operands: Operands, workspace: int, size: int, stream: int) -> None:
        check(_api().raddleLaunch(self._handle, operands, len(operands), workspace, size, stream))

    def synchronize(self, gpu: int, stream: int) -> None:
        check(_api().raddleSynchronize(self._handle, gpu, stream))

    def run(self, operands: Operands, vendor: Vendor) -> None:
        check(_api().raddleRun(self._handle, operands, len(operands), vendor.device))

    def gpu_problem(self) -> str | None:
        return _last_error() if _api().raddlePrepare(self._handle, 0) else None

    def simulate(
        self,
        operands: Operands,
        seed: int,
        sm_count: int,
        sink: TraceSink | None,
        names: Sequence[str] | None,
    ) -> dict[str, sim.Counts]:
        """Counts only if it is given `names` for all of the manifest's operands."""
        options = _Simulation(seed, sm_count)
        if sink is not None:

            def receive(_: int, kernel: bytes, pairs: int, count: int) -> None:
                entries = struct.iter_unpack("II", ctypes.string_at(pairs, 8 * count))
                sink(kernel.decode(), list(entries))

            options.trace = _TraceCallback(receive)
        counts: dict[str, sim.Counts] = collections.defaultdict(sim.Counts)
        work = _WorkCallback()
        if names is not None:
            work = _WorkCallback(lambda _, kernel, *done: counts[kernel.decode()].add_work(*done))
            options.conflicts = _ConflictCallback(
                lambda _, kernel, *entry: counts[kernel.decode()].add_shared(*entry)
            )
            options.traffic = _TrafficCallback(
                lambda _, kernel, i, *moved: counts[kernel.decode()].add_traffic(names[i], *moved)
            )
        call = self._handle, operands, len(operands), ctypes.byref(options), work
        if failure := interruptibly(lambda: _explain(_api().raddleSimulateWork(*call))):
            _raise(*failure)
        return counts
