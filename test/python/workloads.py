"""The operators of examples/ at the benchmark's sizes, each beside the same formula in NumPy.

A NumPy formula takes a matrix product and then the arguments. It runs twice: in float64, as the
reference, and in f32 with the tensor cores' product, as the plain implementation.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import accuracy
import attention_variants as variants
import convolutions
import decoding
import linear
import numpy as np
import rows
from attention import attention_with_lse
from dora import dora
from experts import grouped_gemm
from gemm import batched_gemm, gemm, gemm_int8, gemm_tf32, gemm_transposed
from kmeans import nearest_centre
from targets import TARGET

import raddle as rd
from raddle import bf16, f16, f32, i8, i32, sizes


@dataclass(frozen=True, eq=False)
class Workload:
    operator: rd.Operator
    types: tuple
    formula: Callable
    typical: dict
    # Run-time sizes at which to simulate.
    trials: list
    # Makes some of the arguments, by position, from a generator and the sizes. The rest are normal.
    special: Callable = lambda rng, size: {}
    constants: dict = field(default_factory=dict)
    kernels: int = 1
    # The elements of the intermediate that must not be stored, at the typical sizes.
    large: int = 0
    # The bytes of rounded, padded or transposed copies that are worth storing.
    stored: int = 0
    has_product: bool = True
    # The plain implementation's product, unless it is that of tensor cores in the stored type.
    product: Callable | None = None

    def compile(self, **options):
        return self.operator.compile(
            *self.types, target=TARGET, typical=self.typical, constants=self.constants, **options
        )

    @functools.cached_property
    def compiled(self):
        return self.compile()

    def arguments(self, rng, trial):
        special = self.special(rng, trial)
        return [
            special[n]
            if n in special
            else accuracy.normal(rng, t.dtype, *(sizes.substitute(x, trial) for x in t.shape))
            for n, t in enumerate(self.types)
        ]

    def evaluate(self, arguments):
        """The reference and the plain result, for each of the operator's results."""
        stored = arguments[0].dtype

        def rounded_product(a, b):
            return accuracy.product(a.astype(stored), b.astype(stored))

        def run(product, wide):
            widened = [x if x.dtype.kind == "i" else x.astype(wide) for x in arguments]
            with np.errstate(all="ignore"):
                return as_tuple(self.formula(product, *widened))

        plain = run(self.product or rounded_product, np.float32)
        return list(zip(run(np.matmul, np.float64), plain, strict=True))


WORKLOADS = {}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def flip(x):
    return np.swapaxes(x, -1, -2)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[x.dtype])(x * 0.5**0.5)) / 2


def rms_norm(x):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5)


def log_sum_exp(x, seen=True):
    top = np.max(x, -1, initial=-np.inf, where=seen)
    return top + np.log(np.sum(np.exp(x - top[..., None]), -1, where=seen))


def loss(logits, label):
    return log_sum_exp(logits) - logits[np.arange(len(label)), label]


def scores(product, q, k):
    return product(q, flip(np.repeat(k, q.shape[1] // k.shape[1], 1))) * q.shape[-1] ** -0.5


def distance(s):
    """How far each key lies before each query."""
    queries, keys = s.shape[-2:]
    return np.arange(keys - queries, keys)[:, None] - np.arange(keys)


def mix(product, s, v, seen):
    weights, total = accuracy.softmax_parts(s, seen)
    return product(weights, np.repeat(v, s.shape[1] // v.shape[1], 1)) / total


def add(name, operator, *types, **details):
    """Registers a workload with the decorated NumPy formula."""

    def register(formula):
        WORKLOADS[name] = Workload(operator, types, formula, **details)
        return formula

    return register


def each(names, *values):
    return [dict(zip(names, row, strict=True)) for row in values]


# Matrix products. The first trial suits TMA in every layout, and the second in none.


def add_gemm(dtype, a, b):
    @add(
        f"gemm-{dtype}-{a}-{b}",
        batched_gemm,
        dtype["Z", *a],
        dtype["Z", *b],
        typical={"Z": 8, "M": 4096, "N": 4096, "K": 4096},
        trials=each("ZMNK", (2, 136, 264, 200), (3, 67, 35, 77)),
        constants={"transpose_a": a == "KM", "transpose_b": b == "NK"},
    )
    def formula(product, x, y):
        return product(flip(x) if a == "KM" else x, flip(y) if b == "NK" else y)


add_gemm(bf16, "MK", "KN")
add_gemm(f16, "MK", "NK")
add_gemm(f16, "KM", "KN")
add_gemm(bf16, "KM", "NK")

X, W = bf16["M", "K"], bf16["N", "K"]

for typical in each("MNK", (1, 14336, 4096), (16, 4096, 14336), (128, 4096, 4096)):
    m = typical["M"]
    trials = each("MNK", (m, 200, 1096), (m + 70, 24, 40))
    add(
        f"gemm-{m}-rows",
        gemm_transposed,
        X,
        W,
        typical=typical,
        trials=trials,
        kernels=2,
        large=math.prod(typical.values()),
    )(lambda product, x, w: product(x, w.T))

LAYER = {
    "typical": {"M": 8192, "N": 14336, "K": 4096},
    "trials": each("MNK", (131, 264, 200), (3, 21, 13)),
}


@add("linear-gelu-residual", linear.linear_gelu_residual, X, W, bf16["N"], bf16["M", "N"], **LAYER)
def linear_gelu_residual(product, x, w, bias, residual):
    return gelu(product(x, w.T) + bias) + residual


@add("swiglu", linear.swiglu, X, W, W, **LAYER)
def swiglu(product, x, w, v):
    gate = product(x, w.T)
    return gate * sigmoid(gate) * product(x, v.T)


@add(
    "rms-norm-linear",
    linear.rms_norm_linear,
    X,
    bf16["K"],
    W,
    **LAYER,
    kernels=2,
    stored=2 * 8192 * 4096,
)
def rms_norm_linear(product, x, gain, w):
    return product(rms_norm(x) * gain, w.T)


@add(
    "concatenated-linear",
    linear.concatenated_linear,
    X,
    W,
    bf16["M", "H"],
    bf16["N", "H"],
    typical={"M": 8192, "N": 4096, "K": 4096, "H": 2048},
    trials=each("MNKH", (131, 264, 200, 72), (3, 21, 13, 5)),
)
def concatenated_linear(product, x, w, y, v):
    return product(np.hstack([x, y]), np.hstack([w, v]).T)


# Attention and its variants.


def add_attention(d, causal):
    queries, keys = bf16["B", "H", "S", d], bf16["B", "H", "T", d]

    @add(
        f"attention-{'causal' if causal else 'plain'}-d{d}",
        attention_with_lse,
        queries,
        keys,
        keys,
        typical={"B": 4, "H": 2048 // d, "S": 4096, "T": 4096},
        trials=each("BHST", (1, 2, 131, 301), (2, 1, 70, 33)),
        constants={"causal": causal},
    )
    def formula(product, q, k, v):
        s = scores(product, q, k)
        seen = distance(s) >= 0 if causal else True
        return mix(product, s, v, seen), log_sum_exp(s, seen)


add_attention(64, causal=True)
add_attention(128, causal=False)
add_attention(256, causal=False)
add_attention(256, causal=True)


def variant(name, operator, *more, heads=2, group=1, d=128, e=None, **details):
    return add(
        name,
        operator,
        bf16["B", heads * group, "S", d],
        bf16["B", heads, "T", d],
        bf16["B", heads, "T", e or d],
        *more,
        typical={"B": 8, "S": 4096, "T": 4096} | details.pop("typical", {}),
        trials=details.pop("trials", each("BST", (1, 75, 296), (1, 141, 35))),
        **details,
    )


def causal_mix(product, s, v):
    return mix(product, s, v, distance(s) >= 0)


def grouped(product, q, k, v):
    return causal_mix(product, scores(product, q, k), v)


for group in (4, 6, 8):
    variant(f"groups-of-{group}", variants.grouped, group=group)(grouped)
for d in (72, 80, 96):
    variant(f"d{d}", variants.grouped, d=d)(grouped)
variant("qk192-v128", variants.grouped, d=192, e=128)(grouped)


@variant(
    "window",
    variants.windowed,
    i32,
    typical={"window": 1024},
    trials=each("BST", (1, 200, 620), (1, 141, 35)),
    special=lambda rng, size: {3: np.int32(size["T"] // 3)},
)
def windowed(product, q, k, v, window):
    s = scores(product, q, k)
    return mix(product, s, v, (distance(s) >= 0) & (distance(s) < window))


@variant("soft-cap", variants.soft_capped, constants={"cap": 2.5})
def soft_capped(product, q, k, v):
    return causal_mix(product, 2.5 * np.tanh(scores(product, q, k) / 2.5), v)


@variant("alibi", variants.alibi, f32[2], special=lambda rng, size: {3: np.float32([0.5, 0.01])})
def alibi(product, q, k, v, slope):
    s = scores(product, q, k)
    return causal_mix(product, s - slope[:, None, None] * distance(s).astype(s.dtype), v)


@variant("bias", variants.biased, bf16[2, "S", "T"])
def biased(product, q, k, v, bias):
    return causal_mix(product, scores(product, q, k) + bias, v)


@variant("sinks", variants.with_sinks, f32[2], special=lambda rng, size: {3: np.float32([6, -1])})
def with_sinks(product, q, k, v, sink):
    s = scores(product, q, k)
    total = log_sum_exp(s, distance(s) >= 0)
    return causal_mix(product, s, v) * sigmoid(total - sink[:, None])[..., None]


@variant("sigmoid", variants.sigmoid_weighted)
def sigmoid_weighted(product, q, k, v):
    s = scores(product, q, k)
    return product(np.where(distance(s) >= 0, sigmoid(s - math.log(k.shape[2])), 0), v)


def documents(rng, size):
    """Runs of tokens. A document may come back, since nothing says that they are sorted."""
    runs = np.sort(rng.integers(0, 5, (size["B"], size["S"])))
    return {3: (runs % 4).astype(np.int32)}


@add(
    "packed",
    variants.packed,
    *[bf16["B", 2, "S", 128]] * 3,
    i32["B", "S"],
    typical={"B": 8, "S": 16384},
    trials=each("BS", (1, 532), (2, 37)),
    special=documents,
    # The least and greatest label of each 64 tokens, and of each 1,024.
    kernels=3,
    stored=2 * 8 * (16384 // 64 + 16384 // 1024) * 8,
)
def packed(product, q, k, v, document):
    s = scores(product, q, k)
    same = document[:, None, :, None] == document[:, None, None, :]
    return mix(product, s, v, same & (distance(s) >= 0))


# Decoding. The large intermediate is the scores.


def lengths(rng, requests, room):
    """One request fills its cache, and the others use a part."""
    return np.int32([room, *rng.integers(1, room, requests - 1)])


def decode(product, q, k, v, length):
    seen = np.arange(k.shape[2]) < length[:, None, None, None]
    return mix(product, scores(product, q[:, :, None], k), v, seen)[:, :, 0]


for typical in each("BT", (1, 131072), (128, 1024)):
    add(
        f"decode-batch-{typical['B']}",
        decoding.decode,
        bf16["B", 32, 128],
        *[bf16["B", 8, "T", 128]] * 2,
        i32["B"],
        typical=typical,
        trials=each("BT", (2, 333), (1, 5)),
        special=lambda rng, size: {3: lengths(rng, size["B"], size["T"])},
        kernels=2,
        large=32 * math.prod(typical.values()),
    )(decode)


def pages(rng, size):
    table = rng.permutation(size["P"])[: size["B"] * size["L"]].reshape(size["B"], -1)
    return {3: table.astype(np.int32), 4: lengths(rng, size["B"], 16 * size["L"])}


@add(
    "decode-paged",
    decoding.paged_decode,
    bf16["B", 32, 128],
    *[bf16["P", 16, 8, 128]] * 2,
    i32["B", "L"],
    i32["B"],
    typical={"B": 8, "L": 2048, "P": 16384},
    trials=each("BLP", (2, 21, 45), (1, 1, 2)),
    special=pages,
    kernels=2,
    large=8 * 32 * 2048 * 16,
)
def paged_decode(product, q, k, v, table, length):
    k, v = (x[table].reshape(len(q), -1, 8, 128).swapaxes(1, 2) for x in (k, v))
    return decode(product, q, k, v, length)


@add(
    "decode-latent",
    decoding.latent_decode,
    bf16["B", "H", 576],
    bf16["B", "T", 576],
    i32["B"],
    typical={"B": 16, "H": 128, "T": 32768},
    trials=each("BHT", (2, 16, 203), (1, 70, 9), (1, 16, 72)),
    special=lambda rng, size: {2: lengths(rng, size["B"], size["T"])},
    kernels=2,
    large=16 * 128 * 32768,
)
def latent_decode(product, q, cache, length):
    seen = np.arange(cache.shape[1]) < length[:, None, None]
    s = product(q, flip(cache)) * 576**-0.5
    return mix(product, s[:, None], cache[:, None, :, :512], seen[:, None])[:, 0]


# Operators bound by memory.

ROWS, COLUMNS = bf16["M", "N"], bf16["N"]


def by_rows(name, operator, *types, lengths=(1024, 131072), **details):
    """Compiles for short rows and for long ones. Either kernel must take any length."""

    def register(formula):
        for length in lengths:
            add(
                f"{name}-{length // 1024}k",
                operator,
                *types,
                typical={"M": 16384, "N": length},
                trials=each("MN", (19, 1000), (3, 40008), (5, 77)),
                has_product=False,
                **details,
            )(formula)

    return register


@by_rows("softmax", rows.softmax, ROWS)
def softmax(_, x):
    return np.divide(*accuracy.softmax_parts(x, True))


@by_rows("layer-norm", rows.layer_norm, ROWS, COLUMNS, COLUMNS)
def layer_norm(_, x, gain, bias):
    return rms_norm(x - x.mean(-1, keepdims=True)) * gain + bias


@by_rows("add-rms-norm", rows.add_rms_norm, ROWS, ROWS, COLUMNS, lengths=[8192])
def add_rms_norm(_, x, residual, gain):
    return rms_norm(x + residual) * gain, x + residual


def labels(rng, size):
    return rng.integers(0, size["N"], size["M"], np.int32)


@by_rows(
    "cross-entropy",
    rows.cross_entropy,
    ROWS,
    i32["M"],
    lengths=[131072],
    special=lambda rng, size: {1: labels(rng, size)},
)
def cross_entropy(_, logits, label):
    return loss(logits, label)


@by_rows(
    "transpose",
    rows.gated_transpose,
    ROWS,
    ROWS,
    f32,
    lengths=[8192],
    special=lambda rng, size: {2: np.float32(0.7)},
)
def gated_transpose(_, x, y, scale):
    return (np.tanh(x * scale) * sigmoid(y) + x).T


@add(
    "rotary",
    rows.rotary,
    bf16["T", "H", 128],
    *[f32["T", 64]] * 2,
    typical={"T": 16384, "H": 32},
    trials=each("TH", (67, 5), (1, 33)),
    has_product=False,
)
def rotary(_, x, cos, sin):
    first, second, cos, sin = x[..., :64], x[..., 64:], cos[:, None], sin[:, None]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


# Products that are reduced again, and products by groups.


@add(
    "linear-cross-entropy",
    linear.linear_cross_entropy,
    X,
    W,
    i32["M"],
    typical={"M": 8192, "N": 131072, "K": 4096},
    trials=each("MNK", (131, 777, 200), (7, 21, 13), (16, 64, 64)),
    special=lambda rng, size: {2: labels(rng, size)},
    kernels=2,
    large=8192 * 131072,
)
def linear_cross_entropy(product, x, w, label):
    return loss(product(x, w.T), label)


@add(
    "k-means",
    nearest_centre,
    bf16["M", 128],
    bf16["C", 128],
    typical={"M": 1 << 20, "C": 8192},
    trials=each("MC", (203, 604), (5, 3)),
    kernels=2,
    large=8192 << 20,
)
def k_means(product, x, centres):
    return np.argmin(np.sum(centres**2, -1) - 2 * product(x, centres.T), -1)


@add(
    "dora",
    dora,
    ROWS,
    bf16["M", "R"],
    bf16["R", "N"],
    bf16["M"],
    f32,
    typical={"M": 8192, "N": 8192, "R": 384},
    trials=each("MNR", (136, 328, 136), (131, 72, 8), (5, 21, 3)),
    special=lambda rng, size: {4: np.float32(0.125)},
    kernels=2,
    large=8192 * 8192,
)
def dora_formula(product, w, b, a, magnitude, scale):
    adapted = w + scale * product(b, a)
    return adapted * (magnitude / np.linalg.norm(adapted, axis=-1))[:, None]


def offsets(rng, size):
    """Uneven groups, of which the second is empty. With an odd N they overlap, unsorted."""
    cuts = np.sort(rng.integers(0, size["M"], size["E"] + 1, np.int32))
    cuts[0], cuts[2], cuts[-1] = 0, cuts[1], size["M"]
    return {2: rng.permutation(cuts) if size["N"] % 2 else cuts}


@add(
    "experts",
    grouped_gemm,
    X,
    bf16["E", "N", "K"],
    i32["E+1"],
    typical={"M": 16384, "E": 64, "N": 4096, "K": 4096},
    trials=each("MENK", (401, 6, 136, 72), (150, 7, 24, 40), (90, 7, 21, 16)),
    special=offsets,
)
def experts(product, x, w, offsets):
    out = np.zeros((len(x), w.shape[1]), x.dtype)
    for weights, first, last in zip(w, offsets, offsets[1:], strict=False):
        out[first:last] += product(x[first:last], weights.T)
    return out


# Other types and sizes of GEMM.

SQUARE = {
    "typical": dict.fromkeys("MNK", 4096),
    "trials": each("MNK", (136, 264, 208), (67, 35, 77)),
}
add(
    "gemm-f32",
    gemm,
    f32["M", "K"],
    f32["K", "N"],
    **SQUARE,
    has_product=False,
    product=accuracy.f32_product,
)(lambda product, a, b: product(a, b))
add(
    "gemm-tf32",
    gemm_tf32,
    f32["M", "K"],
    f32["N", "K"],
    **SQUARE,
    product=lambda a, b: accuracy.product(accuracy.to_tf32(a), accuracy.to_tf32(b)),
)(lambda product, a, b: product(a, b.T))


def bytes_(rng, size):
    shapes = ((size[x], size["K"]) for x in "MN")
    return dict(enumerate(rng.integers(-128, 128, shape, np.int8) for shape in shapes))


add("gemm-int8", gemm_int8, i8["M", "K"], i8["N", "K"], **SQUARE, special=bytes_)(
    lambda _, a, b: a.astype(np.int64) @ b.T
)
add(
    "gemm-odd",
    gemm,
    X,
    bf16["K", "N"],
    typical={"M": 8205, "N": 2949, "K": 5921},
    trials=each("MNK", (141, 133, 97)),
    kernels=3,
    stored=2 * (8205 + 2952) * 5928,
)(lambda product, a, b: product(a, b))

# Convolutions. They are simulated on smaller images than they are compiled for.


def convolve(product, x, w, stride=1):
    """With channels last, in any number of dimensions and groups."""
    taps = w.shape[1:-1]
    padded = np.pad(x, [(0, 0), *((n // 2, n // 2) for n in taps), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, taps, range(1, x.ndim - 1))
    windows = np.moveaxis(windows[:, *[slice(None, None, stride)] * len(taps)], x.ndim - 1, -1)
    groups = x.shape[-1] // w.shape[-1]
    pixels = windows.shape[: x.ndim - 1]
    results = [
        product(part.reshape(math.prod(pixels), -1), filters.reshape(len(filters), -1).T)
        for part, filters in zip(np.split(windows, groups, -1), np.split(w, groups), strict=True)
    ]
    return np.concatenate(results, -1).reshape(*pixels, -1)


def images(side, **details):
    return {
        "typical": {"N": 128, "H": side, "W": side},
        "trials": each("NHW", (70, 2, 3), (2, 5, 4)),
    } | details


def add_nhwc(name, side, inputs, outputs, taps, stride=1, groups=1, **details):
    add(
        name,
        convolutions.conv_nhwc,
        bf16["N", "H", "W", inputs],
        bf16[outputs, taps, taps, inputs // groups],
        **images(side, constants={"stride": stride}, **details),
    )(lambda product, x, w: convolve(product, x, w, stride))


add_nhwc("conv-3x3", 14, 256, 256, 3)
add_nhwc("conv-strided", 56, 128, 128, 3, stride=2)
add_nhwc("conv-1x1", 14, 1024, 256, 1)
# The result is stored by groups, and then copied.
add_nhwc("conv-grouped", 14, 256, 256, 3, groups=4, kernels=2, large=9 * 128 * 14 * 14 * 256)


@add(
    "conv-nchw",
    convolutions.conv_nchw,
    bf16["N", 64, "H", "W"],
    bf16[64, 64, 3, 3],
    **images(
        56,
        kernels=4,
        stored=2 * (2 * 128 * 56 * 56 + 9 * 64) * 64,
        trials=each("NHW", (72, 2, 8), (2, 5, 3)),
    ),
)
def conv_nchw(product, x, w):
    return np.moveaxis(convolve(product, np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1)), -1, 1)


@add(
    "conv-depthwise",
    convolutions.depthwise_conv,
    bf16["N", "H", "W", 128],
    bf16[3, 3, 128],
    **images(56, has_product=False),
)
def conv_depthwise(product, x, w):
    return convolve(product, x, np.moveaxis(w, -1, 0)[..., None])


@add(
    "conv-transposed",
    convolutions.transposed_conv,
    bf16["N", "H", "W", 64],
    bf16[64, 3, 3, 64],
    **images(28),
)
def conv_transposed(product, x, w):
    spread = np.zeros((len(x), 2 * x.shape[1], 2 * x.shape[2], x.shape[3]), x.dtype)
    spread[:, ::2, ::2] = x
    return convolve(product, spread, np.swapaxes(w[:, ::-1, ::-1], 0, -1))


add(
    "conv-3d",
    convolutions.conv_3d,
    bf16["N", 8, "H", "W", 64],
    bf16[128, 3, 3, 3, 64],
    typical={"N": 16, "H": 28, "W": 28},
    trials=each("NHW", (3, 2, 3)),
)(convolve)
