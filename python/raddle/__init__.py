"""Raddle compiles formulas over named indices to GPU kernels."""

from raddle.dtypes import (
    DType,
    TensorType,
    bf16,
    bool_,
    f8e4m3,
    f8e4m3fnuz,
    f8e5m2,
    f8e5m2fnuz,
    f16,
    f32,
    i8,
    i32,
    i64,
    tf32,
    u8,
)
from raddle.errors import Error
