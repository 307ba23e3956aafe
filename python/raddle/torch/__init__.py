"""Raddle's operators as PyTorch custom ops. See docs/pytorch.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

import torch

from raddle import _cache, _compiler, _runtime, _vendor
from raddle.compiled import Compiled
from raddle.operators import Operator
from raddle.source import error, look_past
from raddle.torch import _gradients
from raddle.torch._gradients import Gradients
from raddle.torch._running import run
from raddle.torch._shapes import empty_results

__all__ = ["CustomOp", "custom_op"]

_SCALARS = {"float": "float", "int": "SymInt", "bool": "bool"}

look_past(torch.__file__)
_library = torch.library.Library("raddle", "FRAGMENT")
_registered: dict[str, CustomOp] = {}


class CustomOp:
    """Calls `overload`, an op under `torch.ops.raddle`, which runs `compiled`."""

    def __init__(self, overload: Any, compiled: Compiled) -> None:
        self.overload = overload
        self.compiled = compiled
        self._in_place = sorted(compiled.in_place.items())

    def __call__(self, *arguments: Any) -> Any:
        new = self.overload(*arguments)
        if not self._in_place:
            return new
        results = [] if new is None else [new] if torch.is_tensor(new) else list(new)
        for number, argument in self._in_place:
            results.insert(number, arguments[argument])
        return results[0] if len(results) == 1 else tuple(results)

    def __deepcopy__(self, memo: object) -> CustomOp:
        return self

    def __repr__(self) -> str:
        return f"<CustomOp torch.ops.{self.overload}>"


def _define(name: str, schema: str) -> Any:
    _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    return getattr(torch.ops.raddle, name).default


def _declare(compiled: Compiled, written: Collection[int] = ()) -> str:
    def declare(number: int, slot: Any) -> str:
        tensor = f"Tensor(a{number}!)" if number in written else "Tensor"
        return f"{_SCALARS[slot.dtype.kind] if slot.is_scalar else tensor} arg{number}"

    return ", ".join(declare(number, slot) for number, slot in enumerate(compiled._arguments))


def _register(name: str, compiled: Compiled, gradients: Gradients | None, simulate: bool) -> Any:
    """An op returns only the new results, since functionalization allows no alias among them."""
    written = compiled.in_place.values()
    new = [number for number in range(len(compiled._results)) if number not in compiled.in_place]
    schema = f"({_declare(compiled, written)}) -> ({', '.join(['Tensor'] * len(new))})"

    def keep_new(results: Any) -> Any:
        every = results if isinstance(results, tuple | list) else (results,)
        # A schema cannot say that one result comes in a tuple.
        return every[new[0]] if len(new) == 1 else tuple(every[number] for number in new) or None

    def shapes(*arguments: Any) -> Any:
        return keep_new(empty_results(compiled, arguments))

    def launch_kernels(*arguments: Any) -> Any:
        return keep_new(run(compiled, arguments, simulate))

    launch = _define(f"{name}_launch", schema)
    _library.impl(launch, launch_kernels, "CompositeExplicitAutograd")
    torch.library.register_fake(launch, shapes, lib=_library)

    record = gradients and _gradients.register(name, _declare(compiled), gradients, simulate)

    def choose(*arguments: Any) -> Any:
        if not (
            torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arguments)
        ):
            return launch(*arguments)
        if not record:
            raise error(
                f"an argument of {compiled.name} requires a gradient, but an artifact has none. "
                "Give raddle.torch.custom_op the operator itself, or use torch.no_grad()"
            )
        # The gradient needs the old values, and autograd knows how to follow a copy.
        results = record(*(x.clone() if n in written else x for n, x in enumerate(arguments)))
        for number, argument in compiled.in_place.items():
            arguments[argument].copy_(results[number])
        return keep_new(results)

    overload = _define(name, schema)
    _library.impl(overload, choose, "CompositeImplicitAutograd")
    return overload


def _current_target() -> str:
    if not torch.cuda.is_available():
        raise error("PyTorch finds no GPU to take the target from; pass one, as in target='sm_90a'")
    vendor = _vendor.AMD if torch.version.hip else _vendor.NVIDIA
    return _runtime.target_of(vendor, torch.cuda.current_device())


def custom_op(
    op: Operator | Compiled,
    *types: Any,
    target: str | None = None,
    typical: Mapping[str, float] | None = None,
    constants: Mapping[str, Any] | None = None,
    simulate: bool = False,
    **options: Any,
) -> CustomOp:
    """Registers an operator, which is compiled as by `op.compile`, or else an artifact.

    An operator's gradient is derived, and compiled when it is first needed. With `simulate`,
    the op takes CPU tensors too, and runs their kernels in the simulator.
    """
    if isinstance(op, Operator):
        settings: dict[str, Any] = {
            "typical": typical,
            "constants": constants,
            "cache": True,
            **options,
        }
        settings["target"] = target or _current_target()
        compiled = op.compile(*types, **settings)
        # A tuning file names the stages of one operator.
        gradients = Gradients(op, types, settings | {"tuning": None, "in_place": None}, compiled)
        # Two specs may share their kernels, and not their gradients.
        options.pop("cache", None)
        in_place = options.pop("in_place", None)
        command = _compiler.command_for(compiled.target, typical, options)
        source = _cache.key(op.mlir(*types, constants=constants, in_place=in_place), command)
    elif not isinstance(op, Compiled):
        raise error(f"custom_op takes an @rd.operator or an artifact, not {type(op).__name__}")
    elif types or target or typical or constants or options:
        raise error(f"{op.name} is compiled already, so custom_op takes only `simulate` with it")
    else:
        compiled, gradients, source = op, None, None
    if all(slot.is_scalar for slot in compiled._arguments):
        raise error(f"{compiled.name} has no tensor argument, which PyTorch needs for a device")

    # torch.compile's caches know an op by its name alone, so the name tells the code.
    identity = json.dumps([json.loads(compiled._files[_runtime.MANIFEST]), source, simulate])
    name = f"{compiled.name}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if name not in _registered:
        _registered[name] = CustomOp(_register(name, compiled, gradients, simulate), compiled)
    return _registered[name]
