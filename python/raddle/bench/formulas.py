"""Each operator of the benchmark in PyTorch, under its name in examples/."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from raddle.bench import attention, family_formulas, recurrence_formulas, update_formulas
from raddle.bench.arithmetic import Arithmetic
from raddle.bench.case import Case

_EPS = 1e-5
_BLOCK = 128

_FORMULAS: dict[str, Callable[..., Any]] = (
    family_formulas.FORMULAS | update_formulas.FORMULAS | recurrence_formulas.FORMULAS
)


def of(case: Case, arithmetic: Arithmetic) -> Callable[..., Any]:
    """The function from the case's arguments to its result, or to a tuple of them."""
    if case.function in attention.VARIANTS:
        return functools.partial(_attention_variant, case, arithmetic)
    return functools.partial(_FORMULAS[case.function], arithmetic, **case.constants)


def _formula(function: Callable[..., Any]) -> Callable[..., Any]:
    _FORMULAS[function.__name__] = function
    return function


def _normalised(x: Any) -> Any:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + _EPS)


def _loss(logits: Any, label: Any) -> Any:
    return logits.logsumexp(-1) - logits.gather(-1, label[:, None].long())[:, 0]


# Products.


@_formula
def gemm(m: Arithmetic, a: Any, b: Any) -> Any:
    return m.rounded(m.product(a, b), a.dtype)


@_formula
def gemm_transposed(m: Arithmetic, a: Any, b: Any) -> Any:
    return gemm(m, a, b.mT)


@_formula
def batched_gemm(m: Arithmetic, a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    return gemm(m, a.mT if transpose_a else a, b.mT if transpose_b else b)


@_formula
def gemm_tf32(m: Arithmetic, a: Any, b: Any) -> Any:
    def rounded(x: Any) -> Any:
        return ((x.view(torch.int32) + 0x1000) & -0x2000).view(x.dtype) if m.rounds else x

    return m.product(rounded(a), rounded(b).mT)


@_formula
def gemm_int8(m: Arithmetic, a: Any, b: Any) -> Any:
    return a.double() @ b.double().mT


@_formula
def conv_nchw(m: Arithmetic, x: Any, w: Any, *, stride: int) -> Any:
    taps = w.shape[-1]
    windows = functional.unfold(x, taps, padding=taps // 2, stride=stride)
    height = (x.shape[2] - 1) // stride + 1
    return gemm(m, w.flatten(1), windows).unflatten(-1, (height, -1))


@_formula
def conv_nhwc(m: Arithmetic, x: Any, w: Any, *, stride: int) -> Any:
    return conv_nchw(m, x.movedim(-1, 1), w.movedim(-1, 1), stride=stride).movedim(1, -1)


@_formula
def linear_gelu_residual(m: Arithmetic, x: Any, w: Any, bias: Any, residual: Any) -> Any:
    return m.rounded(functional.gelu(m.product(x, w.T) + bias) + residual, x.dtype)


@_formula
def swiglu(m: Arithmetic, x: Any, w: Any, v: Any) -> Any:
    return m.rounded(functional.silu(m.product(x, w.T)) * m.product(x, v.T), x.dtype)


@_formula
def rms_norm_linear(m: Arithmetic, x: Any, gain: Any, w: Any) -> Any:
    normed = m.rounded(_normalised(m.wide(x)) * gain, x.dtype)
    return m.rounded(m.product(normed, w.T), x.dtype)


@_formula
def linear_cross_entropy(m: Arithmetic, x: Any, w: Any, label: Any) -> Any:
    return _loss(m.product(x, w.T), label)


def distances(m: Arithmetic, x: Any, centres: Any) -> Any:
    return m.wide(centres).square().sum(-1) - 2 * m.product(x, centres.T)


@_formula
def nearest_centre(m: Arithmetic, x: Any, centres: Any) -> Any:
    return distances(m, x, centres).argmin(-1)


@_formula
def dora(m: Arithmetic, w: Any, b: Any, a: Any, magnitude: Any, scale: float) -> Any:
    adapted = w + scale * m.product(b, a)
    factor = magnitude * torch.rsqrt(adapted.square().sum(-1))
    return m.rounded(adapted * factor[:, None], w.dtype)


@_formula
def grouped_gemm(m: Arithmetic, x: Any, w: Any, offsets: Any) -> Any:
    groups = x.split(offsets.diff().tolist())
    return torch.cat([gemm(m, rows, weights.T) for rows, weights in zip(groups, w, strict=True)])


# Attention, a head at a time so that the scores fit in memory.


def _mix(m: Arithmetic, scores: Any, values: Any, weight_type: Any) -> tuple[Any, Any]:
    """The softmax of the scores times the values, and the scores' log-sum-exp."""
    top = scores.detach().amax(-1, keepdim=True)
    weights = (scores - top).exp_()
    total = weights.sum(-1, keepdim=True)
    return m.product(m.rounded(weights, weight_type), values) / total, (top + total.log())[..., 0]


def _attend(
    m: Arithmetic, variant: attention.Variant, q: Any, k: Any, v: Any, weight_type: Any
) -> tuple[Any, Any]:
    sequences, heads, length, features = q.shape
    b = torch.arange(sequences, device=q.device)[:, None, None]
    j = torch.arange(length, device=q.device)
    i = j[:, None]
    hidden = ~variant.seen(b, None, i, j) if variant.seen else None

    def head(h: int) -> tuple[Any, Any]:
        shared = h // (heads // k.shape[1])
        scores = m.product(q[:, h], k[:, shared].mT) / math.sqrt(features)
        if variant.score:
            scores = variant.score(scores, b, h, i, j)
        if hidden is not None:
            scores.masked_fill_(hidden, -math.inf)
        return _mix(m, scores, v[:, shared], weight_type)

    # Autograd would keep the scores of all heads.
    run = functools.partial(checkpoint, head, use_reentrant=False) if q.requires_grad else head
    results = [run(h) for h in range(heads)]
    out, log_sum = (torch.stack(parts, 1) for parts in zip(*results, strict=True))
    return out * variant.factor(log_sum)[..., None] if variant.factor else out, log_sum


def _plain_or_causal(causal: bool) -> attention.Variant:
    return attention.Variant() if causal else attention.Variant(seen=None)


@_formula
def attention_with_lse(m: Arithmetic, q: Any, k: Any, v: Any, *, causal: bool) -> Any:
    out, log_sum = _attend(m, _plain_or_causal(causal), q, k, v, v.dtype)
    return m.rounded(out, q.dtype), log_sum


def attention_parts(case: Case, m: Arithmetic, q: Any, k: Any, v: Any, *more: Any) -> Any:
    """The unrounded output and the log-sum-exp, for plain attention or a variant."""
    if case.function in attention.VARIANTS:
        variant = attention.VARIANTS[case.function](k.shape[2], *more, **case.constants)
    else:
        variant = _plain_or_causal(**case.constants)
    return _attend(m, variant, q, k, v, v.dtype)


def _attention_variant(case: Case, m: Arithmetic, q: Any, *others: Any) -> Any:
    return m.rounded(attention_parts(case, m, q, *others)[0], q.dtype)


def _decode_group(m: Arithmetic, q: Any, k: Any, v: Any, length: Any) -> Any:
    scores = m.product(q, k.mT) / math.sqrt(q.shape[-1])
    unused = torch.arange(k.shape[1], device=k.device) >= length[:, None, None]
    out, _ = _mix(m, scores.masked_fill(unused, -math.inf), v, v.dtype)
    return m.rounded(out, q.dtype)


@_formula
def decode(m: Arithmetic, q: Any, k: Any, v: Any, length: Any) -> Any:
    groups = zip(q.chunk(k.shape[1], 1), k.unbind(1), v.unbind(1), strict=True)
    return torch.cat([_decode_group(m, *group, length) for group in groups], 1)


def unpaged(cache: Any, table: Any) -> Any:
    """A copy of a paged cache as [request, head, position, feature]."""
    return cache[table].flatten(1, 2).transpose(1, 2)


@_formula
def paged_decode(m: Arithmetic, q: Any, k: Any, v: Any, table: Any, length: Any) -> Any:
    return decode(m, q, unpaged(k, table), unpaged(v, table), length)


@_formula
def latent_decode(m: Arithmetic, q: Any, cache: Any, length: Any) -> Any:
    return _decode_group(m, q, cache, cache[..., :512], length)


# Formulas with no product.


@_formula
def softmax(m: Arithmetic, x: Any) -> Any:
    return m.rounded(m.wide(x).softmax(-1), x.dtype)


@_formula
def layer_norm(m: Arithmetic, x: Any, gain: Any, bias: Any) -> Any:
    normed = functional.layer_norm(m.wide(x), gain.shape, m.wide(gain), m.wide(bias), _EPS)
    return m.rounded(normed, x.dtype)


@_formula
def add_rms_norm(m: Arithmetic, x: Any, residual: Any, gain: Any) -> Any:
    total = m.wide(x) + residual
    return m.rounded(_normalised(total) * gain, x.dtype), m.rounded(total, x.dtype)


@_formula
def cross_entropy(m: Arithmetic, logits: Any, label: Any) -> Any:
    return _loss(m.wide(logits), label)


@_formula
def rotary(m: Arithmetic, x: Any, cos: Any, sin: Any) -> Any:
    (first, second), cos, sin = m.wide(x).chunk(2, -1), cos[:, None], sin[:, None]
    halves = first * cos - second * sin, second * cos + first * sin
    return torch.cat([m.rounded(half, x.dtype) for half in halves], -1)


@_formula
def gated_transpose(m: Arithmetic, x: Any, y: Any, scale: float) -> Any:
    gated = torch.tanh(m.wide(x) * scale) * torch.sigmoid(m.wide(y)) + x
    return m.rounded(gated, x.dtype).T.contiguous()


# fp8.


def _spread(scales: Any, axis: int, length: int) -> Any:
    """For each position along an axis, the scale of its block."""
    return scales.repeat_interleave(_BLOCK, axis).narrow(axis, 0, length)


def dequantised(m: Arithmetic, x: Any, scales: Any) -> Any:
    """Queries, keys or values times the scale of each block of positions."""
    return m.wide(x) * _spread(scales, -1, x.shape[-2])[..., None]


@_formula
def scaled_gemm(m: Arithmetic, a: Any, b: Any, scale_a: float, scale_b: float) -> Any:
    return m.rounded(m.product(a, b.T) * scale_a * scale_b, torch.bfloat16)


@_formula
def block_scaled_gemm(m: Arithmetic, a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
    n, k = b.shape
    left, right = m.wide(a) * _spread(scale_a, 1, k), _spread(_spread(scale_b, 0, n), 1, k)
    return m.rounded(m.product(left, (m.wide(b) * right).T), torch.bfloat16)


@_formula
def block_scaled_attention(m: Arithmetic, *arguments: Any, causal: bool) -> Any:
    q, k, v = (dequantised(m, *pair) for pair in zip(arguments[:3], arguments[3:], strict=True))
    out, _ = _attend(m, _plain_or_causal(causal), q, k, v, arguments[2].dtype)
    return m.rounded(out, torch.bfloat16)


# Whole programs.


@_formula
def block(m: Arithmetic, x: Any, *weights: Any) -> Any:
    first, q, k, v, mix, second, gate, up, down = weights

    def stored(y: Any) -> Any:
        return m.wide(m.rounded(y, x.dtype)) if m.widens_factors else y.to(x.dtype)

    def linear(y: Any, w: Any) -> Any:
        return stored(m.product(y, w.T))

    y = stored(_normalised(m.wide(x)) * first)
    query, key, value = (linear(y, w).unflatten(-1, (-1, 128)).transpose(1, 2) for w in (q, k, v))
    if m.widens_factors:
        mixed, _ = _attend(m, _plain_or_causal(True), query, key, value, x.dtype)
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    middle = stored(m.wide(x) + linear(stored(mixed).transpose(1, 2).flatten(2), mix))
    y = stored(_normalised(m.wide(middle)) * second)
    hidden = stored(functional.silu(linear(y, gate)) * linear(y, up))
    return m.rounded(middle + linear(hidden, down), x.dtype)


@_formula
def llama(m: Arithmetic, x: Any, *weights: Any) -> Any:
    for first in range(0, len(weights), 9):
        x = block(m, x, *weights[first : first + 9])
    return x


@_formula
def resnet18(m: Arithmetic, images: Any, *weights: Any) -> Any:
    layers = iter(zip(weights[::2], weights[1::2], strict=True))

    def convolve(x: Any, stride: int = 1) -> Any:
        w, bias = next(layers)
        factors = (m.wide(y) if m.widens_factors else y for y in (x, w.movedim(-1, 1), bias))
        return functional.conv2d(*factors, stride=stride, padding=w.shape[1] // 2)

    def activate(x: Any) -> Any:
        return m.rounded(x.relu(), images.dtype)

    x = functional.max_pool2d(activate(convolve(images.movedim(-1, 1), 2)), 3, 2, 1)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        path = convolve(activate(convolve(x, stride)))
        x = activate(path + (convolve(x, stride) if stride > 1 else x))
    w, bias = next(layers)
    pooled = m.rounded(m.wide(x).mean((2, 3)), images.dtype)
    return m.rounded(m.product(pooled, w.T) + bias, images.dtype)
