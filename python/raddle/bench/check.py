"""Judges results against float64, a piece at a time so that the largest cases fit in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from raddle._torch import as_tuple
from raddle.bench import autograd, formulas
from raddle.bench.arithmetic import EXACT, PLAIN, plain_for_gradients, summing_on_tensor_cores
from raddle.bench.case import Case


class _Errors:
    """The relative error of a whole result and of its worst row."""

    def __init__(self) -> None:
        self._differences: list[Any] = []
        self._sizes: list[Any] = []
        self._floored_sizes: list[Any] = []

    def add(self, piece: Any, exact: Any, floor: Any = 0) -> None:
        """A row that is smaller than `floor` has its error held against that instead."""
        exact = exact.double()
        self._differences.append((piece.double() - exact).norm(dim=-1))
        self._sizes.append(exact.norm(dim=-1))
        self._floored_sizes.append(self._sizes[-1].clamp(min=floor))

    def relative(self) -> tuple[float, float]:
        difference = torch.cat([x.flatten() for x in self._differences])
        size = torch.cat([x.flatten() for x in self._sizes])
        floored = torch.cat([x.flatten() for x in self._floored_sizes])
        whole = float(difference.norm() / size.norm())
        rows = (difference / floored).masked_fill(difference == 0, 0)
        # A vector is one row, however many pieces it came in.
        return whole, whole if self._sizes[0].ndim == 0 else float(rows.max())


def _distance_to(centre: Any, distances: Any) -> Any:
    chosen = centre.long().clamp(0, distances.shape[1] - 1)
    return distances.gather(1, chosen[:, None])[:, 0].masked_fill(chosen != centre, math.nan)


def _triples(case: Case, arguments: Sequence[Any], results: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Each result beside its plain and its exact value."""
    with summing_on_tensor_cores(arguments[0].itemsize == 2):
        plain = as_tuple(formulas.of(case, PLAIN)(*arguments))
    if case.function == "nearest_centre":
        # Rounding may pick another centre, which is right if it is as near.
        distances = formulas.distances(EXACT, *arguments)
        chosen = (_distance_to(centre, distances) for centre in (*results, *plain))
        return [(*chosen, distances.amin(1))]
    exact = as_tuple(formulas.of(case, EXACT)(*arguments))
    return list(zip(results, plain, exact, strict=True))


def _errors_of_results(
    case: Case, arguments: Sequence[Any], results: Sequence[Any]
) -> list[tuple[_Errors, _Errors]]:
    errors = [(_Errors(), _Errors()) for _ in results]
    for piece in case.pieces(arguments, results):
        for (ours, usual), (found, plain, exact) in zip(
            errors, _triples(case, *piece), strict=True
        ):
            ours.add(found, exact)
            usual.add(plain, exact)
    return errors


def _errors_of_gradients(
    case: Case, arguments: Sequence[Any], results: Sequence[Any]
) -> list[tuple[_Errors, _Errors]]:
    with summing_on_tensor_cores(arguments[0].itemsize == 2):
        plain = autograd.gradients(case, plain_for_gradients(arguments[0].dtype), arguments)
    exact = autograd.gradients(case, EXACT, arguments)
    floors = autograd.row_floors(case, arguments, exact)
    errors = [(_Errors(), _Errors()) for _ in results]
    for (ours, usual), found, unrounded, expected, floor in zip(
        errors, results, plain, exact, floors, strict=True
    ):
        ours.add(found, expected, floor)
        usual.add(unrounded.to(found.dtype), expected, floor)
    return errors


def share_of_allowed_error(case: Case, arguments: Sequence[Any], results: Sequence[Any]) -> float:
    """Up to 1 is right. Twice a plain implementation's error is allowed, plus one rounding."""
    if case.gradient:
        errors = _errors_of_gradients(case, arguments, results)
    else:
        errors = _errors_of_results(case, arguments, results)
    shares = []
    for result, (ours, usual) in zip(results, errors, strict=True):
        rounding = (
            torch.finfo(result.dtype if result.is_floating_point() else torch.float32).eps / 2
        )
        pairs = zip(ours.relative(), usual.relative(), strict=True)
        shares += [error / (2 * base + rounding) for error, base in pairs]
    return math.inf if any(map(math.isnan, shares)) else max(shares)
