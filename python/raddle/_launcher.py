"""Makes native launchers, which take PyTorch's everyday calls. See python/launcher."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from raddle import _dlpack, _native, _runtime, dtypes
from raddle._fallbacks import FallbackWarnings
from raddle.errors import Error
from raddle.limits import OPERAND_RANK

#: Takes the arguments and `out`, and returns the results, or None if it declines the call.
Launcher: TypeAlias = Callable[[tuple[Any, ...], Any], Any]

ANY_SIZE = (0, 2**63 - 1)


class Pattern(NamedTuple):
    """What an operand may be: a scalar, or a tensor with a least and a most size on each axis."""

    dtype: dtypes.DType
    bounds: Sequence[tuple[int, int]] | None
    #: For a result that is written in place, the number of its argument.
    in_place: int = -1


class _Pattern(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("type", "rank", "dlpack_code", "dlpack_bits")),
        *((name, ctypes.c_int32) for name in ("dlpack_lanes", "takes_bytes")),
        ("least", ctypes.c_int64 * OPERAND_RANK),
        ("most", ctypes.c_int64 * OPERAND_RANK),
        ("keywords", ctypes.py_object),
        ("in_place", ctypes.c_int32),
    )


class _Plan(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("module", "describe", "size", "launch", "exchange")),
        *((name, ctypes.py_object) for name in ("tensor_types", "check", "fallbacks", "warn")),
        *((name, ctypes.py_object) for name in ("workspace_keywords", "is_grad_enabled")),
        ("patterns", ctypes.POINTER(_Pattern)),
        *((name, ctypes.c_int32) for name in ("arguments", "results", "device", "gpu", "converts")),
        ("returns_tuple", ctypes.c_int32),
    )


def library_path() -> Path:
    return _native.library_path().with_name("raddle_launcher.abi3.so")


@functools.cache
def _extension() -> Any:
    spec = importlib.util.spec_from_file_location("raddle_launcher", library_path())
    assert spec is not None
    try:
        return importlib.util.module_from_spec(spec)
    except ImportError as problem:
        raise Error(f"cannot load Raddle's launcher: {problem}") from None


def make(
    module: _runtime.Module,
    fallbacks: FallbackWarnings,
    device_type: int,
    arguments: Sequence[Pattern],
    results: Sequence[Pattern],
    has_workspace: bool,
    returns_tuple: bool,
    only_gpu: int | None = None,
) -> Launcher | None:
    """None unless PyTorch is loaded and has DLPack's C interface.

    With `only_gpu`, it serves direct calls: it takes no int for a float, since another
    launcher may be for that, and no tensor whose gradient is wanted.
    """
    torch = sys.modules.get("torch")
    exchange = getattr(getattr(torch, "Tensor", None), "__dlpack_c_exchange_api__", None)
    if torch is None or exchange is None:
        return None

    def keywords(dtype: dtypes.DType) -> dict[str, Any]:
        return {"dtype": getattr(torch, dtype.torch_name)}

    patterns = (_Pattern * (len(arguments) + len(results)))()
    for number, (dtype, bounds, in_place) in enumerate((*arguments, *results)):
        native = patterns[number]
        native.type = _runtime.TYPE_CODES[dtype.name]
        native.rank = -1 if bounds is None else len(bounds)
        native.dlpack_code, native.dlpack_bits, native.dlpack_lanes = _dlpack.TYPE_CODES[dtype]
        # In a direct call, a tensor of bytes is for another artifact.
        native.takes_bytes = dtype.takes_bytes and (only_gpu is None or number >= len(arguments))
        native.keywords, native.in_place = keywords(dtype), in_place
        for axis, (least, most) in enumerate(bounds or ()):
            native.least[axis], native.most[axis] = least, most
    plan = _Plan(
        *module.entry_points(),
        _dlpack.capsule_pointer(exchange, b"dlpack_exchange_api"),
        (torch.Tensor, torch.nn.Parameter),
        _runtime.check,
        fallbacks.pending,
        fallbacks.flush,
        keywords(dtypes.u8) if has_workspace else None,
        None if only_gpu is None else torch.is_grad_enabled,
        patterns,
        len(arguments),
        len(results),
        device_type,
        -1 if only_gpu is None else only_gpu,
        only_gpu is None,
        returns_tuple,
    )
    launcher: Launcher | None = _extension().bind(bytes(plan), (plan, patterns, module, exchange))
    return launcher
