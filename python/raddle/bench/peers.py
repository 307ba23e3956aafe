"""Each operator in PyTorch: exactly, plainly, and by the libraries that Raddle is timed beside."""

from __future__ import annotations

import functools
import importlib.util
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from raddle.bench.cases import Attention, Case, Gemm

Tensors = Sequence[Any]

# The scores of this many queries and keys are held at a time.
_SCORES_AT_ONCE = 2**28


def _product(case: Gemm, a: Any, b: Any) -> Any:
    return a @ (b.T if case.transposed else b)


def _attention(case: Attention, inputs: Tensors, compute: Any, weights: Any) -> Tensors:
    """Computes in the type `compute`, and rounds the weights to the type `weights`."""
    heads_at_once = max(1, _SCORES_AT_ONCE // case.length**2)
    positions = torch.arange(case.length, device=inputs[0].device)
    outputs, sums = [], []
    for heads in zip(*(x.flatten(0, 1).split(heads_at_once) for x in inputs), strict=True):
        q, k, v = (x.to(compute) for x in heads)
        scores = q @ k.mT / math.sqrt(case.d)
        if case.causal:
            scores.masked_fill_(positions > positions[:, None], -math.inf)
        top = scores.amax(-1, keepdim=True)
        p = scores.sub_(top).exp_()
        total = p.sum(-1, keepdim=True)
        outputs.append(p.to(weights).to(compute) @ v / total)
        sums.append(top + total.log())
    shape = inputs[0].shape
    return torch.cat(outputs).view(shape), torch.cat(sums).view(shape[:-1])


def reference(case: Case, inputs: Tensors) -> Tensors:
    """The results in float64."""
    if isinstance(case, Gemm):
        return [_product(case, *(x.double() for x in inputs))]
    return _attention(case, inputs, torch.float64, torch.float64)


def plain(case: Case, inputs: Tensors) -> Tensors:
    """The results with the operands of products in the storage type, and sums in f32."""
    storage = inputs[0].dtype
    if isinstance(case, Gemm):
        return [_product(case, *(x.float() for x in inputs)).to(storage)]
    out, log_sum_exp = _attention(case, inputs, torch.float32, storage)
    return out.to(storage), log_sum_exp


def _sdpa(backend: Any, causal: bool, q: Any, k: Any, v: Any) -> Any:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def _flash_attention_3(causal: bool, *inputs: Any) -> Any:
    from flash_attn_interface import flash_attn_func

    return flash_attn_func(*(x.transpose(1, 2) for x in inputs), causal=causal)


def peers(case: Case) -> dict[str, Callable[..., Any]]:
    if isinstance(case, Gemm):
        return {"cuBLAS": functools.partial(_product, case)}
    found: dict[str, Callable[..., Any]] = {
        "cuDNN": functools.partial(_sdpa, SDPBackend.CUDNN_ATTENTION, case.causal),
        "flash": functools.partial(_sdpa, SDPBackend.FLASH_ATTENTION, case.causal),
    }
    if importlib.util.find_spec("flash_attn_interface"):
        found["FA3"] = functools.partial(_flash_attention_3, case.causal)
    return found
