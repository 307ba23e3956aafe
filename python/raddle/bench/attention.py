"""The attention variants in FlexAttention's terms, which the reference follows too.

Each function takes the arguments of its namesake in examples/operators/attention_variants.py, but
for q, k and v, and the number of keys. There are as many queries as keys.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


def _causal(b: Any, h: Any, i: Any, j: Any) -> Any:
    return j <= i


def _log_sigmoid(x: Any) -> Any:
    """PyTorch's own also makes a buffer, which FlexAttention's kernels cannot."""
    return x.clamp(max=0) - torch.log1p(torch.exp(-x.abs()))


class Variant(NamedTuple):
    seen: Callable[..., Any] | None = _causal
    score: Callable[..., Any] | None = None
    # From the log-sum-exp [batch, head, position], a factor for each row of the result.
    factor: Callable[[Any], Any] | None = None


def grouped(keys: int) -> Variant:
    return Variant()


def windowed(keys: int, window: int) -> Variant:
    return Variant(seen=lambda b, h, i, j: (j <= i) & (i - j < window))


def soft_capped(keys: int, *, cap: float) -> Variant:
    return Variant(score=lambda s, b, h, i, j: cap * torch.tanh(s / cap))


def alibi(keys: int, slope: Any) -> Variant:
    return Variant(score=lambda s, b, h, i, j: s - slope[h].to(s.dtype) * (i - j))


def biased(keys: int, bias: Any) -> Variant:
    return Variant(score=lambda s, b, h, i, j: s + bias[h, i, j])


def with_sinks(keys: int, sink: Any) -> Variant:
    return Variant(factor=lambda log_sum: torch.sigmoid(log_sum - sink[:, None]))


def sigmoid_weighted(keys: int) -> Variant:
    """A softmax of the weights' logarithms, times the sum by which it divided."""
    shift = math.log(keys)
    return Variant(score=lambda s, b, h, i, j: _log_sigmoid(s - shift), factor=torch.exp)


def packed(keys: int, document: Any) -> Variant:
    return Variant(seen=lambda b, h, i, j: (j <= i) & (document[b, i] == document[b, j]))


def by_offsets(keys: int, offsets: Any) -> Variant:
    tokens = torch.arange(keys, device=offsets.device)
    return packed(keys, (offsets[:, None] <= tokens[:, None]).sum(-1))


def by_blocks(keys: int, keep: Any, *, block: int) -> Variant:
    return Variant(seen=lambda b, h, i, j: (j <= i) & (keep[i // block, j // block] != 0))


def two_sided(keys: int, *, reach: int) -> Variant:
    return Variant(seen=lambda b, h, i, j: (i - j).abs() <= reach)


def streaming(keys: int, *, window: int, first: int) -> Variant:
    return Variant(seen=lambda b, h, i, j: (j <= i) & ((i - j < window) | (j < first)))


def chunked(keys: int, *, chunk: int) -> Variant:
    return Variant(seen=lambda b, h, i, j: (j <= i) & (i // chunk == j // chunk))


def neighbourhood(keys: int, *, side: int, reach: int) -> Variant:
    def near(b: Any, h: Any, i: Any, j: Any) -> Any:
        return ((i // side - j // side).abs() <= reach) & ((i % side - j % side).abs() <= reach)

    return Variant(seen=near)


VARIANTS: dict[str, Callable[..., Variant]] = {
    function.__name__: function
    for function in (
        *(grouped, windowed, soft_capped, alibi),
        *(biased, with_sinks, sigmoid_weighted, packed),
        *(by_offsets, by_blocks, two_sided, streaming, chunked, neighbourhood),
    )
}
