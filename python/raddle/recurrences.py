"""`rd.scan`: states that a step carries along an index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from raddle import notation
from raddle.dtypes import DType, f32, i64
from raddle.sizes import Size
from raddle.source import error
from raddle.values import (
    Index,
    Node,
    Operand,
    Tensor,
    Value,
    as_condition,
    as_float,
    as_number,
    check_indices,
    ordered,
)


@dataclass(frozen=True, eq=False)
class Scan:
    """What a `scan` node does. The first axis of each state and next value is the scanned index."""

    states: Sequence[Tensor]
    inits: Sequence[Tensor]
    nexts: Sequence[Tensor]
    reverse: bool

    @property
    def index(self) -> Index:
        index: Index = self.nexts[0].args[1]
        return index

    def build(self) -> list[Tensor]:
        """Each state before every step, then each after every step, then each at the end."""
        node = Node("scan", (*self.states, *self.inits, *self.nexts), f32, self)
        node.states -= set(self.states)
        results: list[Tensor] = []
        for like in (*self.nexts, *self.nexts, *self.inits):
            result = Tensor("scanned", [node], like.dtype, like.extents, "the result of rd.scan")
            result.attr, result.sized_by = len(results), like.sized_by
            results.append(result)
        return results


def make_state(extents: tuple[Size, ...], dtype: DType) -> Tensor:
    """A state before each step, which is unknown until a scan binds it."""
    state = Tensor("state", (), dtype, extents, "the state")
    state.states = frozenset([state])
    return state


def _read(tensor: Tensor, axes: Sequence[Index], is_wide: bool) -> Value:
    value = tensor[*axes]
    value.is_wide = is_wide and tensor.dtype == i64
    return value


class Scanned(Value):
    """A state after each step."""

    def __init__(self, results: Sequence[Tensor], axes: Sequence[Index], is_wide: bool) -> None:
        self._before, after, self._final = results
        super().__init__("read", (after, *axes), after.dtype)
        self.is_wide = is_wide and after.dtype == i64

    @property
    def before(self) -> Value:
        """The state before each step."""
        return _read(self._before, self.args[1:], self.is_wide)

    @property
    def final(self) -> Value:
        """The state after the last step, or the first one if no step ran."""
        return _read(self._final, self.args[2:], self.is_wide)


@dataclass(frozen=True)
class _Kind:
    """What is known so far of a state."""

    axes: tuple[Index, ...]
    dtype: DType = i64

    def cover(self, value: Value) -> _Kind:
        others = ordered(value.free.union(self.axes) - {self.axes[0]})
        return _Kind((self.axes[0], *others), f32 if value.dtype.kind == "float" else self.dtype)

    def differs(self, other: _Kind) -> bool:
        return len(self.axes) != len(other.axes) or self.dtype != other.dtype

    def hold(self, value: Value, axes: Sequence[Index]) -> Tensor:
        value = as_float(value) if self.dtype == f32 else value
        extents = tuple(index.placeholder for index in axes)
        return Tensor("tensor", (value, *axes), self.dtype, extents, "the state")


def _check_step(scan: Scan) -> None:
    pending: list[Node] = list(scan.nexts)
    seen: set[int] = set()
    while pending:
        node = pending.pop()
        if node.serial in seen or node.states.isdisjoint(scan.states):
            continue
        seen.add(node.serial)
        pending += node.args
        if node.op in ("nth", "update", "scan"):
            raise error(
                "a step cannot sort, update or scan what depends on its state. "
                "Write that with reductions",
                node.line,
            )
        axes = node.args[0].sized_by if node.op == "read" and node.args[0].states else ()
        is_moved = any(
            axis is scan.index and subscript is not axis
            for axis, subscript in zip(axes, node.args[1:], strict=False)
        )
        if is_moved or (isinstance(node, Value) and scan.index not in node.free):
            raise error(
                f"a step can read its state only at its own position of index {scan.index.name}. "
                "Keep an earlier value in another state",
                node.line,
            )


def _take_step(step: Callable[..., Any], olds: Sequence[Value], is_tuple: bool) -> list[Value]:
    returned = step(*olds)
    count = len(returned) if isinstance(returned, tuple | list) else None
    if count != (len(olds) if is_tuple else None):
        wanted = f"a tuple of {len(olds)} values" if is_tuple else "one value"
        given = "no tuple" if count is None else f"a tuple of {count}"
        raise error(f"the step of rd.scan must return {wanted}, as init has, but it gave {given}")
    return [as_number(x) for x in (returned if is_tuple else [returned])]


@overload
def scan(
    index: Index,
    step: Callable[..., Any],
    init: Operand = 0.0,
    *,
    where: Operand | None = None,
    reverse: bool = False,
) -> Scanned: ...


@overload
def scan(
    index: Index,
    step: Callable[..., Any],
    init: tuple[Operand, ...],
    *,
    where: Operand | None = None,
    reverse: bool = False,
) -> tuple[Scanned, ...]: ...


def scan(
    index: Index,
    step: Callable[..., Any],
    init: Operand | tuple[Operand, ...] = 0.0,
    *,
    where: Operand | None = None,
    reverse: bool = False,
) -> Scanned | tuple[Scanned, ...]:
    """The state after each step, where `step` maps it to the next at each position of `index`.

    With a tuple for `init`, there are that many states. `where` removes steps.
    """
    check_indices("the first argument of rd.scan", (index,))
    if not callable(step):
        raise error(f"rd.scan takes a function from the state to the next, not {step!r}")
    is_tuple = isinstance(init, tuple | list)
    inits = [as_number(x) for x in (init if isinstance(init, tuple | list) else [init])]
    if not inits or any(index in x.free for x in inits):
        raise error(f"rd.scan needs first values that do not depend on index {index.name}")
    mask = None if where is None else as_condition(where, "where=")
    if (mask is not None and mask.states) or any(x.states for x in inits):
        raise error("a step cannot scan what depends on its state. Write that with reductions")

    # A state has the indices of its next value, so the step is traced until they settle.
    kinds = [_Kind((index,)).cover(x) for x in inits]
    while True:
        states = [make_state(tuple(x.placeholder for x in k.axes), k.dtype) for k in kinds]
        for state, kind in zip(states, kinds, strict=True):
            state.sized_by = kind.axes
        olds = [_read(x, x.sized_by, is_wide=False) for x in states]
        nexts = _take_step(step, olds, is_tuple)
        if mask is not None:
            nexts = [notation.where(mask, *pair) for pair in zip(nexts, olds, strict=True)]
        grown = list(map(_Kind.cover, kinds, nexts))
        if not any(map(_Kind.differs, kinds, grown)):
            break
        kinds = grown

    made = Scan(
        states,
        [kind.hold(x, kind.axes[1:]) for kind, x in zip(kinds, inits, strict=True)],
        [kind.hold(x, kind.axes) for kind, x in zip(kinds, nexts, strict=True)],
        bool(reverse),
    )
    _check_step(made)
    tensors, is_wide = made.build(), any(x.is_wide for x in (*inits, *nexts))
    results = [Scanned(tensors[n :: len(kinds)], x.axes, is_wide) for n, x in enumerate(kinds)]
    return tuple(results) if is_tuple else results[0]
