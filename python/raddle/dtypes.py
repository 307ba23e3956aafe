"""Element types, and the tensor types made by subscripting them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np

from raddle import sizes
from raddle.errors import Error
from raddle.source import error


@dataclass(frozen=True, repr=False)
class DType:
    """An element type. On its own it is the type of a scalar that is passed by value."""

    name: str
    kind: Literal["float", "int", "bool"]
    mlir: str
    numpy: np.dtype[Any]

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, shape: int | str | tuple[int | str, ...]) -> TensorType:
        if self == tf32:
            raise error("tf32 is only for `operands=`; store tensors as f32")
        entries = shape if isinstance(shape, tuple) else (shape,)
        return TensorType(self, tuple(sizes.parse(entry) for entry in entries))

    # Without this, __getitem__ would make a dtype an endless sequence.
    __iter__ = None


@dataclass(frozen=True, repr=False)
class TensorType:
    """An element type and a shape, as in `bf16["B", 128]`."""

    dtype: DType
    shape: tuple[sizes.Size, ...]

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(sizes.show, self.shape))}]"


f32 = DType("f32", "float", "f32", np.dtype(np.float32))
f16 = DType("f16", "float", "f16", np.dtype(np.float16))
bf16 = DType("bf16", "float", "bf16", np.dtype(ml_dtypes.bfloat16))
f8e4m3 = DType("f8e4m3", "float", "f8E4M3FN", np.dtype(ml_dtypes.float8_e4m3fn))
f8e5m2 = DType("f8e5m2", "float", "f8E5M2", np.dtype(ml_dtypes.float8_e5m2))
f8e4m3fnuz = DType("f8e4m3fnuz", "float", "f8E4M3FNUZ", np.dtype(ml_dtypes.float8_e4m3fnuz))
f8e5m2fnuz = DType("f8e5m2fnuz", "float", "f8E5M2FNUZ", np.dtype(ml_dtypes.float8_e5m2fnuz))
i8 = DType("i8", "int", "i8", np.dtype(np.int8))
u8 = DType("u8", "int", "ui8", np.dtype(np.uint8))
i32 = DType("i32", "int", "i32", np.dtype(np.int32))
i64 = DType("i64", "int", "i64", np.dtype(np.int64))
bool_ = DType("bool", "bool", "i1", np.dtype(np.bool_))
tf32 = DType("tf32", "float", "tf32", np.dtype(np.float32))

STORAGE_TYPES = (f32, f16, bf16, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, i8, u8, i32, i64, bool_)


def from_name(name: str) -> DType:
    """The type that Raddle, MLIR or NumPy calls `name`. PyTorch and JAX use NumPy's names."""
    for dtype in STORAGE_TYPES:
        if name in (dtype.name, dtype.mlir, dtype.numpy.name):
            return dtype
    known = ", ".join(dtype.name for dtype in STORAGE_TYPES)
    raise Error(f"Raddle has no element type {name}; it has {known}")
