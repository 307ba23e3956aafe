"""Prints a trace in the `alg` dialect, with the user's line on every operation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle import _typical
from raddle.dtypes import DType, f32
from raddle.notation import Nth, Reduction
from raddle.recurrences import Scan
from raddle.sizes import Size
from raddle.source import Line
from raddle.trace import Trace, known_size
from raddle.updates import Update
from raddle.values import Index, Node, Tensor, Value

_TYPES = {"float": "f32", "int": "i64", "bool": "i1"}
_FUNCTIONS = "exp exp2 expm1 log log1p log2 sqrt rsqrt tanh erf erfc sin cos floor"
FLOAT_OPS = {name: f"math.{name}" for name in _FUNCTIONS.split()} | {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "neg": "arith.negf",
    "maximum": "arith.maximumf",
    "minimum": "arith.minimumf",
    "abs": "math.absf",
    "pow": "math.powf",
    "fmod": "arith.remf",
    "round": "math.roundeven",
}
INTEGER_OPS = {
    "add": "arith.addi",
    "sub": "arith.subi",
    "mul": "arith.muli",
    "maximum": "arith.maxsi",
    "minimum": "arith.minsi",
    "abs": "math.absi",
    "ipow": "math.ipowi",
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
}
ANY_ORDER = "alg.any_order"
YIELDS_TIES = "alg.yields_ties"
# The predicate for integers, then for floats.
_PREDICATES = {
    "lt": ("slt", "olt"),
    "le": ("sle", "ole"),
    "gt": ("sgt", "ogt"),
    "ge": ("sge", "oge"),
    "eq": ("eq", "oeq"),
    "ne": ("ne", "une"),
    "unordered": ("", "uno"),
}


def _quote(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data)
    return f'"{"".join(plain)}"'


def _location(line: Line) -> str:
    return f"loc({_quote(line.file)}:{line.number}:0)"


def _size(size: Size) -> str:
    if isinstance(size, tuple):
        return f'["{size[0]}", {_size(size[1])}, {_size(size[2])}]'
    return _quote(size) if isinstance(size, str) else str(size)


def _tensor_type(tensor: Tensor) -> str:
    extents = (known_size(extent) for extent in tensor.extents)
    axes = "".join(f"{max(n, 0)}x" if isinstance(n, int) else "?x" for n in extents)
    return f"tensor<{axes}{tensor.dtype.mlir}>"


def _extent(size: Size) -> str:
    size = known_size(size)
    return _size(max(size, 0) if isinstance(size, int) else size)


def _shape(tensor: Tensor) -> str:
    return f"alg.shape = [{', '.join(map(_extent, tensor.extents))}]"


class _Printer:
    """Values are held as f32, i64 or i1. Steps that `arith` leaves undefined are guarded."""

    def __init__(self, line: Line) -> None:
        self.lines: list[str] = []
        self.names: dict[Node, str] = {}
        #: For a cast to a narrow float, the value before it is widened again.
        self.narrow: dict[Node, str] = {}
        self.line = line

    def emit(self, text: str, results: int = 1) -> str:
        name = f"%{len(self.lines)}"
        count = f":{results}" if results > 1 else ""
        self.lines.append(f"  {name}{count} = {text} {_location(self.line)}")
        return name

    def op(self, name: str, type_: str, *operands: str) -> str:
        return self.emit(f"{name} {', '.join(operands)} : {type_}")

    def integer(self, n: int) -> str:
        return self.op("arith.constant", "i64", str(n))

    def real(self, x: float) -> str:
        with np.errstate(over="ignore"):
            single = np.float32(x)
        text = f"{single:.8e}" if np.isfinite(single) else f"0x{single.view(np.uint32):08X}"
        return self.op("arith.constant", "f32", text)

    def compare(self, predicate: str, type_: str, a: str, b: str) -> str:
        return self.op(f"arith.cmp{type_[0]}", type_, predicate, a, b)

    def select(self, type_: str, condition: str, a: str, b: str) -> str:
        return self.op("arith.select", type_, condition, a, b)

    def widen(self, name: str, dtype: DType) -> str:
        wide = _TYPES[dtype.kind]
        if dtype.mlir == wide:
            return name
        extend = "arith.extf" if dtype.kind == "float" else "arith.extsi"
        return self.op(extend, f"{dtype.mlir} to {wide}", name)

    def clamp(self, x: str, low: float, high: float) -> str:
        x = self.op("arith.maximumf", "f32", x, self.real(low))
        return self.op("arith.minimumf", "f32", x, self.real(high))

    def cast_to_float(self, node: Value, x: str) -> str:
        if node.dtype == f32:
            return x
        if node.dtype.name.startswith("f8"):  # NumPy's type would take a second to import.
            largest = float(node.dtype.finfo.max)
            x = self.clamp(x, -largest, largest)
        self.narrow[node] = self.op("arith.truncf", f"f32 to {node.dtype.mlir}", x)
        return self.widen(self.narrow[node], node.dtype)

    def cast_to_integer(self, node: Value, x: str) -> str:
        limits = node.dtype.iinfo
        if node.args[0].dtype.kind == "int":
            if limits.min == 0:
                return self.op("arith.andi", "i64", x, self.integer(limits.max))
            spare = self.integer(64 - limits.bits)
            return self.op("arith.shrsi", "i64", self.op("arith.shli", "i64", x, spare), spare)
        beyond = np.float32(limits.max + 1)
        inside = self.clamp(x, limits.min, float(np.nextafter(beyond, np.float32(0))))
        inside = self.select("f32", self.compare("uno", "f32", x, x), self.real(0), inside)
        too_large = self.compare("oge", "f32", x, self.real(float(beyond)))
        truncated = self.op("arith.fptosi", "f32 to i64", inside)
        return self.select("i64", too_large, self.integer(limits.max), truncated)

    def divide_integers(self, node: Value, a: str, b: str) -> str:
        def finish(quotient: str) -> str:
            if node.op == "floordiv":
                return quotient
            return self.op("arith.subi", "i64", a, self.op("arith.muli", "i64", quotient, b))

        divisor = node.args[1]
        fixed = known_size(divisor.attr) if divisor.op in ("constant", "size") else None
        if isinstance(fixed, int) and fixed > 0:
            return finish(self.op("arith.floordivsi", "i64", a, b))
        zero = self.integer(0)
        by_zero = self.compare("eq", "i64", b, zero)
        by_minus_one = self.compare("eq", "i64", b, self.integer(-1))
        unsafe = self.op("arith.ori", "i1", by_zero, by_minus_one)
        quotient = self.op(
            "arith.floordivsi", "i64", a, self.select("i64", unsafe, self.integer(1), b)
        )
        quotient = self.select("i64", by_minus_one, self.op("arith.subi", "i64", zero, a), quotient)
        return self.select("i64", by_zero, zero, finish(quotient))

    def divide_floats(self, node: Value, a: str, b: str) -> str:
        zero = self.real(0)
        rest = self.op("arith.remf", "f32", a, b)
        signs = (self.compare("olt", "f32", x, zero) for x in (rest, b))
        differ = self.op("arith.xori", "i1", *signs)
        wraps = self.op("arith.andi", "i1", differ, self.compare("one", "f32", rest, zero))
        if node.op == "mod":
            result = self.select("f32", wraps, self.op("arith.addf", "f32", rest, b), rest)
        else:
            whole = self.op("arith.divf", "f32", self.op("arith.subf", "f32", a, rest), b)
            whole = self.op("math.roundeven", "f32", whole)
            result = self.op(
                "arith.subf", "f32", whole, self.op("arith.uitofp", "i1 to f32", wraps)
            )
        return self.select("f32", self.compare("oeq", "f32", b, zero), zero, result)

    def shift(self, node: Value, a: str, b: str) -> str:
        last = self.integer(63)
        in_range = self.compare("ule", "i64", b, last)
        amount = self.select("i64", in_range, b, last)
        if node.op == "shr":
            return self.op("arith.shrsi", "i64", a, amount)
        return self.select(
            "i64", in_range, self.op("arith.shli", "i64", a, amount), self.integer(0)
        )

    def listed(self, nodes: Iterable[Node]) -> str:
        return ", ".join(self.names[node] for node in nodes)

    def where(self, mask: Value | None) -> str:
        return "" if mask is None else f" where {self.names[mask]}"

    def reduce(self, reduction: Reduction) -> str:
        text = f"alg.reduce {reduction.kind} {self.names[reduction.term]}"
        text += f" over({self.listed(reduction.indices)}){self.where(reduction.mask)}"
        if reduction.operands is not None:
            text += f" operands {reduction.operands.mlir}"
        if reduction.any_order:
            text += f" {{{ANY_ORDER}}}"
        return self.emit(f"{text} : {_TYPES[reduction.term.dtype.kind]}")

    def nth(self, nth: Nth) -> str:
        flags = " descending" * nth.descending + " position" * nth.position
        text = (
            f"alg.nth {self.names[nth.rank]} of {_extent(nth.count)}{flags} "
            f"{self.names[nth.term]} over({self.names[nth.index]}){self.where(nth.mask)}"
        )
        return self.emit(f"{text} : {_TYPES[nth.term.dtype.kind]}")

    def stored(self, value: Value, tensor: Tensor) -> tuple[str, str]:
        """The name and the type with which a value becomes an element."""
        if value in self.narrow and value.dtype == tensor.dtype:
            return self.narrow[value], value.dtype.mlir
        return self.names[value], _TYPES[value.dtype.kind]

    def tensor(self, node: Tensor) -> str:
        value, *axes = node.args
        name, type_ = self.stored(value, node)
        return self.emit(
            f"alg.tensor {name} axes({self.listed(axes)}) : {type_} -> {_tensor_type(node)}"
        )

    def update(self, update: Update) -> str:
        name, type_ = self.names[update.value], _TYPES[update.value.dtype.kind]
        if update.kind == "set":
            name, type_ = self.stored(update.value, update.base)
        return self.emit(
            f"alg.update {update.kind} {name} into {self.names[update.base]}"
            f"[{self.listed(update.subscripts)}] over({self.listed(update.indices)})"
            f"{self.where(update.mask)}{' unique' * update.unique} "
            f": {type_}, {_tensor_type(update.base)}"
        )

    def scan(self, scan: Scan) -> str:
        first, types = (", ".join(map(_tensor_type, x)) for x in (scan.inits, scan.states))
        return self.emit(
            f"alg.scan({self.listed(scan.states)}){' reverse' * scan.reverse} "
            f"from({self.listed(scan.inits)} : {first}) to({self.listed(scan.nexts)}) : {types}",
            results=3 * len(scan.states),
        )

    def value(self, node: Value) -> str:
        args = [self.names[arg] for arg in node.args]
        kind = node.dtype.kind
        type_ = _TYPES[kind]
        match node.op:
            case "parameter":
                return self.widen(self.names[node], node.dtype)
            case "constant" if kind == "bool":
                return self.emit(f"arith.constant {str(node.attr).lower()}")
            case "constant":
                return self.real(node.attr) if kind == "float" else self.integer(node.attr)
            case "size":
                return self.emit(f"alg.size {_size(known_size(node.attr))}")
            case "read":
                subscripts = ", ".join(args[1:])
                read = self.emit(f"alg.read {args[0]}[{subscripts}] : {_tensor_type(node.args[0])}")
                return self.widen(read, node.dtype) if kind == "float" else read
            case "reduce":
                return self.reduce(node.attr)
            case "nth":
                return self.nth(node.attr)
            case "where":
                return self.select(type_, *args)
            case "relu":
                return self.emit(f"arith.maximumf {', '.join(args)} {{{YIELDS_TIES}}} : f32")
            case "convert":
                source = _TYPES[node.args[0].dtype.kind]
                op = "extui" if kind == "int" else "uitofp" if source == "i1" else "sitofp"
                return self.op(f"arith.{op}", f"{source} to {type_}", *args)
            case "cast":
                return (self.cast_to_float if kind == "float" else self.cast_to_integer)(
                    node, *args
                )
            case "floordiv" | "mod":
                return (self.divide_floats if kind == "float" else self.divide_integers)(
                    node, *args
                )
            case "shl" | "shr":
                return self.shift(node, *args)
            case op if op in _PREDICATES:
                source = _TYPES[node.args[0].dtype.kind]
                return self.compare(_PREDICATES[op][source == "f32"], source, *args)
        return self.op((FLOAT_OPS if kind == "float" else INTEGER_OPS)[node.op], type_, *args)

    def add(self, node: Node) -> None:
        self.line = node.line
        if isinstance(node, Index):
            text = f"alg.index {_quote(node.name)} size {_extent(node.placeholder)}"
            self.names[node] = self.emit(text)
        elif isinstance(node, Value):
            self.names[node] = self.value(node)
        elif isinstance(node, Tensor) and node.op == "tensor":
            self.names[node] = self.tensor(node)
        elif node.op == "update":
            self.names[node] = self.update(node.attr)
        elif isinstance(node, Tensor) and node.op == "state":
            shape = ", ".join(map(_extent, node.extents))
            self.names[node] = self.emit(f"alg.state [{shape}] : {_tensor_type(node)}")
        elif node.op == "scan":
            self.names[node] = self.scan(node.attr)
        elif node.op == "scanned":
            self.names[node] = f"{self.names[node.args[0]]}#{node.attr}"


def print_mlir(
    trace: Trace,
    typical: Mapping[str, NDArray[Any]] | None = None,
    in_place: Mapping[str, int] | None = None,
) -> str:
    """One `func.func` that computes the trace's results."""
    printer = _Printer(trace.line)
    where = _location(trace.line)
    arguments = []
    for position, (name, node) in enumerate(trace.parameters.items()):
        printer.names[node] = f"%arg{position}"
        type_, attributes = node.dtype.mlir, f"alg.name = {_quote(name)}"
        if isinstance(node, Tensor):
            type_, attributes = _tensor_type(node), f"{attributes}, {_shape(node)}"
        if typical and name in typical:
            attributes += f", {_typical.attribute(typical[name])}"
        if in_place and name in in_place:
            attributes += f", alg.in_place = {in_place[name]}"
        arguments.append(f"\n    %arg{position}: {type_} {{{attributes}}} {where}")
    for step in trace.nodes:
        printer.add(step)

    symbol = re.sub(r"[^0-9A-Za-z_]|^(?=[0-9]|$)", "_", trace.name.strip("<>"))
    results = ", ".join(f"{_tensor_type(result)} {{{_shape(result)}}}" for result in trace.results)
    returned = ", ".join(printer.names[result] for result in trace.results)
    types = ", ".join(map(_tensor_type, trace.results))
    lone = " attributes {raddle.tuple}" if trace.returns_tuple and len(trace.results) == 1 else ""
    return "\n".join(
        [
            f"func.func @{symbol}({','.join(arguments)})\n    -> ({results}){lone} {{",
            *printer.lines,
            f"  return {returned} : {types} {where}",
            f"}} {where}\n",
        ]
    )
