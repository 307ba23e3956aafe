"""Operators to fuse, with their types, the sizes they are compiled for, and small ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import raddle as rd
from raddle import sizes

bf16, f16, f32, i32 = rd.bf16, rd.f16, rd.f32, rd.i32


@dataclass(frozen=True)
class Case:
    operator: rd.Operator
    types: list
    #: For each size, the typical value and the one to run.
    sizes: dict
    #: For each kernel, how many sweeps and how many matrix products it has.
    kernels: list
    #: How to fill an argument, by position, from a generator and the shape.
    fills: dict[int, Callable] = field(default_factory=dict)

    @property
    def typical(self):
        return {name: typical for name, (typical, _) in self.sizes.items()}

    def inputs(self, rng):
        small = {name: small for name, (_, small) in self.sizes.items()}
        arrays = []
        for n, type_ in enumerate(self.types):
            shape = [sizes.substitute(size, small) for size in type_.shape]
            fill = self.fills.get(n, lambda rng, shape: rng.normal(0.1, 0.4, shape))
            arrays.append(np.asarray(fill(rng, shape)).astype(type_.dtype.numpy))
        return arrays


CASES = {}


def case(types, kernels, fills=None, **sizes):
    def register(formula):
        CASES[formula.__name__] = Case(rd.operator(formula), types, sizes, kernels, fills or {})
        return formula

    return register


def integers(low, high):
    return lambda rng, shape: rng.integers(low, high, shape)


WIDE = {"M": (8192, 5), "K": (4096, 19), "N": (14336, 7)}
X, W = bf16["M", "K"], bf16["N", "K"]


def rms_norm(k, x):
    return x * rd.rsqrt(rd.mean(k, x * x) + 1e-5)


def layer_norm(k, x):
    centred = x - rd.mean(k, x)
    return centred * rd.rsqrt(rd.mean(k, centred**2) + 1e-5)


# Products


@case([X, W, bf16["N"], bf16["M", "N"]], [(1, 1)], **WIDE)
def product_with_epilogue(x, w, bias, rest):
    m, n, k = rd.indices("m n k")
    return (rd.gelu(rd.sum(k, x[m, k] * w[n, k]) + bias[n]) + rest[m, n]).axes(m, n)


@case([X, W], [(1, 1)], M=(1024, 5), K=(1024, 19), N=(1024, 7))
def small_product(x, w):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] * w[n, k]).axes(m, n)


@case([X, W], [(1, 1), (0, 0)], M=(16, 3), K=(65536, 600), N=(512, 4))
def deep_product(x, w):
    return small_product(x, w)


@case([X, W, W], [(1, 2)], **WIDE)
def gated_products(x, w, v):
    m, n, k = rd.indices("m n k")
    return (rd.silu(rd.sum(k, x[m, k] * w[n, k])) * rd.sum(k, x[m, k] * v[n, k])).axes(m, n)


@case([X, bf16["K"], W], [(1, 1)], **WIDE)
def rms_norm_then_product(x, gain, w):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, rms_norm(k, x[m, k]) * gain[k] * w[n, k]).axes(m, n)


@case([X, W], [(1, 0), (1, 1)], **WIDE)
def layer_norm_then_product(x, w):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, layer_norm(k, x[m, k]) * w[n, k]).axes(m, n)


@case([X, W], [(1, 1), (1, 0)], **WIDE)
def product_then_layer_norm(x, w):
    m, n, k = rd.indices("m n k")
    return layer_norm(n, rd.sum(k, x[m, k] * w[n, k])).axes(m, n)


@case([X, W, bf16["K", "N"]], [(1, 1), (1, 1)], **WIDE)
def two_layers(x, up, down):
    m, n, k = rd.indices("m n k")
    hidden = rd.gelu(rd.sum(k, x[m, k] * up[n, k]))
    return (x[m, k] + rd.sum(n, hidden * down[k, n])).axes(m, k)


@case([f16["M", "K"], f16["N", "K"], f16["K", "N"]], [(1, 1), (1, 1)], **WIDE)
def two_layers_in_f16(x, up, down):
    return two_layers(x, up, down)


@case([bf16["M", 128], bf16["N", 128], bf16[128, "N"]], [(1, 2)], M=(65536, 5), N=(512, 7))
def two_narrow_layers(x, up, down):
    return two_layers(x, up, down)


@case([X, W, bf16["K", "N"]], [(1, 1), (1, 1)], **WIDE)
def two_layers_and_the_hidden_one(x, up, down):
    m, n, k = rd.indices("m n k")
    hidden = rd.relu(rd.sum(k, x[m, k] * up[n, k])).to(bf16)
    return rd.sum(n, hidden * down[k, n]).axes(m, k), hidden.axes(m, n)


@case([X, W, bf16["L", "K"]], [(1, 1), (1, 1)], L=(1024, 3), **WIDE)
def unrelated_results(x, w, v):
    m, n, k, p = rd.indices("m n k p")
    return rd.sum(k, x[m, k] * w[n, k]).axes(m, n), rd.sum(k, x[m, k] * v[p, k]).axes(m, p)


@case([f16["M", "K"], rd.i8["N", "K"], f32["N"]], [(1, 1)], {1: integers(-128, 128)}, **WIDE)
def byte_weights(x, w, scale):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] * (w[n, k] * scale[n])).axes(m, n)


@case(
    [rd.f8e4m3["M", "K"], f32["M"], rd.u8["N", "K"], f32["N"]],
    [(1, 1)],
    {2: integers(0, 256)},
    **WIDE,
)
def bytes_on_both_sides(x, rows, w, columns):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, (x[m, k] * rows[m]) * ((w[n, k] - 128) * columns[n])).axes(m, n)


@case(
    [rd.i8["M", "K"], rd.u8["N", "K"]],
    [(1, 1)],
    {0: integers(-128, -120), 1: integers(250, 256)},
    **WIDE | {"K": (4096, 700)},
)
def integer_product(x, w):
    return small_product(x, w)


@case(
    [rd.f8e4m3["M", "K"], f32["M", "K//32"], rd.f8e5m2["N", "K"], f32["N", "K//32"]],
    [(1, 1)],
    **WIDE | {"K": (4096, 70)},
)
def block_scales(x, a, w, b):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] * a[m, k // 32] * w[n, k] * b[n, k // 32], where=k != m).axes(m, n)


@case([bf16["K"], W], [(1, 1)], K=WIDE["K"], N=WIDE["N"])
def vector_product(x, w):
    n, k = rd.indices("n k")
    return rd.sum(k, x[k] * w[n, k]).axes(n)


@case([bf16["K"], W], [(1, 0)], K=WIDE["K"], N=WIDE["N"])
def computed_vector_is_not_rounded(x, w):
    n, k = rd.indices("n k")
    return rd.sum(k, rd.exp(x[k]) * w[n, k]).axes(n)


@case([f32["M", "K"], f32["N", "K"]], [(1, 0)], **WIDE)
def shortest_paths(a, b):
    m, n, k = rd.indices("m n k")
    return rd.min(k, a[m, k] + b[n, k]).axes(m, n)


@case(
    [X, bf16["E", "N", "K"], i32["E+1"]],
    [(1, 1)],
    {2: lambda rng, shape: [0, 2, 2, 5]},
    E=(64, 3),
    **WIDE,
)
def experts(x, w, offsets):
    t, n, k = rd.indices("t n k")
    e = rd.index("e", size=w.shape[0])
    mine = (offsets[e] <= t) & (t < offsets[e + 1])
    return rd.sum((k, e), x[t, k] * w[e, n, k], where=mine).axes(t, n)


@case(
    [bf16["N", "K"], bf16["N", 384], bf16[384, "K"], f32["N"]],
    [(1, 1), (1, 1)],
    N=(8192, 5),
    K=(8192, 9),
)
def rescaled_update(w, b, a, length):
    n, k, r = rd.indices("n k r")
    v = w[n, k] + 0.5 * rd.sum(r, b[n, r] * a[r, k])
    return (length[n] * v / rd.sqrt(rd.sum(k, v * v))).to(bf16).axes(n, k)


# Rows

ROWS = {"M": (16384, 5), "K": (32768, 45)}


@case([X], [(1, 0)], **ROWS)
def row_softmax(x):
    m, k = rd.indices("m k")
    return rd.softmax(k, x[m, k]).axes(m, k)


@case([bf16["M", 64]], [(0, 0)], M=(16384, 5))
def short_row_softmax(x):
    return row_softmax(x)


@case([X, bf16["K"]], [(1, 0)], **ROWS)
def row_layer_norm(x, gain):
    m, k = rd.indices("m k")
    return (layer_norm(k, x[m, k]) * gain[k]).axes(m, k)


@case([X, X], [(1, 0)], **ROWS)
def residual_rms_norm(x, rest):
    m, k = rd.indices("m k")
    total = x[m, k] + rest[m, k]
    return rms_norm(k, total).axes(m, k), total.axes(m, k)


@case([X, X], [(1, 0)], **ROWS)
def correlation(x, y):
    m, k = rd.indices("m k")
    dx, dy = (z[m, k] - rd.mean(k, z[m, k]) for z in (x, y))
    return (rd.sum(k, dx * dy) * rd.rsqrt(rd.sum(k, dx * dx) * rd.sum(k, dy * dy))).axes(m)


@case([X], [(1, 0), (0, 0)], M=(2**20, 700), K=(256, 3))
def column_statistics(x):
    m, k = rd.indices("m k")
    spread = rd.mean(m, (x[m, k] - rd.mean(m, x[m, k])) ** 2)
    return spread.axes(k), rd.argmax(m, x[m, k]).axes(k)


@case([X], [(1, 0), (1, 0)], **ROWS)
def total(x):
    m, k = rd.indices("m k")
    return rd.sum((m, k), x[m, k] ** 2).axes()


# Classes

CLASSES = {"M": (8192, 5), "K": (4096, 9), "N": (131072, 600)}


@case([X, W, i32["M"]], [(1, 1), (1, 0)], {2: integers(-9, 620)}, **CLASSES)
def projected_loss(x, w, labels):
    t, c, k = rd.indices("t c k")
    logits = rd.sum(k, x[t, k] * w[c, k])
    return (rd.logsumexp(c, logits) - logits.axes(t, c)[t, labels[t]]).axes(t)


@case([X, W, i32["M"]], [(1, 1), (1, 0)], {2: integers(-9, 620)}, **CLASSES)
def projected_loss_by_mask(x, w, labels):
    t, c, k = rd.indices("t c k")
    logits = rd.sum(k, x[t, k] * w[c, k])
    return rd.sum(c, rd.where(c == labels[t], rd.logsumexp(c, logits) - logits, 0)).axes(t)


@case([X, W, i32["M"]], [(2, 1), (1, 0)], {2: integers(0, 600)}, **CLASSES)
def mean_projected_loss(x, w, labels):
    t = rd.indices("t")
    return rd.mean(t, projected_loss(x, w, labels)[t]).axes()


@case([X, W, X, W], [(1, 2), (0, 0)], **CLASSES)
def distillation_loss(x, w, y, v):
    t, c, k = rd.indices("t c k")
    logits = rd.sum(k, x[t, k] * w[c, k]) * 0.3, rd.sum(k, y[t, k] * v[c, k])
    teacher, student = (z - rd.logsumexp(c, z) for z in logits)
    return rd.sum(c, rd.exp(teacher) * (teacher - student)).axes(t)


@case([bf16["M", 128], bf16["N", 128]], [(1, 0), (1, 1)], M=(2**20, 6), N=(8192, 40))
def nearest_centre(x, centres):
    p, c, d = rd.indices("p c d")
    score = rd.sum(d, centres[c, d] ** 2) - 2 * rd.sum(d, x[p, d] * centres[c, d])
    return rd.argmin(c, score).axes(p)


@case([X, W], [(1, 1), (1, 0)], **WIDE)
def winner_takes_all(x, w):
    m, n, k = rd.indices("m n k")
    score = rd.sum(k, x[m, k] * w[n, k])
    return (score == rd.max(n, score)).axes(m, n)


# Attention

HEADS = [bf16["B", 8, "S", 64]] * 3
PREFILL = {"B": (4, 1), "S": (4096, 5)}
DECODE = {"B": (2, 2), "T": (32768, 600)}
LENGTHS = {3: lambda rng, shape: [1, 530]}


def attend(j, d, q, k, v, seen):
    return rd.sum(j, rd.softmax(j, rd.sum(d, q * k) / rd.sqrt(d.size), where=seen) * v)


@case([bf16["S", 128]] * 3, [(1, 2)], S=(4096, 9))
def one_head(q, k, v):
    i, j, d = rd.indices("i j d")
    return attend(j, d, q[i, d], k[j, d], v[j, d], j <= i).axes(i, d)


@case([bf16["B", 8, "S", 512]] * 3, [(1, 2)], **PREFILL)
def wide_heads(q, k, v):
    b, h, i, j, d, e = rd.indices("b h i j d e")
    return attend(j, d, q[b, h, i, d], k[b, h, j, d], v[b, h, j, e], None).axes(b, h, i, e)


@case([*HEADS, bf16["N", 8, 64]], [(1, 2), (1, 1)], N=(2048, 3), **PREFILL)
def attention_then_projection(q, k, v, w):
    b, h, i, j, d, e, n = rd.indices("b h i j d e n")
    heads = attend(j, d, q[b, h, i, d], k[b, h, j, d], v[b, h, j, e], j <= i)
    return rd.sum((h, e), heads * w[n, h, e]).axes(b, i, n)


@case(HEADS, [(1, 1), (1, 1)], **PREFILL)
def linear_attention(q, k, v):
    b, h, i, j, d, e = rd.indices("b h i j d e")
    queries, keys = rd.exp(q[b, h, i, d]), rd.exp(k[b, h, j, d])
    state = rd.sum(j, keys * v[b, h, j, e])
    return (rd.sum(d, queries * state) / rd.sum(d, queries * rd.sum(j, keys))).axes(b, h, i, e)


GROUPED = [bf16["B", 8, 32], bf16["B", 2, "T", 32], bf16["B", 2, "T", 32], i32["B"]]


@case(GROUPED, [(1, 2), (0, 0)], LENGTHS, **DECODE)
def decoding(q, k, v, lengths):
    b, h, j, d, e = rd.indices("b h j d e")
    keys, values = k[b, h // 4, j, d], v[b, h // 4, j, e]
    return attend(j, d, q[b, h, d], keys, values, j < lengths[b]).axes(b, h, e)


@case(GROUPED, [(1, 2)], LENGTHS, B=(512, 2), T=(1024, 600))
def decoding_a_large_batch(q, k, v, lengths):
    return decoding(q, k, v, lengths)


@case(
    [bf16["B", 6, 32], bf16["P", 16, 2, 32], bf16["P", 16, 2, 32], i32["B"], i32["B", "L"]],
    [(1, 2), (0, 0)],
    {**LENGTHS, 4: integers(0, 9)},
    B=(2, 2),
    P=(4096, 9),
    L=(2048, 35),
)
def paged_decoding(q, k, v, lengths, table):
    b, h, d, e = rd.indices("b h d e")
    j = rd.index("j", size=table.shape[1] * 16)
    slot = (table[b, j // 16], j % 16, h // 3)
    return attend(j, d, q[b, h, d], k[*slot, d], v[*slot, e], j < lengths[b]).axes(b, h, e)


@case(
    [bf16["B", "H", 576], bf16["B", "T", 576], i32["B"]],
    [(1, 2), (0, 0)],
    {2: lambda rng, shape: [300]},
    B=(8, 1),
    H=(128, 2),
    T=(32768, 320),
)
def latent_decoding(q, cache, lengths):
    b, h, j, d = rd.indices("b h j d")
    e = rd.index("e", size=512)
    return attend(j, d, q[b, h, d], cache[b, j, d], cache[b, j, e], j < lengths[b]).axes(b, h, e)


@case([bf16["B", 4, 32], *[bf16["B", 4, "T", 32]] * 2], [(1, 2), (0, 0)], **DECODE)
def decoding_without_groups(q, k, v):
    b, h, j, d, e = rd.indices("b h j d e")
    return attend(j, d, q[b, h, d], k[b, h, j, d], v[b, h, j, e], None).axes(b, h, e)


@case(HEADS, [(1, 2)], **PREFILL)
def normalised_window(q, k, v):
    b, h, i, j, d, e = rd.indices("b h i j d e")
    seen = (j <= i) & (j > i - 3)
    heads = attend(j, d, q[b, h, i, d], k[b, h, j, d], v[b, h, j, e], seen)
    return rms_norm(e, heads).axes(b, h, i, e)


@case([bf16["S", "K"], bf16["D", "K"]], [(1, 1), (1, 1)], S=(8192, 5), K=(1024, 9), D=(1024, 128))
def scores_of_projected_heads(x, w):
    i, j, k = rd.indices("i j k")
    h, d = rd.index("h", size=w.shape[0] // 64), rd.index("d", size=64)

    def project(position, feature):
        return rd.sum(k, x[position, k] * w[feature + 64 * h, k]).to(bf16)

    return rd.sum(h, rd.relu(rd.sum(d, project(i, d) * project(j, d)))).axes(i, j)
