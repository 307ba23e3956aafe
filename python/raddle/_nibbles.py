"""Arrays of 4-bit types: `ml_dtypes` gives each element a byte, and memory holds two in one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle.dtypes import DType
from raddle.source import error


def pack(array: NDArray[Any], label: str) -> NDArray[np.uint8]:
    if array.ndim == 0 or array.shape[-1] % 2:
        raise error(
            f"a byte holds two elements of {label}, so its last axis must have an even length, "
            f"but its shape is {array.shape}"
        )
    codes = array.view(np.uint8) & 15
    return np.asarray(codes[..., 0::2] | codes[..., 1::2] << 4)


def unpack(packed: NDArray[np.uint8], dtype: DType) -> NDArray[Any]:
    codes = np.stack([packed & 15, packed >> 4], axis=-1)
    return codes.reshape(*packed.shape[:-1], 2 * packed.shape[-1]).view(dtype.numpy)
