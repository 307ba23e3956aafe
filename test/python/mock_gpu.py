"""Tensors in the memory of the mock driver that $MOCK_LIBRARY names, and its counters."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from raddle import _dlpack, dtypes

ARTIFACTS = Path(os.environ["MOCK_ARTIFACTS"])
CURRENT_STREAM = 0x7000


class State(ctypes.Structure):
    names = "launches synchronizations modules allocations context_depth stream device launch_error"
    names += " version"
    _fields_ = tuple((name, ctypes.c_int64) for name in names.split())


driver = ctypes.CDLL(os.environ["MOCK_LIBRARY"])
state = State.in_dll(driver, "mockState")
driver.mockAllocate.restype = ctypes.c_void_p
_DLPACK_DEVICE = 10 if hasattr(driver, "hipInit") else 2


class Tensor:
    """An array in the mock driver's memory. NumPy makes its DLPack capsule."""

    requires_grad = negated = False

    def __init__(self, array, gpu=0):
        address = driver.mockAllocate(ctypes.c_size_t(array.nbytes + 1), gpu)
        memory = (ctypes.c_char * array.nbytes).from_address(address)
        self.array = np.ndarray(array.shape, array.dtype, memory, strides=array.strides)
        self.array[...] = array
        self.shape, self.dtype = array.shape, array.dtype
        self.gpu, self.exported_for, self.used_on = gpu, [], []

    def __dlpack_device__(self):
        return _DLPACK_DEVICE, self.gpu

    def __dlpack__(self, stream):
        self.exported_for.append(stream)
        return self.array.__dlpack__()

    def new_empty(self, shape, dtype):
        self.newest = Tensor(np.full(shape, 255, dtype), self.gpu)
        return self.newest

    def is_neg(self):
        return self.negated

    def resolve_neg(self):
        return Tensor(-self.array, self.gpu)

    def record_stream(self, stream):
        self.used_on.append(stream)


@pytest.fixture
def as_torch(monkeypatch):
    """Makes Tensor look like PyTorch's."""
    cuda = SimpleNamespace(
        current_stream=lambda gpu: SimpleNamespace(cuda_stream=CURRENT_STREAM + gpu),
        device=contextlib.nullcontext,
        ExternalStream=lambda handle, gpu: handle,
    )
    torch = SimpleNamespace(Tensor=Tensor, cuda=cuda, nn=SimpleNamespace(Parameter=Tensor))
    vars(torch).update({dtype.numpy_name: dtype.numpy for dtype in dtypes.STORAGE_TYPES})
    torch.is_grad_enabled = lambda: True
    torch.is_tensor = lambda x: isinstance(x, Tensor)
    torch.autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=lambda tensors: None))
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(_dlpack.DLTensor))
def _view(tensor, view):
    array, axes = tensor.array, ctypes.c_int64 * tensor.array.ndim
    tensor.axes = axes(*array.shape), axes(*(step // array.itemsize for step in array.strides))
    code = _dlpack.TYPE_CODES[dtypes.from_name(array.dtype.name)]
    place = array.ctypes.data - 64, _DLPACK_DEVICE, tensor.gpu
    view[0] = _dlpack.DLTensor(*place, array.ndim, *code, *tensor.axes, 64)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_int64))
def _current_stream(device_type, gpu, stream):
    stream[0] = CURRENT_STREAM + gpu
    return 0


_VERSION_1_3 = 3 << 32 | 1
_EXCHANGE_NAME = b"dlpack_exchange_api"
_EXCHANGE = (ctypes.c_void_p * 7)(
    _VERSION_1_3, *[None] * 4, *(ctypes.cast(f, ctypes.c_void_p) for f in (_view, _current_stream))
)


@pytest.fixture
def as_new_torch(as_torch, monkeypatch):
    """The same, with DLPack's C interface, which the native launcher takes."""
    types = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    new_capsule = ctypes.PYFUNCTYPE(*types)(("PyCapsule_New", ctypes.pythonapi))
    capsule = new_capsule(_EXCHANGE, _EXCHANGE_NAME, None)
    monkeypatch.setattr(Tensor, "__dlpack_c_exchange_api__", capsule, raising=False)
    return as_torch
