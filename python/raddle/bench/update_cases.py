"""The cases of examples/operators/updates.py."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from raddle.bench.case import Case, Request
from raddle.bench.contents import Array
from raddle.dtypes import DType, TensorType, bf16, f32, i32

ROW = 17
_VOCABULARY = 128256


def _case(
    function: str,
    types: Sequence[DType | TensorType],
    sizes: Mapping[str, int],
    small: Mapping[str, int],
    **details: Any,
) -> Case:
    variant, label = function.replace("_", "-"), "x".join(map(str, sizes.values()))
    return Case(ROW, variant, label, f"updates.{function}", tuple(types), sizes, small, **details)


def _slots(request: Request) -> Array:
    return request.random.permutation(request.sizes["S"])[: request.shape[0]].astype(np.int32)


def _tokens(request: Request) -> Array:
    """A few are far more common than the rest, as in text."""
    return (_VOCABULARY ** request.random.random(request.shape) - 1).astype(np.int32)


def _grid_points(request: Request) -> Array:
    """Their distances are exact, so all agree on the nearest."""
    return request.random.integers(-3, 5, request.shape, np.int8).astype(bf16.numpy)


def _positive(request: Request) -> Array:
    return request.random.random(request.shape, np.float32) + np.float32(0.5)


def _expert_weights(request: Request) -> Array:
    drawn = request.random.standard_normal(request.shape, np.float32)
    return np.asarray(drawn * request.shape[-1] ** -0.5, bf16.numpy)


def all_cases() -> Iterator[Case]:
    slots, tokens, width = 262144, 64, 1024
    yield _case(
        "paged_append",
        (bf16["S", width], bf16["T", width], i32["T"]),
        {"S": slots, "T": tokens},
        {"S": 256},
        contents={2: _slots},
        unread_bytes=2 * width * (2 * slots - tokens),
        in_place=("cache",),
    )
    yield _case(
        "embedding_gradient",
        (bf16["T", "N"], i32["T"]),
        {"T": 16384, "N": 4096},
        {"T": 300, "N": 8},
        constants={"vocabulary": _VOCABULARY},
        contents={1: _tokens},
    )
    yield _case(
        "kmeans_step",
        (bf16["M", 128], bf16["N", 128]),
        {"M": 2**17, "N": 8192},
        {"M": 300, "N": 200},
        flops=2 * 2**17 * 8192 * 128,
        contents=dict.fromkeys((0, 1), _grid_points),
    )
    up = bf16["E", "N", "K"]
    yield _case(
        "moe_layer",
        (bf16["T", "K"], f32["T", "E"], up, up, bf16["E", "K", "N"]),
        {"T": 8192, "E": 128, "N": 768, "K": 2048},
        {"T": 40, "E": 10, "N": 64, "K": 64},
        flops=6 * 8 * 8192 * 768 * 2048,
        contents=dict.fromkeys((2, 3, 4), _expert_weights),
    )
    yield _case(
        "nucleus", (f32["B", "V"], f32), {"B": 8, "V": _VOCABULARY}, {"V": 1000}, contents={1: 0.9}
    )
    yield _case(
        "adam",
        (f32["N"], f32["N"], f32["N"], bf16["N"], f32, f32),
        {"N": 2**26},
        {"N": 5000},
        contents={2: _positive, 4: 0.01, 5: 100.0},
    )
