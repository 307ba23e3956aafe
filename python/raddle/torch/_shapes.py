"""An artifact's shape function, on PyTorch's symbolic sizes as well as on numbers."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch

from raddle.compiled import Compiled
from raddle.source import error

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "ceildiv": lambda a, b: (a + b - 1) // b,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def _evaluate(size: Any, known: dict[str, Any]) -> Any:
    """None if a name in `size` is not known."""
    if not isinstance(size, list):
        return known.get(size) if isinstance(size, str) else size
    a, b = (_evaluate(part, known) for part in size[1:])
    return None if a is None or b is None else _OPERATORS[size[0]](a, b)


def _solve(size: Any, value: Any, known: dict[str, Any]) -> None:
    """Finds the one unknown name in `size`, through `+`, `-` and `*`, as the runtime does."""
    if isinstance(size, str):
        known.setdefault(size, value)
    elif isinstance(size, list) and size[0] in ("+", "-", "*"):
        op, a, b = size
        left, right = _evaluate(a, known), _evaluate(b, known)
        if (left is None) == (right is None):
            return
        unknown, other = (a, right) if left is None else (b, left)
        if op == "-":
            _solve(unknown, value + other if left is None else other - value, known)
        elif op == "+":
            _solve(unknown, value - other, known)
        elif other != 0:
            _solve(unknown, value // other, known)


def empty_results(compiled: Compiled, arguments: Sequence[Any]) -> list[Any]:
    """Tensors like the results. Whether the sizes agree is checked at the launch."""
    tensors = []
    axes: list[tuple[Any, Any]] = []
    for slot, argument in zip(compiled._arguments, arguments, strict=True):
        if slot.shape is None:
            continue
        is_bytes = slot.dtype.takes_bytes and argument.dtype == torch.uint8
        if argument.ndim != len(slot.shape) or not (
            is_bytes or argument.dtype == getattr(torch, slot.dtype.torch_name)
        ):
            raise error(
                f"{slot.label} of {compiled.name} must be {slot.dtype} with {len(slot.shape)} "
                f"axes, but is {argument.dtype} with {argument.ndim}"
            )
        tensors.append(argument)
        axes += zip(slot.shape, argument.shape, strict=True)
        if slot.dtype.is_packed and isinstance(half := slot.shape[-1], list):
            axes[-1] = half[1], 2 * argument.shape[-1]
    known: dict[str, Any] = {}
    count = -1
    while count < len(known):
        count = len(known)
        for size, value in sorted(axes, key=lambda axis: not isinstance(axis[0], str)):
            _solve(size, value, known)
    results = []
    for slot in compiled._results:
        shape = [_evaluate(size, known) for size in slot.shape or ()]
        if any(size is None for size in shape):
            raise error(f"the arguments' shapes do not determine that of {slot.label}")
        results.append(tensors[0].new_empty(shape, dtype=getattr(torch, slot.dtype.torch_name)))
    return results
