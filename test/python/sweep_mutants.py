"""Mutates the synchronisation of every workload's emitted code, and lists the survivors."""

import argparse
import collections
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from harmless import RELEASES, lets_one_access_by, releases_early, shifts_a_loader, why_harmless
from mutants import Kernel, Lines, Site, runs_of
from tilings import without_copiers
from workloads import WORKLOADS, Workload, as_tuple

import raddle as rd
from raddle import sim

TARGETS = ("sm_90a", "gfx942", "gfx950")

# The sizes that loops run over, and one tile in each of the others.
_SWEPT = ("K", "T", "R", "C")
_ONE_TILE = {"Z": 1, "M": 8, "N": 8, "S": 8, "H": 1}
_MANY_TILES = _ONE_TILE | {"Z": 5, "B": 5, "L": 2}
# How many accesses and sites on each side make up a neighbourhood.
_NEAR = 4


@dataclass
class Outcome:
    caught: list[tuple[Kernel, Site, str]] = field(default_factory=list)
    survivors: list[tuple[Kernel, Site, str]] = field(default_factory=list)
    # No call runs these, so nothing is known of them.
    unreached: list[tuple[Kernel, Site]] = field(default_factory=list)

    def reason(self, kernel: Kernel, site: Site, change: str) -> str | None:
        if reason := why_harmless(kernel, site, change):
            return reason
        # The loader takes its rings and tiles in order, so only some releases hold it back.
        # Those must be caught, or the simulator is blind to all of them.
        if releases_early(kernel, site, change) and self._catches(kernel, RELEASES, "hasten"):
            return "in every call, the loader waits for a later release before it fills the slot"
        if (
            lets_one_access_by(site, change)
            and (kernel, site, "delete") in self.caught
            and self._catches(kernel, [site.kind], change)
        ):
            return "its deletion is caught, and the one access that gets by is to another slot"
        if shifts_a_loader(kernel, site, change) and self._catches(kernel, ["s.barrier"], "delete"):
            return "the loading role shifts by one barrier, which its slots have to spare"
        return None

    def _catches(self, kernel: Kernel, kinds: Sequence[str], change: str) -> bool:
        return any(
            (own, made) == (kernel, change) and site.kind in kinds
            for own, site, made in self.caught
        )

    def unexplained(self) -> list[str]:
        return [_label(*survivor) for survivor in self.survivors if not self.reason(*survivor)]


def _label(kernel: Kernel, site: Site, change: str = "") -> str:
    return f"{kernel.name}:{site.line}: {change} {site.name}"


def _covering(kernel: Kernel, site: Site) -> list[int]:
    """The first calls that together show the site in each of its neighbourhoods."""

    def first_kinds(side: Lines) -> tuple[str, ...]:
        kinds = {}
        for line in side:
            kinds[kernel.kinds[line]] = None
            if len(kinds) == _NEAR:
                break
        return tuple(kinds)

    seen, calls = set(), []
    for call, before, after in zip(site.calls, site.before, site.after, strict=True):
        near = first_kinds(before), first_kinds(after)
        if near not in seen:
            seen.add(near)
            calls.append(call)
    return list(dict.fromkeys(calls))


def mutate(compiled: rd.Compiled, calls: Sequence[Sequence[object]], every: int) -> Outcome:
    """Runs each mutant on the calls that reach it. One multiprocessor makes blocks loop."""

    def results(artifact: rd.Compiled, call: int, **options: object) -> list[bytes]:
        arrays = artifact.simulate(*calls[call], seed=call, sm_count=1, **options)
        return [array.tobytes() for array in as_tuple(arrays)]

    expected, runs = [], []
    for call in range(len(calls)):
        traces = {}
        expected.append(results(compiled, call, trace=traces))
        runs.append({name: runs_of(trace) for name, trace in traces.items()})
    outcome = Outcome()
    for name in dict.fromkeys(name for kernels in runs for name in kernels):
        file = name + (".ll" if compiled.target.startswith("gfx") else ".ptx")
        own = [kernels.get(name, []) for kernels in runs]
        kernel = Kernel(name, compiled._files[file].decode(), own)
        reached = [set().union(*warps) for warps in own]
        for site in list(kernel.sites.values())[::every]:
            reaching = [call for call, lines in enumerate(reached) if site.line in lines]
            if not reaching:
                outcome.unreached.append((kernel, site))
                continue
            for change, code in kernel.mutants(site):
                mutant = rd.Compiled(compiled._files | {file: code.encode()})
                label = _label(kernel, site, change)
                is_explained = why_harmless(kernel, site, change)
                tried = _covering(kernel, site) if is_explained else reaching
                try:
                    is_same = [results(mutant, call) == expected[call] for call in tried]
                except sim.Fault as fault:
                    assert fault.kind != "unsupported", f"{label} is invalid code: {fault}"
                    outcome.caught.append((kernel, site, change))
                else:
                    assert all(is_same), f"{label} changes the result with no fault"
                    outcome.survivors.append((kernel, site, change))
    return outcome


def _trials(workload: Workload) -> list[dict[str, int]]:
    """The workload's own, then loops of many lengths, in one tile and in many."""
    first, *small = workload.trials
    # Queries and keys may share one size.
    swept = first.keys() & _SWEPT or {"S"}

    def resized(length: int, others: dict[str, int]) -> dict[str, int]:
        sizes = others | dict.fromkeys(swept, length)
        return {name: sizes.get(name, size) for name, size in first.items()}

    many = _MANY_TILES if {"Z", "B"} & first.keys() else _MANY_TILES | {"M": 1032}
    more = [resized(712, _ONE_TILE), resized(240, many | {"S": 200, "B": 3})]
    more += [resized(length, many) for length in range(40, 520, 64)]
    # A ring that is filled once for each tile must go round too.
    more.append(resized(40, many | {"M": 2 * many["M"]}))
    # A kernel for few rows, or for a paged cache, has its many tiles along other sizes.
    more.append(resized(264, {"N": 1032, "B": 3, "L": 40, "S": 8, "Z": 1}))
    # The diagonal of a causal mask must cross more blocks of keys than a ring has slots.
    if {"S", "T"} <= first.keys():
        more.append(resized(752, _ONE_TILE | {"S": 392}))
    if "P" in first:
        more.append(first | {"B": 1, "L": 160, "P": 160})
    # A loop that is split among blocks must be far longer.
    longer = 8 * max(first.get(name, 0) for name in swept)
    more.append(resized(longer, _ONE_TILE))
    if (cache := workload.typical.get("T", 0) // 12) > longer:
        more.append(resized(cache, _ONE_TILE | {"B": 1}))
    # The small ones reach the fallback, whose loops must go round too.
    more += [
        {name: 203 if name in swept else size for name, size in trial.items()} for trial in small
    ]
    trials = [*small, first, *more]
    return [trial for n, trial in enumerate(trials) if trial not in trials[:n]]


def mutate_workload(workload: Workload, target: str, every: int = 1) -> Outcome:
    compiled = workload.operator.compile(
        *workload.types, target=target, typical=workload.typical, constants=workload.constants
    )
    rng = np.random.default_rng(0)
    calls = [workload.arguments(rng, trial) for trial in _trials(workload)]
    # Most mutants fault on a small one.
    calls.sort(key=lambda arguments: sum(map(np.size, arguments)))
    return mutate(without_copiers(compiled), calls, every)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--target", action="append", help=f"by default {', '.join(TARGETS)}")
    options = parser.parse_args()
    is_explained = True
    for name in options.workloads:
        for target in options.target or TARGETS:
            outcome = mutate_workload(WORKLOADS[name], target)
            caught, survivors = len(outcome.caught), len(outcome.survivors)
            print(f"{name} on {target}: {caught} caught, {survivors} survive")
            groups = collections.defaultdict(list)
            for survivor in outcome.survivors:
                groups[outcome.reason(*survivor) or "UNEXPLAINED"].append(_label(*survivor))
            for unreached in outcome.unreached:
                groups["not mutated, since no call reaches it"].append(_label(*unreached))
            for reason, labels in groups.items():
                print(f"  {reason}", *labels, sep="\n    ", flush=True)
            # With nothing caught, the sweep shows nothing.
            is_explained &= not outcome.unexplained() and (caught > 0 or survivors == 0)
    sys.exit(not is_explained)


if __name__ == "__main__":
    main()
