"""Runs the IR that the Fuse stage leaves, in f32, as any tiler might.

Sweeps are cut into blocks of random sizes that overhang the end. Blocks with nothing kept are
run or skipped at random, and extra ones are slipped in. A plan runs its stages in turn.
"""

import json
import math
import re
import subprocess
from dataclasses import dataclass

import numpy as np

import raddle as rd
from raddle import _native, dtypes, sizes


def fuse(operator, *types, constants=None, typical=None):
    """The operator's IR after the Fuse stage, as one region."""
    sizes = ",".join(f"{name}={size}" for name, size in (typical or {}).items())
    options = "regions=whole" + (sizes and f" typical={sizes}")
    command = [_native.tool("raddle-opt"), f"--raddle-fuse={options}"]
    text = operator.mlir(*types, constants=constants)
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@dataclass
class Op:
    results: list
    name: str
    operands: list
    text: str
    arguments: list | None = None
    body: list | None = None

    @property
    def type(self):
        return self.text.split()[-1]


_VALUE = r"%[\w#.$-]+"


def parse(lines):
    """The ops of one block, from an iterator over its lines."""
    ops = []
    for line in map(str.strip, lines):
        if line.startswith("}"):
            break
        result, count, name, text = re.match(
            r"(?:(%[\w.$-]+)(?::(\d+))? = )?(\S+)(.*)", line
        ).groups()
        results = [f"{result}#{n}" for n in range(int(count))] if count else [result]
        ops.append(Op(results, name, re.findall(_VALUE, text), text))
        if name == "alg.sweep":
            ops[-1].arguments = re.findall(_VALUE, next(lines))
            ops[-1].body = parse(lines)
    return ops


def functions_of(text):
    """The ops of each function, by name. The operator itself comes last."""
    lines = iter(text.splitlines())
    return {re.search(r"@\w+", line).group(): parse(lines) for line in lines if "func.func" in line}


def body_of(text):
    (ops,) = functions_of(text).values()
    return ops


def stages_of(text):
    """The ops of each kernel."""
    *stages, last = functions_of(text).values()
    return stages or [last]


def _dtype(name):
    return np.dtype(float) if name == "f64" else dtypes.from_name(name).numpy


def _fma(a, b, c):
    return (a.astype(np.float64) * b + c).astype(np.float32)


def _shift_right_unsigned(a, b):
    return (a.astype(np.uint64) >> b.astype(np.uint64)).astype(np.int64)


_SAME_NAME = "exp2 expm1 log log1p log2 sqrt tanh sin cos floor ceil"
_ELEMENTWISE = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    **dict.fromkeys(["addf", "addi"], np.add),
    **dict.fromkeys(["subf", "subi"], np.subtract),
    **dict.fromkeys(["mulf", "muli"], np.multiply),
    **dict.fromkeys(["maximumf", "maxsi"], np.maximum),
    **dict.fromkeys(["minimumf", "minsi"], np.minimum),
    **dict.fromkeys(["absf", "absi"], np.abs),
    "divf": np.divide,
    "remf": np.fmod,
    "powf": np.power,
    "negf": np.negative,
    "floordivsi": np.floor_divide,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": _shift_right_unsigned,
    "select": np.where,
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[np.float32]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float32]),
    "fma": _fma,
}
_PREDICATES = {
    **dict.fromkeys(["slt", "olt"], np.less),
    **dict.fromkeys(["sle", "ole"], np.less_equal),
    **dict.fromkeys(["sgt", "ogt"], np.greater),
    **dict.fromkeys(["sge", "oge"], np.greater_equal),
    **dict.fromkeys(["eq", "oeq"], np.equal),
    **dict.fromkeys(["ne", "une"], np.not_equal),
    "one": lambda a, b: (a < b) | (a > b),
    "ueq": lambda a, b: ~((a < b) | (a > b)),
    "uno": lambda a, b: np.isnan(a) | np.isnan(b),
    "ule": lambda a, b: a.astype(np.uint64) <= b.astype(np.uint64),
}
_CASTS = ("extf", "truncf", "trunci", "extsi", "extui", "sitofp", "uitofp", "fptosi")


class Interpreter:
    """Every value is an array with one axis for each index of the function."""

    def __init__(self, functions, name, arrays, sizes, rng):
        self.functions = functions
        self.ops = functions[name]
        self.sizes = sizes
        self.rng = rng
        indices = [op.results[0] for op in self.ops if op.name == "alg.index"]
        self.axis = {name: axis for axis, name in enumerate(indices)}
        self.values = {
            f"%arg{n}": array.reshape([1] * len(self.axis)) if array.size == 1 else array
            for n, array in enumerate(arrays)
        }
        self.tensors = {f"%arg{n}": array for n, array in enumerate(arrays)}
        self.placed = {}
        self.reads = set()
        self.kept = None

    def scalar(self, x, dtype):
        return np.full([1] * len(self.axis), x, dtype)

    def along(self, index, values):
        return values.reshape([-1 if name == index else 1 for name in self.axis])

    def size(self, text):
        def convert(x):
            return (x[0], convert(x[1]), convert(x[2])) if isinstance(x, list) else x

        return sizes.substitute(convert(json.loads(text)), self.sizes)

    def spread(self, x, index):
        shape = list(x.shape)
        shape[self.axis[index]] = self.values[index].size
        return np.broadcast_to(x, shape)

    def run(self, ops):
        for op in ops:
            operands = [self.values[name] for name in op.operands]
            if op.name in ("return", "alg.yield"):
                return operands
            if op.name == "alg.sweep":
                self.values.update(zip(op.results, self.sweep(op), strict=True))
            elif op.name == "call":
                results = self.call(op)
                self.values.update(zip(op.results, results, strict=True))
                self.tensors.update(zip(op.results, results, strict=True))
            else:
                self.values[op.results[0]] = self.compute(op, *operands)
        raise AssertionError("a block has no terminator")

    def call(self, op):
        name = re.search(r"@\w+", op.text).group()
        arrays = [self.tensors[operand] for operand in op.operands]
        callee = Interpreter(self.functions, name, arrays, self.sizes, self.rng)
        return callee.run(callee.ops)

    def compute(self, op, *operands):
        name = op.name.split(".")[1]
        if op.name.startswith("alg."):
            return getattr(self, f"alg_{name}")(op, *operands)
        if name == "constant":
            literal = op.text.split()[0]
            if literal in ("true", "false"):
                return self.scalar(literal == "true", bool)
            dtype = _dtype(op.type)
            if literal.startswith("0x"):
                return self.scalar(int(literal, 16), f"u{dtype.itemsize}").view(dtype)
            return self.scalar(int(literal) if op.type == "i64" else float(literal), dtype)
        if name in ("cmpf", "cmpi"):
            return _PREDICATES[op.text.split(",")[0].strip()](*operands)
        if name in _CASTS:
            return operands[0].astype(_dtype(op.type))
        return _ELEMENTWISE[name](*operands)

    def alg_index(self, op, position=None):
        size = re.split(r" \{| at | as_written", op.text.split(" size ")[1])[0]
        if position is not None:
            self.placed[op.results[0]] = position
        return self.along(op.results[0], np.arange(self.size(size)))

    def alg_bounded(self, _, x, least, greatest):
        assert np.all((least <= x) & (x <= greatest))
        return x

    def alg_size(self, op):
        return self.scalar(self.size(op.text), np.int64)

    def alg_read(self, op, _, *subscripts):
        tensor = self.tensors[op.operands[0]]
        self.reads.add(op.results[0])
        padded = np.zeros([n + 1 for n in tensor.shape], tensor.dtype)
        padded[tuple(slice(n) for n in tensor.shape)] = tensor
        safe = (
            np.where((x >= 0) & (x < n), x, n)
            for x, n in zip(subscripts, tensor.shape, strict=True)
        )
        data = padded[tuple(safe)] if subscripts else self.scalar(tensor, tensor.dtype)
        return data.astype(np.int64) if data.dtype.kind in "iu" else data

    def alg_reduce(self, op, x, _):
        index = op.operands[1]
        x, axis = self.spread(x, index), self.axis[index]
        low, high = (-np.inf, np.inf) if x.dtype.kind == "f" else (-(2**63), 2**63 - 1)
        fold, identity = {"sum": (np.sum, 0), "max": (np.max, low), "min": (np.min, high)}[
            op.text.split()[0]
        ]
        return fold(x, axis, keepdims=True, initial=identity)

    def alg_contract(self, op, a, b, _):
        index = op.operands[2]
        factors = [
            x.astype(np.float32)
            if x.dtype != np.int8
            else x.astype(np.uint8 if f"{side}_unsigned" in op.text else np.int8).astype(np.int64)
            for x, side in ((a, "lhs"), (b, "rhs"))
        ]
        for n, factor in enumerate(factors):
            if self.kept is not None and self.kept[0] == index and op.operands[n] in self.reads:
                absent = tuple(axis for axis in self.axis.values() if factor.shape[axis] == 1)
                factors[n] = np.where(self.kept[1].any(absent, keepdims=True), factor, 0)
        return self.spread(factors[0] * factors[1], index).sum(self.axis[index], keepdims=True)

    def alg_redo(self, op, fast, written, *rest):
        """Takes the written form only where it must."""
        empty = re.search(r"empty = 0x(\w+)", op.text)
        suspect = ~np.isfinite(fast)
        if empty:
            suspect &= fast != np.uint32(int(empty.group(1), 16)).view(np.float32)
        if " scale " in op.text:
            suspect = suspect | ((abs(rest[0]) > 2.0**24) & (abs(fast) < abs(rest[0]) * 2.0**-100))
        if " if " in op.text:
            suspect = suspect | rest[-1]
        return np.where(suspect, written, fast)

    def alg_tensor(self, op, x, *_):
        axes = op.operands[1:]
        x, *positions = np.broadcast_arrays(
            x, *(self.placed.get(name, self.values[name]) for name in axes)
        )
        shape = [self.values[name].size for name in axes]
        exists = np.all([p < n for p, n in zip(positions, shape, strict=True)], 0)
        exists = np.broadcast_to(exists, x.shape)
        places = np.ravel_multi_index([p[exists] for p in positions], shape) if axes else [0]
        assert np.array_equal(np.sort(places), np.arange(math.prod(shape)))
        element = re.search(r"[<x]([a-z]\w*)>", op.type.replace("?", "0")).group(1).split("x")[-1]
        return x[exists][np.argsort(places)].reshape(shape).astype(_dtype(element))

    def sweep(self, op):
        index, *rest = op.operands
        whole = self.values[index]
        mask = self.values[rest.pop(0)] if " where " in op.text else self.scalar(True, bool)
        mask = self.spread(mask, index)
        states = [self.values[name] for name in rest]
        start = 0
        while start < whole.size or self.rng.random() < 0.3:
            length = int(self.rng.choice([1, 2, 3, 8, 16])) * (1 + whole.size // 100)
            beyond = self.rng.random() < 0.15
            block = np.arange(length) + (whole.size if beyond else start)
            start += 0 if beyond else length
            padding = [(0, int(block[-1]) + 1 if name == index else 0) for name in self.axis]
            kept = np.pad(mask, padding).take(block, self.axis[index])
            if not kept.any() and self.rng.random() < 0.5:
                continue
            self.kept = (index, kept)
            self.values[index] = self.along(index, block)
            self.values.update(zip(op.arguments, [kept, *states], strict=True))
            states = self.run(op.body)
        self.values[index], self.kept = whole, None
        return states


def interpret(text, types, arrays, seed=0):
    """The results of fused IR, as a list."""
    sizes = {
        name: extent
        for type_, array in zip(types, arrays, strict=True)
        if isinstance(type_, rd.TensorType)
        for name, extent in zip(type_.shape, array.shape, strict=True)
    }
    arrays = [
        array if isinstance(type_, rd.TensorType) else np.array(array, type_.numpy)
        for type_, array in zip(types, arrays, strict=True)
    ]
    functions = functions_of(text)
    rng = np.random.default_rng(seed)
    interpreter = Interpreter(functions, list(functions)[-1], arrays, sizes, rng)
    with np.errstate(all="ignore"):
        return interpreter.run(interpreter.ops)
