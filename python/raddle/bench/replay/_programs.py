"""Works out which loop each warp of a block runs, and what its barriers are."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from raddle.bench.replay._values import Values, operands
from raddle.bench.sass import Code, Instruction, Loop
from raddle.errors import Error

WARP = 32
WARPS_IN_GROUP = 4
# Guards on the trip's number can keep the first few trips from taking turns.
_TRIPS_FOLLOWED = 4
_LONGEST_WALK = 100_000


@dataclass(frozen=True)
class Barrier:
    number: int
    # None stands for the whole block.
    threads: int | None


@dataclass(frozen=True)
class Step:
    """An instruction, as one warp meets it."""

    instruction: Instruction
    barrier: Barrier | None = None
    # What it tells an mbarrier to expect from TMA.
    loaded_bytes: int = 0


@dataclass(frozen=True)
class Program:
    warp: int
    loop: Loop
    # The barriers on the way to the loop, which decide who has the first turn.
    entry: tuple[Step, ...]
    # The last of these repeats.
    trips: tuple[tuple[Step, ...], ...]


def _barrier(instruction: Instruction, values: Values) -> Barrier | None:
    if instruction.mnemonic != "BAR" or values.runs(instruction) == 0:
        return None
    names = [name for name in operands(instruction) if "P" not in name]
    known = [value for name in names if (value := values.read(name)) is not None]
    if len(known) < len(names):
        return Barrier(-1, None)
    if len(names) == 1:
        return Barrier(known[0] & 15, None)
    # One register can hold both, with the count in its upper half.
    packed = names[0] == names[1] and names[0].startswith("R")
    return Barrier(known[0] & 15, known[1] >> 16 if packed else known[1])


def _step(instruction: Instruction, values: Values) -> Step:
    expects = instruction.opcode.startswith("SYNCS.ARRIVE") and "A1T0" not in instruction.opcode
    runs = values.runs(instruction) != 0
    loaded = values.read(operands(instruction)[-1]) if expects and runs else 0
    return Step(instruction, _barrier(instruction, values), loaded or 0)


class _Route:
    """The ways from a kernel's entry to one loop."""

    def __init__(self, code: Code, loop: Loop) -> None:
        self.loop = loop
        self._code = code
        self._head = code.instructions.index(loop.instructions[0])
        self._distance = {self._head: 0}
        pending = deque([self._head])
        while pending:
            at = pending.popleft()
            for earlier in code.predecessors[at]:
                if earlier not in self._distance:
                    self._distance[earlier] = self._distance[at] + 1
                    pending.append(earlier)

    def _choices(self, at: int, values: Values) -> list[int]:
        instruction, targets = self._code.instructions[at], self._code.successors[at]
        taken = values.runs(instruction)
        if instruction.opcode.startswith("BRA.DIV") or taken == 0:
            targets = targets[-1:]
        elif taken and instruction.condition and instruction.mnemonic in ("BRA", "EXIT"):
            # A branch with a guard and a condition of its own may still fall through.
            doubly = instruction.guard and "," in instruction.operands
            targets = targets if doubly else targets[:-1]
        return sorted(filter(self._distance.__contains__, targets), key=self._distance.__getitem__)

    def _walk(self, warp: int) -> tuple[Values, tuple[Step, ...]] | None:
        """Takes the shortest way wherever a branch depends on something unknown."""
        pending: list[tuple[int, Values, tuple[Step, ...]]]
        pending = [(0, Values.at_entry(warp * WARP), ())]
        # What all visits to a fork knew. One that knows otherwise may get further.
        forks: dict[int, set[tuple[str, int]]] = {}
        for _ in range(_LONGEST_WALK):
            if not pending:
                break
            at, values, barriers = pending.pop()
            if at == self._head:
                return values, barriers
            instruction = self._code.instructions[at]
            if barrier := _barrier(instruction, values):
                barriers += (Step(instruction, barrier),)
            choices = self._choices(at, values)
            values.execute(instruction)
            if len(choices) == 1:
                pending.append((choices[0], values, barriers))
            elif at not in forks or not forks[at] <= values.facts:
                forks[at] = forks.get(at, values.facts) & values.facts
                pending += [(choice, values.copy(), barriers) for choice in reversed(choices)]
        return None

    def program(self, warp: int) -> Program | None:
        """None if that warp cannot get to the loop."""
        if (arrival := self._walk(warp)) is None:
            return None
        values, entry = arrival
        trips = []
        for _ in range(_TRIPS_FOLLOWED):
            steps = []
            for instruction in self.loop.instructions:
                steps.append(step := _step(instruction, values))
                if step.barrier and step.barrier.number < 0:
                    raise Error(f"cannot tell which barrier warp {warp} means at {instruction}")
                values.execute(instruction)
            trips.append(tuple(steps))
        return Program(warp, self.loop, entry, tuple(trips))


def _first(routes: Sequence[_Route], warp: int) -> Program | None:
    return next(filter(None, (route.program(warp) for route in routes)), None)


def programs(code: Code, threads: int) -> list[Program]:
    """One for each warp that runs a steady loop, or a loop that loads with TMA."""
    computing = [_Route(code, loop) for loop in code.steady_loops()]
    if not computing:
        raise Error("the kernel has no loop around a wgmma, so there is nothing to replay")
    # A loop that fills or drains the rings serves fewer of them than the steady one.
    busiest_first = sorted(code.loading_loops(), key=lambda loop: -loop.count("SYNCS"))
    loading = [_Route(code, loop) for loop in busiest_first]
    found: list[Program] = []

    def unclaimed(routes: Sequence[_Route]) -> list[_Route]:
        return [route for route in routes if all(route.loop is not p.loop for p in found)]

    warps = range(threads // WARP)
    for first in warps[::WARPS_IN_GROUP]:
        group = warps[first : first + WARPS_IN_GROUP]
        # Where memory decides a warp's role, the roles are dealt out in order.
        leader = (
            _first(unclaimed(computing), first)
            or _first(unclaimed(loading), first)
            or _first(computing, first)
        )
        if leader and leader.loop.multiply_adds:
            if len(group) < WARPS_IN_GROUP:
                raise Error(f"{threads} threads leave the warpgroup of warp {first} incomplete")
            found += [replace(leader, warp=warp) for warp in group]
            continue
        for warp in group:
            if program := _first(unclaimed(loading), warp):
                found.append(program)
    if missed := unclaimed(computing):
        head = missed[0].loop.instructions[0].address
        raise Error(f"none of {threads} threads gets to the loop at {head:04x}")

    used = {step.barrier for program in found for step in program.trips[-1]}
    return [replace(p, entry=tuple(s for s in p.entry if s.barrier in used)) for p in found]


def without_overlap(block: Sequence[Program]) -> list[Program]:
    """The same programs, with each product waited for at once and no turns."""
    steps = [step for program in block for step in program.trips[-1]]
    turns = {s.barrier for s in steps if s.instruction.opcode.startswith("BAR.ARV")} - {None}

    def serial(steps: Sequence[Step]) -> tuple[Step, ...]:
        result = []
        for step in steps:
            instruction = step.instruction
            if step.barrier not in turns and instruction.groups_left_pending is None:
                result.append(step)
            elif instruction.control.waits:
                result.append(Step(replace(instruction, opcode="NOP", operands="")))
            if instruction.closes_group:
                wait = Instruction(instruction.address, None, "WARPGROUP.DEPBAR.LE", "gsb0, 0x0")
                result.append(Step(wait))
        return tuple(result)

    return [replace(p, entry=serial(p.entry), trips=tuple(map(serial, p.trips))) for p in block]
