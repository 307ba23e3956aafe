"""What the benchmark runs: the operators of examples/ at the usual sizes, in rows.

The last case of a variant stands for it where one has to do.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from raddle.bench import (
    contents,
    family_cases,
    gradient_cases,
    program_cases,
    recurrence_cases,
    update_cases,
)
from raddle.bench.case import GEMM_STEP, Case, Content, Unit
from raddle.dtypes import DType, TensorType, bf16, f8e4m3, f16, f32, i8, i32

ROWS = {
    1: "GEMM",
    2: "Fused linear layers",
    3: "Attention",
    4: "Attention variants",
    5: "Decoding",
    6: "Bound by memory",
    7: "Linear cross entropy",
    8: "k-means assignment",
    9: "DoRA",
    10: "Experts",
    11: "fp8",
    12: "Gradients",
    13: "Other types, convolutions",
    14: "Sparse attention",
    15: "Whole programs",
    16: "Families of spellings",
    17: "Updates and selection",
    18: "Recurrences",
}

# In the order in which they run.
QUICK = (
    "gemm-bf16-nk-8192x8192x8192",
    "attention-causal-d128-4096",
    "attention-plain-d128-4096",
    "attention-causal-d128-gradient-4096",
    "attention-plain-d128-gradient-4096",
    "decode-32x8192",
    "fp8-gemm-8192x8192x8192",
    "experts-16384x4096x4096",
    "conv-nhwc-14x256x256x3",
    "mamba2-16x2048",
    # Inductor compiles the peer of each of these, so a short run may not get through them.
    "softmax-8192",
    "swiglu-8192x14336x4096",
    "linear-cross-entropy-8192x131072x4096",
    "dora-8192x8192x384",
    "k-means-1048576x8192",
    "window-4096",
    "block-table-16384",
    "groups-channels-last-16",
    "nucleus-8x128256",
    "llama-12x4x1024",
)

_TOKENS = 16384
_HIDDEN = 2048
_HEADS = 16
_WINDOW = 1024
_WARPGROUP = 128

_SQUARES = [(size, size, size) for size in (1024, 2048, 4096, 8192)]
_LAYERS = ((4096, 4096), (4096, 14336), (14336, 4096))
_THIN = [(m, n, k) for n, k in _LAYERS for m in (1, 128, 16)]
_WIDE = [(m, n, k) for n, k in _LAYERS for m in (2048, 8192)]
_LENGTHS = (1024, 2048, 8192, 16384, 4096)
_SMALL_PRODUCT = {"Z": 1, "M": 128, "N": 256, "K": 1024}

_X, _W = bf16["M", "K"], bf16["N", "K"]

Types = Sequence[DType | TensorType]


def _product(
    row: int, variant: str, operator: str, types: Types, mnk: Sequence[int], **details: Any
) -> Case:
    label, sizes = "x".join(map(str, mnk)), dict(zip("MNK", mnk, strict=True))
    small = {name: min(size, _SMALL_PRODUCT[name]) for name, size in sizes.items()}
    case = Case(row, variant, label, operator, tuple(types), sizes, small, 2 * math.prod(mnk))
    return dataclasses.replace(case, **details)


def _gemm_sweep(
    row: int, variant: str, operator: str, types: Types, **details: Any
) -> Iterator[Case]:
    for mnk in _THIN:
        yield _product(row, f"{variant}-thin", operator, types, mnk, **details)
    for mnk in _WIDE + _SQUARES:
        yield _product(row, variant, operator, types, mnk, **details)


def _gemms() -> Iterator[Case]:
    layouts = (("KN", "gemm.gemm"), ("NK", "gemm.gemm_transposed"))
    for b, operator in layouts:
        yield from _gemm_sweep(1, f"gemm-bf16-{b.lower()}", operator, (_X, bf16[*b]))
    for (b, operator), mnk in itertools.product(layouts, _SQUARES):
        yield _product(1, f"gemm-f16-{b.lower()}", operator, (f16["M", "K"], f16[*b]), mnk)
    for a, b, (batch, size) in itertools.product(
        ("MK", "KM"), ("KN", "NK"), ((16, 1024), (4, 4096))
    ):
        yield Case(
            1,
            f"batched-{a}-{b}".lower(),
            f"{batch}x{size}",
            "gemm.batched_gemm",
            (bf16["Z", *a], bf16["Z", *b]),
            {"Z": batch} | dict.fromkeys("MNK", size),
            _SMALL_PRODUCT,
            flops=2 * batch * size**3,
            constants={"transpose_a": a == "KM", "transpose_b": b == "NK"},
        )


def _linear_layers() -> Iterator[Case]:
    mnk = (8192, 14336, 4096)
    types = (_X, _W, bf16["N"], bf16["M", "N"])
    yield _product(2, "linear-gelu-residual", "linear.linear_gelu_residual", types, mnk)
    yield _product(2, "swiglu", "linear.swiglu", (_X, _W, _W), mnk, flops=4 * math.prod(mnk))
    yield _product(2, "rms-norm-linear", "linear.rms_norm_linear", (_X, bf16["K"], _W), mnk)


def _attention(
    row: int,
    variant: str,
    operator: str,
    types: Types,
    length: int,
    *,
    heads: int,
    features: tuple[int, int],
    seen: int,
    **details: Any,
) -> Case:
    """`seen` counts the scores of one head and sequence that the mask keeps."""

    def sizes(length: int) -> dict[str, int]:
        return {"B": _TOKENS // length, "H": heads, "S": length, "T": length}

    def named(sizes: Mapping[str, int]) -> dict[str, int]:
        used = {size for x in types if isinstance(x, TensorType) for size in x.shape}
        return {name: size for name, size in sizes.items() if name in used}

    # The tensor cores take 16 features at a time.
    padded = sum(-(-count // 16) * 16 for count in features)
    return Case(
        row,
        variant,
        str(length),
        operator,
        tuple(types),
        named(sizes(length)),
        named({"B": 1, "H": 1, "S": 512, "T": 512}),
        flops=2 * sum(features) * seen * heads * (_TOKENS // length),
        typical=named(sizes(4096)) | details.pop("typical", {}),
        unit=Unit("score", _WARPGROUP * padded),
        **details,
    )


def _plain_attentions(row: int, family: str, operator: str, dtype: DType) -> Iterator[Case]:
    for d, causal, length in itertools.product((64, 128, 256), (False, True), _LENGTHS):
        types = [dtype["B", "H", positions, d] for positions in "STT"]
        if dtype == f8e4m3:
            types += [f32["B", "H", f"({positions} + 127) // 128"] for positions in "STT"]
        yield _attention(
            row,
            f"{family}-{'causal' if causal else 'plain'}-d{d}",
            operator,
            types,
            length,
            heads=_HIDDEN // d,
            features=(d, d),
            seen=length**2 // (2 if causal else 1),
            constants={"causal": causal},
            contents=dict.fromkeys(range(3, len(types)), contents.scales),
        )


def _variant(
    variant: str,
    function: str,
    length: int,
    extra: tuple[DType | TensorType, Content | None] | None = None,
    group: int = 1,
    features: tuple[int, int] = (128, 128),
    row: int = 4,
    **details: Any,
) -> Case:
    (d, e), shared = features, -(-_HEADS // group)
    keys = "S" if function == "packed" or row == 14 else "T"
    types: list[DType | TensorType] = [
        bf16["B", shared * group, "S", d],
        bf16["B", shared, keys, d],
        bf16["B", shared, keys, e],
    ]
    if extra:
        types.append(extra[0])
        details["contents"] = {} if extra[1] is None else {3: extra[1]}
    details.update(heads=shared * group, features=features)
    details.setdefault("seen", length**2 // 2)
    return _attention(row, variant, f"attention_variants.{function}", types, length, **details)


def _variants(length: int) -> Iterator[Case]:
    for group in (4, 6, 8):
        yield _variant(f"groups-of-{group}", "grouped", length, group=group)
    for d in (72, 80, 96):
        yield _variant(f"features-{d}", "grouped", length, features=(d, d))
    yield _variant("features-192-128", "grouped", length, features=(192, 128))
    in_window, typical = _WINDOW * length - _WINDOW**2 // 2, {"window": _WINDOW}
    yield _variant("window", "windowed", length, (i32, _WINDOW), seen=in_window, typical=typical)
    yield _variant("soft-cap", "soft_capped", length, constants={"cap": 30.0})
    yield _variant("alibi", "alibi", length, (f32[_HEADS], contents.slopes))
    bias = (bf16[_HEADS, "S", "T"], None)
    yield _variant("bias", "biased", length, bias, unread_bytes=_HEADS * length**2)
    yield _variant("sinks", "with_sinks", length, (f32[_HEADS], contents.sinks))
    yield _variant("sigmoid", "sigmoid_weighted", length)
    in_documents = int(sum(contents.document_lengths(length) ** 2)) // 2
    documents = (i32["B", "S"], contents.documents)
    yield _variant("packed", "packed", length, documents, seen=in_documents)


def _sparse_variants() -> Iterator[Case]:
    length, block, side, reach = _TOKENS, 128, 128, 6

    def sparse(variant: str, function: str, seen: int, extra: Any = None, **constants: int) -> Case:
        details: dict[str, Any] = {"constants": constants, "typical": {"B": 1, "S": length}}
        return _variant(variant, function, length, extra, row=14, seen=int(seen), **details)

    offsets = (i32["B", contents.DOCUMENTS + 1], contents.document_offsets)
    yield sparse("offsets", "by_offsets", sum(contents.document_lengths(length) ** 2) // 2, offsets)
    blocks = f"(S + {block - 1}) // {block}"
    in_blocks = (
        np.tril(contents.kept_blocks(length // block)).sum() * block**2 - length * block // 2
    )
    table = (i32[blocks, blocks], contents.block_table)
    yield sparse("block-table", "by_blocks", in_blocks, table, block=block)
    half = _WINDOW // 2
    yield sparse("two-sided", "two_sided", _WINDOW * length - half**2, reach=half)
    in_window = _WINDOW * length - _WINDOW**2 // 2
    yield sparse("streaming", "streaming", in_window + 4 * length, window=_WINDOW, first=4)
    yield sparse("chunks", "chunked", _WINDOW * length // 2, chunk=_WINDOW)
    in_line = side * (2 * reach + 1) - reach * (reach + 1)
    yield sparse("neighbourhood", "neighbourhood", in_line**2, side=side, reach=reach)


def _decoding() -> Iterator[Case]:
    queries, lengths = bf16["B", 32, 128], i32["B"]
    for batch, length in ((1, 1024), (1, 131072), (8, 32768), (128, 1024), (32, 8192)):
        label, pages = f"{batch}x{length}", length // contents.PAGE
        caches = [bf16["B", 8, "T", 128]] * 2
        contiguous = Case(
            5,
            "decode",
            label,
            "decoding.decode",
            (queries, *caches, lengths),
            {"B": batch, "T": length},
            {"B": 1, "T": 2048},
            flops=4 * 32 * 128 * batch * length,
            contents={3: contents.lengths},
            unit=Unit("score", _WARPGROUP * 2 * 128),
        )
        yield contiguous
        yield dataclasses.replace(
            contiguous,
            variant="decode-paged",
            operator="decoding.paged_decode",
            types=(queries, *[bf16["P", contents.PAGE, 8, 128]] * 2, i32["B", "L"], lengths),
            sizes={"B": batch, "L": pages, "P": batch * pages},
            small={"B": 1, "L": 128, "P": 128},
            contents={3: contents.page_table, 4: contents.lengths},
        )
        yield dataclasses.replace(
            contiguous,
            variant="decode-latent",
            operator="decoding.latent_decode",
            types=(bf16["B", 128, 576], bf16["B", "T", 576], lengths),
            flops=2 * 128 * (576 + 512) * batch * length,
            contents={2: contents.lengths},
            # Its innermost loop is a part of one product, and forms no whole score.
            unit=GEMM_STEP,
        )


def _bound_by_memory(length: int) -> Iterator[Case]:
    rows, columns = bf16["M", "N"], bf16["N"]
    rows_at_once = 2**27 // length

    def by_rows(variant: str, function: str, *types: DType | TensorType, **details: Any) -> Case:
        # A long row does not fit in shared memory, which makes another kind of kernel.
        variant += "-long" if length > 32768 else ""
        sizes, small = {"M": _TOKENS, "N": length}, {"M": max(4, 2**17 // length)}
        details["piece"] = ("M", rows_at_once)
        return Case(6, variant, str(length), f"rows.{function}", types, sizes, small, **details)

    yield by_rows("softmax", "softmax", rows)
    yield by_rows("layer-norm", "layer_norm", rows, columns, columns)
    yield by_rows("add-rms-norm", "add_rms_norm", rows, rows, columns)
    yield by_rows("cross-entropy", "cross_entropy", rows, i32["M"], contents={1: contents.labels})
    yield Case(
        6,
        "rotary",
        str(length),
        "rows.rotary",
        (bf16["M", "H", 128], f32["M", 64], f32["M", 64]),
        {"M": _TOKENS, "H": length // 128},
        {"M": 64, "H": 64},
        piece=("M", rows_at_once),
    )
    yield Case(
        6,
        "transpose",
        str(length),
        "rows.gated_transpose",
        (rows, rows, f32),
        {"M": _TOKENS, "N": length},
        {"M": 512, "N": 512},
        contents={2: 0.75},
        piece=("N", 8192),
    )


def _reduced_products() -> Iterator[Case]:
    yield _product(
        7,
        "linear-cross-entropy",
        "linear.linear_cross_entropy",
        (_X, _W, i32["M"]),
        (8192, 131072, 4096),
        contents={2: contents.labels},
        piece=("M", 2048),
    )
    points, centres = 2**20, 8192
    yield Case(
        8,
        "k-means",
        f"{points}x{centres}",
        "kmeans.nearest_centre",
        (bf16["M", 128], bf16["N", 128]),
        {"M": points, "N": centres},
        {"M": 256, "N": 2048},
        flops=2 * points * centres * 128,
        piece=("M", 32768),
    )
    types = (bf16["M", "N"], _X, bf16["K", "N"], bf16["M"], f32)
    yield _product(9, "dora", "dora.dora", types, (8192, 8192, 384), contents={4: 0.125})


def _experts() -> Case:
    experts, width = 64, 4096
    return _product(
        10,
        "experts",
        "experts.grouped_gemm",
        (_X, bf16["E", "N", "K"], i32["E+1"]),
        (_TOKENS, width, width),
        sizes={"M": _TOKENS, "N": width, "K": width, "E": experts},
        small={"M": 256, "N": 256, "K": 512, "E": 4},
        contents={2: contents.expert_offsets},
        unread_bytes=experts // 8 * width * width * 2,
    )


def _fp8() -> Iterator[Case]:
    factors = (f8e4m3["M", "K"], f8e4m3["N", "K"])
    types: Types = (*factors, f32, f32)
    yield from _gemm_sweep(11, "fp8-gemm", "fp8.scaled_gemm", types, contents={2: 0.75, 3: 1.25})
    blocks = "(K + 127) // 128"
    types = (*factors, f32["M", blocks], f32["(N + 127) // 128", blocks])
    scales = {2: contents.scales, 3: contents.scales}
    yield from _gemm_sweep(11, "fp8-block-gemm", "fp8.block_scaled_gemm", types, contents=scales)
    yield from _plain_attentions(11, "fp8-attention", "fp8.block_scaled_attention", f8e4m3)


def _other_gemms() -> Iterator[Case]:
    square, wide = (4096, 4096, 4096), (f32["M", "K"], f32["N", "K"])
    yield _product(13, "gemm-f32", "gemm.gemm_transposed", wide, square)
    yield _product(13, "gemm-tf32", "gemm.gemm_tf32", wide, square)
    types, values = (i8["M", "K"], i8["N", "K"]), dict.fromkeys((0, 1), contents.bytes_)
    yield _product(13, "gemm-int8", "gemm.gemm_int8", types, square, contents=values)
    yield _product(13, "gemm-odd", "gemm.gemm", (_X, bf16["K", "N"]), (8205, 2949, 5921))


def _convolution(
    layout: str, side: int, inputs: int, outputs: int, taps: int, stride: int = 1
) -> Case:
    """A layer of ResNet-50."""
    x, w = {
        "nhwc": (bf16["N", "H", "W", inputs], bf16[outputs, taps, taps, inputs]),
        "nchw": (bf16["N", inputs, "H", "W"], bf16[outputs, inputs, taps, taps]),
    }[layout]
    batch = 128
    return Case(
        13,
        f"conv-{layout}" + "-strided" * (stride > 1),
        f"{side}x{inputs}x{outputs}x{taps}",
        f"convolutions.conv_{layout}",
        (x, w),
        {"N": batch, "H": side, "W": side},
        {"N": 64, "H": 2, "W": 2},
        flops=2 * batch * (side // stride * taps) ** 2 * inputs * outputs,
        constants={"stride": stride},
        piece=("N", 16),
    )


def _convolutions() -> Iterator[Case]:
    for side, inputs, outputs in (56, 64, 256), (14, 1024, 256), (7, 512, 2048):
        yield _convolution("nhwc", side, inputs, outputs, 1)
    for side, channels in (56, 64), (28, 128), (7, 512), (14, 256):
        yield _convolution("nhwc", side, channels, channels, 3)
    for side, channels in (56, 128), (14, 512), (28, 256):
        yield _convolution("nhwc", side, channels, channels, 3, stride=2)
    yield _convolution("nchw", 14, 256, 256, 3)


def all_cases() -> list[Case]:
    """In the order of the rows, with the cases of a variant together."""
    cases = [
        *_gemms(),
        *_linear_layers(),
        *_plain_attentions(3, "attention", "attention.attention_with_lse", bf16),
        *(case for length in (16384, 4096) for case in _variants(length)),
        *_decoding(),
        *(case for length in (1024, 32768, 131072, 8192) for case in _bound_by_memory(length)),
        *_reduced_products(),
        _experts(),
        *_fp8(),
    ]
    cases += [*gradient_cases.derived_from(cases), *_other_gemms(), *_convolutions()]
    cases += _sparse_variants()
    block = gradient_cases.backward(program_cases.block())
    cases += [*program_cases.models(), dataclasses.replace(block, row=program_cases.ROW)]
    cases += [*family_cases.all_cases(), *update_cases.all_cases(), *recurrence_cases.all_cases()]
    variants = list(dict.fromkeys(case.variant for case in cases))
    return sorted(cases, key=lambda case: variants.index(case.variant))


def representatives(cases: Sequence[Case]) -> list[Case]:
    """One case of each variant."""
    return list({case.variant: case for case in cases}.values())


def most_telling_first(cases: Sequence[Case]) -> list[Case]:
    """So that a run that is cut off has covered every row, and then every variant."""
    standing = {case.name for case in representatives(cases)}

    def rank(case: Case) -> tuple[int, bool]:
        return (*QUICK, case.name).index(case.name), case.name not in standing

    return sorted(cases, key=rank)
