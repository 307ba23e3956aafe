"""Runs an artifact on PyTorch's tensors: on their GPU, or in the simulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from raddle import _written, dtypes
from raddle.compiled import Compiled
from raddle.errors import Error
from raddle.source import error

# NumPy and PyTorch exchange no bf16 or fp8, so all types cross as integers of their width.
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _to_numpy(tensor: Any, label: str) -> Any:
    if not tensor.is_cpu:
        raise error(f"{label} is on {tensor.device}, but the first tensor is on the CPU")
    try:
        dtype = dtypes.from_name(str(tensor.dtype).removeprefix("torch."))
    except Error as cause:
        raise error(f"{label}: {cause}") from None
    return tensor.detach().view(_BITS[tensor.itemsize]).numpy().view(dtype.passed.numpy)


def _from_numpy(array: Any, dtype: dtypes.DType) -> Any:
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    # The copy has memory of PyTorch's own, whose alignment Inductor relies on.
    return bits.view(getattr(torch, dtype.torch_name)).clone(memory_format=torch.contiguous_format)


def run(compiled: Compiled, arguments: Sequence[Any], simulate: bool) -> Any:
    """One tensor, or a tuple, as `compiled` returns."""
    for first in arguments:
        if isinstance(first, torch.Tensor):
            break
    if not first.is_cpu:
        return compiled(*arguments)
    if not simulate:
        raise error(
            f"{compiled.name} got tensors on the CPU. Move them to the GPU, or pass simulate=True "
            "to raddle.torch.custom_op"
        )
    arrays = (
        argument if slot.is_scalar else _to_numpy(argument, slot.label)
        for slot, argument in zip(compiled._arguments, arguments, strict=True)
    )
    simulated = compiled.simulate(*arrays)
    results = tuple(
        arguments[compiled.in_place[number]]
        if number in compiled.in_place
        else _from_numpy(array, compiled._results[number].dtype)
        for number, array in enumerate(simulated if isinstance(simulated, tuple) else (simulated,))
    )
    _written.announce(results[number] for number in compiled.in_place)
    return results if isinstance(simulated, tuple) else results[0]
