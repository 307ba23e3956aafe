"""Traced values: the graph that a spec builds as it runs, and Python's operators on it."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from raddle import dtypes, limits, sizes
from raddle.dtypes import DType, bool_, f32, i32, i64
from raddle.sizes import Size
from raddle.source import Line, error, user_line

if TYPE_CHECKING:
    from raddle.updates import At

Operand: TypeAlias = "Value | float"

_serials = itertools.count()
# Until it is known, the size of an index stands in size expressions under a name of its own.
_indices_by_placeholder: weakref.WeakValueDictionary[str, Index] = weakref.WeakValueDictionary()
_SIZE_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//"}
_LARGEST_UNROLLED_POWER = 64
_REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "power": "__rpow__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "left_shift": "__rlshift__",
    "right_shift": "__rrshift__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "equal": "__eq__",
    "not_equal": "__ne__",
}


class Node:
    """One step of a spec. `serial` orders nodes so that operands come first."""

    def __init__(self, op: str, args: Iterable[Node], dtype: DType, attr: Any = None) -> None:
        self.op = op
        self.args: tuple[Any, ...] = tuple(args)
        self.dtype = dtype
        self.attr = attr
        self.line = user_line()
        self.serial = next(_serials)
        #: The states that it depends on, of the scans whose steps are being traced.
        self.states: frozenset[Node] = frozenset().union(*(arg.states for arg in self.args))
        links = () if op in ("tensor", "update") else (arg.chain for arg in self.args)
        self.chain: int = 1 + max(links, default=0)
        limits.check(self.chain, limits.CHAIN, "operations in a chain", self.line)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Called for `np.float32(2) * x` as well as for `np.exp(x)`."""
        reflected = _REFLECTED.get(ufunc.__name__)
        if reflected is None or method != "__call__" or inputs[-1] is not self:
            raise error(f"NumPy's {ufunc.__name__} cannot be traced. Use Raddle's functions")
        first = inputs[0]
        first = first[()] if isinstance(first, np.ndarray) and first.ndim == 0 else first
        return getattr(as_value(self), reflected)(first)

    def __hash__(self) -> int:
        return self.serial


def _operator(build: Callable[..., Value], op: str) -> tuple[Any, Any]:
    """The method for a binary operator, and its reflection."""
    return (lambda a, b: build(op, a, b)), (lambda a, b: build(op, b, a))


def arithmetic(op: str, a: Operand, b: Operand) -> Value:
    """An operation on two numbers, which gives a float if either is one."""
    a, b = as_value(a), as_value(b)
    if op in _SIZE_OPERATORS and "size" in (a.op, b.op):
        left, right = size_of(a), size_of(b)
        if left is not None and right is not None:
            size = sizes.combine(_SIZE_OPERATORS[op], left, right)
            return Value("size", a.args + b.args, i32, size)
    a, b = (as_float(a), as_float(b)) if op == "div" else promote(a, b)
    return Value(op, (a, b), f32 if a.dtype.kind == "float" else i32)


def _compare(op: str, a: Operand, b: Operand) -> Value:
    return Value(op, promote(as_value(a), as_value(b)), bool_)


def _bitwise(op: str, a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    if "float" in (a.dtype.kind, b.dtype.kind):
        raise error(
            "& | ^ ~ << >> take integers and bools, not floats. "
            "Put comparisons in parentheses: (a < b) & (c < d)"
        )
    if a.dtype == b.dtype == bool_ and op not in ("shl", "shr"):
        return Value(op, (a, b), bool_)
    return Value(op, promote(a, b), i32)


def _real_power(base: Value, exponent: Value) -> Value:
    if base.op == "constant" and base.attr in (2, math.e) and exponent.op != "constant":
        return Value("exp2" if base.attr == 2 else "exp", [as_float(exponent)], f32)
    return Value("pow", (as_float(base), as_float(exponent)), f32)


def _power(op: str, base: Operand, exponent: Operand) -> Value:
    base, exponent = as_number(base), as_number(exponent)
    n = exponent.attr if exponent.op == "constant" else None
    if n is None or not abs(n) <= _LARGEST_UNROLLED_POWER or n != int(n):
        if base.dtype.kind == exponent.dtype.kind == "int" and (n is None or n > 0):
            return Value("ipow", (base, exponent), i32)
        return _real_power(base, exponent)
    base, one = promote(base, as_value(type(n)(1)))
    result: Value = one if n == 0 else base
    for bit in bin(abs(int(n)))[3:]:
        result = result * result * base if bit == "1" else result * result
    return result if n >= 0 else arithmetic("div", 1, result)


class Value(Node):
    """A scalar that is a function of its free indices."""

    def __init__(self, op: str, args: Iterable[Node], dtype: DType, attr: Any = None) -> None:
        super().__init__(op, args, dtype, attr)
        self.free: frozenset[Index] = frozenset()
        if op != "size":
            self.free = self.free.union(*(x.free for x in self.args if isinstance(x, Value)))
            limits.check(len(self.free), limits.RANK, "indices in a value", self.line)
        #: Whether it is an integer that the value of an i64 tensor or scalar enters.
        self.is_wide: bool = dtype.kind == "int" and self._is_wide()

    def _is_wide(self) -> bool:
        if self.op in ("parameter", "read"):
            return self.dtype == i64
        if self.op in ("size", "index") or (self.op == "cast" and self.dtype != i64):
            return False
        if self.op == "nth":
            return not self.attr.position and self.attr.term.is_wide
        if self.op == "reduce":
            return not self.attr.kind.startswith("arg") and self.attr.term.is_wide
        return any(x.is_wide for x in self.args)

    __hash__ = Node.__hash__
    __add__, __radd__ = _operator(arithmetic, "add")
    __sub__, __rsub__ = _operator(arithmetic, "sub")
    __mul__, __rmul__ = _operator(arithmetic, "mul")
    __truediv__, __rtruediv__ = _operator(arithmetic, "div")
    __floordiv__, __rfloordiv__ = _operator(arithmetic, "floordiv")
    __mod__, __rmod__ = _operator(arithmetic, "mod")
    __pow__, __rpow__ = _operator(_power, "pow")
    __and__, __rand__ = _operator(_bitwise, "and")
    __or__, __ror__ = _operator(_bitwise, "or")
    __xor__, __rxor__ = _operator(_bitwise, "xor")
    __lshift__, __rlshift__ = _operator(_bitwise, "shl")
    __rshift__, __rrshift__ = _operator(_bitwise, "shr")
    __lt__ = _operator(_compare, "lt")[0]
    __le__ = _operator(_compare, "le")[0]
    __gt__ = _operator(_compare, "gt")[0]
    __ge__ = _operator(_compare, "ge")[0]
    __eq__ = _operator(_compare, "eq")[0]
    __ne__ = _operator(_compare, "ne")[0]

    def __neg__(self) -> Value:
        return (
            Value("neg", [self], f32) if self.dtype.kind == "float" else arithmetic("sub", 0, self)
        )

    def __pos__(self) -> Value:
        return as_number(self)

    def __abs__(self) -> Value:
        return Value("abs", [as_number(self)], f32 if self.dtype.kind == "float" else i32)

    def __invert__(self) -> Value:
        return _bitwise("xor", self, True if self.dtype == bool_ else -1)

    def __bool__(self) -> NoReturn:
        raise error(
            "a traced value has no truth value while the spec runs. Write rd.where(c, a, b) for "
            "`if`, & | ~ for `and` `or` `not`, (a <= b) & (b < c) for a <= b < c, and "
            "rd.maximum or rd.minimum for Python's max or min"
        )

    def __index__(self) -> NoReturn:
        raise error(
            "a traced value is not a Python number. Use Raddle's functions on it (rd.sqrt, not "
            "math.sqrt); fixed entries of a tensor's .shape are Python ints"
        )

    __int__ = __float__ = __index__

    def __getitem__(self, subscripts: object) -> NoReturn:
        raise error(
            "only a tensor can be subscripted, and this is a scalar. Make one with .axes(...), "
            "or give the parameter a type with a shape, such as rd.f32['N']"
        )

    def __repr__(self) -> str:
        return f"<{self.dtype} value over ({show_indices(self.free)})>"

    def to(self, dtype: DType) -> Value:
        """Converts to `dtype`: to nearest even for floats, saturating for fp8 and from floats."""
        if dtype not in dtypes.STORAGE_TYPES:
            raise error(f".to() takes an element type such as rd.bf16 or x.dtype, not {dtype!r}")
        if dtype == bool_:
            return self if self.dtype == bool_ else _compare("ne", self, 0)
        return Value("cast", [as_float(self) if dtype.kind == "float" else as_number(self)], dtype)

    def axes(self, *axes: Index | tuple[Index, ...]) -> Tensor:
        """The tensor whose element at `axes` is this value.

        A tuple merges its indices into one axis, along which the last runs fastest. In a step,
        what depends on the state keeps the indices that are not listed.
        """
        groups = [axis if isinstance(axis, tuple) else (axis,) for axis in axes]
        if not all(groups):
            raise error(".axes() cannot merge an empty tuple of indices")
        indices = tuple(index for group in groups for index in group)
        check_indices(".axes()", indices)
        unlisted = ordered(self.free - set(indices))
        if unlisted and self.states:
            tensor = self.axes(*unlisted, *axes)
            tensor.kept = unlisted
            return tensor
        if unlisted:
            raise error(
                f"the value still depends on {show_indices(unlisted)}, which .axes() does not "
                "list. Add it to the axes, or reduce over it"
            )
        plain = {"float": f32, "int": i64 if self.is_wide else i32, "bool": bool_}[self.dtype.kind]
        dtype = self.dtype if self.op == "cast" else plain
        limits.check(len(indices), limits.RANK, "axes in a tensor")
        extents = tuple(index.placeholder for index in indices)
        # Settling sizes as tensors are made keeps a long chain of them from recursing later.
        for extent in extents:
            resolve(extent)
        tensor = Tensor("tensor", (self, *indices), dtype, extents, "the result of .axes()")
        return tensor if len(indices) == len(groups) else _merge_axes(tensor, groups)


def _merge_axes(tensor: Tensor, groups: list[tuple[Index, ...]]) -> Tensor:
    axes: list[Index] = []
    subscripts: list[Value] = []
    for first, *others in groups:
        size = math.prod((index.size for index in others), start=first.size)
        axes.append(Index("_".join(index.name for index in (first, *others)), size))
        digits: list[Value] = [axes[-1]]
        for index in reversed(others):
            digits[:1] = digits[0] // index.size, digits[0] % index.size
        subscripts += digits
    return tensor[*subscripts].to(tensor.dtype).axes(*axes)


class Index(Value):
    """A named integer that ranges from 0 up to its size."""

    def __init__(self, name: str, size: Value | None = None) -> None:
        super().__init__("index", [size] if size is not None else [], i32)
        self.name = name
        self.free = frozenset([self])
        self.placeholder = f"#{self.serial}"
        #: The size, line and description of each axis that it subscripts alone.
        self.uses: list[tuple[Size, Line, str]] = []
        self.resolved: Size | None = None
        _indices_by_placeholder[self.placeholder] = self

    __hash__ = Node.__hash__

    def __repr__(self) -> str:
        return f"<index {self.name}>"

    @property
    def size(self) -> Value:
        """How many values the index takes, as a traced integer."""
        return Value("size", [self], i32, self.placeholder)


class LoneIndex(tuple[Index]):
    """What `rd.indices` gives for one name, which is easily taken for the index itself."""

    def _refuse(self, *_: object) -> NoReturn:
        name = self[0].name
        raise error(
            f'rd.indices("{name}") gives a tuple, which is used here as an index. '
            f'Write {name} = rd.index("{name}"), or ({name},) = rd.indices("{name}")'
        )

    def __add__(self, other: Any) -> Any:
        return (*self, *other) if isinstance(other, tuple) else self._refuse()

    def __radd__(self, other: Any) -> Any:
        return (*other, *self) if isinstance(other, tuple) else self._refuse()

    size = property(_refuse)
    __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __floordiv__ = __mod__ = _refuse
    __pow__ = __neg__ = __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = to = axes = _refuse
    __hash__ = tuple.__hash__


class Tensor(Node):
    """A parameter, the result of `.axes()`, an update, or a state or result of a scan."""

    def __init__(
        self, op: str, args: Iterable[Node], dtype: DType, extents: tuple[Size, ...], name: str
    ) -> None:
        super().__init__(op, args, dtype)
        self.extents = extents
        self.name = name
        #: The indices that its sizes come from.
        self.sized_by: tuple[Index, ...] = self.args[1:]
        #: In a step, the first axes, which every read subscripts with these indices.
        self.kept: tuple[Index, ...] = ()

    def __repr__(self) -> str:
        return f"<{self.dtype} tensor with {len(self.extents)} axes>"

    @property
    def at(self) -> At:
        """`t.at[subscripts]` has `set`, `add`, `max` and `min`, which give the updated tensor."""
        from raddle.updates import At  # It builds on this module.

        return At(self)

    @property
    def shape(self) -> tuple[int | Value, ...]:
        """A Python int for each fixed size, and a traced integer for each run-time one."""
        known = (resolve(extent) for extent in self.extents)
        return tuple(
            size if isinstance(size, int) else Value("size", self.sized_by, i32, extent)
            for size, extent in zip(known, self.extents, strict=True)
        )[len(self.kept) :]

    def __getitem__(self, key: Operand | tuple[Operand, ...]) -> Value:
        entries = key if isinstance(key, tuple) else (key,)
        if any(isinstance(x, slice | EllipsisType | None) for x in entries):
            raise error("a subscript is an integer expression; use an index in place of : or ...")
        if len(entries) != (rank := len(self.extents) - len(self.kept)):
            raise error(f"{self.name} has {rank} axes, but {len(entries)} subscripts are given")
        subscripts = [as_number(entry) for entry in (*self.kept, *entries)]
        for axis, (subscript, extent) in enumerate(zip(subscripts, self.extents, strict=True)):
            if subscript.dtype.kind == "float":
                raise error(
                    f"subscript {axis} of {self.name} is a float. Divide with //, or convert it "
                    "with .to(rd.i32)"
                )
            if subscript.op == "constant":
                self._check_position(axis, subscript.attr)
            if isinstance(subscript, Index) and not subscript.args:
                subscript.uses.append((extent, user_line(), f"axis {axis} of {self.name}"))
        return Value("read", (self, *subscripts), self.dtype)

    def _check_position(self, axis: int, position: int) -> None:
        size, name = resolve(self.extents[axis]), self.name if self.op == "parameter" else "t"
        what = f"subscript {axis} of {self.name} is {position}"
        if position < 0:
            raise error(
                f"{what}, and a negative one does not count from the end. "
                f"Write {name}.shape[{axis}] - {-position}"
            )
        if isinstance(size, int) and 0 < size <= position:
            raise error(f"{what}, but that axis has size {size}. Its last position is {size - 1}")

    def _refuse(self, *_: object) -> NoReturn:
        raise error(
            f"{self.name} is a whole tensor, and the notation works on elements. "
            "Subscript it with indices first"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __bool__ = __iter__ = to = axes = _refuse

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise error(
            "a spec cannot write to a tensor. Return value.axes(...), or t.at[...].set(value)"
        )


def as_value(x: object) -> Value:
    """`x`, or the constant that a Python or NumPy number stands for."""
    if isinstance(x, Value):
        return x
    if isinstance(x, Tensor | LoneIndex):
        x._refuse()
    if isinstance(x, bool | np.bool_):
        return Value("constant", (), bool_, bool(x))
    if isinstance(x, Integral):
        if not -(2**63) <= int(x) < 2**64:
            raise error(f"{x} does not fit in 64 bits; write it as a float")
        return Value("constant", (), i32, (int(x) + 2**63) % 2**64 - 2**63)
    if isinstance(x, Real):
        return Value("constant", (), f32, float(x))
    hint = ". Pass arrays as parameters of the operator" if hasattr(x, "shape") else ""
    raise error(f"expected a number or a traced value, but got {type(x).__name__}{hint}")


def as_number(x: object) -> Value:
    """`x`, with a bool as 0 or 1."""
    value = as_value(x)
    return Value("convert", [value], i32) if value.dtype == bool_ else value


def as_float(x: object) -> Value:
    """`x` as a float."""
    value = as_value(x)
    if value.dtype.kind == "float":
        return value
    if value.op == "constant":
        return as_value(float(value.attr))
    if value.op == "ipow":  # As a float, it neither wraps nor loses its fraction.
        return _real_power(*value.args)
    return Value("convert", [value], f32)


def as_condition(x: object, role: str) -> Value:
    """`x`, which must be a bool."""
    value = as_value(x)
    if value.dtype != bool_:
        raise error(f"{role} must be a bool, but it is {value.dtype}. Compare it, as in x != 0")
    return value


def promote(a: Value, b: Value) -> tuple[Value, Value]:
    """Both as floats if either is one, and otherwise as integers."""
    convert = as_float if "float" in (a.dtype.kind, b.dtype.kind) else as_number
    return convert(a), convert(b)


def size_of(x: Value) -> Size | None:
    """The size expression that `x` is, if it is one."""
    return x.attr if x.op in ("size", "constant") and x.dtype == i32 else None


def resolve(size: Size, pending: frozenset[str] = frozenset()) -> Size | None:
    """`size` in terms of the parameters' sizes, or None if an index in it has no size yet."""
    found: dict[str, Size] = {}
    for name in sizes.names(size):
        index = _indices_by_placeholder.get(name)
        if index is None:
            continue
        if index.resolved is None and name not in pending:
            sources = [index.args[0].attr] if index.args else [use[0] for use in index.uses]
            results = (resolve(source, pending | {name}) for source in sources)
            index.resolved = next((x for x in results if x is not None), None)
        if index.resolved is None:
            return None
        found[name] = index.resolved
    return sizes.substitute(size, found)


def check_indices(role: str, indices: tuple[object, ...]) -> None:
    """Raises unless `indices` are distinct indices."""
    for position, index in enumerate(indices):
        if isinstance(index, LoneIndex):
            index._refuse()
        if not isinstance(index, Index):
            raise error(f"{role} takes indices from rd.indices or rd.index, but got {index!r}")
        if any(index is earlier for earlier in indices[:position]):
            raise error(f"{role} lists index {index.name} twice")


def ordered(indices: Iterable[Index]) -> tuple[Index, ...]:
    """`indices` in the order in which they were declared."""
    return tuple(sorted(indices, key=lambda index: index.serial))


def show_indices(indices: Iterable[Index]) -> str:
    return ", ".join(index.name for index in ordered(indices))
