"""`rd.einsum`: a sum of products, written in NumPy's letters."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence

from raddle import notation as rd
from raddle.source import error
from raddle.values import Index, Tensor, resolve

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _split(term: str, equation: str) -> tuple[str, bool, str]:
    if not (parts := _TERM.fullmatch(term)):
        raise error(f"in {equation!r}, {term!r} is not letters with at most one '...'")
    return parts[1], bool(parts[2]), parts[3]


def _unnamed(count: int) -> list[str]:
    """The axes that '...' stands for line up from the right."""
    return [f"b{n}" for n in reversed(range(count))]


def _name_axes(term: str, tensor: Tensor, equation: str) -> list[str]:
    before, has_more, after = _split(term, equation)
    spare = len(tensor.extents) - len(before + after)
    if spare < 0 or (spare > 0 and not has_more):
        raise error(
            f"{tensor.name} has {len(tensor.extents)} axes, but {equation!r} gives it {term!r}"
        )
    return [*before, *_unnamed(spare), *after]


def _name_result(term: str | None, used: Sequence[str], equation: str) -> list[str]:
    leading = _unnamed(len({name for name in used if len(name) > 1}))
    if term is None:
        return leading + sorted(name for name in used if len(name) == 1 and used.count(name) == 1)
    before, has_more, after = _split(term, equation)
    for letter in before + after:
        if letter not in used or term.count(letter) > 1:
            problem = "twice" if letter in used else "though no operand does"
            raise error(f"the result of {equation!r} has {letter!r} {problem}")
    return [*before, *(leading if has_more else ()), *after]


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """The tensor that `equation` describes, of f32 or integers. Products go in the best order."""
    if not isinstance(equation, str) or not all(isinstance(x, Tensor) for x in operands):
        raise error("einsum takes a string such as 'mk,kn->mn', and then whole tensors")
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise error(f"{equation!r} names {len(terms)} operands, but {len(operands)} are given")
    axes = [_name_axes(term, x, equation) for term, x in zip(terms, operands, strict=True)]
    used = [name for own in axes for name in own]
    result = _name_result(output if arrow else None, used, equation)

    indices = {name: Index(name) for name in used}
    # An axis of size 1 is repeated along a longer one of its name.
    named = [list(zip(own, x.extents, strict=True)) for own, x in zip(axes, operands, strict=True)]
    longer = {name for own in named for name, size in own if resolve(size) != 1}
    factors = [
        x[
            tuple(
                0 if name in longer and resolve(size) == 1 else indices[name] for name, size in own
            )
        ]
        for own, x in zip(named, operands, strict=True)
    ]
    value = functools.reduce(operator.mul, factors)
    if summed := tuple(index for name, index in indices.items() if name not in result):
        value = rd.reduce("sum", summed, value, None, any_order=True)
    return value.axes(*(indices[name] for name in result))
