"""The libraries that Raddle is timed beside."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch._functorch.config
from torch.nn.attention import SDPBackend, sdpa_kernel

from raddle._torch import as_tuple
from raddle.bench import attention, formulas, recurrence_cases
from raddle.bench.arithmetic import LIBRARY, PLAIN, summing_on_tensor_cores
from raddle.bench.case import Case, Gradient

Call: TypeAlias = Callable[[], Any]
# Lays out a case's arguments as its library wants them, untimed, and returns the call to time.
Peer: TypeAlias = Callable[..., Call]

_IS_AMD = bool(torch.version.hip)
# What PyTorch calls for a product in 16 bits, and in 8.
_BLAS, _FP8_BLAS = ("hipBLASLt", "hipBLASLt") if _IS_AMD else ("cuBLAS", "cuBLASLt")
# Those that take seconds to compile, and then come from a cache.
COMPILED = ("torch.compile", "Flex", "Triton", "FLA")
# The modules of flash-linear-attention.
_FLA_FAMILIES = {
    "linear_attention": "simple_gla",
    "mamba2": "simple_gla",
    "gated_linear_attention": "gla",
    "gated_deltanet": "gated_delta_rule",
    "kimi_delta_attention": "kda",
}
_SDPA = {
    **(
        {"efficient": SDPBackend.EFFICIENT_ATTENTION}
        if _IS_AMD
        else {"cuDNN": SDPBackend.CUDNN_ATTENTION}
    ),
    "flash": SDPBackend.FLASH_ATTENTION,
}


def _blas(case: Case, a: Any, b: Any) -> Call:
    left = a.mT if case.constants.get("transpose_a") else a
    transposed = case.constants.get("transpose_b", case.function == "gemm_transposed")
    return functools.partial(torch.matmul, left, b.mT if transposed else b)


def _blas_tf32(a: Any, b: Any) -> Call:
    def call() -> Any:
        with summing_on_tensor_cores(True):
            return a @ b.mT

    return call


def _convolution(case: Case, x: Any, w: Any) -> Call:
    # A view with channels last in memory is what selects the library's NHWC kernels.
    channels = -1 if case.function == "conv_nhwc" else 1
    x, w = x.movedim(channels, 1), w.movedim(channels, 1)
    options = {"stride": case.constants["stride"], "padding": w.shape[-1] // 2}
    return lambda: torch.nn.functional.conv2d(x, w, **options).movedim(1, channels)


def _deferred(make: Callable[[Case], Peer], case: Case) -> Peer:
    """Makes the peer at its first use, so that a failure to do so is only that peer's."""
    made = functools.cache(lambda: make(case))
    return lambda *arguments: made()(*arguments)


def _compiled_formula(case: Case) -> Peer:
    formula = formulas.of(case, LIBRARY)
    compiled = torch.compile(lambda *arguments: formula(*arguments), dynamic=False, fullgraph=True)
    return lambda *arguments: functools.partial(compiled, *arguments)


def _sdpa(backend: Any, causal: bool, q: Any, k: Any, v: Any) -> Call:
    def call() -> Any:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return call


def _flash_attention_3(causal: bool, *arguments: Any) -> Call:
    from flash_attn_interface import flash_attn_func

    def call() -> Any:
        out = flash_attn_func(*(x.transpose(1, 2) for x in arguments), causal=causal)
        # Early releases also return the log-sum-exp.
        return (out[0] if isinstance(out, tuple) else out).transpose(1, 2)

    return call


def _triton(causal: bool, *arguments: Any) -> Call:
    from raddle.bench import triton_kernels

    return functools.partial(triton_kernels.attend, *arguments, causal=causal)


def _attention_peers(causal: bool) -> dict[str, Peer]:
    found: dict[str, Peer] = {
        name: functools.partial(_sdpa, backend, causal) for name, backend in _SDPA.items()
    }
    # The other two are written for Hopper.
    if _IS_AMD:
        return found
    if importlib.util.find_spec("flash_attn_interface"):
        found["FA3"] = functools.partial(_flash_attention_3, causal)
    if importlib.util.find_spec("triton"):
        found["Triton"] = functools.partial(_triton, causal)
    return found


def _flex_attention(case: Case) -> Peer:
    from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

    describe, constants = attention.VARIANTS[case.function], dict(case.constants)

    def attend(mask: Any, q: Any, k: Any, v: Any, *more: Any) -> Any:
        variant = describe(k.shape[2], *more, **constants)
        options = {"block_mask": mask, "enable_gqa": q.shape[1] != k.shape[1]}
        if variant.factor is None:
            return flex_attention(q, k, v, variant.score, **options)
        out, by = flex_attention(q, k, v, variant.score, **options, return_aux=AuxRequest(lse=True))
        return (out * variant.factor(by.lse)[..., None]).to(q.dtype)

    compiled = torch.compile(attend, dynamic=False, fullgraph=True)

    def peer(q: Any, k: Any, v: Any, *more: Any) -> Call:
        sequences, _, length, _ = q.shape
        seen = describe(length, *more, **constants).seen
        mask = create_block_mask(seen, sequences, None, length, length, device=q.device)
        return functools.partial(compiled, mask, q, k, v, *more)

    return peer


def _sdpa_decode(case: Case, backend: Any, q: Any, *caches: Any) -> Call:
    """The heads of a group go in as the queries of one head, so each cache is read once."""
    if case.function == "latent_decode":
        k, v = caches[0][:, None], caches[0][:, None, :, :512]
    elif case.function == "paged_decode":
        k, v = (formulas.unpaged(cache, caches[2]).contiguous() for cache in caches[:2])
    else:
        k, v = caches[:2]
    call = _sdpa(backend, False, q.unflatten(1, (k.shape[1], -1)), k, v)
    return lambda: call().flatten(1, 2)


def _decoding_peers(case: Case) -> dict[str, Peer]:
    if case.function != "latent_decode":
        return {name: functools.partial(_sdpa_decode, case, x) for name, x in _SDPA.items()}
    # The other back ends stop at 256 features.
    efficient = functools.partial(_sdpa_decode, case, SDPBackend.EFFICIENT_ATTENTION)
    return {"efficient": efficient, "torch.compile": _deferred(_compiled_formula, case)}


def _grouped_mm(x: Any, w: Any, offsets: Any) -> Call:
    return functools.partial(torch._grouped_mm, x, w.mT, offs=offsets[1:].clone())


def _blas_each_expert(x: Any, w: Any, offsets: Any) -> Call:
    counts = offsets.diff().tolist()

    def call() -> Any:
        out = x.new_empty(len(x), w.shape[1])
        for rows, weights, part in zip(x.split(counts), w, out.split(counts), strict=True):
            torch.mm(rows, weights.T, out=part)
        return out

    return call


def scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Call:
    if isinstance(scale_a, float):
        scales = [torch.tensor(scale, device=a.device) for scale in (scale_a, scale_b)]
    else:
        # cuBLASLt takes both tables of block scales by columns.
        scales = [scale_a.T.contiguous().T, scale_b.T]
    return functools.partial(torch._scaled_mm, a, b.T, *scales, out_dtype=torch.bfloat16)


def _in_bf16(peer: Peer, *arguments: Any) -> Call:
    pairs = zip(arguments[:3], arguments[3:], strict=True)
    return peer(*(formulas.dequantised(PLAIN, *pair).bfloat16() for pair in pairs))


def _flash_linear_attention(case: Case, q: Any, k: Any, v: Any, *others: Any) -> Call:
    *gates, state = others
    method = "chunk" if "T" in case.sizes else "fused_recurrent"
    family = _FLA_FAMILIES[case.function]
    layer = getattr(importlib.import_module(f"fla.ops.{family}"), f"{method}_{family}")
    if case.function == "mamba2":
        dt, rate = gates
        v, gates = (dt[..., None] * v).to(v.dtype), [dt * rate]
    named = dict(
        zip(("gk" if family == "gla" and method != "chunk" else "g", "beta"), gates, strict=False)
    )
    options = {"scale": 1.0, "output_final_state": True, "state_v_first": True}
    return functools.partial(layer, q, k, v, **named, initial_state=state, **options)


def _recurrence_peers(case: Case) -> dict[str, Peer]:
    if case.function in ("cumulative_sum", "rg_lru"):
        return {"torch.compile": _deferred(_compiled_formula, case)}
    # Inductor would unroll the others' loops over their chunks.
    if case.function in _FLA_FAMILIES and importlib.util.find_spec("fla"):
        return {"FLA": functools.partial(_flash_linear_attention, case)}
    return {}


def _backward(gradient: Gradient, forward: Peer, *arguments: Any) -> Call:
    """Runs the forward pass once, and keeps what it saved for every call."""
    # torch.compile must not overwrite what was saved.
    torch._functorch.config.donated_buffer = False
    inputs, cotangents = gradient.split(arguments)
    # Autograd runs on the forward pass's stream, so only the stream that captures will do.
    capturing = torch.cuda.graph(torch.cuda.CUDAGraph()).capture_stream
    torch.cuda.synchronize()
    with torch.cuda.stream(capturing):
        inputs = [
            x.detach().requires_grad_() if at in gradient.wrt else x for at, x in enumerate(inputs)
        ]
        results = as_tuple(forward(*inputs)())
    torch.cuda.synchronize()
    leaves = [inputs[at] for at in gradient.wrt]
    return functools.partial(
        torch.autograd.grad, results, leaves, cotangents[: len(results)], retain_graph=True
    )


def _gradient_peers(case: Case, gradient: Gradient) -> dict[str, Peer]:
    forward = of(dataclasses.replace(case, row=gradient.forward_row, gradient=None))
    # The Triton kernel has no backward pass.
    forward.pop("Triton", None)
    return {name: functools.partial(_backward, gradient, peer) for name, peer in forward.items()}


def of(case: Case) -> dict[str, Peer]:
    if case.gradient:
        return _gradient_peers(case, case.gradient)
    if case.function == "gemm_tf32":
        return {_BLAS: _blas_tf32}
    if case.function == "gemm_int8":
        return {_FP8_BLAS: lambda a, b: functools.partial(torch._int_mm, a, b.mT)}
    if case.function.startswith("conv_"):
        return {"MIOpen" if _IS_AMD else "cuDNN": functools.partial(_convolution, case)}
    if case.row in (1, 13):
        return {_BLAS: functools.partial(_blas, case)}
    if case.row == 3:
        return _attention_peers(case.constants["causal"])
    if case.row in (4, 14):
        return {"Flex": _deferred(_flex_attention, case)}
    if case.row == 5:
        return _decoding_peers(case)
    if case.row == 10:
        return {"grouped_mm": _grouped_mm, _BLAS: _blas_each_expert}
    if case.function == "block_scaled_attention":
        # No library here has block-scaled attention, so it is held against the 16-bit kernels.
        peers = _attention_peers(case.constants["causal"]).items()
        return {f"{name} bf16": functools.partial(_in_bf16, peer) for name, peer in peers}
    if case.function == "moe_layer":
        # Its sizes come from data, which no graph can hold.
        return {"PyTorch": lambda *x: functools.partial(formulas.of(case, LIBRARY), *x)}
    if case.row == recurrence_cases.ROW:
        return _recurrence_peers(case)
    if case.row == 11:
        return {_FP8_BLAS: scaled_mm}
    return {"torch.compile": _deferred(_compiled_formula, case)}
