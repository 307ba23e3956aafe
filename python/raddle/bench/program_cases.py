"""Row 15 of the benchmark: whole models."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

from raddle import sizes
from raddle.bench import contents
from raddle.bench.case import Case, Content
from raddle.dtypes import TensorType, bf16

ROW = 15


def _weights(types: Sequence[TensorType]) -> Mapping[int, Content]:
    return {at: contents.weights for at, x in enumerate(types) if at > 0 and len(x.shape) > 1}


def _llama(variant: str, layers: int) -> Case:
    batch, length, width, inner = 4, 1024, 2048, 5632
    gain, square, wide = bf16["128 * H"], bf16["128 * H", "128 * H"], bf16["F", "128 * H"]
    block = (gain, *[square] * 4, gain, wide, wide, bf16["128 * H", "F"])
    types = (bf16["B", "S", "128 * H"], *block * layers)
    return Case(
        ROW,
        variant,
        f"{layers}x{batch}x{length}",
        f"programs.{variant}",
        types,
        {"B": batch, "S": length, "H": width // 128, "F": inner},
        {"B": 1, "S": 64, "H": 1, "F": 128},
        flops=2 * layers * batch * length * width * (4 * width + 3 * inner + length),
        contents=_weights(types),
        piece=("B", 1),
    )


def _resnet() -> Case:
    known = {"N": 128, "P": 224, "C": 64}
    # Each filter, with how many times smaller than the image's its result's side is.
    filters = [(bf16["C", 7, 7, 3], 2)]
    for before, after in (1, 1), (1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8):
        shapes = [(3, before), (3, after), (1, before)][: 2 if before == after else 3]
        filters += [(bf16[f"{after} * C", n, n, f"{x} * C"], 4 * after) for n, x in shapes]
    filters.append((bf16[1000, "8 * C"], known["P"]))
    types = (
        bf16["N", "P", "P", 3],
        *(x for w, _ in filters for x in (w, TensorType(bf16, w.shape[:1]))),
    )
    products = sum(
        math.prod(sizes.evaluate(w.shape, known)) * (known["P"] // step) ** 2 for w, step in filters
    )
    return Case(
        ROW,
        "resnet18",
        str(known["N"]),
        "programs.resnet18",
        types,
        known,
        {"N": 2, "P": 16, "C": 8},
        flops=2 * known["N"] * products,
        contents=_weights(types),
        piece=("N", 16),
    )


def models() -> Iterator[Case]:
    yield _llama("llama", 12)
    yield _resnet()


def block() -> Case:
    """Only its gradient is a case."""
    return dataclasses.replace(_llama("block", 1), label="4x1024")
