"""Random numbers as pure functions of a seed and counters. They are written in the notation.

All counters but the last pick an odd multiplier and an addend. The last goes through a permutation
that the seed picks. So a tile pays for hashing once a row and once a column, and an element is one
multiply-add. The mixing constants are David Stafford's and Chris Wellons's.
"""

from __future__ import annotations

from raddle.source import error
from raddle.values import Operand, Value, as_number

_WORD = 2**32 - 1
_GOLDEN = 0x9E3779B97F4A7C15


def _fold(x: Value, bits: int) -> Value:
    folded: Value = x ^ ((x >> bits) & (2 ** (64 - bits) - 1))
    return folded


def _mix(x: Value) -> Value:
    return _fold(_fold(_fold(x, 30) * 0xBF58476D1CE4E5B9, 27) * 0x94D049BB133111EB, 31)


def _permute(counter: Value, key: Value) -> Value:
    x = (counter ^ key) & _WORD
    x = ((x ^ (x >> 16)) * 0x7FEB352D) & _WORD
    x = (((x ^ (x >> 15)) + (key >> 32) + (counter >> 32) * 0x9E3779B1) * 0x846CA68B) & _WORD
    permuted: Value = x ^ (x >> 16)
    return permuted


def _draw(seed: Operand, counters: tuple[Operand, ...]) -> Value:
    first, *rest = (as_number(x) for x in (seed, *(counters or (0,))))
    if any(x.dtype.kind == "float" for x in (first, *rest)):
        raise error("a seed and its counters must be integers. Convert a float with .to(rd.i64)")
    key = _mix(first + _GOLDEN)
    row = _mix(key + len(counters))
    for counter in rest[:-1]:
        row = _mix(row + (counter + 1) * _GOLDEN)
    drawn: Value = ((row | 1) & _WORD) * _permute(rest[-1], key) + ((row >> 32) & _WORD)
    return drawn


def random_bits(seed: Operand, *counters: Operand) -> Value:
    """An integer from 0 to 2**32 - 1. It costs least if the last counter runs fastest."""
    drawn = _draw(seed, counters)
    bits: Value = (drawn ^ (drawn >> 32)) & _WORD
    return bits


def uniform(seed: Operand, *counters: Operand) -> Value:
    """A multiple of 2**-24 in [0, 1). It costs least if the last counter runs fastest."""
    fraction: Value = ((_draw(seed, counters) & _WORD) >> 8) * 2.0**-24
    return fraction
