"""Reads the GPU tensors of any framework through DLPack, and makes new ones like them."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from raddle import dtypes
from raddle._runtime import Operand
from raddle._vendor import NVIDIA, Vendor
from raddle.source import error

_HOST_DEVICE_TYPES = (1, 3, 11)  # kDLCPU, kDLCUDAHost, kDLROCMHost

# A special value of `stream` in `__dlpack__`.
NO_SYNCHRONIZATION = -1

# By DLDataTypeCode, width in bits, and lanes.
_DTYPES = {
    (0, 8, 1): dtypes.i8,
    (0, 32, 1): dtypes.i32,
    (0, 64, 1): dtypes.i64,
    (1, 8, 1): dtypes.u8,
    (2, 16, 1): dtypes.f16,
    (2, 32, 1): dtypes.f32,
    (4, 16, 1): dtypes.bf16,
    (6, 8, 1): dtypes.bool_,
    (10, 8, 1): dtypes.f8e4m3,
    (11, 8, 1): dtypes.f8e4m3fnuz,
    (12, 8, 1): dtypes.f8e5m2,
    (13, 8, 1): dtypes.f8e5m2fnuz,
    (14, 8, 1): dtypes.e8m0,
    (1, 4, 2): dtypes.u4,
    (17, 4, 2): dtypes.f4e2m1,
}
TYPE_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class DLTensor(ctypes.Structure):
    """The head of the DLManagedTensor in a capsule."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_of(tensor: Any) -> tuple[int, int] | None:
    """The DLDeviceType and the number of the device that holds `tensor`, if it is a tensor."""
    try:
        device_type, number = tensor.__dlpack_device__()
    except (AttributeError, ValueError):
        return None
    return int(device_type), int(number)


def gpu_of(tensor: Any, name: str, vendor: Vendor) -> tuple[int, int]:
    """`device_of`, for a tensor that must be on one of the vendor's GPUs."""
    device = device_of(tensor)
    if device is None:
        raise error(f"{name} must be a GPU tensor with DLPack, not {type(tensor).__name__}")
    if device[0] in vendor.dlpack_devices:
        return device
    if device[0] in _HOST_DEVICE_TYPES:
        raise error(
            f"{name} is in host memory; move it to the GPU, or call `simulate` with NumPy arrays"
        )
    raise error(f"{name} is not on an {vendor.name} GPU (its DLPack device type is {device[0]})")


def _is_negated(tensor: Any) -> bool:
    """Whether PyTorch has yet to negate the memory, as in `z.conj().imag`. DLPack cannot say so."""
    return hasattr(tensor, "is_neg") and tensor.is_neg()


def with_its_sign(tensor: Any) -> Any:
    """`tensor`, or a copy on the current stream if its memory has the other sign."""
    return tensor.resolve_neg() if _is_negated(tensor) else tensor


def export(tensor: Any, name: str, stream: int, operand: Operand) -> object:
    """Describes `tensor` in `operand`, and returns the capsule that keeps its memory alive."""
    if _is_negated(tensor):
        raise error(f"{name} has PyTorch's negative bit set; pass its `.resolve_neg()`")
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    try:
        capsule = tensor.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError) as problem:
        raise error(f"{name} cannot be shared through DLPack: {problem}") from None
    header = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
    dtype = _DTYPES.get((header.code, header.bits, header.lanes))
    if dtype is None:
        shown = getattr(tensor, "dtype", (header.code, header.bits))
        raise error(f"{name} has the element type {shown}, which Raddle lacks")
    shape = header.shape[: header.ndim]
    if header.strides:
        strides = header.strides[: header.ndim]
    else:
        strides = [1] * header.ndim
        for axis in reversed(range(1, header.ndim)):
            strides[axis - 1] = strides[axis] * shape[axis]
    operand.fill((header.data or 0) + header.byte_offset, dtype, shape, strides)
    return capsule


@dataclass(frozen=True)
class Framework:
    """What DLPack leaves out."""

    # None if the framework has no such notion, so that a launch must be waited for.
    current_stream: int | None
    empty: Callable[[tuple[int, ...], dtypes.DType], Any]
    # Bytes that may be dropped as soon as work on the given stream is queued. Without a
    # current stream, only once that work is done.
    scratch: Callable[[int, int], Any]
    # Makes the tensors' GPU the current one, which exporting and allocating rely on.
    on_gpu: AbstractContextManager[Any] = field(default_factory=nullcontext)
    can_allocate: bool = True


def _torch(torch: Any, tensor: Any, gpu: int) -> Framework:
    current = torch.cuda.current_stream(gpu).cuda_stream

    def empty(shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        return tensor.new_empty(shape, dtype=getattr(torch, dtype.torch_name))

    def scratch(size: int, stream: int) -> Any:
        memory = empty((size,), dtypes.u8)
        if stream > NVIDIA.dlpack_default_stream and stream != current:
            memory.record_stream(torch.cuda.ExternalStream(stream, gpu))
        elif stream != current:
            memory.record_stream(torch.cuda.default_stream(gpu))
        return memory

    return Framework(current, empty, scratch, torch.cuda.device(gpu))


def _cupy(cupy: Any, tensor: Any) -> Framework:
    with tensor.device:
        current = cupy.cuda.get_current_stream().ptr

    def empty(shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        return cupy.empty(shape, dtype.passed.numpy)

    def scratch(size: int, stream: int) -> Any:
        # The pool hands memory out again only on the stream that first took it.
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        with nullcontext() if stream == current else cupy.cuda.Stream.from_external(foreign):
            return empty((size,), dtypes.u8)

    return Framework(current, empty, scratch, tensor.device)


def _jax(jax: Any, tensor: Any) -> Framework:
    def empty(shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        # By default JAX would make int32.
        with jax.enable_x64(True) if dtype == dtypes.i64 else nullcontext():
            return jax.numpy.zeros(shape, dtype.passed.numpy, device=tensor.device)

    return Framework(None, empty, lambda size, _: empty((size,), dtypes.u8))


def _unknown(tensor: Any) -> Framework:
    def refuse(argument: str, shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        raise error(
            f"Raddle cannot make a {type(tensor).__name__}; "
            f"pass `{argument}=` with a tensor of type {dtype} and shape {shape}"
        )

    return Framework(
        None,
        lambda shape, dtype: refuse("out", shape, dtype),
        lambda size, _: refuse("workspace", (size,), dtypes.u8),
        can_allocate=False,
    )


def framework_of(tensor: Any, gpu: int) -> Framework:
    """The framework that `tensor` belongs to. Imports none."""
    torch, cupy, jax = (sys.modules.get(name) for name in ("torch", "cupy", "jax"))
    if torch and isinstance(tensor, torch.Tensor):
        return _torch(torch, tensor, gpu)
    if cupy and isinstance(tensor, cupy.ndarray):
        return _cupy(cupy, tensor)
    if jax and isinstance(tensor, jax.Array):
        return _jax(jax, tensor)
    return _unknown(tensor)
