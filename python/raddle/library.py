"""Common formulas, in the notation. The compiler knows none of them by name."""

from __future__ import annotations

import math
from typing import Any

from raddle import notation as rd
from raddle.notation import Indices
from raddle.recurrences import scan
from raddle.values import Index, as_number


def mean(index: Indices, value: Any, where: Any = None) -> Any:
    """The mean of the kept terms."""
    return rd.sum(index, value, where=where) / rd.sum(index, 1, where=where)


def softmax(index: Indices, value: Any, where: Any = None) -> Any:
    """exp(value), scaled so that the kept terms sum to 1. The others are 0."""
    p = rd.exp(value - rd.max(index, value, where=where))
    p = p / rd.sum(index, p, where=where)
    return p if where is None else rd.where(where, p, 0)


def logsumexp(index: Indices, value: Any, where: Any = None) -> Any:
    """log(sum(exp(value))) over the kept terms, without overflow."""
    m = rd.max(index, value, where=where)
    total = rd.sum(index, rd.exp(value - m), where=where)
    finite = m + rd.log(total)
    return rd.where(m == -rd.inf, -rd.inf, rd.where(m == rd.inf, rd.inf, finite))


def cumsum(index: Index, value: Any, where: Any = None, reverse: bool = False) -> Any:
    """The sum of the kept terms up to each position, or with `reverse` from it on."""
    return scan(index, lambda total: total + value, 0, where=where, reverse=reverse)


def cumprod(index: Index, value: Any, where: Any = None, reverse: bool = False) -> Any:
    """The product of the kept terms up to each position."""
    return scan(index, lambda product: product * value, 1, where=where, reverse=reverse)


def cummax(index: Index, value: Any, where: Any = None, reverse: bool = False) -> Any:
    """The largest kept term up to each position."""
    least = -rd.inf if as_number(value).dtype.kind == "float" else -(2**63)
    return scan(index, lambda top: rd.maximum(top, value), least, where=where, reverse=reverse)


def logcumsumexp(index: Index, value: Any, where: Any = None, reverse: bool = False) -> Any:
    """log(cumsum(exp(value))), without overflow."""

    def step(m: Any, z: Any) -> tuple[Any, Any]:
        top = rd.maximum(m, value)
        shift = rd.where(rd.abs(top) == rd.inf, 0, top)
        return top, z * rd.exp(m - shift) + rd.exp(value - shift)

    m, z = scan(index, step, (-rd.inf, 0.0), where=where, reverse=reverse)
    return m + rd.log(z)


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + rd.exp(-x))


def silu(x: Any) -> Any:
    """x * sigmoid(x)."""
    return x * sigmoid(x)


def gelu(x: Any) -> Any:
    """x times the normal distribution function at x."""
    return 0.5 * x * rd.erfc(x * -math.sqrt(0.5))


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    # Both terms take 0 for a negative number, so that every derivative is right there.
    return rd.relu(x) + rd.log1p(rd.exp(rd.where(x > 0, -x, x)))


def logsigmoid(x: Any) -> Any:
    """log(sigmoid(x)), without underflow."""
    return -softplus(-x)
