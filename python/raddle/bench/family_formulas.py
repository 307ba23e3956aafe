"""The operators of examples/operators/families.py in PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from raddle.bench.arithmetic import Arithmetic


def _attend(m: Arithmetic, q: Any, k: Any, v: Any, hidden: Any) -> Any:
    scores = (m.product(q, k.mT) / math.sqrt(q.shape[-1])).masked_fill(hidden, -math.inf)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    mixed = m.product(m.rounded(weights, q.dtype), v) / weights.sum(-1, keepdim=True)
    return m.rounded(mixed, q.dtype)


def _groups_first(m: Arithmetic, x: Any, gain: Any, bias: Any, *, groups: int) -> Any:
    normed = functional.group_norm(m.wide(x), groups, m.wide(gain), m.wide(bias))
    return m.rounded(normed, x.dtype)


def _groups_last(m: Arithmetic, x: Any, gain: Any, bias: Any, *, groups: int) -> Any:
    return _groups_first(m, x.movedim(-1, 1), gain, bias, groups=groups).movedim(1, -1)


def _adapter_apart(m: Arithmetic, x: Any, w: Any, down: Any, up: Any) -> Any:
    thin = m.rounded(m.product(x, down.T), x.dtype)
    return m.rounded(m.product(x, w.T) + m.product(thin, up.T), x.dtype)


def _adapter_in_weight(m: Arithmetic, x: Any, w: Any, down: Any, up: Any) -> Any:
    return m.rounded(m.product(x, m.rounded(w + m.product(up, down), x.dtype).T), x.dtype)


def _diagonal(m: Arithmetic, x: Any, w: Any) -> Any:
    parts = m.product(x.unflatten(1, (len(w), -1)).transpose(0, 1), w.mT)
    return m.rounded(parts.transpose(0, 1).flatten(1), x.dtype)


def _prefill(m: Arithmetic, q: Any, k: Any, v: Any, table: Any, length: Any) -> Any:
    k, v = (cache.to(q.dtype)[table].flatten(1, 2) for cache in (k, v))
    i, j = (torch.arange(x.shape[1], device=q.device) for x in (q, k))
    hidden = j - i[:, None] > length[:, None, None] - len(i)
    heads = range(q.shape[2])
    return torch.stack(
        [_attend(m, q[:, :, h], k[:, :, h // 4], v[:, :, h // 4], hidden) for h in heads], 2
    )


def _listed_blocks(m: Arithmetic, q: Any, k: Any, v: Any, chosen: Any, *, block: int) -> Any:
    length = q.shape[1]
    keys = (chosen[..., None] * block + torch.arange(block, device=q.device)).flatten(1)
    hidden, keys = keys[:, None] >= length, keys.clamp(max=length - 1)
    queries = functional.pad(q, (0, 0, 0, -length % block)).unflatten(1, (-1, block))
    heads = [_attend(m, queries[h], k[h][keys], v[h][keys], hidden) for h in range(len(q))]
    return torch.stack(heads).flatten(1, 2)[:, :length]


def _routed_by_offsets(m: Arithmetic, x: Any, w: Any, token: Any, offsets: Any) -> Any:
    groups = zip(x[token].split(offsets.diff().tolist()), w, strict=True)
    return torch.cat([m.rounded(m.product(rows, own.T), x.dtype) for rows, own in groups])


def _routed_by_blocks(m: Arithmetic, x: Any, w: Any, token: Any, expert: Any, *, block: int) -> Any:
    rows = functional.pad(x[token], (0, 0, 0, -len(token) % block)).unflatten(0, (-1, block))
    return m.rounded(m.product(rows, w[expert].mT), x.dtype).flatten(0, 1)[: len(token)]


def _pairs(m: Arithmetic, a: Any, b: Any) -> Any:
    return m.rounded(m.product(a.movedim(-1, 0), b.movedim(-1, 0).mT), a.dtype).movedim(0, -1)


def _taps(m: Arithmetic, x: Any, w: Any) -> Any:
    shifted = (functional.pad(m.wide(x), (0, 0, r, -r)) * w[:, r] for r in range(w.shape[1]))
    return m.rounded(sum(shifted), x.dtype)


FORMULAS: dict[str, Callable[..., Any]] = {
    "groups_channels_first": _groups_first,
    "groups_channels_last": _groups_last,
    "adapter_apart": _adapter_apart,
    "adapter_in_weight": _adapter_in_weight,
    "diagonal_by_quotient": _diagonal,
    "diagonal_by_bits": _diagonal,
    "prefill_from_pages": _prefill,
    "listed_blocks": _listed_blocks,
    "routed_by_offsets": _routed_by_offsets,
    "routed_by_blocks": _routed_by_blocks,
    "pairs_channels_last": _pairs,
    "taps_channels_last": _taps,
}
