"""Imported functions, in the simulator, against upstream MLIR's own lowering of them."""

import itertools
import math

import numpy as np
import pytest
from upstream import Function, numpy_type, run_on_cpu, split_type, tensor

import raddle as rd

INF, MINUS_INF, NAN = "0x7F800000", "0xFF800000", "0x7FC00000"


def simulate(function, arrays, **options):
    results = rd.compile_mlir(str(function), "sm_90a", **options).simulate(*arrays)
    return results if isinstance(results, tuple) else (results,)


def check(function, *arrays, rtol=0, atol=0):
    expected = run_on_cpu(function, arrays)
    for n, (got, wanted) in enumerate(zip(simulate(function, arrays), expected, strict=True)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"result {n}"
        if rtol and wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=f"result {n}")
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"result {n}")


def whole(*shape, seed=0, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order, and which often tie."""
    return np.random.default_rng([seed, *shape]).integers(-4, 6, shape).astype(dtype)


def with_specials(x, nan=True):
    x = x.copy()
    x[0], x[1], x[2, 1], x[3, -1] = -np.inf, np.inf, np.inf, -np.inf
    if nan:
        x[4], x[5, 0], x[6, 2], x[7, -1] = np.nan, np.nan, np.nan, np.nan
    return x


# Arithmetic


@pytest.mark.parametrize("width", [1, 5, 8, 16, 32, 64])
def test_integers_wrap_at_their_own_width(width):
    t = f"i{width}"
    f = Function("tensor<?xi64>", "tensor<?xi64>")
    narrow = "trunci" if width < 64 else "bitcast"
    start = f"%p = arith.{narrow} %x : i64 to {t}\n%q = arith.{narrow} %y : i64 to {t}\n"

    def add(body, extend="extsi"):
        widen = f"%r = arith.{extend if width < 64 else 'bitcast'} %s : {t} to i64"
        f.returns(f.map(f.arguments, "i64", f"{start}{body}\n{widen}"))

    for name in ("addi", "subi", "muli", "andi", "xori", "maxsi", "maxui", "minui"):
        add(f"%s = arith.{name} %p, %q : {t}")
    add(f"%s = arith.subi %p, %q : {t}", "extui")
    add(f"%s = math.absi %p : {t}")
    for predicate in ("slt", "sge", "ult", "ugt", "eq"):
        f.returns(f.map(f.arguments, "i1", f"{start}%r = arith.cmpi {predicate}, %p, %q : {t}"))
    for name in ("sitofp", "uitofp"):
        f.returns(f.map(f.arguments, "f32", f"{start}%r = arith.{name} %p : {t} to f32"))
    if width > 1:
        # Neither 0 nor -1 divides, and no shift is as long as the type.
        two, three = (f"%c = arith.constant {n} : {t}\n" for n in (2, 3))
        divisor = f"{two}%o = arith.ori %q, %c : {t}\n%m = arith.constant -2 : {t}\n"
        divisor += f"%d = arith.andi %o, %m : {t}\n"
        for name in ("divsi", "remsi", "divui", "remui", "floordivsi", "ceildivsi", "ceildivui"):
            add(f"{divisor}%s = arith.{name} %p, %d : {t}")
        for name in ("shli", "shrsi", "shrui"):
            add(f"{three}%d = arith.andi %q, %c : {t}\n%s = arith.{name} %p, %d : {t}")
        add(f"{three}%s = math.ipowi %p, %c : {t}")
    top = 1 << width - 1
    edges = [0, 1, -1, 2, -7, top - 1, -top, 1 - top, 0x123456789ABCDEF1, -0x7654321FEDCBA98]
    check(f, *np.array(list(itertools.product(edges, edges)), np.int64).T.copy())


def test_arithmetic_on_positions_truncates_and_wraps():
    f = Function("tensor<?xi64>")
    size = f.dim(f.arguments[0], 0)
    constants = {"three": 3, "nine": 9, "big": 0x61C8864680B583EB, "large": 1 << 28}
    start = "".join(f"%{name} = arith.constant {n} : index\n" for name, n in constants.items())
    start += f"%i = linalg.index 0 : index\n%n = arith.subi {size}, %large : index\n"
    start += "%m = arith.subi %i, %nine : index\n"
    for body in [
        *(f"%s = arith.{name} %m, %three" for name in ("divsi", "remsi", "floordivsi", "remui")),
        *(f"%s = arith.{name} %n, %nine" for name in ("divsi", "remsi", "ceildivsi", "minui")),
        f"%s = arith.remsi %i, {size}",
        "%t = arith.muli %i, %big : index\n%s = arith.maxsi %t, %nine",
        "%t = arith.muli %i, %large : index\n%u = arith.muli %t, %large : index\n"
        "%v = arith.muli %u, %nine : index\n%s = arith.minsi %v, %three",
        "%t = arith.muli %i, %large : index\n%u = arith.index_cast %t : index to i32\n"
        "%s = arith.index_cast %u : i32 to index\n%unused = arith.addi %i, %i",
    ]:
        body = f"{start}{body} : index\n%r = arith.index_cast %s : index to i64"
        f.returns(f.map(f.arguments, "i64", body))
    check(f, np.zeros(40, np.int64))


def test_floats_at_their_edges():
    f = Function("tensor<?xf32>", "tensor<?xf32>")
    for name in ("math.ceil", "math.floor", "math.trunc", "math.round", "math.roundeven"):
        f.returns(f.map(f.arguments, "f32", f"%r = {name} %x : f32"))
    for name in ("arith.maxnumf", "arith.minnumf", "arith.maximumf", "math.copysign"):
        f.returns(f.map(f.arguments, "f32", f"%r = {name} %x, %y : f32"))
    for name in ("isnan", "isfinite"):
        f.returns(f.map(f.arguments, "i1", f"%r = math.{name} %x : f32"))
    for predicate in ("ugt", "ole", "ueq", "one", "ord"):
        f.returns(f.map(f.arguments, "i1", f"%r = arith.cmpf {predicate}, %x, %y : f32"))
    relu = "%o = arith.constant 0.0 : f32\n%c = arith.cmpf ugt, %x, %o : f32\n"
    f.returns(f.map(f.arguments, "f32", f"{relu}%r = arith.select %c, %x, %o : f32"))
    edges = [0, -0.0, 0.49999997, 0.5, -0.5, 2.5, -1.5, 8388609, np.inf, -np.inf, np.nan]
    pairs = np.array(list(itertools.product(edges, edges)), np.float32).T.copy()
    check(f, *pairs)
    f.results.clear()
    check(f.returns(f.op("math.atan2 %arg0, %arg1 : $$", "tensor<?xf32>")), *pairs, rtol=1e-6)


def test_functions_that_the_notation_lacks():
    f = Function("tensor<?xf32>", "tensor<?xf32>")
    x, unit = f.arguments
    for name in ("expm1", "log1p", "sinh", "cosh", "cbrt", "atan", "asinh", "acosh"):
        f.returns(f.map([x], "f32", f"%r = math.{name} %x : f32"))
    for name in ("atanh", "asin", "acos"):
        f.returns(f.op(f"math.{name} {unit} : $$", f.types[x]))
    f.returns(f.map([unit], "f32", "%s = math.absf %x : f32\n%r = math.tan %s : f32"))
    small = "%c = arith.constant 5.0 : f32\n%s = arith.mulf %x, %c : f32\n"
    f.returns(f.map([unit], "f32", f"{small}%r = math.erfc %s : f32"))
    for n in (2, 3, -2):
        power = f"%n = arith.constant {n} : i32\n%r = math.fpowi %x, %n : f32, i32"
        f.returns(f.map([x], "f32", power))
    sizes = np.geomspace(1e-6, 20, 50)
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    check(f, values, values / np.float32(21), rtol=1e-5)


# Reductions


def reduce_rows(f, x, start, body):
    element = split_type(f.types[x])[1]
    out = f.full(f.sizes(x)[:1], start, element)
    body = f"{body} : {element}\nlinalg.yield %r : {element}"
    return f.generic("i,j -> i", [x], [out], body)


def test_sums_start_from_outs():
    f = Function("tensor<?x?xf32>", "tensor<?x?xf32>", "tensor<?xf32>")
    x, y, start = f.arguments
    for body in [
        "%r = arith.addf %x, %a",
        "%r = arith.subf %a, %x",
        "%r = math.fma %x, %y, %a",
        "%s = arith.addf %a, %x : f32\n%r = arith.subf %s, %y",
        "%c = arith.cmpf olt, %x, %y : f32\n%s = arith.addf %a, %x : f32\n"
        "%r = arith.select %c, %a, %s",
    ]:
        body = f"{body} : f32\nlinalg.yield %r : f32"
        f.returns(f.generic("i,j i,j -> i", [x, y], [start], body))
    check(f, whole(5, 70), whole(5, 70, seed=1), whole(5))


@pytest.mark.parametrize("length", [0, 9])
def test_every_spelling_of_an_extreme(length):
    f = Function("tensor<?x?xf32>")

    def choose(predicate, operands, branches):
        return f"%c = arith.cmpf {predicate}, {operands} : f32\n%r = arith.select %c, {branches}"

    for start, body in [
        (MINUS_INF, "%r = arith.maximumf %x, %a"),
        (2.0, "%r = arith.minimumf %a, %x"),
        (NAN, "%r = arith.maxnumf %x, %a"),
        (1.0, "%r = arith.minnumf %a, %x"),
        (MINUS_INF, choose("ogt", "%x, %a", "%x, %a")),
        (INF, choose("ule", "%a, %x", "%a, %x")),
        (
            0.0,
            "%g = arith.cmpf ogt, %a, %x : f32\n%n = arith.cmpf une, %a, %a : f32\n"
            "%c = arith.ori %g, %n : i1\n%r = arith.select %c, %a, %x",
        ),
        (
            NAN,
            "%t = arith.constant 3.0 : f32\n%m = arith.maxnumf %a, %x : f32\n"
            + choose("olt", "%x, %t", "%m, %a"),
        ),
    ]:
        f.returns(reduce_rows(f, f.arguments[0], start, body))
    check(f, with_specials(whole(12, 9))[:, :length].copy())


def test_integer_and_logical_reductions():
    f = Function("tensor<?x?xi8>", "tensor<?x?xi64>", "tensor<?x?xi1>")
    small, wide, flags = f.arguments
    for name in ("addi", "maxsi", "minui", "maxui"):
        f.returns(*(reduce_rows(f, x, 3, f"%r = arith.{name} %x, %a") for x in (small, wide)))
    for name, start in (("andi", 1), ("ori", 0), ("xori", 1), ("maxui", 0)):
        f.returns(reduce_rows(f, flags, start, f"%r = arith.{name} %a, %x"))
    bits = whole(8, 3) > 0
    check(f, whole(8, 3, dtype=np.int8) * np.int8(25), whole(8, 3, dtype=np.int64), bits)


def test_any_short_reduction_is_unrolled():
    f = Function("tensor<?x6xf32>", "tensor<?x6xi32>")
    x, n = f.arguments
    f.returns(reduce_rows(f, x, 2.0, "%r = arith.mulf %x, %a"))
    f.returns(reduce_rows(f, x, 1.0, "%r = arith.subf %x, %a"))
    f.returns(*(reduce_rows(f, n, 77, f"%r = arith.{name} %x, %a") for name in ("muli", "xori")))
    check(f, whole(9, 6), whole(9, 6, dtype=np.int32) * np.int32(1001))


POSITIONS = {
    "torch": "%m = arith.maximumf %x, %a : f32\n%c = arith.cmpf ogt, %x, %a : f32",
    "last": "%c = arith.cmpf ole, %x, %a : f32\n%m = arith.select %c, %x, %a : f32",
    "skipping": "%c = arith.cmpf olt, %a, %x : f32\n%m = arith.select %c, %x, %a : f32",
    "lowest": "%g = arith.cmpf ogt, %x, %a : f32\n%e = arith.cmpf oeq, %x, %a : f32\n"
    "%l = arith.cmpi slt, %n, %b : i32\n%t = arith.andi %e, %l : i1\n"
    "%c = arith.ori %g, %t : i1\n%m = arith.select %g, %x, %a : f32",
}


def find_position(f, spelling, start):
    x = f.arguments[0]
    outs = [f.full(f.sizes(x)[:1], start, "f32"), f.full(f.sizes(x)[:1], 5, "i32")]
    body = "%j = linalg.index 1 : index\n%n = arith.index_cast %j : index to i32\n"
    body += f"{POSITIONS[spelling]}\n%p = arith.select %c, %n, %b : i32\n"
    return f.generic("i,j -> i i", [x], outs, body + "linalg.yield %m, %p : f32, i32")


@pytest.mark.parametrize("spelling", POSITIONS)
def test_positions_keep_their_ties_and_their_start(spelling):
    f = Function("tensor<?x?xf32>")
    f.returns(*find_position(f, spelling, 4.0))
    f.returns(*find_position(f, spelling, INF if spelling == "last" else MINUS_INF))
    check(f, with_specials(whole(40, 9), nan=spelling != "torch"))


def test_a_nan_wins_torch_mlirs_argmax_as_in_pytorch():
    f = Function("tensor<?x?xf32>")
    x = with_specials(whole(9, 9))[1:]
    (position,) = simulate(f.returns(find_position(f, "torch", MINUS_INF)[1]), [x])
    np.testing.assert_array_equal(position, x.argmax(1))


def test_a_softmax_from_maxnumf_keeps_its_nans():
    f = Function("tensor<?x?xf32>")
    (x,) = f.arguments
    top = reduce_rows(f, x, NAN, "%r = arith.maxnumf %x, %a")
    body = "%d = arith.subf %x, %y : f32\n%r = math.exp %d : f32\nlinalg.yield %r : f32"
    weights = f.generic("i,j i -> i,j", [x, top], [x], body)
    total = reduce_rows(f, weights, 0.0, "%r = arith.addf %x, %a")
    body = "%r = arith.divf %x, %y : f32\nlinalg.yield %r : f32"
    f.returns(f.generic("i,j i -> i,j", [weights, total], [x], body))
    check(f, with_specials(whole(12, 9)), rtol=1e-5)
    # Here a NaN spoils only its own element, so the maximum must pass over it.
    check(f.returns(weights), with_specials(whole(12, 9)), rtol=1e-5)


# Maps


def test_named_contractions():
    f = Function("tensor<?x?xf32>", "tensor<?x?xf32>", "tensor<?x?xf32>", "tensor<?xf32>")
    a, b, c, v = f.arguments
    f.returns(f.named("matmul", [a, b], c))
    f.returns(f.named("matvec", [a, v], f.full(f.sizes(a)[:1], 1.0, "f32")))
    f.returns(f.named("dot", [v, v], f.full([], 0.0, "f32")))
    check(f, whole(5, 7), whole(7, 3), whole(5, 3), whole(7))


def test_a_padded_convolution_and_its_pooling():
    f = Function("tensor<?x2x7x6xf32>", "tensor<3x2x3x2xf32>")
    x, w = f.arguments
    zero = f.constant(0.0, "f32")
    padded = pad(f, x, [0, 0, 1, 2], [0, 0, 1, 0], zero)
    steps = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : vector<2xi64>}"
    batch = f.dim(x, 0)
    y = f.named(f"conv_2d_nchw_fchw {steps}", [padded, w], f.full([batch, 3, 4, 6], 0.0, "f32"))
    out = f.full([batch, 3, 2, 4], MINUS_INF, "f32")
    f.returns(f.named(f"pooling_nchw_max {steps}", [y, f.empty([2, 2], "f32")], out))
    check(f, whole(2, 2, 7, 6), whole(3, 2, 3, 2))


def test_maps_that_divide_reverse_or_write_part_of_a_result():
    f = Function("tensor<4x3xf32>", "tensor<12xf32>", "tensor<4x4xf32>")
    matrix, line, square = f.arguments
    add = "%r = arith.addf %x, %a : f32\nlinalg.yield %r : f32"
    f.returns(f.generic("i_floordiv_3,i_mod_3 -> i", [matrix], [line], add))
    f.returns(f.generic("11-i -> i", [line], [line], add))
    f.returns(f.generic("i,i -> i,i", [square], [square], add))
    f.returns(f.generic("i,j -> 2*i+1", [matrix], [line], add))
    f.returns(f.generic("i,j -> 2,i", [matrix], [square], add))
    check(f, whole(4, 3), whole(12), whole(4, 4))


def test_scalars_gathers_and_constants():
    f = Function("tensor<?x4xf32>", "tensor<?xi32>", "f32", "index", "i8", "i1")
    table, rows, scale, offset, small, flag = f.arguments
    body = f"""%i = arith.index_cast %x : i32 to index
        %j = linalg.index 1 : index
        %e = tensor.extract {table}[%i, %j] : ${table}
        %s = arith.sitofp {small} : i8 to f32
        %r = scf.if {flag} -> f32 {{
          %p = math.fma %e, {scale}, %s : f32
          scf.yield %p : f32
        }} else {{
          scf.yield %e : f32
        }}
        linalg.yield %r : f32"""
    f.returns(f.generic("i -> i,j", [rows], [f.empty([f.dim(rows, 0), 4], "f32")], body))
    part = f"tensor.extract_slice {table}[{offset}, 1] [2, 1] [1, 1] : ${table} to $$"
    part = f.op(part, "tensor<2xf32>")
    f.returns(f.op(f"tensor.insert {scale} into {part}[{offset}] : $$", "tensor<2xf32>"))
    f.returns(f.op(f"tensor.splat {small}[{f.dim(rows, 0)}] : $$", "tensor<?xi8>"))
    f.returns(f.op(f"tensor.from_elements {offset}, {f.dim(table, 0)} : $$", "tensor<2xindex>"))
    f.returns(f.constant("dense<[[1.5, -2.0, -2.0], [0.0, 7.0, 1.0]]>", "tensor<2x3xf32>"))
    f.returns(f.constant("dense<[7, 4, 1, -2]>", "tensor<4xi32>"))
    band = np.tri(5, 4, 1, bool) & ~np.tri(5, 4, -3, bool)
    f.returns(f.constant(f"dense<{str(band.tolist()).lower()}>", "tensor<5x4xi1>"))
    scalars = (np.float32(2), np.int64(1), np.int8(-3), np.bool_(True))
    check(f, whole(6, 4), np.array([5, 0, 2], np.int32), *scalars)


@pytest.mark.parametrize("spoilt", [None, 1, 20, 58])
def test_constants_that_step_by_digits(spoilt):
    subscripts = np.tensordot([-7, 0, 11], np.indices((3, 4, 5)), 1).ravel()[:59] + 3
    if spoilt:
        subscripts[spoilt] += 1
    f = Function("tensor<59xi32>")
    table = f.constant(f"dense<{subscripts.tolist()}>", "tensor<59xi32>")
    f.returns(f.op(f"arith.addi {table}, {f.arguments[0]} : $$", "tensor<59xi32>"))
    check(f, whole(59, dtype=np.int32))


def test_constants_with_no_pattern_are_embedded():
    f = Function("tensor<3x7xf32>")
    weights = f.constant(f"dense<{whole(7, 9).tolist()}>", "tensor<7x9xf32>")
    f.returns(f.named("matmul", [*f.arguments, weights], f.full([3, 9], 0.0, "f32")))
    doubles = f.constant(f"dense<{np.linspace(-1, 1, 41).round(2).tolist()}>", "tensor<41xf64>")
    f.returns(f.op(f"arith.truncf {doubles} : ${doubles} to $$", "tensor<41xf32>"))
    shorts = f.constant(f"dense<{(whole(41, dtype=int) * 999).tolist()}>", "tensor<41xi16>")
    f.returns(f.op(f"arith.extsi {shorts} : ${shorts} to $$", "tensor<41xi64>"))
    f.returns(f.constant(f"dense<{[True, False] * 20 + [False]}>".lower(), "tensor<41xi1>"))
    check(f, whole(3, 7))


# Random chains of ops that move elements


def pad(f, x, low, high, value):
    shape, element = split_type(f.types[x])
    shape = [n if n == "?" else n + a + b for n, a, b in zip(shape, low, high, strict=True)]
    block = ", ".join(f"%i{axis}: index" for axis in range(len(shape)))
    text = f"tensor.pad {x} low{low} high{high} {{\n^bb0({block}):\n"
    text += f"tensor.yield {value} : {element}\n}} : ${x} to $$"
    return f.op(text, tensor(shape, element))


class Mover:
    """Each step takes a value and its shape at run time, and returns new ones."""

    def __init__(self, function, rng):
        self.f, self.rng = function, rng

    def static(self, x):
        return split_type(self.f.types[x])[0]

    def transpose(self, x, shape):
        f, order = self.f, self.rng.permutation(len(shape)).tolist()
        out = f.empty([f.sizes(x)[axis] for axis in order], "f32")
        text = f"linalg.transpose ins({x} : ${x}) outs({out} : $$) permutation = {order}"
        return f.op(text, f.types[out]), [shape[axis] for axis in order]

    def collapse(self, x, shape):
        if len(shape) < 2:
            return x, shape
        at, static = int(self.rng.integers(len(shape) - 1)), self.static(x)
        groups = [[axis] for axis in range(len(shape))]
        groups[at : at + 2] = [[at, at + 1]]
        pair = static[at : at + 2]
        static[at : at + 2] = ["?" if "?" in pair else math.prod(pair)]
        x = self.f.op(f"tensor.collapse_shape {x} {groups} : ${x} into $$", tensor(static, "f32"))
        return x, [*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :]]

    def expand(self, x, shape):
        f, at = self.f, int(self.rng.integers(len(shape)))
        inner = int(self.rng.choice([n for n in range(1, 7) if shape[at] % n == 0]))
        sizes, static = f.sizes(x), self.static(x)
        outer = shape[at] // inner
        if static[at] == "?":
            outer = f.op(f"arith.divsi {sizes[at]}, {f.constant(inner, 'index')} : $$", "index")
        sizes[at : at + 1] = [outer, inner]
        static = ["?" if isinstance(size, str) else size for size in sizes]
        groups = [[n + (n > at)] + [n + 1] * (n == at) for n in range(len(shape))]
        text = f"tensor.expand_shape {x} {groups} output_shape [{', '.join(map(str, sizes))}]"
        x = f.op(f"{text} : ${x} into $$", tensor(static, "f32"))
        return x, [*shape[:at], shape[at] // inner, inner, *shape[at + 1 :]]

    def reshape(self, x, shape):
        f, order = self.f, self.rng.permutation(len(shape)).tolist()
        sizes = ", ".join(f.dim(x, axis) for axis in order)
        sizes = f.op(f"tensor.from_elements {sizes} : $$", tensor([len(order)], "index"))
        # Upstream reshapes only what is contiguous.
        x = f.named("copy", [x], f.empty(f.sizes(x), "f32"))
        text = f"tensor.reshape {x}({sizes}) : (${x}, ${sizes}) -> $$"
        return f.op(text, tensor("?" * len(order), "f32")), [shape[axis] for axis in order]

    def window(self, shape):
        strides = [int(self.rng.integers(1, 3)) for _ in shape]
        offsets = [int(self.rng.integers((n + 1) // 2)) for n in shape]
        sizes = [-((a - n) // s) for n, a, s in zip(shape, offsets, strides, strict=True)]
        return f"{offsets} {sizes} {strides}", sizes

    def slice(self, x, shape):
        window, sizes = self.window(shape)
        text = f"tensor.extract_slice {x}{window} : ${x} to $$"
        return self.f.op(text, tensor(sizes, "f32")), sizes

    def insert(self, x, shape):
        f, (window, sizes) = self.f, self.window(shape)
        corner = f"{[0] * len(shape)} {sizes} {[1] * len(shape)}"
        part = f.op(f"tensor.extract_slice {x}{corner} : ${x} to $$", tensor(sizes, "f32"))
        part = f.op(f"arith.negf {part} : $$", f.types[part])
        text = f"tensor.insert_slice {part} into {x}{window} : ${part} into $$"
        return f.op(text, f.types[x]), shape

    def pad(self, x, shape):
        low, high = self.rng.integers(0, 2, (2, len(shape))).tolist()
        value = self.f.constant(float(self.rng.integers(2)), "f32")
        grown = [n + a + b for n, a, b in zip(shape, low, high, strict=True)]
        return pad(self.f, x, low, high, value), grown

    def concat(self, x, shape):
        f, at, static = self.f, int(self.rng.integers(len(shape))), self.static(x)
        y = f.op(f"arith.addf {x}, {x} : $$", f.types[x])
        static[at] = "?" if static[at] == "?" else 2 * static[at]
        text = f"tensor.concat dim({at}) {x}, {y} : (${x}, ${y}) -> $$"
        return f.op(text, tensor(static, "f32")), [n << (k == at) for k, n in enumerate(shape)]

    def sum(self, x, shape):
        if len(shape) < 2:
            return x, shape
        f, at = self.f, int(self.rng.integers(len(shape)))
        out = f.full([n for k, n in enumerate(f.sizes(x)) if k != at], 1.0, "f32")
        text = (
            f"linalg.reduce {{ arith.addf }} ins({x} : ${x}) outs({out} : $$) dimensions = [{at}]"
        )
        return f.op(text, f.types[out]), shape[:at] + shape[at + 1 :]


STEPS = [
    *("transpose", "collapse", "collapse", "expand", "expand", "reshape"),
    *("slice", "insert", "pad", "concat", "sum"),
]


@pytest.mark.parametrize("seed", range(12))
def test_random_chains(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 4, 6], 3).tolist()
    f = Function(tensor(["?" if rng.random() < 0.4 else n for n in shape], "f32"))
    array = rng.permutation(math.prod(shape)).reshape(shape).astype(numpy_type("f32"))
    (x,) = f.arguments
    for step in rng.choice(STEPS, 7):
        if step != "expand" or len(shape) < 5:
            x, shape = getattr(Mover(f, rng), step)(x, shape)
    check(f.returns(x), array)
