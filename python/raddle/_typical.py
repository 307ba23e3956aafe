"""Typical data: arrays that stand for the usual values of integer and bool arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle.dtypes import DType, TensorType
from raddle.source import error


def _check(name: str, value: object, type_: TensorType) -> NDArray[Any]:
    array = np.asarray(value)
    if type_.dtype.kind == "float" or array.dtype.kind not in "biu":
        raise error(f"{name} and its typical data must both hold integers or bools")
    if array.ndim != len(type_.shape) or any(
        isinstance(size, int) and size != given
        for size, given in zip(type_.shape, array.shape, strict=True)
    ):
        raise error(f"the typical data of {name} has shape {array.shape}, but {name} is {type_}")
    return array


def separate(
    typical: Any, signature: Mapping[str, DType | TensorType]
) -> tuple[Any, dict[str, NDArray[Any]]]:
    """The numbers and the arrays. An array also states the sizes of its axes."""
    if not isinstance(typical, Mapping):
        return typical, {}
    numbers, data = dict(typical), {}
    for name, type_ in signature.items():
        if isinstance(type_, TensorType) and np.ndim(numbers.get(name, 0)) > 0:
            data[name] = _check(name, numbers.pop(name), type_)
            for size, given in zip(type_.shape, data[name].shape, strict=True):
                match size:
                    case str(own):
                        numbers.setdefault(own, given)
                    case ("+", str(own), int(extra)):
                        numbers.setdefault(own, given - extra)
    return numbers, data


def attribute(array: NDArray[Any]) -> str:
    """As MLIR, in the narrowest type that holds it."""
    bits = next(
        n for n in (8, 32, 64) if n == 64 or np.array_equal(array.astype(f"i{n // 8}"), array)
    )
    digits = array.astype(f"<i{bits // 8}").tobytes().hex()
    shape = "".join(f"{size}x" for size in array.shape)
    return f'alg.typical = dense<"0x{digits}"> : tensor<{shape}i{bits}>'
