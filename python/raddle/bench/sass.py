"""Reads the machine code in a cubin, since ptxas moves and rewrites what the PTX says.

code = sass.disassemble(compiled.kernels[0].cubin)
for loop in code.steady_loops():
    print(len(loop), loop.mix(), [len(overlap.between) for overlap in loop.overlaps()])
"""

from __future__ import annotations

import math
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raddle import _native
from raddle.errors import Error

_LABEL = re.compile(r"(\S+):$")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/\s+(?:@(!?\w+)\s+)?([\w.]+)\s*(.*?)\s*;")
_TARGET = re.compile(r"\.L_\w+")

_KINDS = {
    "matrix": r"[HQIB]GMMA",
    "special": r"MUFU",
    "float": r"FFMA|FMUL|FADD|HFMA2|HMUL2|HADD2",
    "max": r"FMNMX|HMNMX2",
    "select": r"FSEL|FSETP|SEL",
    "convert": r"F2FP?|F2IP?|I2FP?",
    "shuffle": r"SHFL",
    "sync": r"BAR|SYNCS|WARPGROUP|WARPSYNC|DEPBAR|FENCE|MEMBAR|BSSY|BSYNC",
    "spill": r"LDL|STL",
    "memory": r"LD[SG]?|ST[SG]?|LDSM|STSM|UTMA\w+|UBLK\w+",
    "integer": r"U?(I[A-Z0-9]+|LOP3|PLOP3|LEA|SHF|MOV|PRMT|SEL|SGXT)|VI\w+|R2UR|CS2R",
}


@dataclass(frozen=True)
class Instruction:
    address: int
    guard: str | None
    # With its modifiers, as in "MUFU.EX2".
    opcode: str
    operands: str

    def __str__(self) -> str:
        guard = f"@{self.guard} " if self.guard else ""
        return f"{self.address:04x}  {guard}{self.opcode} {self.operands}".rstrip()

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def kind(self) -> str:
        """A coarse class, such as "matrix", "special", "float" or "spill"."""
        matches = (kind for kind, names in _KINDS.items() if re.fullmatch(names, self.mnemonic))
        return next(matches, "other")

    @property
    def multiply_adds(self) -> int:
        """What a matrix instruction computes for its whole warpgroup."""
        # ptxas closes an empty group with a product that has no accumulator.
        if self.kind != "matrix" or self.operands.startswith("RZ"):
            return 0
        return math.prod(map(int, self.opcode.split(".")[1].split("x")))


def mix(instructions: Iterable[Instruction]) -> Counter[str]:
    """How many instructions there are of each kind."""
    return Counter(instruction.kind for instruction in instructions)


@dataclass(frozen=True)
class Overlap:
    """What a warp issues while a group of its matrix instructions may be running."""

    # The instruction that closes the group.
    product: Instruction
    between: tuple[Instruction, ...]
    # None if no wait in the loop covers the group.
    wait: Instruction | None


@dataclass(frozen=True)
class Loop:
    """The instructions from a backward branch's target to the branch."""

    instructions: tuple[Instruction, ...]

    def __len__(self) -> int:
        return len(self.instructions)

    def __str__(self) -> str:
        return "\n".join(map(str, self.instructions))

    def mix(self) -> Counter[str]:
        return mix(self.instructions)

    def count(self, opcode: str) -> int:
        """The instructions whose opcode starts with `opcode`."""
        return sum(instruction.opcode.startswith(opcode) for instruction in self.instructions)

    @property
    def spills(self) -> int:
        return self.mix()["spill"]

    @property
    def multiply_adds(self) -> int:
        return sum(instruction.multiply_adds for instruction in self.instructions)

    def length_per(self, multiply_adds: int) -> float:
        """The loop's length, scaled to that much matrix work by one warpgroup."""
        return len(self) * multiply_adds / self.multiply_adds

    def overlaps(self) -> list[Overlap]:
        """One for each group of matrix instructions. A wait may be in a later iteration."""
        starts = (i for i, instruction in enumerate(self.instructions) if _closes(instruction))
        return [self._overlap_from(start) for start in starts]

    def _overlap_from(self, start: int) -> Overlap:
        limits = [n for i in self.instructions if (n := _groups_left_pending(i)) is not None]
        between: list[Instruction] = []
        newer_groups = 0
        for step in range(1, len(self) * (max(limits, default=0) + 1) + 1):
            instruction = self.instructions[(start + step) % len(self)]
            pending = _groups_left_pending(instruction)
            if pending is not None and pending <= newer_groups:
                return Overlap(self.instructions[start], tuple(between), instruction)
            newer_groups += _closes(instruction)
            between.append(instruction)
        return Overlap(self.instructions[start], tuple(between), None)


def _closes(instruction: Instruction) -> bool:
    return instruction.kind == "matrix" and "gsb0" in instruction.operands


def _groups_left_pending(instruction: Instruction) -> int | None:
    if not instruction.opcode.startswith("WARPGROUP.DEPBAR"):
        return None
    return int(instruction.operands.rpartition(",")[2], 16)


class Code:
    """One kernel's instructions and control flow, from the text that nvdisasm prints."""

    def __init__(self, listing: str) -> None:
        self.instructions: list[Instruction] = []
        labels: dict[str, int] = {}
        for line in listing.splitlines():
            if label := _LABEL.match(line):
                labels[label[1]] = len(self.instructions)
            elif found := _INSTRUCTION.match(line):
                self.instructions.append(Instruction(int(found[1], 16), *found.group(2, 3, 4)))
        self._successors = [self._successors_of(i, labels) for i in range(len(self.instructions))]

    def _successors_of(self, at: int, labels: dict[str, int]) -> list[int]:
        instruction = self.instructions[at]
        branches = instruction.mnemonic in ("BRA", "BRX")
        targets = [labels[name] for name in _TARGET.findall(instruction.operands) if branches]
        # A branch can also take its condition as a first operand.
        conditional = instruction.guard or (
            instruction.mnemonic == "BRA" and not instruction.operands.startswith("`")
        )
        ends = (branches or instruction.mnemonic in ("EXIT", "RET")) and not conditional
        return targets if ends or at + 1 == len(self.instructions) else [*targets, at + 1]

    def _reachable(self, start: int, avoiding: int | None = None) -> set[int]:
        seen: set[int] = set()
        pending = [start]
        while pending:
            at = pending.pop()
            if at != avoiding and at not in seen:
                seen.add(at)
                pending += self._successors[at]
        return seen

    def _innermost_spans(self) -> list[range]:
        # ptxas moves a barrier's retries behind the kernel's exit, from where they branch back.
        # Those are no loops: the branch can be reached without passing its target.
        spans = [
            range(target, at + 1)
            for at, targets in enumerate(self._successors)
            for target in targets
            if target <= at
            and any(i.multiply_adds for i in self.instructions[target : at + 1])
            and at not in self._reachable(0, avoiding=target)
        ]
        return [
            span
            for span in spans
            if not any(other != span and other[0] in span and other[-1] in span for other in spans)
        ]

    def _loop(self, span: range) -> Loop:
        return Loop(tuple(self.instructions[span.start : span.stop]))

    def loops(self) -> list[Loop]:
        """The innermost loops that hold a matrix instruction, in address order."""
        return [self._loop(span) for span in self._innermost_spans()]

    def loops_by_role(self) -> list[list[Loop]]:
        """The loops, grouped so that no warp can get from one group to another."""
        roles: list[tuple[set[int], list[Loop]]] = []
        for span in self._innermost_spans():
            reach = self._reachable(span.start)
            matrix = {at for at in reach if self.instructions[at].multiply_adds}
            joined = [role for role in roles if role[0] & matrix]
            roles = [role for role in roles if not role[0] & matrix]
            loops = [loop for _, members in joined for loop in members]
            roles.append((matrix.union(*(role[0] for role in joined)), [*loops, self._loop(span)]))
        return [loops for _, loops in roles]

    def steady_loops(self) -> list[Loop]:
        """Each role's leanest loop. Its others are the ones that apply a mask."""
        return [_leanest(loops) for loops in self.loops_by_role()]


def _leanest(loops: Sequence[Loop]) -> Loop:
    return min(loops, key=lambda loop: loop.length_per(1))


def disassemble(cubin: bytes) -> Code:
    """The code of a cubin that holds one kernel."""
    nvdisasm = _native.cuda_tool("nvdisasm")
    if nvdisasm is None:
        raise Error("cannot find nvdisasm; `pip install nvidia-cuda-nvdisasm` provides it")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([nvdisasm, "--print-code", file.name], capture_output=True, text=True)
    if done.returncode != 0:
        raise Error(f"nvdisasm cannot read the cubin: {done.stderr.strip()}")
    return Code(done.stdout)
