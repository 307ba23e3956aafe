"""Steps the warps of one multiprocessor through their loops, cycle by cycle."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from raddle.bench.replay._costs import PRIVATE_UNITS, SCHEDULERS, Cost, cost
from raddle.bench.replay._programs import WARP, WARPS_IN_GROUP, Barrier, Program, Step
from raddle.errors import Error
from raddle.machine import Machine

# Instructions of variable latency wait in a queue, and hold up their warp only when it is full.
_QUEUED_UNITS = ("exponential", "shuffle", "shared")
_QUEUE_LENGTH = 4
# The depth of the shallowest ring in which a load overlaps the work.
_LEAD_TRIPS = 2
# So that warps which wait for each other through rings end in an error.
_LONGEST_TRIP = 1_000_000


class _Operation:
    """A step with all that the inner loop asks of it worked out."""

    def __init__(self, step: Step, price: Cost) -> None:
        self.instruction = instruction = step.instruction
        self.control = control = instruction.control
        self.barrier = step.barrier
        self.cost = price
        self.stall = max(control.stall, 1 + control.yields)
        self.groups_left = instruction.groups_left_pending
        self.closes_group = instruction.closes_group
        self.waits_for_ring = instruction.opcode.startswith("SYNCS.PHASECHK")


@dataclass
class _Product:
    """One wgmma. The four warps of a warpgroup each issue it, and it runs once."""

    cost: Cost
    issuers: int = 0
    finished: float = math.inf


@dataclass
class Block:
    warps: list[Warp] = field(default_factory=list)
    # When the last of its computing warps ended each trip.
    trip_ends: list[int] = field(default_factory=list)
    arrivals: defaultdict[int, list[tuple[Warp, int, bool]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    products: dict[tuple[int, int], _Product] = field(default_factory=dict)
    given_first_turn: bool = False


class Warp:
    def __init__(self, program: Program, block: Block, trips: list[list[_Operation]]) -> None:
        self.program, self.block, self.trips = program, block, trips
        self.group = program.warp // WARPS_IN_GROUP
        self.computes = program.loop.multiply_adds > 0
        self.scheduler = program.warp % SCHEDULERS
        # The way to the loop counts as trip -1.
        self.trip = -1 if trips[0] else 0
        self.operations = trips[self.trip + 1]
        self.position = 0
        # The cycles before `ready` are already put down to some reason.
        self.ready = 0.0
        self.last_address = self.blocked_from = 0
        self.scoreboards = [(0.0, "")] * 6
        self.products_issued = 0
        self.products: deque[_Product] = deque()
        self.groups: deque[_Product] = deque()
        # Cycles by address and reason, in this trip and in each earlier one.
        self.cycles: Counter[tuple[int, str]] = Counter()
        self.history: list[tuple[int, Counter[tuple[int, str]]]] = []


class Multiprocessor:
    def __init__(
        self, programs: Sequence[Program], machine: Machine, blocks: int, queue: int | None
    ) -> None:
        self.now = 0
        self.blocks = [Block() for _ in range(blocks)]
        self._machine = machine
        self._queue = queue
        steps = {step for p in programs for trip in (p.entry, *p.trips) for step in trip}
        operations = {step: _Operation(step, cost(step.instruction, machine)) for step in steps}
        for program in programs:
            trips = [[operations[s] for s in trip] for trip in (program.entry, *program.trips)]
            for block in self.blocks:
                block.warps.append(Warp(program, block, trips))
        youngest_first = [warp for block in self.blocks for warp in block.warps][::-1]
        self._schedulers = [
            [warp for warp in youngest_first if warp.scheduler == index]
            for index in range(SCHEDULERS)
        ]
        self._last: list[Warp | None] = [None] * SCHEDULERS
        self._free: defaultdict[tuple[str, int], float] = defaultdict(float)
        self._queued: defaultdict[tuple[str, int], deque[float]] = defaultdict(
            lambda: deque(maxlen=_QUEUE_LENGTH)
        )

        self._waiting_products: deque[_Product] = deque()
        self._running: _Product | None = None
        # Cycles of work that are left.
        self._multiplying = self._reading = self._writing = 0.0
        # What the last product left of its last cycle.
        self._spare = 0.0
        loads = {
            s.instruction: s.loaded_bytes for p in programs for s in p.trips[-1] if s.loaded_bytes
        }
        self.write_cycles: float = sum(loads.values()) / machine["rates"]["shared"]

    def run(self, trips: int) -> None:
        """Until every block has ended that many trips."""
        for trip in range(1, trips + 1):
            for block in self.blocks:
                limit = self.now + _LONGEST_TRIP
                while len(block.trip_ends) < trip:
                    for scheduler in range(SCHEDULERS):
                        self._schedule(scheduler)
                    self._multiply()
                    self.now += 1
                    if self.now > limit:
                        raise Error(f"a trip does not end in {_LONGEST_TRIP} cycles")

    def _schedule(self, scheduler: int) -> None:
        """Stays with the last warp while it can issue, and then takes the youngest that can."""
        ready = []
        for warp in self._schedulers[scheduler]:
            if warp.ready > self.now:
                continue
            if obstacle := self._obstacle(warp):
                reason, until = obstacle
                warp.ready = resumes = math.ceil(until)
                address = warp.operations[warp.position].instruction.address
                warp.cycles[address, reason] += resumes - self.now
            else:
                ready.append(warp)
        if not ready:
            return
        last = self._last[scheduler]
        chosen = self._last[scheduler] = last if last and last in ready else ready[0]
        for warp in ready:
            address = warp.operations[warp.position].instruction.address
            warp.cycles[address, "issue" if warp is chosen else "not selected"] += 1
        self._issue(chosen)

    def _obstacle(self, warp: Warp) -> tuple[str, float] | None:
        """Why a warp cannot issue, and when to look again."""
        operation, now = warp.operations[warp.position], self.now
        for index in operation.control.waits:
            until, reason = warp.scoreboards[index]
            if until > now:
                return reason, until
        unit = operation.cost.unit
        if unit == "tensor":
            while warp.products and warp.products[0].finished <= now:
                warp.products.popleft()
            if self._queue and len(warp.products) >= self._queue:
                return "tensor queue", now + 1
        elif unit in _QUEUED_UNITS:
            starts = self._queued[unit, warp.scheduler]
            if len(starts) == _QUEUE_LENGTH and starts[0] >= now + 1:
                return f"{unit} busy", now + 1
        elif unit:
            if self._free[unit, warp.scheduler] >= now + 1:
                return f"{unit} busy", now + 1
        elif operation.groups_left is not None:
            while len(warp.groups) > operation.groups_left:
                oldest = warp.groups[0]
                until = min(oldest.finished, now) + oldest.cost.latency
                if until > now or oldest.finished > now:
                    return "product", max(until, now + 1)
                warp.groups.popleft()
        elif operation.waits_for_ring and warp.trip >= len(warp.block.trip_ends) + _LEAD_TRIPS:
            return "ring", now + 1
        return None

    def _issue(self, warp: Warp) -> None:
        operation, now = warp.operations[warp.position], self.now
        price, control = operation.cost, operation.control
        start: float = now
        if price.unit == "tensor":
            self._issue_product(warp, operation)
        elif price.unit:
            start = self._occupy(price.unit, warp.scheduler, price.cycles)
        read = start + self._machine["latencies"]["arithmetic"]
        for index, until in ((control.read, read), (control.write, start + price.latency)):
            if index is not None and until > warp.scoreboards[index][0]:
                warp.scoreboards[index] = (until, f"{operation.instruction.mnemonic} latency")
        warp.ready = now + operation.stall
        warp.last_address = operation.instruction.address
        if operation.stall > 1:
            warp.cycles[warp.last_address, "stall count"] += operation.stall - 1
        if operation.barrier:
            self._arrive(warp, operation, operation.barrier)
        warp.position += 1
        if warp.position == len(warp.operations):
            self._end_trip(warp)

    def _occupy(self, unit: str, scheduler: int, cycles: float) -> float:
        """Returns when the work starts."""
        pipe = (unit, scheduler if unit in PRIVATE_UNITS else 0)
        start = max(self._free[pipe], self.now)
        self._free[pipe] = start + cycles
        if unit in _QUEUED_UNITS:
            self._queued[unit, scheduler].append(start)
        return start

    def _issue_product(self, warp: Warp, operation: _Operation) -> None:
        key = (warp.group, warp.products_issued)
        product = warp.block.products.setdefault(key, _Product(operation.cost))
        warp.products_issued += 1
        warp.products.append(product)
        if operation.closes_group:
            warp.groups.append(product)
        product.issuers += 1
        if product.issuers == WARPS_IN_GROUP:
            self._waiting_products.append(warp.block.products.pop(key))

    def _multiply(self) -> None:
        """One cycle of the tensor cores. Shared memory serves warps, then products, then TMA."""
        while self._running is None and self._waiting_products:
            product = self._waiting_products.popleft()
            if product.cost.cycles:
                self._running = product
                self._multiplying = product.cost.cycles - self._spare
                self._reading = product.cost.reads
            else:
                product.finished = self.now
        if self._free["shared", 0] < self.now + 1:
            overdue = self._writing > self.write_cycles * len(self.blocks)
            if self._reading > 0 and not overdue:
                self._reading -= 1
            elif self._writing > 0:
                self._writing -= 1
        if self._running:
            self._multiplying -= 1
            if self._multiplying <= 0 and self._reading <= 0:
                self._running.finished = self.now + 1
                self._running = None
                self._spare = -self._multiplying % 1

    def _arrive(self, warp: Warp, operation: _Operation, barrier: Barrier) -> None:
        block = warp.block
        waits = not operation.instruction.opcode.startswith("BAR.ARV")
        if waits:
            warp.blocked_from, warp.ready = int(warp.ready), math.inf
        arrivals = block.arrivals[barrier.number]
        arrivals.append((warp, self.now, waits))
        if len(arrivals) * WARP >= (barrier.threads or len(block.warps) * WARP):
            self._release(block, barrier.number)
        elif all(other.ready == math.inf for other in block.warps if other.computes):
            self._give_first_turn(block)

    def _release(self, block: Block, number: int) -> None:
        arrivals = block.arrivals.pop(number)
        near = self._machine["issue_cycles"]["synchronize"]
        far = self._machine["latencies"]["handoff"]
        for warp, _, waits in arrivals:
            if waits:
                seen = (at + (near if w.group == warp.group else far) for w, at, _ in arrivals)
                warp.ready = resumes = math.ceil(max(self.now + 1, warp.blocked_from, *seen))
                warp.cycles[warp.last_address, "barrier"] += resumes - warp.blocked_from

    def _give_first_turn(self, block: Block) -> None:
        """The guard that lets one role go first may depend on a size, which is not known."""
        if block.given_first_turn:
            addresses = sorted({f"{w.last_address:04x}" for w in block.warps if w.computes})
            raise Error(f"the warps wait for each other at the barriers at {', '.join(addresses)}")
        block.given_first_turn = True
        waiting = (
            (warp.program.warp, number)
            for number, arrivals in block.arrivals.items()
            for warp, _, waits in arrivals
            if waits and warp.computes
        )
        self._release(block, min(waiting)[1])

    def _end_trip(self, warp: Warp) -> None:
        warp.history.append((self.now, warp.cycles))
        warp.cycles = Counter()
        warp.trip += 1
        warp.position = 0
        warp.operations = warp.trips[min(warp.trip + 1, len(warp.trips) - 1)]
        block = warp.block
        if min(other.trip for other in block.warps if other.computes) > len(block.trip_ends):
            block.trip_ends.append(self.now)
            self._writing += self.write_cycles
