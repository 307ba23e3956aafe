"""`@rd.operator`: a spec that can be compiled, printed or evaluated."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from raddle import _nibbles, _typical, dtypes, reference, sizes
from raddle._direct import DirectCalls
from raddle.compiled import Compiled, compile_mlir
from raddle.dtypes import DType, TensorType
from raddle.errors import Error
from raddle.mlir import print_mlir
from raddle.source import error
from raddle.trace import known_size, parameter_names, trace
from raddle.updates import locate_in_place
from raddle.values import Node

InPlace: TypeAlias = Sequence[str] | Mapping[str, int] | None

_PYTHON_SCALARS = {bool: dtypes.bool_, int: dtypes.i64, float: dtypes.f32}


def _type_of(name: str, example: Any, allow_float64: bool = False) -> DType | TensorType:
    """The type that an array or a number stands for."""
    if type(example) in _PYTHON_SCALARS:
        return _PYTHON_SCALARS[type(example)]
    if not (hasattr(example, "shape") and hasattr(example, "dtype")):
        raise error(
            f"{name} needs a type such as rd.bf16['M', 128], an array or a number, "
            f"but got {example!r}"
        )
    element = str(example.dtype).removeprefix("torch.")
    try:
        dtype = dtypes.f32 if allow_float64 and element == "float64" else dtypes.from_name(element)
    except Error as cause:
        raise error(f"{name}: {cause}") from None
    shape = tuple(example.shape)
    if shape and dtype.is_packed and element == dtype.torch_name:
        shape = (*shape[:-1], 2 * shape[-1])
    return dtype[shape] if shape else dtype


def _check_signature(types: Mapping[str, DType | TensorType]) -> None:
    shapes = {name: x.shape for name, x in types.items() if isinstance(x, TensorType)}
    for name, type_ in types.items():
        if isinstance(type_, DType) and (type_ in (dtypes.tf32, dtypes.u8) or type_.takes_bytes):
            instead = "f32" if type_.kind == "float" else "i32"
            raise error(f"{name} cannot be a scalar of type {type_}; use rd.{instead}")
        for size in shapes.get(name, ()):
            if clash := sizes.names(size) & (types.keys() - shapes.keys()):
                raise error(f"{min(clash)} names both a size of {name} and a scalar parameter")


def _to_numpy(array: Any) -> reference.Array:
    if hasattr(array, "detach"):  # PyTorch, whose narrow floats NumPy cannot take.
        array = array.detach().cpu()
        if str(array.dtype).endswith(dtypes.f4e2m1.torch_name):
            return _nibbles.unpack(array.view(sys.modules["torch"].uint8).numpy(), dtypes.f4e2m1)
        array = array.double() if array.is_floating_point() else array
    return np.asarray(array)


class Operator:
    """A formula. Positional parameters are tensors or scalars; keyword-only ones are constants."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise error(f"@rd.operator goes on a Python function, not on {function!r}")
        self._function = function
        self._direct = DirectCalls(self, function)
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **constants: Any) -> Any:
        """Runs on GPU tensors, and compiles on first use. Inside a spec, is part of that spec."""
        if (results := self._direct.repeat(args, constants)) is not None:
            return results
        for arg in (*args, *constants.values()):
            if isinstance(arg, Node):
                return self._function(*args, **constants)
        return self._direct(args, constants)

    def compiled_for(
        self, *arguments: Any, target: str | None = None, constants: Mapping[str, Any] | None = None
    ) -> Compiled:
        """What a call with these arguments runs. With a `target`, they may be host arrays."""
        return self._direct.compiled_for(arguments, constants or {}, target)

    def signature(self, *types: Any) -> dict[str, DType | TensorType]:
        """The type of each parameter. An example array may stand for a type with fixed sizes."""
        names = parameter_names(self._function, len(types), "types")
        signature = {
            name: x if isinstance(x, DType | TensorType) else _type_of(name, x)
            for name, x in zip(names, types, strict=True)
        }
        _check_signature(signature)
        return signature

    def result_types(
        self, *types: Any, constants: Mapping[str, Any] | None = None
    ) -> tuple[TensorType, ...]:
        """The type of each result, in terms of the sizes in `types`."""
        results = trace(self._function, self.signature(*types), constants).results
        return tuple(TensorType(x.dtype, tuple(map(known_size, x.extents))) for x in results)

    def mlir(
        self, *types: Any, constants: Mapping[str, Any] | None = None, in_place: InPlace = None
    ) -> str:
        """The spec as MLIR text."""
        traced = trace(self._function, self.signature(*types), constants)
        return print_mlir(traced, in_place=locate_in_place(traced, in_place))

    def compile(
        self,
        *types: Any,
        target: str | Sequence[str],
        typical: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        in_place: InPlace = None,
        **options: Any,
    ) -> Compiled:
        """Compiles for `target`. `typical` guides the choices and never limits what works.

        It gives sizes and scalars their numbers, and tensors of integers or bools their data.
        `in_place` names the arguments whose updates are written into their own memory, or maps
        each name to the number of any result.
        """
        signature = self.signature(*types)
        numbers, data = _typical.separate(typical, signature)
        traced = trace(self._function, signature, constants)
        text = print_mlir(traced, data, locate_in_place(traced, in_place))
        return compile_mlir(text, target, numbers, **options)

    def reference(self, *arrays: Any, constants: Mapping[str, Any] | None = None) -> Any:
        """The formula in float64 on the CPU: one array, or a tuple as the spec returns."""
        names = parameter_names(self._function, len(arrays), "arrays")
        signature = {}
        for name, array in zip(names, arrays, strict=True):
            if isinstance(array, DType | TensorType):
                raise error(f"the reference needs an array for {name}, not the type {array}")
            signature[name] = _type_of(name, array, allow_float64=True)
        traced = trace(self._function, signature, constants)
        results = reference.evaluate(traced, [_to_numpy(array) for array in arrays])
        return tuple(results) if traced.returns_tuple else results[0]


def operator(function: Callable[..., Any]) -> Operator:
    """Marks a function as a spec."""
    return Operator(function)
