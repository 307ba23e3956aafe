"""A case of the benchmark: an operator of examples/, its sizes, and the work that it does."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from raddle import sizes
from raddle.dtypes import DType, TensorType

Shape: TypeAlias = tuple[int, ...]


class Request(NamedTuple):
    """What is known when an argument whose values matter is made."""

    random: np.random.Generator
    shape: Shape
    sizes: Mapping[str, int]
    # A check gets awkward values where those would make a timing unfair.
    checking: bool


Content: TypeAlias = Callable[[Request], NDArray[Any]] | float


class Unit(NamedTuple):
    """The matrix work of one warpgroup by which a loop's length is divided."""

    name: str
    multiply_adds: int


GEMM_STEP = Unit("64x256x64", 64 * 256 * 64)


class Gradient(NamedTuple):
    """Makes a case the backward pass of its operator."""

    forward_row: int
    # How many of the case's arguments are the operator's. A cotangent for each result follows.
    inputs: int
    # The positions of the inputs to differentiate by.
    wrt: tuple[int, ...]

    def split(self, arguments: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The inputs, and the cotangents."""
        return arguments[: self.inputs], arguments[self.inputs :]

    def with_saved(self, arguments: Sequence[Any], forward: Callable[..., Any]) -> list[Any]:
        """What the backward pass takes: `forward`'s results go before the cotangents."""
        inputs, cotangents = self.split(arguments)
        saved = forward(*inputs)
        return [*inputs, *(saved if isinstance(saved, tuple) else [saved]), *cotangents]


@dataclass(frozen=True)
class Spec:
    """How to compile an operator. Cases whose specs have the same name share the artifact."""

    name: str
    operator: str
    types: tuple[DType | TensorType, ...]
    typical: Mapping[str, int]
    constants: Mapping[str, Any]
    gradient: Gradient | None = None
    in_place: tuple[str, ...] = ()
    # Of a gradient's two passes.
    is_forward: bool = False


@dataclass(frozen=True)
class Case:
    row: int
    variant: str
    # Tells the cases of a variant apart.
    label: str
    # A file of examples/ and a function in it, as in "gemm.gemm_transposed".
    operator: str
    types: tuple[DType | TensorType, ...]
    sizes: Mapping[str, int]
    # Sizes that the simulator gets through in seconds, with a few trips of each main loop.
    small: Mapping[str, int]
    # Of products only.
    flops: int = 0
    constants: Mapping[str, Any] = field(default_factory=dict)
    # If set, the whole variant is compiled once, for these sizes.
    typical: Mapping[str, int] | None = None
    # By position, the arguments that are not random normal.
    contents: Mapping[int, Content] = field(default_factory=dict)
    # The bytes of the arguments that the result does not depend on.
    unread_bytes: int = 0
    unit: Unit = GEMM_STEP
    # The size along the results' first axis, and how much of it the check holds in float64.
    piece: tuple[str, int] | None = None
    gradient: Gradient | None = None
    # Calls are repeated, so a second one must leave these arguments as the first did.
    in_place: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.label}"

    @property
    def function(self) -> str:
        return self.operator.partition(".")[2]

    @property
    def dtype(self) -> DType:
        """The type of the first argument, which is that of the products' operands."""
        assert isinstance(self.types[0], TensorType)
        return self.types[0].dtype

    @property
    def spec(self) -> Spec:
        name = self.variant if self.typical else self.name
        typical = self.typical or self.sizes
        return Spec(
            name, self.operator, self.types, typical, self.constants, self.gradient, self.in_place
        )

    @property
    def specs(self) -> list[Spec]:
        """What is measured, and then for a gradient the forward pass."""
        spec = self.spec
        if not self.gradient:
            return [spec]
        return [spec, dataclasses.replace(spec, name=f"{spec.name}-forward", is_forward=True)]

    def shrunk(self) -> Case:
        return dataclasses.replace(self, sizes={**self.sizes, **self.small})

    def pieces(
        self, arguments: Sequence[Any], results: Sequence[Any] = ()
    ) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        """Views of PyTorch's tensors, which a check can hold in float64."""
        if self.piece is None:
            yield arguments, results
            return
        name, step = self.piece
        for start in range(0, self.sizes[name], step):
            length = min(step, self.sizes[name] - start)
            narrowed = [
                x.narrow(type_.shape.index(name), start, length)
                if isinstance(type_, TensorType) and name in type_.shape
                else x
                for x, type_ in zip(arguments, self.types, strict=True)
            ]
            yield narrowed, [result.narrow(0, start, length) for result in results]

    def arguments(
        self,
        normal: Callable[[DType, Shape, float], Any],
        upload: Callable[[NDArray[Any]], Any],
        checking: bool,
    ) -> list[Any]:
        """`normal` makes a random tensor with a given mean, and `upload` one from an array."""
        random = np.random.default_rng(0)
        made = []
        for position, type_ in enumerate(self.types):
            content = self.contents.get(position)
            if isinstance(type_, DType):
                made.append(content)
                continue
            shape = sizes.evaluate(type_.shape, self.sizes)
            if callable(content):
                made.append(upload(content(Request(random, shape, self.sizes, checking))))
            else:
                # With a mean of 0, a lost or repeated term could pass the check.
                made.append(normal(type_.dtype, shape, 0.25 if checking else 0))
        return made
