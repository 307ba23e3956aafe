"""Element types, and the tensor types made by subscripting them."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from raddle import limits, sizes
from raddle.errors import Error
from raddle.source import error


@dataclass(frozen=True, repr=False)
class DType:
    """An element type. On its own it is the type of a scalar that is passed by value."""

    name: str
    kind: Literal["float", "int", "bool"]
    mlir: str
    numpy_name: str

    @property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's type. `ml_dtypes` is loaded on demand, since launching does not need it."""
        if self.numpy_name.startswith(("bfloat", "float8", "float4", "uint4")):
            importlib.import_module("ml_dtypes")  # Registers its types with NumPy, by name.
        return np.dtype(self.numpy_name)

    @property
    def finfo(self) -> Any:
        """The range and precision of a float type, as `numpy.finfo` gives them."""
        return importlib.import_module("ml_dtypes").finfo(self.numpy)

    @property
    def iinfo(self) -> Any:
        """The range of an integer type."""
        return (importlib.import_module("ml_dtypes") if self == u4 else np).iinfo(self.numpy)

    @property
    def is_packed(self) -> bool:
        """Whether a byte holds two elements, the first in its low bits."""
        return self in (u4, f4e2m1)

    @property
    def takes_bytes(self) -> bool:
        """Whether a tensor of u8 may be passed for it."""
        return self in (u4, f4e2m1, e8m0)

    @property
    def passed(self) -> DType:
        """The type of the arrays that hold it, where a framework has no packed types."""
        return u8 if self.is_packed else self

    @property
    def torch_name(self) -> str:
        return "float4_e2m1fn_x2" if self == f4e2m1 else self.passed.numpy_name

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, shape: int | str | tuple[int | str, ...]) -> TensorType:
        if self == tf32:
            raise error("tf32 is only for `operands=`; store tensors as f32")
        entries = shape if isinstance(shape, tuple) else (shape,)
        limits.check(len(entries), limits.OPERAND_RANK, "axes in an argument or a result")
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


f32 = DType("f32", "float", "f32", "float32")
f16 = DType("f16", "float", "f16", "float16")
bf16 = DType("bf16", "float", "bf16", "bfloat16")
f8e4m3 = DType("f8e4m3", "float", "f8E4M3FN", "float8_e4m3fn")
f8e5m2 = DType("f8e5m2", "float", "f8E5M2", "float8_e5m2")
f8e4m3fnuz = DType("f8e4m3fnuz", "float", "f8E4M3FNUZ", "float8_e4m3fnuz")
f8e5m2fnuz = DType("f8e5m2fnuz", "float", "f8E5M2FNUZ", "float8_e5m2fnuz")
i8 = DType("i8", "int", "i8", "int8")
u8 = DType("u8", "int", "ui8", "uint8")
i32 = DType("i32", "int", "i32", "int32")
i64 = DType("i64", "int", "i64", "int64")
bool_ = DType("bool", "bool", "i1", "bool")
u4 = DType("u4", "int", "ui4", "uint4")
f4e2m1 = DType("f4e2m1", "float", "f4E2M1FN", "float4_e2m1fn")
e8m0 = DType("e8m0", "float", "f8E8M0FNU", "float8_e8m0fnu")
tf32 = DType("tf32", "float", "tf32", "float32")

STORAGE_TYPES = (
    *(f32, f16, bf16, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz),
    *(i8, u8, i32, i64, bool_, u4, f4e2m1, e8m0),
)


def from_name(name: str) -> DType:
    """The type that Raddle, MLIR or NumPy calls `name`. PyTorch and JAX use NumPy's names."""
    for dtype in STORAGE_TYPES:
        if name in (dtype.name, dtype.mlir, dtype.numpy_name, dtype.torch_name):
            return dtype
    known = ", ".join(dtype.name for dtype in STORAGE_TYPES)
    raise Error(f"Raddle has no element type {name}; it has {known}")
