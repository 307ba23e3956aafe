"""Turns a formula from `alg-print-json` back into traced values. `raddle.mlir` is its inverse."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raddle import dtypes, mlir
from raddle.dtypes import DType, bool_, f32, i32, i64
from raddle.notation import Nth, reduce
from raddle.recurrences import Scan, make_state
from raddle.sizes import Size
from raddle.source import Line, error
from raddle.updates import Update
from raddle.values import Index, Node, Tensor, Value, as_value

#: The flags with which `raddle-opt` prints what this module reads.
FLAGS = ("--alg-print-json", "-o", os.devnull)

_ELEMENTWISE = {
    **{name: op for op, name in (*mlir.FLOAT_OPS.items(), *mlir.INTEGER_OPS.items())},
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.sitofp"), "convert"),
    "arith.floordivsi": "floordiv",
    "arith.shli": "shl",
    "arith.shrsi": "shr",
    "arith.select": "where",
}
_HELD_AS = {"f32": f32, "i64": i32, "i1": bool_}
_COMPARISONS = ("eq", "gt", "ge", "lt", "le")
_FLOAT_COMPARISONS = {f"o{name}": name for name in _COMPARISONS} | {"une": "ne", "uno": "unordered"}


def _size(size: Any) -> Any:
    """A size, or a list of sizes."""
    return tuple(map(_size, size)) if isinstance(size, list) else size


@dataclass(frozen=True)
class Function:
    #: The name and the shape of each argument. A scalar's shape is empty.
    arguments: list[tuple[str, tuple[Size, ...]]]
    operations: list[dict[str, Any]]


def find_functions(text: str) -> list[Function]:
    return [
        Function(
            [(x["alg.name"], _size(x.get("alg.shape", []))) for x in function["arguments"]],
            function["operations"],
        )
        for function in json.loads(text)
    ]


class Reader:
    """`exact` gives the number that each f32 constant was rounded from. `sized_with` are indices
    that the new ones are to keep in the trace, so that their sizes are checked."""

    def __init__(self, exact: Mapping[float, float], sized_with: Sequence[Index]) -> None:
        self._exact = exact
        self._sized_with = sized_with

    def call(self, function: Function, arguments: Sequence[Node]) -> tuple[Tensor, ...]:
        """The function's results for traced arguments, whose floats may be of any type."""
        nodes: list[Any] = list(arguments)
        *operations, end = function.operations
        for op in operations:
            operands = [nodes[x] for x in op["operands"]]
            if op["name"] == "alg.scan":
                results = _scan(operands, "reverse" in op["attributes"])
                node = results[0].args[0]
            else:
                node = self._make(op["name"], operands, op["attributes"], op["element"])
                results = [node]
            if op["line"] and not any(node is operand for operand in operands):
                file, _, number = op["line"].rpartition(":")
                node.line = Line(file, int(number))
            nodes += results
        return tuple(nodes[x] for x in end["operands"])

    def _make(self, name: str, operands: list[Any], attributes: dict[str, Any], type_: str) -> Node:
        predicate = attributes.get("predicate", "")
        match name:
            case "arith.constant":
                return self._constant(attributes["value"])
            case "alg.size":
                return Value("size", (), i32, _size(attributes["expr"]))
            case "alg.index":
                size = Value("size", self._sized_with, i32, _size(attributes["size"]))
                return Index(attributes["name"], size)
            case "alg.read":
                tensor, *subscripts = operands
                # An array with no axes is passed as a scalar.
                if not isinstance(tensor, Tensor):
                    return as_value(tensor)
                # A subscript that was folded to a constant may be out of range.
                return tensor[tuple(x + 0 if x.op == "constant" else x for x in subscripts)]
            case "alg.reduce":
                term, *indices = operands
                mask = None if isinstance(indices[-1], Index) else indices.pop()
                rounded = attributes.get("operand_type")
                dtype = rounded and (
                    dtypes.tf32 if rounded == "tf32" else dtypes.from_name(rounded)
                )
                any_order = mlir.ANY_ORDER in attributes
                return reduce(attributes["kind"], tuple(indices), term, mask, dtype, any_order)
            case "alg.tensor":
                return _tensor(operands[0], operands[1:], dtypes.from_name(type_))
            case "alg.state":
                return make_state(_size(attributes["shape"]), dtypes.from_name(type_))
            case "alg.update":
                return _update(operands, attributes)
            case "alg.nth":
                term, index, rank, *masks = operands
                flags = ("descending" in attributes, "position" in attributes)
                mask = masks[0] if masks else None
                return Nth(term, index, rank, mask, _size(attributes["count"]), *flags).build()
            case "arith.extf" | "arith.extsi":
                return as_value(operands[0])
            case "arith.truncf":
                return _without_clamp(operands[0], dtypes.from_name(type_)).to(
                    dtypes.from_name(type_)
                )
            case "arith.maximumf" if mlir.YIELDS_TIES in attributes:
                return Value("relu", operands, f32)
            case "arith.fptosi":
                return as_value(operands[0]).to(i64)
            case "arith.shrui":
                bits, places = operands
                return as_value((bits >> places) & ((1 << (64 - places)) - 1))
            case "arith.cmpi":
                if predicate.startswith("u"):
                    operands = [x ^ -(2**63) for x in operands]
                return Value(predicate[-2:], operands, bool_)
            case "arith.cmpf" if predicate in _FLOAT_COMPARISONS:
                return Value(_FLOAT_COMPARISONS[predicate], operands, bool_)
            case "arith.cmpf" if predicate == "one":
                return as_value((operands[0] < operands[1]) | (operands[0] > operands[1]))
        if name not in _ELEMENTWISE:
            raise error(f"the gradient uses {name}, which the notation does not have")
        return Value(_ELEMENTWISE[name], operands, _HELD_AS[type_])

    def _constant(self, value: bool | int | str) -> Value:
        if not isinstance(value, str):
            return as_value(value)
        rounded = float.fromhex(value)
        return as_value(self._exact.get(rounded, rounded) if rounded else rounded)


def _without_clamp(value: Value, dtype: DType) -> Value:
    """A cast to fp8 saturates by itself."""
    largest = float(dtype.finfo.max)
    inner = value
    for op, bound in (("minimum", largest), ("maximum", -largest)):
        if dtype.numpy.itemsize > 1 or inner.op != op or inner.args[1].attr != bound:
            return value
        inner = inner.args[0]
    return inner


def _update(operands: list[Any], attributes: dict[str, Any]) -> Tensor:
    value, base, *rest = operands
    rank, kind = len(base.extents), attributes["kind"]
    subscripts, indices = rest[:rank], rest[rank:]
    mask = indices.pop() if indices and not isinstance(indices[-1], Index) else None
    value = value.to(base.dtype) if kind == "set" and value.op != "cast" else value
    unique = "unique" in attributes
    return Update(kind, base, value, tuple(subscripts), tuple(indices), mask, unique).build()


def _scan(operands: list[Any], reverse: bool) -> list[Any]:
    count = len(operands) // 3
    return Scan(operands[:count], operands[count:-count], operands[-count:], reverse).build()


def _tensor(value: Value, axes: list[Index], dtype: DType) -> Tensor:
    """A cast that is not needed would round in the reference."""
    tensor = value.axes(*axes)
    return tensor if tensor.dtype == dtype else value.to(dtype).axes(*axes)
