"""Many ways to write attention and normalised products, each beside its meaning in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import raddle as rd

LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class Spelling:
    """Attention over q[S, D], k[T, D] and v[T, E], and an input of shape `extra`, if given."""

    operator: rd.Operator
    #: From float64 scores q k^T / sqrt(D), the causal mask and the extra input, to the weights
    #: and to which of them are terms of the sum.
    weights: Callable
    extra: tuple[str, ...] | None = None

    def types(self, dtype, d=16, e=8):
        types = [dtype["S", d], dtype["T", d], dtype["T", e]]
        if self.extra is None:
            return types
        return [*types, rd.f32[self.extra] if self.extra else rd.f32]

    def extra_inputs(self, rng, rows, keys):
        if self.extra is None:
            return []
        shape = [{"S": rows, "T": keys}[name] for name in self.extra]
        return [rng.uniform(-1.5, 1.5, shape).astype(np.float32)]

    def expected(self, q, k, v, *extra, each=np.positive):
        """The result in float64, with `each` applied to every term."""
        q, k, v, *extra = (np.asarray(x, np.float64) for x in (q, k, v, *extra))
        seen = np.tri(len(q), len(k), len(k) - len(q), dtype=bool)
        with np.errstate(all="ignore"):
            s = (q[:, None] * k).sum(-1) / math.sqrt(q.shape[1])
            p, terms, *divisor = self.weights(s, seen, *extra)
            kept = np.broadcast_to(terms, s.shape)[..., None]
            return np.where(kept, each(p[..., None] * v), 0).sum(1) / (divisor[0] if divisor else 1)


def row_max(x, kept=True):
    return np.max(x, 1, keepdims=True, initial=-np.inf, where=kept)


def row_sum(x, kept=True):
    return np.sum(x, 1, keepdims=True, where=kept)


def softmax(s, kept=True):
    p = np.exp(s - row_max(s, kept))
    return p / row_sum(p, kept), kept


def softmax_divided_after(s, kept=True):
    p = np.exp(s - row_max(s, kept))
    return p, kept, row_sum(p, kept)


def full(s, seen):
    return softmax(s)


ATTENTION = {}


class Parts:
    """What every spelling starts from."""

    def __init__(self, q, k, v, extra):
        self.i, self.j, self.d, self.e = i, j, d, e = rd.indices("i j d e")
        self.q, self.k, self.v = q[i, d], k[j, d], v[j, e]
        self.dtype = q.dtype
        self.qk = rd.sum(d, self.q * self.k)
        self.s = self.qk / rd.sqrt(d.size)
        self.seen = j <= i + j.size - i.size
        self.extra = extra[0] if extra else None


def spelling(weights, extra=None):
    def register(formula):
        def attention(q, k, v, *more):
            x = Parts(q, k, v, more)
            return formula(x, x.j).to(q.dtype).axes(x.i, x.e)

        ATTENTION[formula.__name__] = Spelling(rd.operator(attention), weights, extra)
        return formula

    return register


@spelling(full)
def plain(x, j):
    return rd.sum(j, rd.softmax(j, x.s) * x.v)


@spelling(softmax)
def causal(x, j):
    return rd.sum(j, rd.softmax(j, x.s, where=x.seen) * x.v)


@spelling(softmax)
def base_two(x, j):
    s = x.s * LOG2_E
    p = rd.exp2(s - rd.max(j, s, where=x.seen))
    return rd.sum(j, p / rd.sum(j, p, where=x.seen) * x.v, where=x.seen)


@spelling(full)
def base_two_scaled_twice(x, j):
    c = LOG2_E / rd.sqrt(x.d.size)
    p = rd.exp2(x.qk * c - rd.max(j, x.qk) * c)
    return rd.sum(j, p / rd.sum(j, p) * x.v)


@spelling(softmax)
def through_logsumexp(x, j):
    return rd.sum(j, rd.exp(x.s - rd.logsumexp(j, x.s, where=x.seen)) * x.v, where=x.seen)


@spelling(softmax_divided_after)
def divided_after(x, j):
    p = rd.exp(x.s - rd.max(j, x.s, where=x.seen))
    return rd.sum(j, p * x.v, where=x.seen) / rd.sum(j, p, where=x.seen)


@spelling(full)
def product_divided(x, j):
    p = rd.exp(x.s - rd.max(j, x.s))
    return rd.sum(j, p * x.v / rd.sum(j, p))


@spelling(full)
def times_reciprocal(x, j):
    p = rd.exp(x.s - rd.max(j, x.s))
    return rd.sum(j, (1 / rd.sum(j, p)) * p * x.v)


def _guarded_reciprocal(s, seen):
    p, _, total = softmax_divided_after(s, seen)
    return p / total, seen & (total > 0)


@spelling(_guarded_reciprocal)
def times_guarded_reciprocal(x, j):
    p = math.e ** (x.s - rd.max(j, x.s, where=x.seen))
    total = rd.sum(j, p, where=x.seen)
    return rd.sum(j, p * rd.where(total > 0, 1 / total, 0) * x.v, where=x.seen)


@spelling(softmax)
def factors_swapped(x, j):
    s = (1 / rd.sqrt(x.d.size)) * rd.sum(x.d, x.k * x.q)
    return rd.sum(j, x.v * rd.softmax(j, s, where=x.seen))


@spelling(softmax)
def scale_on_q(x, j):
    s = rd.sum(x.d, x.q * rd.rsqrt(x.d.size) * x.k)
    return rd.sum(j, rd.softmax(j, s, where=x.seen) * x.v)


@spelling(lambda s, seen: softmax(-s, seen))
def softmin(x, j):
    p = rd.exp(rd.min(j, x.s, where=x.seen) - x.s)
    return rd.sum(j, p / rd.sum(j, p, where=x.seen) * x.v, where=x.seen)


@spelling(lambda s, seen, scale: softmax(s * scale, seen), extra=())
def runtime_scale(x, j):
    return rd.sum(j, rd.softmax(j, x.s * x.extra, where=x.seen) * x.v)


@spelling(lambda s, seen, scale: softmax(s * abs(scale)), extra=())
def runtime_scale_after_max(x, j):
    p = rd.exp((x.s - rd.max(j, x.s)) * abs(x.extra))
    return rd.sum(j, p / rd.sum(j, p) * x.v)


def _masked_by_infinity(s, seen):
    p, _ = softmax(np.where(seen, s, -np.inf))
    # A row that sees nothing is NaN as written; otherwise the unseen values do not matter.
    return p, seen | np.isnan(p)


@spelling(_masked_by_infinity)
def masked_by_infinity(x, j):
    return rd.sum(j, rd.softmax(j, rd.where(x.seen, x.s, -rd.inf)) * x.v)


@spelling(softmax)
def masked_by_zero(x, j):
    p = rd.where(x.seen, rd.exp(x.s - rd.max(j, x.s, where=x.seen)), 0)
    return rd.sum(j, p / rd.sum(j, p) * x.v)


@spelling(lambda s, seen: (softmax(s)[0], seen))
def masked_after_softmax(x, j):
    return rd.sum(j, rd.where(x.seen, rd.softmax(j, x.s), 0) * x.v)


@spelling(softmax)
def rounded_weights(x, j):
    return rd.sum(j, rd.softmax(j, x.s, where=x.seen).to(x.dtype) * x.v)


@spelling(full)
def through_tensors(x, j):
    scores = x.s.axes(x.i, j)
    n = rd.index("n")
    p = rd.exp(scores[x.i, j] - rd.max(n, scores[x.i, n])).axes(j, x.i)
    return rd.sum(j, p[j, x.i] / rd.sum(n, p[n, x.i]) * x.v)


@spelling(lambda s, seen: softmax(5 * np.tanh(s / 5), seen))
def soft_cap(x, j):
    return rd.sum(j, rd.softmax(j, 5 * rd.tanh(x.s / 5), where=x.seen) * x.v)


@spelling(lambda s, seen, bias: softmax(s + bias, seen), extra=("S", "T"))
def bias(x, j):
    return rd.sum(j, rd.softmax(j, x.s + x.extra[x.i, j], where=x.seen) * x.v)


def _alibi(s, seen, slope):
    i, j = np.indices(s.shape)
    return softmax(s - slope / 8 * (i - j), seen)


@spelling(_alibi, extra=())
def alibi(x, j):
    return rd.sum(j, rd.softmax(j, x.s - x.extra / 8 * (x.i - j), where=x.seen) * x.v)


def _sinks(s, seen, sink):
    m = np.maximum(row_max(s, seen), sink)
    p = np.exp(s - m)
    return p / (row_sum(p, seen) + np.exp(sink - m)), seen


@spelling(_sinks, extra=())
def sinks(x, j):
    m = rd.maximum(rd.max(j, x.s, where=x.seen), x.extra)
    p = rd.exp(x.s - m)
    total = rd.sum(j, p, where=x.seen) + rd.exp(x.extra - m)
    return rd.sum(j, p / total * x.v, where=x.seen)


def _window(s, seen):
    i, j = np.indices(s.shape)
    return softmax(s, seen & (i - j < 5))


@spelling(_window)
def window(x, j):
    return rd.sum(j, rd.softmax(j, x.s, where=x.seen & (x.i - j < 5)) * x.v)


@spelling(lambda s, seen, keep: softmax(s, keep > -0.5), extra=("T",))
def mask_from_data(x, j):
    return rd.sum(j, rd.softmax(j, x.s, where=x.extra[j] > -0.5) * x.v)


@spelling(lambda s, seen: (1 / (1 + np.exp(-s)), seen))
def sigmoid(x, j):
    return rd.sum(j, rd.sigmoid(x.s) * x.v, where=x.seen)


@spelling(lambda s, seen: (s / row_max(abs(s)), True))
def scores_over_largest(x, j):
    return rd.sum(j, x.qk / rd.max(j, abs(x.qk)) * x.v)


@spelling(lambda s, seen: (s / np.sqrt(row_sum(s * s, seen)), seen))
def scores_over_norm(x, j):
    return rd.sum(j, x.s / rd.sqrt(rd.sum(j, x.s**2, where=x.seen)) * x.v, where=x.seen)


def _normalised(divisor):
    @rd.operator
    def normalised_product(x, w):
        i, k, n = rd.indices("i k n")
        return rd.sum(k, divisor(x[i, k], k) * w[k, n]).to(x.dtype).axes(i, n)

    return normalised_product


def _mean_square(x):
    return row_sum(x * x) / x.shape[1]


#: x[M, K] with normalised rows, times w[K, N]; beside each, its rows' divisor in NumPy.
NORMALISED = {
    "largest": (_normalised(lambda x, k: x / rd.max(k, abs(x))), lambda x: row_max(abs(x))),
    "norm": (
        _normalised(lambda x, k: x / rd.sqrt(rd.sum(k, x * x))),
        lambda x: np.sqrt(row_sum(x * x)),
    ),
    "norm_with_eps": (
        _normalised(lambda x, k: x / (rd.sqrt(rd.sum(k, x**2)) + 1e-6)),
        lambda x: np.sqrt(row_sum(x * x)) + 1e-6,
    ),
    "rms": (
        _normalised(lambda x, k: (x * rd.rsqrt(rd.mean(k, x * x) + 1e-6)).to(x.dtype)),
        lambda x: np.sqrt(_mean_square(x) + 1e-6),
    ),
}
