"""Evaluates a trace with NumPy, in float64 and exactly as it is written."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from raddle.dtypes import DType, bf16, e8m0, f4e2m1, f16, f32
from raddle.notation import Nth, Reduction
from raddle.recurrences import Scan
from raddle.source import error
from raddle.trace import Trace, known_size
from raddle.updates import Update
from raddle.values import Index, Node, Tensor, Value, ordered

Array: TypeAlias = NDArray[Any]
#: The part of each index's range that is being evaluated, where that is not all of it.
Window: TypeAlias = Mapping[Index, range]

_WIDE = {"float": np.float64, "int": np.int64, "bool": np.bool_}
_COMBINERS = {"add": np.add, "max": np.maximum, "min": np.minimum}
#: A result is evaluated in pieces if an intermediate would have more elements than this.
_PIECE_ELEMENTS = 1 << 22


def _zero_for_zero_divisor(divide: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b: np.where(b == 0, 0, divide(a, b))


def _integer_power(base: Array, exponent: Array) -> Array:
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


_NUMPY_NAMES = "exp exp2 expm1 log log1p log2 sqrt tanh sin cos abs floor maximum minimum where"
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES.split()},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": _zero_for_zero_divisor(np.floor_divide),
    "mod": _zero_for_zero_divisor(np.mod),
    "pow": np.power,
    "fmod": np.fmod,
    "neg": np.negative,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "unordered": lambda a, b: np.isnan(a) | np.isnan(b),
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    "relu": np.maximum,
    "ipow": _integer_power,
    "convert": lambda x: x,
}


def _cast(x: Array, dtype: DType) -> Array:
    if dtype == e8m0:
        fraction, exponent = np.frexp(np.clip(x, 2.0**-127, 2.0**127))
        return np.where(x != x, x, np.ldexp(1.0, exponent - (fraction < 0.75)))
    if dtype == f4e2m1:
        x = np.where(x != x, 0, x)
    if dtype.kind == "float":
        # Rounds in one step: converting through f32 could round twice.
        info = dtype.finfo
        step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant)
        rounded = np.rint(x / step) * step
        largest = float(info.max)
        overflow = largest if dtype.numpy.itemsize == 1 else np.inf
        return np.where(np.abs(rounded) > largest, np.copysign(overflow, x), rounded)
    if x.dtype.kind != "f":
        return x.astype(dtype.numpy)
    limits = dtype.iinfo
    inside = (x > limits.min) & (x < limits.max + 1.0)
    outside = np.where(x > 0, limits.max, np.where(x < 0, limits.min, 0))
    return np.where(inside, np.where(inside, x, 0).astype(np.int64), outside)


class _Field(NamedTuple):
    """An array with one axis for each free index, in the indices' order."""

    data: Array
    free: frozenset[Index]

    def along(self, axes: Sequence[Index]) -> Array:
        """The data in the order of `axes`, with extent 1 along those it does not have."""
        own = {index: axis for axis, index in enumerate(ordered(self.free))}
        moved = self.data.transpose([own[index] for index in axes if index in own])
        return moved.reshape([self.data.shape[own[x]] if x in own else 1 for x in axes])


def _apply(function: Callable[..., Array], *fields: _Field) -> _Field:
    free = frozenset[Index]().union(*(field.free for field in fields))
    return _Field(np.asarray(function(*(field.along(ordered(free)) for field in fields))), free)


def _is_zero(node: Value) -> bool:
    return node.op == "constant" and node.attr == 0


def _factors(term: Value) -> Iterator[tuple[str, Value]]:
    """Splits a term into what it is multiplied and divided by, and the conditions that keep it."""
    # A repeated factor stays whole, or each squaring would double the parts.
    seen: set[int] = set()
    pending = [(term, False)]
    while pending:
        node, conditions_only = pending.pop()
        is_new = node.serial not in seen
        seen.add(node.serial)
        inner: Sequence[Value] = ()
        part = None
        if is_new and node.op == "mul":
            inner = node.args
        elif is_new and node.op in ("div", "neg"):
            inner = node.args[:1]
            part = ("over", node.args[1]) if node.op == "div" else ("negated", node)
        elif is_new and node.op == "where" and any(map(_is_zero, node.args[1:])):
            keeps_first = _is_zero(node.args[2])
            inner = [node.args[1 if keeps_first else 2]]
            yield "if" if keeps_first else "unless", node.args[0]
        else:
            part = "times", node
            widens = node.op == "convert" and node.args[0].dtype.kind == "int"
            if is_new and (widens or (node.op == "cast" and node.dtype in (f32, f16, bf16))):
                pending.append((node.args[0], True))
        if part and not conditions_only:
            yield part
        pending += [(x, conditions_only) for x in reversed(inner)]


def _absorb(fields: list[_Field]) -> list[_Field]:
    """Multiplies together the fields whose product is no larger than one of them."""
    merged: list[_Field] = []
    for field in sorted(fields, key=lambda field: -len(field.free)):
        host = next((n for n, other in enumerate(merged) if field.free <= other.free), None)
        if host is None:
            merged.append(field)
        else:
            merged[host] = _apply(np.multiply, merged[host], field)
    return merged


class _Evaluator:
    def __init__(self, tensors: dict[Node, Any]) -> None:
        self.tensors = tensors
        self.known: dict[tuple[Any, ...], _Field] = {}

    @staticmethod
    def span(index: Index, window: Window) -> range:
        size = known_size(index.placeholder)
        assert isinstance(size, int)
        return window.get(index, range(size))

    @staticmethod
    def inside(indices: Sequence[Index], window: Window) -> Window:
        bound = set(indices)
        return {index: span for index, span in window.items() if index not in bound}

    def shape(self, axes: Sequence[Index], window: Window) -> list[int]:
        return [len(self.span(index, window)) for index in axes]

    def largest_intermediate(self, root: Value, window: Window) -> int:
        largest = 0
        seen = set()
        pending = [(root, window)]
        while pending:
            node, scope = pending.pop()
            if (key := (node.serial, frozenset(scope))) in seen:
                continue
            seen.add(key)
            largest = max(largest, math.prod(self.shape(ordered(node.free), scope)))
            args = [arg for arg in node.args if isinstance(arg, Value)]
            if node.op == "nth":
                scope = self.inside([node.attr.index], scope)
            if node.op == "reduce":
                scope = self.inside(node.attr.indices, scope)
                if node.attr.kind == "sum":
                    args[:1] = [x for role, x in _factors(args[0]) if role != "negated"]
            pending += [(arg, scope) for arg in args]
        return largest

    def tabulate(self, value: Value, axes: Sequence[Index], window: Window) -> Array:
        largest = self.largest_intermediate(value, window)
        for axis, index in enumerate(axes if largest > _PIECE_ELEMENTS else ()):
            span = self.span(index, window)
            halves = [
                {**window, index: x} for x in (span[: len(span) // 2], span[len(span) // 2 :])
            ]
            if self.largest_intermediate(value, halves[1]) < largest:
                return np.concatenate([self.tabulate(value, axes, half) for half in halves], axis)
        field = _Evaluator(self.tensors).value(value, window)
        return np.broadcast_to(field.along(axes), self.shape(axes, window))

    def tensor(self, node: Tensor) -> Array:
        if node not in self.tensors and node.op == "scanned":
            scan = node.args[0]
            if scan not in self.tensors:
                self.tensors[scan] = _Stepper(self.tensors, scan.attr).run()
            self.tensors[node] = self.tensors[scan][node.attr]
        if node not in self.tensors:
            data = self.result(node, rounds=True)
            self.tensors[node] = data.astype(node.dtype.numpy) if node.dtype.kind == "int" else data
        known: Array = self.tensors[node]
        return known

    def result(self, node: Tensor, rounds: bool) -> Array:
        """Unless it `rounds`, a last conversion to f32, f16 or bf16 is left out."""
        rounds = rounds or node.dtype not in (f32, f16, bf16)

        def stored(value: Value) -> Value:
            return value.args[0] if value.op == "cast" and not rounds else value

        if node.op != "update":
            return self.tabulate(stored(node.args[0]), node.args[1:], {})
        if node.attr.kind == "set":
            return self.update(node, stored(node.attr.value))
        data = self.update(node, node.attr.value)
        return (
            _cast(data, node.dtype)
            if rounds and node.dtype.kind == "float" and node.dtype != f32
            else data
        )

    def update(self, node: Tensor, value: Value) -> Array:
        update: Update = node.attr
        data: Array = np.array(self.tensor(update.base), _WIDE[node.dtype.kind], order="C")
        values, *subscripts = (
            self.tabulate(x, update.indices, {}).ravel() for x in (value, *update.subscripts)
        )
        kept = np.ones(len(values), bool)
        if update.mask is not None:
            kept &= self.tabulate(update.mask, update.indices, {}).ravel()
        places = np.zeros(len(values), np.int64)
        for subscript, size in zip(subscripts, data.shape, strict=True):
            kept &= (subscript >= 0) & (subscript < size)
            places = places * size + subscript
        places, values, flat = places[kept], values[kept], data.reshape(-1)

        written, last = np.unique(places[::-1], return_index=True)
        if update.unique and len(written) < len(places):
            twice = np.unravel_index(np.delete(places[::-1], last)[0], data.shape)
            raise error(
                f"this update says unique=True, but element {list(map(int, twice))} of "
                f"{node.name} has several writers",
                node.line,
            )
        if update.kind == "set":
            flat[written] = values[::-1][last]
        else:
            values = values if node.dtype.kind == "float" else values.astype(node.dtype.numpy)
            _COMBINERS[update.kind].at(flat, places, values)
        return data

    def nth(self, nth: Nth, window: Window) -> _Field:
        inner = self.inside([nth.index], window)
        parts = [self.value(x, inner) for x in (nth.term, nth.mask) if x is not None]
        batch = frozenset[Index]().union(*(part.free for part in parts)) - {nth.index}
        axes = (*ordered(batch), nth.index)
        terms, *mask = (np.broadcast_to(x.along(axes), self.shape(axes, inner)) for x in parts)
        kept = mask[0] if mask else np.ones(terms.shape, bool)

        is_float, is_nan = terms.dtype.kind == "f", terms != terms
        keys = np.where(is_nan, 0, terms)
        if nth.descending:
            keys, is_nan = -keys if is_float else ~keys, ~is_nan
        order = np.lexsort((keys, is_nan, ~kept))
        low, high = (-np.inf, np.inf) if is_float else (-(2**63), 2**63 - 1)
        missing = -1 if nth.position else low if nth.descending else high
        found = order if nth.position else np.take_along_axis(terms, order, -1)
        count = known_size(nth.count)
        assert isinstance(count, int)
        ranks = _Field(np.minimum(kept.sum(-1), count), batch)

        def pick(rank: Array, available: Array, *places: Array) -> Array:
            exists = (rank >= 0) & (rank < available)
            return np.where(exists, self.gather(found, *places, rank), missing)

        lines = (_Field(np.arange(len(self.span(x, window))), x.free) for x in ordered(batch))
        return _apply(pick, self.value(nth.rank, window), ranks, *lines)

    def value(self, node: Value, window: Window) -> _Field:
        def key(x: Value) -> tuple[Any, ...]:
            return (x.serial, *(window.get(index) for index in ordered(x.free)))

        # Not recursive, since a loop in a spec can make a very long chain.
        pending = [node]
        while pending:
            step = pending.pop()
            args = () if step.op in ("reduce", "nth", "size", "index") else step.args
            if missing := [x for x in args if isinstance(x, Value) and key(x) not in self.known]:
                pending += [step, *missing]
            elif key(step) not in self.known:
                field = self.compute(step, window)
                data: Array = np.asarray(field.data).astype(_WIDE[step.dtype.kind], copy=False)
                self.known[key(step)] = _Field(data, field.free)
        return self.known[key(node)]

    def compute(self, node: Value, window: Window) -> _Field:
        if isinstance(node, Index):
            span = self.span(node, window)
            return _Field(np.arange(span.start, max(span.start, span.stop)), node.free)
        match node.op:
            case "parameter":
                return _Field(self.tensors[node], node.free)
            case "constant":
                return _Field(np.array(node.attr), node.free)
            case "size":
                return _Field(np.array(known_size(node.attr)), node.free)
            case "read":
                gather = functools.partial(self.gather, self.tensor(node.args[0]))
                return _apply(gather, *(self.value(arg, window) for arg in node.args[1:]))
            case "cast":
                return _apply(lambda x: _cast(x, node.dtype), self.value(node.args[0], window))
            case "reduce":
                reduce = self.sum if node.attr.kind == "sum" else self.extreme
                data = reduce(node.attr, ordered(node.free), self.inside(node.attr.indices, window))
                return _Field(data, node.free)
            case "nth":
                return self.nth(node.attr, window)
        return _apply(_ELEMENTWISE[node.op], *(self.value(arg, window) for arg in node.args))

    @staticmethod
    def gather(tensor: Array, *subscripts: Array) -> Array:
        if tensor.size == 0:
            return np.zeros(np.broadcast_shapes(*(x.shape for x in subscripts)), tensor.dtype)
        clipped = [np.clip(x, 0, n - 1) for x, n in zip(subscripts, tensor.shape, strict=True)]
        data: Array = tensor[tuple(clipped)]
        for x, inside in zip(subscripts, clipped, strict=True):
            if (x != inside).any():
                data = np.where(x == inside, data, np.zeros((), data.dtype))
        return data

    def extreme(self, reduction: Reduction, free: Sequence[Index], window: Window) -> Array:
        axes = (*free, *reduction.indices)
        shape = self.shape(axes, window)
        terms = np.broadcast_to(self.value(reduction.term, window).along(axes), shape)
        kept = True if reduction.mask is None else self.value(reduction.mask, window).along(axes)
        low, high = (-np.inf, np.inf) if terms.dtype.kind == "f" else (-(2**63), 2**63 - 1)
        fold, identity = (np.max, low) if reduction.kind.endswith("max") else (np.min, high)
        bound = tuple(range(len(free), len(axes)))
        best: Array = fold(terms, bound, initial=identity, where=kept)
        if not reduction.kind.startswith("arg"):
            return best
        hit = kept & ((terms == np.expand_dims(best, -1)) | (terms != terms))
        return np.where(hit.any(-1), hit.argmax(-1) if shape[-1] else 0, -1)

    def sum(self, reduction: Reduction, free: Sequence[Index], window: Window) -> Array:
        wide = _WIDE[reduction.term.dtype.kind]
        masks = [] if reduction.mask is None else [self.value(reduction.mask, window)]
        factors = [
            _Field(np.ones(len(self.span(index, window)), wide), index.free)
            for index in reduction.indices
        ]
        for role, node in _factors(reduction.term):
            if role == "negated":
                factors.append(_Field(np.array(-1, wide), frozenset()))
                continue
            field = self.value(node, window)
            if role in ("over", "unless"):
                field = _apply(np.reciprocal if role == "over" else np.logical_not, field)
            (masks if role in ("if", "unless") else factors).append(field)

        factors = _absorb(factors)
        for mask in masks:
            factors = [
                _apply(lambda m, x: np.where(m, x, 0), mask, x) if mask.free <= x.free else x
                for x in factors
            ]
        if all(np.isfinite(factor.data).all() for factor in factors):
            return self.contract(_absorb(factors + masks), free)
        return self.sum_term_by_term(factors, masks, reduction.indices, free, window)

    @staticmethod
    def contract(factors: list[_Field], free: Sequence[Index]) -> Array:
        labels: dict[Index, int] = {}
        operands: list[Any] = []
        for factor in factors:
            axes = [labels.setdefault(index, len(labels)) for index in ordered(factor.free)]
            operands += [
                factor.data.astype(np.result_type(factor.data, np.int64), copy=False),
                axes,
            ]
        return np.asarray(np.einsum(*operands, [labels[index] for index in free], optimize=True))

    def sum_term_by_term(
        self,
        factors: list[_Field],
        masks: list[_Field],
        bound: Sequence[Index],
        free: Sequence[Index],
        window: Window,
    ) -> Array:
        """A matrix product would let an inf or NaN through a removed term; this does not."""
        axes = (*bound, *free)
        shape = self.shape(axes, window)
        terms, kept = (
            [np.broadcast_to(field.along(axes), shape) for field in fields]
            for fields in (factors, masks)
        )
        total = np.zeros(shape[len(bound) :])
        rows = max(1, _PIECE_ELEMENTS // max(1, math.prod(shape[1:])))
        for start in range(0, shape[0], rows):
            piece = slice(start, start + rows)
            product = functools.reduce(np.multiply, (x[piece] for x in terms))
            keep = functools.reduce(np.logical_and, (x[piece] for x in kept), np.array(True))
            total += np.sum(product, tuple(range(len(bound))), where=keep)
        return total


class _Stepper(_Evaluator):
    """Runs a scan. A tensor that depends on a state holds only the current step."""

    def __init__(self, tensors: dict[Node, Any], scan: Scan) -> None:
        super().__init__(tensors)
        self.scan = scan
        #: Each with the number of its axis that the scan runs along.
        self.current: dict[Node, tuple[Array, int]] = {}
        self.now: Window = {}

    def run(self) -> list[Array]:
        scan = self.scan
        count = len(self.span(scan.index, {}))
        histories: list[Array] = [
            np.repeat(self.tensor(x).astype(_WIDE[x.dtype.kind])[None], count + 1, axis=0)
            for x in scan.inits
        ]
        for position in range(count)[:: -1 if scan.reverse else 1]:
            old, new = position + scan.reverse, position + (not scan.reverse)
            self.now = {scan.index: range(position, position + 1)}
            self.known = {key: x for key, x in self.known.items() if scan.index not in x.free}
            self.current = {
                state: (history[old : old + 1], 0)
                for state, history in zip(scan.states, histories, strict=True)
            }
            for history, next_ in zip(histories, scan.nexts, strict=True):
                history[new : new + 1] = self.at_step(next_)[0]
        earlier, later = [x[:-1] for x in histories], [x[1:] for x in histories]
        if scan.reverse:
            return [*later, *earlier, *(x[0, ...] for x in histories)]
        return [*earlier, *later, *(x[-1, ...] for x in histories)]

    def at_step(self, tensor: Tensor) -> tuple[Array, int]:
        if tensor not in self.current:
            value, *axes = tensor.args
            data = self.value(value, self.now).along(axes)
            axis = [x is self.scan.index for x in axes].index(True)
            self.current[tensor] = np.broadcast_to(data, self.shape(axes, self.now)), axis
        return self.current[tensor]

    def compute(self, node: Value, window: Window) -> _Field:
        if node.op != "read" or not node.args[0].states:
            return super().compute(node, window)
        data, axis = self.at_step(node.args[0])
        subscripts = [self.value(arg, window) for arg in node.args[1:]]
        subscripts[axis] = _apply(np.zeros_like, subscripts[axis])
        return _apply(functools.partial(self.gather, data), *subscripts)


def evaluate(trace: Trace, arrays: Sequence[Array]) -> list[Array]:
    """The results for `arrays`: floats as float64, and the rest in their own types."""
    # e8m0 has no 0 for a read that is out of range.
    widened: dict[Node, Any] = {
        node: array.astype(_WIDE[node.dtype.kind]) if node.dtype.takes_bytes else array
        for node, array in zip(trace.parameters.values(), arrays, strict=True)
    }
    evaluator = _Evaluator(widened)
    results = []
    with np.errstate(all="ignore"):
        # In order, so that a long chain of tensors needs no deep recursion.
        for node in trace.nodes:
            if node.op in ("read", "update") and not node.args[0].states:
                evaluator.tensor(node.args[0])
        for result in trace.results:
            dtype = np.float64 if result.dtype.kind == "float" else result.dtype.numpy
            results.append(evaluator.result(result, rounds=False).astype(dtype, order="C"))
    return results
