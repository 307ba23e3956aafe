"""The operators of examples/operators/recurrences.py in PyTorch, in their published chunk form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from raddle.bench.arithmetic import Arithmetic

_CHUNK = 32


def _cumulative_sum(m: Arithmetic, x: Any) -> Any:
    return m.wide(x).cumsum(1)


def _rg_lru(m: Arithmetic, x: Any, keep: Any, admit: Any, rate: Any, state: Any) -> Any:
    log_a = -8 * functional.softplus(m.wide(rate)) * m.wide(keep).sigmoid()
    a, s = log_a.exp(), (-torch.expm1(2 * log_a)).sqrt() * m.wide(admit).sigmoid() * x
    for shift in (2**n for n in range((x.shape[1] - 1).bit_length())):
        s = s + a * functional.pad(s, (0, 0, shift, -shift))
        a = a * functional.pad(a, (0, 0, shift, -shift), value=1)
    s = s + a * state[:, None]
    return m.rounded(s, x.dtype), s[:, -1]


def _take_chunk(m: Arithmetic, state: Any, q: Any, k: Any, v: Any, g: Any, beta: Any = None) -> Any:
    """Tensors are [batch, head, time, feature], and `g` has one feature or all."""

    def product(a: Any, b: Any) -> Any:
        return m.product(m.rounded(a, torch.bfloat16), m.rounded(b, torch.bfloat16))

    total = m.wide(g).cumsum(2)
    is_later = torch.ones(2 * q.shape[2:3], dtype=torch.bool, device=q.device).triu(1)
    gaps = total[:, :, :, None] - total[:, :, None]
    faded = gaps.masked_fill(is_later[..., None], -math.inf).exp() * k[:, :, None]

    def weigh(x: Any) -> Any:
        return (x[:, :, :, None] * faded).sum(-1)

    if beta is not None:
        error = beta * (v - product(k * total.exp(), state.mT))
        v = torch.linalg.solve_triangular(beta * weigh(k), error, upper=False, unitriangular=True)
    y = product(q * total.exp(), state.mT) + product(weigh(q), v)
    return y, state * total[:, :, -1:].exp() + product(v.mT, faded[:, :, -1])


def _layer(m: Arithmetic, state: Any, *tensors: Any) -> tuple[Any, Any]:
    take, state, parts = functools.partial(_take_chunk, m), m.wide(state), []
    # Autograd would keep every chunk's table of decays.
    if state.requires_grad:
        take = functools.partial(checkpoint, take, use_reentrant=False)
    for chunk in zip(*(x.transpose(1, 2).split(_CHUNK, 2) for x in tensors), strict=True):
        y, state = take(state, *chunk)
        parts.append(y.transpose(1, 2))
    return torch.cat(parts, 1), state


def _stored(m: Arithmetic, state: Any, *tensors: Any) -> Any:
    y, state = _layer(m, state, *tensors)
    return m.rounded(y, torch.bfloat16), state


def _linear_attention(m: Arithmetic, q: Any, k: Any, v: Any, state: Any) -> Any:
    """Nothing fades, so the state is one long product, with the error of such a sum."""
    y, _ = _layer(m, 0 * state, q, k, v, torch.zeros_like(k[..., :1]))
    y = y + m.product(q.transpose(1, 2), m.rounded(state, q.dtype).mT).transpose(1, 2)
    return m.rounded(y, q.dtype), state + m.product(v.permute(0, 2, 3, 1), k.transpose(1, 2))


def _mlstm(m: Arithmetic, q: Any, k: Any, v: Any, f: Any, i: Any, *states: Any) -> Any:
    first, c, z = map(m.wide, states)
    faded = m.wide(f).cumsum(1)
    tops = torch.cat([first[:, None], i - faded], 1).cummax(1).values
    top, g = (faded + tops[:, 1:])[..., None], -tops.diff(dim=1)[..., None]
    # The divisor is one more column of the values.
    state, values = torch.cat([c, z[:, :, None]], 2), functional.pad(v, (0, 1), value=1)
    y, state = _layer(m, state, q, (i[..., None] - top).exp() * k, values, g)
    y = y[..., :-1] / torch.maximum(y[..., -1:].abs(), (-top).exp())
    return m.rounded(y, v.dtype), top[:, -1, :, 0], state[:, :, :-1], state[:, :, -1]


FORMULAS: dict[str, Callable[..., Any]] = {
    "cumulative_sum": _cumulative_sum,
    "rg_lru": _rg_lru,
    "linear_attention": _linear_attention,
    "mamba2": lambda m, q, k, v, dt, rate, s: _stored(
        m, s, q, k, m.wide(dt)[..., None] * v, (m.wide(dt) * rate)[..., None]
    ),
    "gated_linear_attention": lambda m, q, k, v, g, s: _stored(m, s, q, k, v, g),
    "gated_deltanet": lambda m, q, k, v, g, beta, s: _stored(
        m, s, q, k, v, g[..., None], beta[..., None]
    ),
    "kimi_delta_attention": lambda m, q, k, v, g, beta, s: _stored(
        m, s, q, k, v, g, beta[..., None]
    ),
    "mlstm": _mlstm,
}
