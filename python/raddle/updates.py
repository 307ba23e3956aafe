"""`t.at[...]` and `rd.zeros`: tensors that differ from another in some elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from raddle import notation
from raddle.dtypes import DType, TensorType, f32
from raddle.source import error
from raddle.trace import Trace, known_size
from raddle.values import (
    Index,
    Operand,
    Tensor,
    Value,
    as_condition,
    as_float,
    as_number,
    as_value,
    ordered,
)


@dataclass(frozen=True, eq=False)
class Update:
    """What an `update` node does. Each combination of `indices` is a writer."""

    kind: str
    base: Tensor
    value: Value
    subscripts: tuple[Value, ...]
    indices: tuple[Index, ...]
    mask: Value | None
    unique: bool

    def build(self) -> Tensor:
        args = (self.base, self.value, *self.subscripts, *self.indices)
        tensor = Tensor(
            "update",
            args if self.mask is None else (*args, self.mask),
            self.base.dtype,
            self.base.extents,
            self.base.name,
        )
        tensor.attr, tensor.sized_by = self, self.base.sized_by
        return tensor


class Place:
    """Some elements of a tensor. Each method gives a new tensor, and drops writes out of range."""

    def __init__(self, tensor: Tensor, subscripts: Sequence[Value]) -> None:
        self._tensor = tensor
        self._subscripts = tuple(subscripts)

    def set(self, value: Operand, where: Operand | None = None, unique: bool = False) -> Tensor:
        """The last writer of an element wins, with indices in the order of their declaration.

        `unique` promises that no element has two.
        """
        if self._tensor.dtype == f32:
            return self._update("set", as_float(value), where, unique)
        value = as_value(value)
        is_cast = value.op == "cast" and value.dtype == self._tensor.dtype
        return self._update(
            "set", value if is_cast else value.to(self._tensor.dtype), where, unique
        )

    def add(self, value: Operand, where: Operand | None = None, unique: bool = False) -> Tensor:
        """Each element plus the sum of its writers' values, rounded once."""
        if self._tensor.dtype.kind == "bool":
            raise error(f"{self._tensor.name} holds bools, which cannot be added to. Use .max")
        return self._update("add", self._term(value), where, unique)

    def max(self, value: Operand, where: Operand | None = None, unique: bool = False) -> Tensor:
        """The greatest of each element and its writers' values, or NaN if one is."""
        return self._update("max", self._term(value), where, unique)

    def min(self, value: Operand, where: Operand | None = None, unique: bool = False) -> Tensor:
        """The least of each element and its writers' values, or NaN if one is."""
        return self._update("min", self._term(value), where, unique)

    def _term(self, value: Operand) -> Value:
        if self._tensor.dtype.kind == "float":
            return as_float(value)
        if as_value(value).dtype.kind == "float":
            raise error(
                f"{self._tensor.name} holds {self._tensor.dtype}, but the value is a float. "
                "Convert it with .to(...), or update a tensor of floats"
            )
        return as_number(value)

    def _update(self, kind: str, value: Value, where: Operand | None, unique: bool) -> Tensor:
        if not isinstance(unique, bool):
            raise error(f"unique= must be True or False, not {unique!r}")
        mask = None if where is None else as_condition(where, "where=")
        parts = (value, *self._subscripts, *(() if mask is None else (mask,)))
        indices = ordered(frozenset[Index]().union(*(part.free for part in parts)))
        return Update(kind, self._tensor, value, self._subscripts, indices, mask, unique).build()


class At:
    """What `t.at` gives."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, key: Operand | tuple[Operand, ...]) -> Place:
        return Place(self._tensor, self._tensor[key].args[1:])


def zeros(shape: int | Value | Sequence[int | Value], dtype: DType) -> Tensor:
    """A tensor of zeros. Sizes may be traced, as the entries of `.shape` are."""
    extents = shape if isinstance(shape, tuple | list) else (shape,)
    axes = [notation.index(f"axis{axis}", size) for axis, size in enumerate(extents)]
    tensor = as_value(0).to(dtype).axes(*axes)
    tensor.name = "the result of rd.zeros"
    return tensor


def _start_of(tensor: Tensor) -> Tensor:
    while tensor.op == "update":
        tensor = tensor.attr.base
    return tensor


def _type_of(tensor: Tensor) -> TensorType:
    return TensorType(tensor.dtype, tuple(map(known_size, tensor.extents)))


def locate_in_place(trace: Trace, in_place: object) -> dict[str, int]:
    """For each argument that `in_place=` names, the number of the result to write into it."""
    given = (in_place,) if isinstance(in_place, str) else in_place or ()
    if not isinstance(given, tuple | list | set | Mapping):
        raise error(f"in_place= takes the names of parameters, as in ('cache',), not {in_place!r}")
    found: dict[str, int] = {}
    for name in given:
        parameter = trace.parameters.get(name)
        if not isinstance(parameter, Tensor):
            tensors = (x for x, node in trace.parameters.items() if isinstance(node, Tensor))
            raise error(
                f"in_place= names {name!r}, which is no tensor parameter of {trace.name}; "
                f"it has {', '.join(tensors)}"
            )
        updates = [n for n, x in enumerate(trace.results) if _start_of(x) is parameter]
        if not isinstance(given, Mapping) and len(updates) != 1:
            raise error(
                f"{len(updates) or 'no'} results of {trace.name} are updates of {name}, made with "
                f"{name}.at[...]. Give the number of the one to write into it, as in "
                f"in_place={{{name!r}: 0}}"
            )
        number = given[name] if isinstance(given, Mapping) else updates[0]
        if not isinstance(number, Integral) or not 0 <= int(number) < len(trace.results):
            raise error(
                f"in_place= gives {name} the result {number!r}, but those of {trace.name} are "
                f"numbered from 0 to {len(trace.results) - 1}"
            )
        if int(number) in found.values():
            raise error(f"in_place= gives result {number} to two parameters")
        result = trace.results[number]
        if _type_of(result) != _type_of(parameter):
            raise error(
                f"result {number} is {_type_of(result)}, so it cannot be written into {name}, "
                f"which is {_type_of(parameter)}",
                result.line,
            )
        found[name] = int(number)
    return found
