"""The arguments whose values matter: lengths, page tables, labels, offsets and scales."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from raddle.bench.case import Request
from raddle.dtypes import bf16

Array: TypeAlias = NDArray[Any]

PAGE = 16

_DOCUMENT_ENDS = (0.07, 0.11, 0.36, 0.43, 0.71, 0.9, 1)
DOCUMENTS = len(_DOCUMENT_ENDS)


def lengths(request: Request) -> Array:
    """Uneven for the check. Timed caches are full, since the peers take no lengths."""
    room = request.sizes["T"] if "T" in request.sizes else PAGE * request.sizes["L"]
    least = room // 2 if request.checking else room
    return request.random.integers(least, room, request.shape, np.int32, endpoint=True)


def page_table(request: Request) -> Array:
    return request.random.permutation(request.sizes["P"]).astype(np.int32).reshape(request.shape)


def labels(request: Request) -> Array:
    return request.random.integers(0, request.sizes["N"], request.shape, np.int32)


def bytes_(request: Request) -> Array:
    return request.random.integers(-128, 128, request.shape, np.int8)


def scales(request: Request) -> Array:
    return request.random.uniform(0.5, 1.5, request.shape).astype(np.float32)


def weights(request: Request) -> Array:
    """A layer keeps the size of what it is given."""
    drawn = request.random.standard_normal(request.shape, np.float32)
    return np.asarray(drawn * math.prod(request.shape[1:]) ** -0.5, bf16.numpy)


def slopes(request: Request) -> Array:
    """ALiBi's geometric series."""
    (heads,) = request.shape
    return np.exp2(-8 * np.arange(1, heads + 1, dtype=np.float32) / heads)


def sinks(request: Request) -> Array:
    """From negligible to more than a long row's other scores together."""
    return np.linspace(-2, 12, request.shape[0], dtype=np.float32)


def log_sum_cotangents(request: Request) -> Array:
    """0 when timed, since the peers differentiate only the output."""
    drawn = request.random.normal(0.25, 1, request.shape).astype(np.float32)
    return drawn if request.checking else np.zeros_like(drawn)


def document_lengths(tokens: int) -> Array:
    return np.diff([0, *(round(end * tokens) for end in _DOCUMENT_ENDS)])


def documents(request: Request) -> Array:
    """Each sequence holds the same documents, in another order."""
    sequences, tokens = request.shape
    runs = (request.random.permutation(document_lengths(tokens)) for _ in range(sequences))
    return np.stack([np.repeat(np.arange(len(run), dtype=np.int32), run) for run in runs])


def document_offsets(request: Request) -> Array:
    """Where each document starts, and where the last ends."""
    runs = [document_lengths(request.sizes["S"])] * request.shape[0]
    return np.array([np.cumsum([0, *request.random.permutation(x)]) for x in runs], np.int32)


def kept_blocks(blocks: int) -> Array:
    """A block of queries sees its own keys, and every eighth block in a pattern of its own."""
    rows, columns = np.ogrid[:blocks, :blocks]
    return np.asarray((rows == columns) | ((3 * rows + columns) % 8 == 0), np.int32)


def block_table(request: Request) -> Array:
    return kept_blocks(request.shape[0])


def expert_offsets(request: Request) -> Array:
    """Every eighth expert is empty, and the busiest has about 8 times the tokens of the idlest."""
    experts = request.sizes["E"]
    shares = request.random.permutation(np.geomspace(1, 8, experts))
    shares[1::8] = 0
    ends = np.cumsum([0, *shares]) / shares.sum() * request.sizes["M"]
    return np.asarray(np.rint(ends), np.int32)
