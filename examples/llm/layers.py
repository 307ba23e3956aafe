"""A step of a Llama-style decoder as one operator. The residual stream is f32, the rest bf16."""

import itertools
import math
from typing import NamedTuple

import raddle as rd


class Layer(NamedTuple):
    """Weights are stored as [out, in], and the cache as [page, slot, head, feature]."""

    attention_gain: object
    qkv: object
    mix: object
    mlp_gain: object
    gate: object
    up: object
    down: object
    keys: object
    values: object


MATRICES = ("qkv", "mix", "gate", "up", "down")
# In int4, so many neighbours in a row share a scale.
GROUP = 64


class Places(NamedTuple):
    """Where the tokens of a step belong."""

    # The position of each request's first.
    start: object
    # By request and token, its page of the cache, or -1 for padding.
    page: object
    # The pages of each request.
    table: object


def dequantize(codes, scale):
    """The bf16 matrix that 4-bit codes and their scales stand for."""
    n, k = rd.indices("n k")
    return ((codes[n, k] - 8) * scale[n, k // GROUP]).to(rd.bf16).axes(n, k)


def take_layer(tensors):
    """The next layer from an iterator. If its matrices are in int4, their scales follow it."""
    layer = Layer(*itertools.islice(tensors, len(Layer._fields)))
    if layer.qkv.dtype != rd.u4:
        return layer
    return layer._replace(**{x: dequantize(getattr(layer, x), next(tensors)) for x in MATRICES})


def rms_norm(x, gain, eps):
    b, t, k = rd.indices("b t k")
    normed = x[b, t, k] * rd.rsqrt(rd.mean(k, x[b, t, k] ** 2) + eps)
    return (normed * gain[k]).to(gain.dtype).axes(b, t, k)


def linear(x, w):
    return rd.einsum("btk,nk->btn", x, w)


def split_heads(qkv, first, count, features):
    b, t = rd.indices("b t")
    h, d = rd.index("h", size=count), rd.index("d", size=features)
    return qkv[b, t, (first + h) * features + d].axes(b, t, h, d)


def rotate(x, start, theta):
    """Turns pairs of features by their token's position, which counts from `start`."""
    b, t, h, d = rd.indices("b t h d")
    half = x.shape[3] // 2
    angle = (start[b] + t) * rd.exp(d % half * (-math.log(theta) / half))
    partner = rd.where(d < half, -x[b, t, h, d + half], x[b, t, h, d - half])
    return (x[b, t, h, d] * rd.cos(angle) + partner * rd.sin(angle)).to(rd.bf16).axes(b, t, h, d)


def append(cache, new, places):
    b, t, h, d = rd.indices("b t h d")
    slot = (places.start[b] + t) % cache.shape[1]
    return cache.at[places.page[b, t], slot, h, d].set(new[b, t, h, d], unique=True)


def attention(q, k, v, places):
    """Causal, over each request's pages."""
    b, t, h, d, e = rd.indices("b t h d e")
    slots = k.shape[1]
    j = rd.index("j", size=places.table.shape[1] * slots)
    at = places.table[b, j // slots], j % slots, h // (q.shape[2] // k.shape[2])
    s = rd.sum(d, q[b, t, h, d] * k[*at, d]) / rd.sqrt(d.size)
    o = rd.sum(j, rd.softmax(j, s, where=j <= places.start[b] + t) * v[*at, e])
    return o.to(q.dtype).axes(b, t, h, e)


def block(stream, layer, places, eps, theta):
    """The stream after one layer, and that layer's cache with the new tokens."""
    b, t, n, k, h, e = rd.indices("b t n k h e")
    *_, shared, features = layer.keys.shape
    heads = layer.mix.shape[1] // features
    qkv = linear(rms_norm(stream, layer.attention_gain, eps), layer.qkv)
    q = rotate(split_heads(qkv, 0, heads, features), places.start, theta)
    new_keys = rotate(split_heads(qkv, heads, shared, features), places.start, theta)
    keys = append(layer.keys, new_keys, places)
    values = append(layer.values, split_heads(qkv, heads + shared, shared, features), places)
    attended = attention(q, keys, values, places)
    mixed = rd.sum((h, e), attended[b, t, h, e] * layer.mix[n, h * features + e])
    stream = (stream[b, t, n] + mixed).axes(b, t, n)

    x = rms_norm(stream, layer.mlp_gain, eps)
    hidden = rd.silu(linear(x, layer.gate)[b, t, k]) * linear(x, layer.up)[b, t, k]
    return (stream[b, t, n] + rd.sum(k, hidden * layer.down[n, k])).axes(b, t, n), keys, values


def draw(logits, known, top_p, seed, top=50):
    """From the `top` likeliest tokens, cut where the likelier ones hold more than `top_p`."""
    b, c = rd.indices("b c")
    r, earlier = rd.index("r", size=top), rd.index("earlier", size=top)
    score, token = rd.topk(c, logits[b, c], r)
    before = rd.sum(earlier, rd.softmax(r, score).axes(b, r)[b, earlier], where=earlier < r)
    noisy = score - rd.log(-rd.log(rd.uniform(seed, b, known[b], r)))
    return token.axes(b, r)[b, rd.argmax(r, noisy, where=before <= top_p)].axes(b)


@rd.operator
def step(
    text, known, cached, ends, table, top_p, seed, embedding, gain, head, *layers, chunk, eps, theta
):
    """Request b has `known[b]` tokens of `text`, and the first `cached[b]` are in the cache.

    A step caches up to `chunk` more. If that is all, it draws the next token, up to `ends[b]`.
    It returns the logits, and then the updates of `text`, `known`, `cached` and the caches.
    """
    b, k, c = rd.indices("b k c")
    t, one = rd.index("t", size=chunk), rd.index("one", size=1)
    position, goes_on = cached[b] + t, known[b] < ends[b]
    page = table[b, position // Layer(*layers[: len(Layer._fields)]).keys.shape[1]]
    places = Places(cached, rd.where(goes_on & (position < known[b]), page, -1).axes(b, t), table)
    stream, caches = embedding[text[b, position], k].to(rd.f32).axes(b, t, k), []
    tensors = iter(layers)
    for first in tensors:
        layer = take_layer(itertools.chain([first], tensors))
        stream, *cache = block(stream, layer, places, eps, theta)
        caches += cache

    taken = rd.minimum(known[b] - cached[b], chunk)
    last = rms_norm(stream[b, taken - 1, k].axes(b, one, k), gain, eps)
    logits = linear(last, head)[b, 0, c].axes(b, c)
    draws = goes_on & (cached[b] + taken == known[b])
    return (
        logits,
        text.at[b, known[b]].set(draw(logits, known, top_p, seed)[b], where=draws),
        known.at[b].add(1, where=draws),
        cached.at[b].add(taken, where=goes_on),
        *caches,
    )
