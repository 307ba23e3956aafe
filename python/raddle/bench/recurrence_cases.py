"""The cases of examples/operators/recurrences.py."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from raddle.bench.case import Case, Content, Gradient, Request
from raddle.bench.contents import Array
from raddle.dtypes import TensorType, bf16, f32

ROW = 18
_TOKENS, _HEADS, _FEATURES = 32768, 32, 128


def _unit_keys(request: Request) -> Array:
    drawn = request.random.standard_normal(request.shape, np.float32)
    return np.asarray(drawn / np.linalg.norm(drawn, axis=-1, keepdims=True), bf16.numpy)


def _fractions(request: Request) -> Array:
    return request.random.random(request.shape, np.float32)


def _log_decays(request: Request) -> Array:
    return np.float32(-0.2) * _fractions(request)


# A type, and the content if that is not normal.
Argument = tuple[TensorType, Content | None]


def _layers(tokens: int | str) -> dict[str, list[Argument]]:
    """The states come last."""
    each, heads = ("B", tokens, "H"), ("B", "H")
    value, wide = (bf16[*each, _FEATURES], None), (bf16["B", tokens, "F"], None)
    qkv = [value, (value[0], _unit_keys), value]
    gate, gates = (f32[*each], _log_decays), (f32[*each, _FEATURES], _log_decays)
    fraction, state = (f32[*each], _fractions), (f32[*heads, _FEATURES, _FEATURES], None)
    peak, total = (f32[*heads], None), (f32[*heads, _FEATURES], None)
    return {
        "rg_lru": [wide, wide, wide, (f32["F"], None), (f32["B", "F"], None)],
        "linear_attention": [*qkv, state],
        "mamba2": [*qkv, fraction, (f32["H"], _log_decays), state],
        "gated_linear_attention": [*qkv, gates, state],
        "gated_deltanet": [*qkv, gate, fraction, state],
        "kimi_delta_attention": [*qkv, gates, fraction, state],
        "mlstm": [*qkv, gate, fraction, peak, state, total],
    }


def _case(function: str, sequences: int, tokens: int) -> Case:
    is_step = tokens == 1
    arguments = _layers(1 if is_step else "T")[function]
    used = {size for type_, _ in arguments for size in type_.shape}
    sizes = {"B": sequences, "T": tokens, "H": _HEADS, "F": _HEADS * _FEATURES}
    small = {"B": 1, "T": 200, "H": 8, "F": _FEATURES}
    # A step writes the state and reads it out, and the delta rule also probes it.
    products = 0 if function == "rg_lru" or is_step else 2 + ("delta" in function)
    return Case(
        ROW,
        function.replace("_", "-") + ("-step" if is_step else "-long" if sequences == 1 else ""),
        f"{sequences}x{tokens}",
        f"recurrences.{function}",
        tuple(type_ for type_, _ in arguments),
        {name: size for name, size in sizes.items() if name in used},
        {name: size for name, size in small.items() if name in used},
        flops=2 * products * sequences * tokens * _HEADS * _FEATURES**2,
        contents={at: content for at, (_, content) in enumerate(arguments) if content},
    )


def _backward(case: Case) -> Case:
    count = len(case.types)
    states = case.types[-3:] if case.function == "mlstm" else case.types[-1:]
    return dataclasses.replace(
        case,
        variant=f"{case.variant}-gradient",
        types=(*case.types, case.types[2], *states),
        flops=2 * case.flops,
        gradient=Gradient(ROW, count, tuple(range(count))),
    )


def all_cases() -> Iterator[Case]:
    for variant, rows, length in ("cumsum", 4096, _TOKENS), ("cumsum-long", 1, 2**27):
        sizes, small = {"B": rows, "T": length}, {"B": 1, "T": 5000}
        operator = "recurrences.cumulative_sum"
        yield Case(ROW, variant, f"{rows}x{length}", operator, (f32["B", "T"],), sizes, small)
    for function in _layers("T"):
        several = _case(function, 16, _TOKENS // 16)
        yield from (several, _case(function, 1, _TOKENS), _case(function, 256, 1))
        yield _backward(several)
