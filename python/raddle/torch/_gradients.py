"""Registers an operator's derived gradient with autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from raddle.compiled import Compiled
from raddle.gradients import vjp
from raddle.operators import Operator
from raddle.torch._running import run
from raddle.torch._shapes import empty_results


class Gradients:
    """The artifacts for each set of arguments that want a gradient, compiled when first needed.

    Such a set is a string with a 1 or a 0 for each argument, which an op's schema can carry.
    """

    def __init__(
        self, op: Operator, types: Sequence[Any], settings: Mapping[str, Any], plain: Compiled
    ) -> None:
        self.plain = plain
        self._op, self._settings = op, settings
        self._types = op.signature(*types)
        self.forward = functools.cache(self._compile_forward)
        self.backward = functools.cache(self._compile_backward)

    def _derive(self, wanted: str) -> tuple[Operator, Operator]:
        names = [name for name, flag in zip(self._types, wanted, strict=True) if flag == "1"]
        return vjp(self._op, names, saved=True)

    def _compile_forward(self, wanted: str) -> Compiled:
        return self._derive(wanted)[0].compile(*self._types.values(), **self._settings)

    def _compile_backward(self, wanted: str) -> Compiled:
        forward, backward = self._derive(wanted)
        types, constants = tuple(self._types.values()), self._settings["constants"]
        saved, results = (x.result_types(*types, constants=constants) for x in (forward, self._op))
        return backward.compile(*types, *saved, *results, **self._settings)


def _define(name: str, parameters: str, find: Callable[[str], Compiled], simulate: bool) -> Any:
    """An op from the operator's arguments, more tensors and a set of those arguments."""

    def launch(*given: Any) -> list[Any]:
        *arguments, more, wanted = given
        results = run(find(wanted), (*arguments, *more), simulate)
        return list(results) if isinstance(results, tuple) else [results]

    def shapes(*given: Any) -> list[Any]:
        *arguments, more, wanted = given
        return empty_results(find(wanted), (*arguments, *more))

    schema = f"({parameters}, Tensor[] more, str wanted) -> Tensor[]"
    op = torch.library.custom_op(f"raddle::{name}", launch, mutates_args=(), schema=schema)
    op.register_fake(shapes)
    return op


def _dense_rows(cotangent: Any, result: Any) -> Any:
    if cotangent is None:
        return torch.zeros_like(result)
    # The gradient of a sum has strides of 0, which only the slow kernel takes.
    return cotangent.contiguous() if 0 in cotangent.stride() else cotangent


def register(
    name: str, parameters: str, gradients: Gradients, simulate: bool
) -> Callable[..., Any]:
    """A function that lists the operator's results, and saves what its gradient needs."""
    count = len(gradients.plain._results)
    forward = _define(f"{name}_forward", parameters, gradients.forward, simulate)
    backward = _define(f"{name}_backward", parameters, gradients.backward, simulate)

    def save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        *arguments, _, ctx.wanted = inputs
        ctx.scalars = [None if torch.is_tensor(x) else x for x in arguments]
        ctx.save_for_backward(*(x if torch.is_tensor(x) else None for x in arguments), *output)
        ctx.mark_non_differentiable(*output[count:])
        ctx.set_materialize_grads(False)

    def differentiate(ctx: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        arguments = [x if y is None else y for x, y in zip(ctx.scalars, saved, strict=False)]
        results = saved[len(arguments) :]
        more = [*results, *map(_dense_rows, cotangents[:count], results)]
        found = iter(backward(*arguments, more, ctx.wanted))
        return (*(next(found) if flag == "1" else None for flag in ctx.wanted), [], None)

    forward.register_autograd(differentiate, setup_context=save)

    def call(*arguments: Any) -> Any:
        wanted = "".join("01"[getattr(x, "requires_grad", False)] for x in arguments)
        return forward(*arguments, [], wanted)[:count]

    return call
