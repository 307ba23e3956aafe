"""Row 12 of the benchmark: the backward passes of some cases of the other rows."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from raddle import sizes
from raddle.bench import contents
from raddle.bench.case import GEMM_STEP, Case, Gradient
from raddle.dtypes import TensorType, f32

_ROW = 12

_WHOLE_ROWS = (2, 3, 7)
_CHOSEN = (
    *("gemm-bf16-nk-8192x8192x8192", "gemm-bf16-kn-8192x14336x4096"),
    *("groups-of-4-4096", "features-80-4096", "features-192-128-4096", "window-4096"),
    *("soft-cap-4096", "alibi-4096", "bias-4096", "sinks-4096", "sigmoid-4096", "packed-4096"),
    *("softmax-8192", "layer-norm-8192", "add-rms-norm-8192", "cross-entropy-8192"),
    *("rotary-8192", "transpose-8192"),
)
# By function, the position of an input on which no gradient depends.
_UNREAD = {"linear_gelu_residual": 3, "rotary": 0}


def _tensors(case: Case) -> list[TensorType]:
    return [x for x in case.types if isinstance(x, TensorType)]


def _result_types(case: Case) -> list[TensorType]:
    """Stated here because a bundle cannot trace. Compiling checks them."""
    first, *others = _tensors(case)
    if case.row in (3, 4):
        out = TensorType(case.dtype, (*first.shape[:3], others[1].shape[3]))
        return [out, TensorType(f32, first.shape[:3])] if case.row == 3 else [out]
    if case.row in (1, 2):
        return [case.dtype["M", "N"]]
    if case.function.endswith("cross_entropy"):
        return [f32["M"]]
    if case.function == "gated_transpose":
        return [case.dtype["N", "M"]]
    return [first, first] if case.function == "add_rms_norm" else [first]


def _backward_flops(case: Case) -> int:
    if case.row not in (3, 4):
        return 2 * case.flops
    # Five products: the scores again, dq and dk over d; the weights' gradient and dv over e.
    d, e = (sizes.evaluate(x.shape, case.sizes)[3] for x in _tensors(case)[1:3])
    return case.flops * (3 * d + 2 * e) // (d + e)


def _unread_bytes(case: Case) -> int:
    if case.function not in _UNREAD:
        return case.unread_bytes
    unread = _tensors(case)[_UNREAD[case.function]]
    return 2 * math.prod(sizes.evaluate(unread.shape, case.sizes))


def backward(case: Case) -> Case:
    # Labels, tables of angles and the parameters of attention's variants get no gradient.
    candidates = _tensors(case)[:3] if case.row == 4 else _tensors(case)
    wrt = tuple(at for at, x in enumerate(candidates) if x.dtype == case.dtype)
    types = (*case.types, *_result_types(case))
    log_sum = {len(types) - 1: contents.log_sum_cotangents} if case.row == 3 else {}
    return dataclasses.replace(
        case,
        row=_ROW,
        variant=f"{case.variant}-gradient",
        types=types,
        flops=_backward_flops(case),
        contents={**case.contents, **log_sum},
        unread_bytes=_unread_bytes(case),
        # The kernels differ in their products for each score.
        unit=GEMM_STEP,
        gradient=Gradient(case.row, len(case.types), wrt),
    )


def derived_from(cases: Sequence[Case]) -> list[Case]:
    return [backward(case) for case in cases if case.row in _WHOLE_ROWS or case.name in _CHOSEN]
