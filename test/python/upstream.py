"""Writes functions of upstream MLIR, and runs them with upstream's own lowering to the CPU."""

import math
import re
import subprocess
from pathlib import Path

import numpy as np

from raddle import _native, dtypes

LOOPS = "abcdehijklmnpq"
_TO_LLVM = """--convert-elementwise-to-linalg --convert-tensor-to-linalg
    --one-shot-bufferize=bufferize-function-boundaries --convert-linalg-to-loops
    --memref-expand --expand-strided-metadata --lower-affine --arith-expand --convert-math-to-funcs
    --convert-math-to-llvm=approximate-log1p=false --convert-math-to-libm --convert-scf-to-cf
    --convert-to-llvm --reconcile-unrealized-casts"""


def llvm_tool(name):
    """A tool of the LLVM that Raddle was built with."""
    config = Path(_native.tool("raddle-opt")).parents[1] / "test" / "lit.site.cfg.py"
    return Path(re.search(r'llvm_tools_dir = r?"(.*)"', config.read_text()).group(1), name)


def _pipe(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def mlir_opt(text, *flags):
    return _pipe([llvm_tool("mlir-opt"), *flags], text).decode()


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def split_type(type_):
    """The shape, or None for a scalar, and the element type."""
    if not (match := re.fullmatch(r"tensor<((?:[\d?]+x)*)(\w+)>", type_)):
        return None, type_
    return [size if size == "?" else int(size) for size in match[1].split("x")[:-1]], match[2]


def numpy_type(element):
    return dtypes.from_name({"i1": "bool", "index": "i64"}.get(element, element)).numpy


class Function:
    """A function under construction. Its values are SSA names, whose types it remembers."""

    def __init__(self, *types):
        self.arguments = [f"%arg{n}" for n in range(len(types))]
        self.types = dict(zip(self.arguments, types, strict=True))
        self.lines = []
        self.results = []

    def op(self, text, *types):
        """Adds an op. In `text`, `$x` is the type of %x, and `$$` that of the result."""
        names = [f"%v{len(self.types) + n}" for n in range(len(types))]
        self.types.update(zip(names, types, strict=True))
        text = text.replace("$$", ", ".join(types))
        text = re.sub(r"\$%?(\w+)", lambda match: self.types[f"%{match[1]}"], text)
        self.lines.append(f"{', '.join(names)} = {text}" if names else text)
        return names[0] if len(names) == 1 else names

    def constant(self, value, type_):
        return self.op(f"arith.constant {value} : $$", type_)

    def dim(self, x, axis):
        return self.op(f"tensor.dim {x}, {self.constant(axis, 'index')} : ${x}", "index")

    def sizes(self, x):
        """Integers for the fixed sizes, and values for the others."""
        shape, _ = split_type(self.types[x])
        return [self.dim(x, axis) if size == "?" else size for axis, size in enumerate(shape)]

    def empty(self, sizes, element):
        dynamic = [size for size in sizes if isinstance(size, str)]
        shape = ["?" if size in dynamic else size for size in sizes]
        return self.op(f"tensor.empty({', '.join(dynamic)}) : $$", tensor(shape, element))

    def full(self, sizes, value, element):
        inputs, out = [self.constant(value, element)], self.empty(sizes, element)
        return self.named("fill", inputs, out)

    def operands(self, values):
        return f"{', '.join(values)} : {', '.join(self.types[x] for x in values)}"

    def named(self, name, inputs, out):
        text = f"linalg.{name} ins({self.operands(inputs)}) outs({out} : ${out}) -> $$"
        return self.op(text, self.types[out])

    def generic(self, maps, inputs, outs, body):
        """`maps` is like "i,k k,j -> i,j". The body sees %x, %y, %z and then %a, %b."""
        operands = [
            part.replace("()", "").replace("_", " ") for part in maps.split() if part != "->"
        ]
        loops = [name for name in LOOPS if re.search(rf"\b{name}\b", " ".join(operands))]
        kinds = ['"parallel"' if name in operands[-1] else '"reduction"' for name in loops]
        affine = [f"affine_map<({', '.join(loops)}) -> ({part})>" for part in operands]
        named = [*zip("xyz", inputs, strict=False), *zip("ab", outs, strict=False)]
        block = ", ".join(f"%{name}: {split_type(self.types[x])[1]}" for name, x in named)
        text = (
            f"linalg.generic {{indexing_maps = [{', '.join(affine)}], "
            f"iterator_types = [{', '.join(kinds)}]}} "
            + (f"ins({self.operands(inputs)}) " if inputs else "")
            + f"outs({self.operands(outs)}) {{\n^bb0({block}):\n{body}\n}} -> ($$)"
        )
        return self.op(text, *(self.types[x] for x in outs))

    def map(self, inputs, element, body):
        """An element-wise op, whose body leaves the result in %r."""
        out = self.empty(self.sizes(inputs[0]), element)
        identity = ",".join(LOOPS[: len(split_type(self.types[out])[0])]) or "()"
        maps = " ".join([identity] * (len(inputs) + 1))
        return self.generic(maps, inputs, [out], f"{body}\nlinalg.yield %r : {element}")

    def returns(self, *results):
        self.results += results
        return self

    def __str__(self):
        arguments = ", ".join(f"{x}: {self.types[x]}" for x in self.arguments)
        results = ", ".join(self.types[x] for x in self.results)
        body = "\n".join([*self.lines, f"return {self.operands(self.results)}"])
        return f"func.func @f({arguments}) -> ({results}) {{\n{body}\n}}\n"


def run_on_cpu(function, arrays):
    """The results, by a caller that writes their shapes and bytes to standard output."""
    main = Function()
    arguments = []
    for name, array in zip(function.arguments, arrays, strict=True):
        shape, element = split_type(function.types[name])
        data = f'"0x{array.tobytes().hex()}"' if array.size else ""
        if element == "i1":
            data = str(array.tolist()).lower()
        x = main.constant(f"dense<{data}>", tensor(array.shape, element))
        text = f"tensor.extract {x}[] : ${x}" if shape is None else f"tensor.cast {x} : ${x} to $$"
        arguments.append(main.op(text, function.types[name]))
    types = [function.types[x] for x in function.results]
    inputs = ", ".join(main.types[x] for x in arguments)
    results = main.op(f"func.call @f({', '.join(arguments)}) : ({inputs}) -> ($$)", *types)

    def write(x):
        """Sends out the elements of `x`, each as 8 bytes."""
        _, element = split_type(main.types[x])
        widen = {
            "i64": "%w = arith.bitcast %x : i64 to i64",
            "i1": "%w = arith.extui %x : i1 to i64",
            "index": "%w = arith.index_cast %x : index to i64",
            "f32": "%d = arith.extf %x : f32 to f64\n%w = arith.bitcast %d : f64 to i64",
        }.get(element, f"%w = arith.extsi %x : {element} to i64")
        main.map([x], "i1", f"{widen}\n%r = func.call @put(%w) : (i64) -> i1")

    for x in [results] if len(types) == 1 else results:
        for axis in range(len(split_type(main.types[x])[0])):
            write(main.op(f"tensor.from_elements {main.dim(x, axis)} : $$", "tensor<1xindex>"))
        write(x)
    program = f"""{function}
        llvm.func @expm1f(f32) -> f32
        llvm.func @write(i32, !llvm.ptr, i64) -> i64
        func.func @put(%x: i64) -> i1 {{
          %out = arith.constant 1 : i32
          %eight = arith.constant 8 : i64
          %cell = llvm.alloca %out x i64 : (i32) -> !llvm.ptr
          llvm.store %x, %cell : i64, !llvm.ptr
          %written = llvm.call @write(%out, %cell, %eight) : (i32, !llvm.ptr, i64) -> i64
          %whole = arith.cmpi eq, %written, %eight : i64
          cf.assert %whole, "cannot write"
          return %whole : i1
        }}
        func.func @main() {{\n{chr(10).join(main.lines)}\nreturn\n}}"""
    # Upstream's own expansion of this one cancels near 0.
    program = re.sub(r"math.expm1 (\S+) : f32", r"llvm.call @expm1f(\1) : (f32) -> f32", program)
    lowered = mlir_opt(program, *_TO_LLVM.split())
    helpers = llvm_tool("..") / "lib" / "libmlir_c_runner_utils.so"
    runner = [llvm_tool("mlir-runner"), "--entry-point-result=void", f"--shared-libs={helpers}"]
    words = np.frombuffer(_pipe(runner, lowered), np.int64)

    outputs = []
    for shape, element in map(split_type, types):
        shape, words = np.split(words, [len(shape)])
        data, words = np.split(words, [math.prod(shape)])
        data = data.view(np.float64) if element == "f32" else data
        outputs.append(data.reshape(shape).astype(numpy_type(element)))
    return outputs
