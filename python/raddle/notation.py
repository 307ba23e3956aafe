"""The functions of the notation: indices, element-wise functions and reductions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

from raddle.dtypes import DType, bool_, f32, i32
from raddle.sizes import Size
from raddle.source import error, user_line
from raddle.values import (
    Index,
    LoneIndex,
    Operand,
    Value,
    arithmetic,
    as_condition,
    as_float,
    as_number,
    as_value,
    check_indices,
    promote,
    size_of,
)

Indices: TypeAlias = "Index | tuple[Index, ...]"

inf = math.inf


def index(name: str, size: int | Value | None = None) -> Index:
    """One index. Without `size`, it takes the size of the axes that it subscripts alone."""
    if not isinstance(name, str) or not name.isidentifier():
        raise error(f"an index needs a name such as 'j', not {name!r}")
    if size is None:
        return Index(name)
    if isinstance(size, str) or (expr := size_of(value := as_value(size))) is None:
        raise error(
            f"the size of index {name} must be made of integers, entries of .shape and other "
            "indices' .size, joined by + - * //. For a length held in data, use where="
        )
    if isinstance(expr, int) and expr < 0:
        raise error(f"the size of index {name} is negative: {expr}")
    return Index(name, value)


def indices(names: str) -> tuple[Index, ...]:
    """One index for each name in a string such as "i j"."""
    if not isinstance(names, str):
        raise error(f"rd.indices takes one string of names such as 'i j', not {names!r}")
    made = tuple(index(name) for name in names.replace(",", " ").split())
    return LoneIndex(made) if len(made) == 1 else made


def _function(op: str, x: Operand) -> Value:
    return Value(op, [as_float(x)], f32)


def exp(x: Operand) -> Value:
    """e to the power x."""
    return _function("exp", x)


def exp2(x: Operand) -> Value:
    """2 to the power x."""
    return _function("exp2", x)


def expm1(x: Operand) -> Value:
    """exp(x) - 1, which keeps its relative accuracy near 0."""
    return _function("expm1", x)


def log(x: Operand) -> Value:
    """The natural logarithm."""
    return _function("log", x)


def log2(x: Operand) -> Value:
    """The logarithm to base 2."""
    return _function("log2", x)


def log1p(x: Operand) -> Value:
    """log(1 + x), which keeps its relative accuracy near 0."""
    return _function("log1p", x)


def sqrt(x: Operand) -> Value:
    """The square root."""
    return _function("sqrt", x)


def rsqrt(x: Operand) -> Value:
    """1 / sqrt(x)."""
    return _function("rsqrt", x)


def tanh(x: Operand) -> Value:
    """The hyperbolic tangent."""
    return _function("tanh", x)


def erf(x: Operand) -> Value:
    """The error function."""
    return _function("erf", x)


def erfc(x: Operand) -> Value:
    """1 - erf(x), which keeps its relative accuracy for large x."""
    return _function("erfc", x)


def sin(x: Operand) -> Value:
    """The sine of x radians."""
    return _function("sin", x)


def cos(x: Operand) -> Value:
    """The cosine of x radians."""
    return _function("cos", x)


def abs(x: Operand) -> Value:
    """The magnitude. An integer stays an integer."""
    return as_value(x).__abs__()


def floor(x: Operand) -> Value:
    """Rounds down. A float stays a float."""
    x = as_number(x)
    return _function("floor", x) if x.dtype.kind == "float" else x


def round(x: Operand) -> Value:
    """Rounds to the nearest whole number, and halves to even. A float stays a float."""
    x = as_number(x)
    return _function("round", x) if x.dtype.kind == "float" else x


def maximum(a: Operand, b: Operand) -> Value:
    """The larger of two, or NaN if either is."""
    return arithmetic("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller of two, or NaN if either is."""
    return arithmetic("minimum", a, b)


def relu(x: Operand) -> Value:
    """maximum(x, 0), but with slope 0 at 0."""
    larger = maximum(x, 0)
    return Value("relu", larger.args, f32) if larger.dtype == f32 else larger


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, else `b`. As a factor of a sum, `b = 0` removes terms."""
    condition = as_condition(condition, "the condition of rd.where")
    a, b = as_value(a), as_value(b)
    if a.dtype == b.dtype == bool_:
        return Value("where", (condition, a, b), bool_)
    a, b = promote(a, b)
    return Value("where", (condition, a, b), f32 if a.dtype.kind == "float" else i32)


@dataclass(frozen=True, eq=False)
class Reduction:
    """What a `reduce` node does."""

    kind: str
    term: Value
    indices: tuple[Index, ...]
    mask: Value | None
    operands: DType | None
    #: Whether the compiler may choose which factors to multiply and add up first.
    any_order: bool


def reduce(
    kind: str,
    over: Indices,
    term: Operand,
    where: Operand | None,
    operands: DType | None = None,
    any_order: bool = False,
) -> Value:
    """A reduction of any kind."""
    bound = tuple(over) if isinstance(over, tuple | list) else (over,)
    check_indices(f"the first argument of rd.{kind}", bound)
    if not bound or (kind.startswith("arg") and len(bound) > 1):
        raise error(f"rd.{kind} cannot reduce over {len(bound)} indices")
    term = as_number(term) if operands is None else as_float(term)
    mask = None if where is None else as_condition(where, "where=")
    result = Value(
        "reduce",
        (term, *bound) if mask is None else (term, *bound, mask),
        f32 if term.dtype.kind == "float" and not kind.startswith("arg") else i32,
        Reduction(kind, term, bound, mask, operands, any_order),
    )
    result.free -= set(bound)
    return result


def sum(
    index: Indices, value: Operand, where: Operand | None = None, operands: DType | None = None
) -> Value:
    """The sum of the terms that `where` keeps. Factors may be rounded to `operands`."""
    is_float = isinstance(operands, DType) and operands.kind == "float" and not operands.takes_bytes
    if operands is not None and not is_float:
        raise error(f"operands= takes a float type such as rd.bf16 or rd.f32, not {operands!r}")
    return reduce("sum", index, value, where, operands)


def max(index: Indices, value: Operand, where: Operand | None = None) -> Value:
    """The largest kept term: NaN if any is, and -inf if there is none."""
    return reduce("max", index, value, where)


def min(index: Indices, value: Operand, where: Operand | None = None) -> Value:
    """The smallest kept term: NaN if any is, and +inf if there is none."""
    return reduce("min", index, value, where)


def argmax(index: Index, value: Operand, where: Operand | None = None) -> Value:
    """The first position of the largest kept term, or of a NaN; -1 if there is none."""
    return reduce("argmax", index, value, where)


def argmin(index: Index, value: Operand, where: Operand | None = None) -> Value:
    """The first position of the smallest kept term, or of a NaN; -1 if there is none."""
    return reduce("argmin", index, value, where)


@dataclass(frozen=True, eq=False)
class Nth:
    """What an `nth` node does: it gives the term at `rank` in a sorted order, or its position."""

    term: Value
    index: Index
    rank: Value
    mask: Value | None
    #: The ranks that exist.
    count: Size
    descending: bool
    position: bool

    def build(self) -> Value:
        parts = (self.term, self.index, *(() if self.mask is None else (self.mask,)))
        is_float = self.term.dtype.kind == "float" and not self.position
        result = Value("nth", (*parts, self.rank), f32 if is_float else i32, self)
        result.free -= {self.index}
        return result


def topk(
    index: Index, value: Operand, rank: Index, where: Operand | None = None
) -> tuple[Value, Value]:
    """The `rank.size` greatest kept terms and their positions, in the order of `argmax`.

    Past the last term they are -inf, or for integers the least i64, and -1.
    """
    check_indices("rd.topk", (index, rank))
    term, mask = as_number(value), None if where is None else as_condition(where, "where=")
    values, positions = (
        Nth(term, index, rank, mask, rank.placeholder, True, position).build()
        for position in (False, True)
    )
    return values, positions


def argsort(index: Index, value: Operand, rank: Index) -> Value:
    """The position of the `rank`-th least term. Equal terms keep their order, and NaNs are last."""
    check_indices("rd.argsort", (index, rank))
    if not rank.args:
        rank.uses.append((index.placeholder, user_line(), f"the sorted index {index.name}"))
    return Nth(as_number(value), index, rank, None, rank.placeholder, False, True).build()
