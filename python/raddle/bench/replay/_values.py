"""Follows the integers and predicates of a warp's first lane, as far as they can be known.

That is enough to tell which code a warp runs, and which barriers it names.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
import struct
from collections.abc import Callable, Sequence

from raddle.bench.sass import Instruction

_MASK = 0xFFFFFFFF
_REGISTER = re.compile(r"(U?R)(\d+|Z)")
_PREDICATE = re.compile(r"U?P[\dT]")
_NUMBER = re.compile(r"0x[0-9a-f]+")
_FIXED = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1, "SR_LANEID": 0}
_COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ["lt", "le", "eq", "ne", "ge", "gt"]
}
_TABLES = {"AND": 0xC0, "OR": 0xFC, "XOR": 0x3C}
_WRITE_NO_REGISTER = ("BAR", "BRA", "BRX", "WARPSYNC", "NANOSLEEP")

Value = int | None


def operands(instruction: Instruction) -> list[str]:
    return [text.strip().removesuffix(".reuse") for text in instruction.operands.split(",")]


def _registers_written(instruction: Instruction) -> int:
    modifiers = instruction.opcode.split(".")
    if instruction.multiply_adds:
        return int(modifiers[1].split("x")[1]) // 2
    if "128" in modifiers or modifiers[0] in ("LDSM", "HMMA", "IMMA"):
        return 4
    wide = {"64", "WIDE", "F64", "CS2R", "DADD", "DMUL", "DFMA"}.intersection(modifiers)
    converts_to_64 = modifiers[0] == "F2I" and {"S64", "U64"}.intersection(modifiers)
    return 2 if wide or converts_to_64 else 1


@functools.lru_cache(maxsize=1 << 14)
def _split(instruction: Instruction) -> tuple[list[str], list[str]]:
    """What an instruction writes, with its main result first, and the operands that it reads."""
    rest = operands(instruction)
    if instruction.mnemonic in _WRITE_NO_REGISTER:
        return [], rest
    if instruction.mnemonic == "R2P":
        return [f"P{index}" for index in range(7)], rest
    if instruction.mnemonic.endswith(("SETP", "PLOP3")):
        return rest[:2], rest[2:]
    if instruction.mnemonic in ("VOTE", "VOTEU"):
        return rest[:-1], rest[-1:]
    registers: list[str] = []
    predicates: list[str] = []
    while rest:
        if _PREDICATE.fullmatch(rest[0]):
            predicates.append(rest.pop(0))
        elif not registers and (found := _REGISTER.fullmatch(rest[0])):
            registers.append(rest.pop(0))
            if found[2] != "Z":
                others = range(1, _registers_written(instruction))
                registers += [f"{found[1]}{int(found[2]) + offset}" for offset in others]
        else:
            break
    return registers + predicates, rest


def _signed(value: int, bits: int = 32) -> int:
    value &= (1 << bits) - 1
    return value - (value >> (bits - 1) << bits)


def _look_up(table: int, a: int, b: int, c: int) -> int:
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _decide(table: int, inputs: Sequence[Value]) -> Value:
    """A function of three predicates, if the unknown ones cannot change it."""
    choices = ((0, 1) if value is None else (value,) for value in inputs)
    outcomes = {_look_up(table, *row) & 1 for row in itertools.product(*choices)}
    return outcomes.pop() if len(outcomes) == 1 else None


def _shift(modifiers: Sequence[str], low: int, amount: int, high: int) -> int:
    signed = "S32" in modifiers or "S64" in modifiers
    limit = 64 if "U64" in modifiers or "S64" in modifiers else 32
    amount = amount % limit if "W" in modifiers else min(amount, limit)
    pair = (_signed(high) if signed else high) << 32 | low
    shifted = pair << amount if "L" in modifiers else pair >> amount
    return shifted >> 32 if "HI" in modifiers else shifted


def _permute(low: int, selector: int, high: int) -> int:
    source = (high << 32 | low).to_bytes(8, "little")
    picks = [selector >> 4 * index & 15 for index in range(4)]
    chosen = (source[pick] if pick < 8 else 255 * (source[pick - 8] >> 7) for pick in picks)
    return int.from_bytes(bytes(chosen), "little")


def _arithmetic(name: str, modifiers: Sequence[str], values: Sequence[int]) -> Value:
    order: Callable[[int], int] = int if "U32" in modifiers else _signed
    match name, values:
        case (("MOV" | "R2UR" | "S2R" | "S2UR" | "CS2R"), [value, *_]):
            return value
        case (("IADD3" | "VIADD"), _):
            return sum(values)
        case "IMAD", [a, b, c] if "HI" not in modifiers:
            return a * b + c
        case "LEA", [a, b, amount] if "HI" not in modifiers:
            return (a << amount) + b
        case "LEA", [low, b, high, amount]:
            return ((high << 32 | low) << amount >> 32) + b
        case "LOP3", [a, b, c, table, *_]:
            return _look_up(table, a, b, c)
        case "SHF", [low, amount, high]:
            return _shift(modifiers, low, amount, high)
        case "SGXT", [value, bits] if 0 < bits < 32:
            return value & (1 << bits) - 1 if "U32" in modifiers else _signed(value, bits)
        case "VIMNMX", [a, b, smaller]:
            return min(a, b, key=order) if smaller else max(a, b, key=order)
        case "PRMT", [low, selector, high] if not modifiers:
            return _permute(low, selector, high)
        case "SHFL", [value, 0, _] if "IDX" in modifiers:
            return value
    return None


class Values:
    """What is known of the registers of one thread."""

    def __init__(self, known: dict[str, int]) -> None:
        self._known = known

    @staticmethod
    def at_entry(thread: int) -> Values:
        return Values({"SR_TID.X": thread})

    def copy(self) -> Values:
        return Values(dict(self._known))

    @property
    def facts(self) -> set[tuple[str, int]]:
        return set(self._known.items())

    def read(self, operand: str) -> Value:
        if operand[:1] in ("-", "~", "!"):
            value = self.read(operand[1:])
            if value is None:
                return None
            return {"-": -value, "~": ~value, "!": 1 - value}[operand[0]] & _MASK
        if _NUMBER.fullmatch(operand):
            return int(operand, 16)
        return _FIXED.get(operand, self._known.get(operand))

    def runs(self, instruction: Instruction) -> Value:
        return self.read(instruction.condition or "PT")

    def execute(self, instruction: Instruction) -> None:
        runs = self.runs(instruction)
        written, sources = _split(instruction)
        if runs == 0 or not written:
            return
        results = self._results(instruction, written, sources)
        for name, result in itertools.zip_longest(written, results):
            if result is not None and (runs or self._known.get(name) == result):
                self._known[name] = result
            else:
                self._known.pop(name, None)

    def _results(
        self, instruction: Instruction, written: Sequence[str], sources: Sequence[str]
    ) -> list[Value]:
        name, *modifiers = instruction.opcode.removeprefix("U").split(".")
        # Carries are not followed.
        if instruction.kind == "matrix" or {"X", "EX"}.intersection(modifiers):
            return []
        if name == "HFMA2" and sources[:2] == ["-RZ", "RZ"]:
            return [_packed_halves(sources[2:])]
        values = [self.read(source) for source in sources]
        match name, values:
            case "PLOP3", [a, b, c, int(table), _]:
                return [_decide(table, (a, b, c))]
            case "ISETP", [a, b, other]:
                order: Callable[[int], int] = int if "U32" in modifiers else _signed
                compare = _COMPARISONS[modifiers[0]]
                holds = None if a is None or b is None else int(compare(order(a), order(b)))
                return [_decide(_TABLES[modifiers[-1]], (holds, other, 0))]
            case "SEL", [a, b, int(first)]:
                return [a if first else b]
        known = [value for value in values if value is not None]
        result = _arithmetic(name, modifiers, known) if len(known) == len(values) else None
        if result is None:
            return []
        result &= _MASK
        return [result, int(result != 0)] if name == "LOP3" and len(written) == 2 else [result]


def _packed_halves(halves: Sequence[str]) -> Value:
    """ptxas loads some integer constants as two f16 numbers, to spare the integer pipe."""
    try:
        return int.from_bytes(struct.pack(">2e", *map(float, halves)), "big")
    except (ValueError, struct.error):
        return None
