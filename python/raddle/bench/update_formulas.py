"""The operators of examples/operators/updates.py in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from raddle.bench.arithmetic import Arithmetic


def _append(_m: Arithmetic, cache: Any, new: Any, slot: Any) -> Any:
    return cache.index_copy_(0, slot.long(), new)


def _embedding_gradient(m: Arithmetic, gradient: Any, token: Any, *, vocabulary: int) -> Any:
    total = m.wide(gradient).new_zeros(vocabulary, gradient.shape[1])
    return m.rounded(total.index_add(0, token, m.wide(gradient)), gradient.dtype)


def _kmeans_step(m: Arithmetic, x: Any, centres: Any) -> Any:
    # A product in 16 bits would round the distances.
    points, old = m.wide(x), m.wide(centres)
    nearest = (old.square().sum(1) - 2 * points @ old.T).argmin(1)
    total = torch.zeros_like(old).index_add(0, nearest, points)
    count = torch.zeros_like(old[:, :1]).index_add(0, nearest, torch.ones_like(points[:, :1]))
    return m.rounded(torch.where(count > 0, total / count, old), x.dtype)


def _moe_layer(m: Arithmetic, x: Any, logits: Any, gate: Any, up: Any, down: Any) -> Any:
    score, expert = logits.topk(8)
    order = expert.flatten().argsort(stable=True)
    groups = x[order // 8].split(expert.flatten().bincount(minlength=len(gate)).tolist())
    parts = []
    for rows, a, b, c in zip(groups, gate, up, down, strict=True):
        hidden = functional.silu(m.product(rows, a.T)) * m.product(rows, b.T)
        parts.append(m.product(hidden.to(x.dtype), c.T).to(x.dtype))
    y = torch.cat(parts)[order.argsort()].unflatten(0, expert.shape)
    return m.rounded((m.wide(score).softmax(1)[..., None] * y).sum(1), x.dtype)


def _nucleus(m: Arithmetic, logits: Any, p: float) -> Any:
    score, token = (x[:, :50] for x in logits.sort(descending=True, stable=True))
    weight = m.wide(score).softmax(1)
    return token.int(), weight * (weight.cumsum(1) - weight <= p)


def _adam(m: Arithmetic, *arguments: Any) -> Any:
    p, mean, square, g = map(m.wide, arguments[:4])
    rate, step = arguments[4:]
    mean, square = 0.9 * mean + 0.1 * g, 0.95 * square + 0.05 * g * g
    change = mean / (1 - 0.9**step) / ((square / (1 - 0.95**step)).sqrt() + 1e-8)
    return p - rate * change, mean, square


FORMULAS: dict[str, Callable[..., Any]] = {
    "paged_append": _append,
    "embedding_gradient": _embedding_gradient,
    "kmeans_step": _kmeans_step,
    "moe_layer": _moe_layer,
    "nucleus": _nucleus,
    "adam": _adam,
}
