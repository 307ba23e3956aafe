"""What the benchmark runs: the specs in examples/, at the usual sizes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from raddle import dtypes

_TOKENS = 16384
_HIDDEN = 2048
_WARPGROUP = 128


@dataclass(frozen=True)
class Spec:
    """How to compile an operator of examples/. Cases with the same name share the artifact."""

    name: str
    file: str
    operator: str
    types: tuple[dtypes.TensorType, ...]
    typical: dict[str, int]
    constants: dict[str, object]


@dataclass(frozen=True)
class Gemm:
    dtype: dtypes.DType
    # Whether B is stored as [N, K].
    transposed: bool
    m: int
    n: int
    k: int

    work_unit = "64x256x64"

    @property
    def variant(self) -> str:
        return f"gemm-{self.dtype}-{'nk' if self.transposed else 'kn'}"

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.m}x{self.n}x{self.k}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.m, self.k), (self.n, self.k) if self.transposed else (self.k, self.n)]

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def unit_multiply_adds(self) -> int:
        return 64 * 256 * 64

    @property
    def spec(self) -> Spec:
        b = self.dtype["N", "K"] if self.transposed else self.dtype["K", "N"]
        operator = "gemm_transposed" if self.transposed else "gemm"
        typical = {"M": self.m, "N": self.n, "K": self.k}
        return Spec(self.name, "gemm.py", operator, (self.dtype["M", "K"], b), typical, {})


@dataclass(frozen=True)
class Attention:
    """With the log-sum-exp as a second result."""

    d: int
    causal: bool
    length: int
    tokens: int = _TOKENS
    hidden: int = _HIDDEN

    dtype = dtypes.bf16
    work_unit = "score"

    @property
    def variant(self) -> str:
        return f"attention-{'causal' if self.causal else 'plain'}-d{self.d}"

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.length}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(self.tokens // self.length, self.hidden // self.d, self.length, self.d)] * 3

    @property
    def flops(self) -> int:
        return 4 * self.tokens * self.length * self.hidden // (2 if self.causal else 1)

    @property
    def unit_multiply_adds(self) -> int:
        """The work in which each thread handles one score."""
        return _WARPGROUP * 2 * self.d

    @property
    def spec(self) -> Spec:
        q, kv = self.dtype["B", "H", "S", self.d], self.dtype["B", "H", "T", self.d]
        typical = {"B": 4, "H": _HIDDEN // self.d, "S": 4096, "T": 4096}
        constants: dict[str, object] = {"causal": self.causal}
        return Spec(
            self.variant, "attention.py", "attention_with_lse", (q, kv, kv), typical, constants
        )


Case: TypeAlias = Gemm | Attention


def all_cases() -> list[Case]:
    """Each variant's cases, ending with the one that stands for it."""
    squares = [(size, size, size) for size in (1024, 2048, 4096, 8192)]
    sweep = [
        (m, n, k)
        for n, k in ((4096, 4096), (14336, 4096), (4096, 14336))
        for m in (1, 16, 128, 2048, 8192)
    ]
    gemms = [
        Gemm(dtype, transposed, *sizes)
        for dtype, shapes in ((dtypes.bf16, sweep + squares), (dtypes.f16, squares))
        for transposed in (False, True)
        for sizes in shapes
    ]
    attentions = [
        Attention(d, causal, length)
        for d in (64, 128, 256)
        for causal in (False, True)
        for length in (1024, 2048, 4096, 8192, 16384)
    ]
    return [*gemms, *attentions]
