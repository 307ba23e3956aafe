"""The cases of examples/operators/families.py. Their small sizes are ragged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from raddle.bench import contents
from raddle.bench.case import Case, Request, Unit
from raddle.dtypes import TensorType, bf16, f8e4m3, i32

ROW = 16
_BLOCK = 128
_SCORE = Unit("score", 128 * 2 * 128)


def _case(
    function: str,
    types: Sequence[TensorType],
    sizes: Mapping[str, int],
    small: Mapping[str, int],
    suffix: str = "",
    **details: Any,
) -> Case:
    variant, label = function.replace("_", "-") + suffix, "x".join(map(str, sizes.values()))
    return Case(ROW, variant, label, f"families.{function}", tuple(types), sizes, small, **details)


def _numbers_below(size: str, unit: int, request: Request) -> contents.Array:
    return request.random.integers(0, -(-request.sizes[size] // unit), request.shape, np.int32)


def _experts_in_order(request: Request) -> contents.Array:
    return np.sort(_numbers_below("E", 1, request))


def _layers() -> Iterator[Case]:
    gains, groups = [bf16[512]] * 2, {"groups": 32}
    for function, x in ("first", bf16["N", 512, 64, 64]), ("last", bf16["N", 64, 64, 512]):
        yield _case(
            f"groups_channels_{function}", [x, *gains], {"N": 16}, {"N": 1}, constants=groups
        )
    types = bf16["M", "K"], bf16["N", "K"], bf16[16, "K"], bf16["N", 16]
    sizes, small = dict.fromkeys("MNK", 4096), {"M": 131, "N": 264, "K": 328}
    for function in "adapter_apart", "adapter_in_weight":
        yield _case(function, types, sizes, small, flops=2 * 4096**2 * (4096 + 32))
    blocks = bf16["M", 4096], bf16[8, 512, 512]
    for function in "diagonal_by_quotient", "diagonal_by_bits":
        yield _case(function, blocks, {"M": 16384}, {"M": 37}, flops=2 * 16384 * 4096 * 512)
    pairs = [bf16["N", "N", 128]] * 2
    yield _case("pairs_channels_last", pairs, {"N": 768}, {"N": 24}, flops=256 * 768**3)
    taps = bf16["B", "T", 4096], bf16[4096, 4]
    yield _case("taps_channels_last", taps, {"B": 4, "T": 4096}, {"B": 2, "T": 19})


def _attentions() -> Iterator[Case]:
    for suffix, dtype in ("", bf16), ("-fp8", f8e4m3):
        pages = [dtype["P", contents.PAGE, 2, 128]] * 2
        yield _case(
            "prefill_from_pages",
            [bf16["B", "S", 8, 128], *pages, i32["B", "L"], i32["B"]],
            {"B": 32, "S": 512, "L": 512, "P": 32 * 512},
            {"B": 2, "S": 37, "L": 8, "P": 16},
            suffix,
            flops=4 * 128 * 8 * 32 * 512 * (512 * contents.PAGE - 256),
            contents={3: contents.page_table, 4: contents.lengths},
            unit=_SCORE,
        )
    yield _case(
        "listed_blocks",
        [*[bf16["H", "S", 128]] * 3, i32[f"(S + {_BLOCK - 1}) // {_BLOCK}", "L"]],
        {"H": 32, "S": 32768, "L": 16},
        {"H": 1, "S": 333, "L": 3},
        flops=4 * 128 * 32 * 32768 * 16 * _BLOCK,
        constants={"block": _BLOCK},
        contents={3: partial(_numbers_below, "S", _BLOCK)},
        unit=_SCORE,
    )


def _routed() -> Iterator[Case]:
    types = bf16["T", "K"], bf16["E", "N", "K"], i32["M"]
    sizes = {"T": 8192, "M": 65536, "E": 128, "N": 1536, "K": 2048}
    small = {"T": 50, "M": 301, "E": 11, "N": 200, "K": 136}
    flops, tokens = 2 * 65536 * 1536 * 2048, partial(_numbers_below, "T", 1)
    yield _case(
        "routed_by_offsets",
        [*types, i32["E+1"]],
        sizes,
        small,
        flops=flops,
        contents={2: tokens, 3: contents.expert_offsets},
    )
    yield _case(
        "routed_by_blocks",
        [*types, i32[f"(M + {_BLOCK - 1}) // {_BLOCK}"]],
        sizes,
        small,
        flops=flops,
        constants={"block": _BLOCK},
        contents={2: tokens, 3: _experts_in_order},
    )


def all_cases() -> list[Case]:
    return [*_layers(), *_attentions(), *_routed()]
