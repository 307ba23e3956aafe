"""The sentences that the text and the page share. A report of an older compiler lacks some keys."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

Entry: TypeAlias = Mapping[str, Any]

UNITS = {
    "tensor": "tensor cores",
    "exponential": "special functions",
    "fma": "f32 multiply-add",
    "alu": "integer, compare",
    "shuffle": "shuffles",
    "issue": "instruction issue",
    "shared": "shared memory",
    "l2": "L2 cache",
    "dram": "DRAM",
}
IMPOSED_PHASES = "Even phases between the sub-tiles were imposed on the solver, not found by it"
_BOUNDS = {
    "tensor": "the tensor cores",
    "exponential": "the special-function unit",
    "fma": "the f32 multiply-add units",
    "alu": "the integer and compare units",
    "role": "the busiest role",
    "recurrence": "the chain of steps from one trip to the next",
}
_STATUSES = {
    "optimal": "no schedule of these steps is faster under the machine model",
    "feasible": "legal, but not proved best",
    "fallback": "the solver gave up, so the steps run one after the other",
}
_VERBS = {
    **dict.fromkeys(("maximumf", "maxsi", "maxnumf"), "maximum"),
    **dict.fromkeys(("minimumf", "minsi", "minnumf"), "minimum"),
    **dict.fromkeys(("extf", "extsi", "extui", "sitofp", "uitofp", "fptosi", "trunci"), "convert"),
    **{
        name + kind: verb
        for kind in "fi"
        for name, verb in (
            ("add", "add"),
            ("sub", "subtract"),
            ("mul", "multiply"),
            ("cmp", "compare"),
            ("abs", "abs"),
        )
    },
    "divf": "divide",
    "negf": "negate",
    "fma": "multiply-add",
    "truncf": "round",
    "rescale": "repair",
    "gather": "read",
    "read": "read shared memory",
    "deposit": "hand over",
}
_EFFECTS = {
    "bound": "bounds the loop over {0}, so blocks that it removes are never loaded",
    "surveyed": "is looked up before the loop over {0}, which passes over the blocks it removes",
    "tested": "is tested at each {0}, which is passed over if no row of the tile keeps it",
    "masked": "skips nothing; it masks the terms on every trip over {0}",
}


class Note(NamedTuple):
    """A sentence, perhaps about a piece of the spec and its line."""

    text: str
    subject: str = ""
    line: str | None = None


def short(line: object) -> str:
    return os.path.basename(str(line or ""))


def subject(fusion: Entry) -> str:
    indices = ", ".join(fusion.get("varies_with", ()))
    return str(fusion["reduction"]) + (f" for each {indices}" if indices else "")


def details(fusion: Entry) -> list[str]:
    text = re.sub(r"(?<= at )/.*/(?=[^/]*:\d)", "", fusion["detail"])
    return [part for part in text.split("; ") if part]


def workspace(report: Entry) -> str | None:
    size = report.get("workspace_bytes", 0)
    if size is None:
        return "more than any memory holds at the typical sizes"
    return f"{size} bytes at the typical sizes" if size else None


def variants(kernel: Entry) -> Iterator[Entry]:
    """A stage's kernels, in the order in which a launch tries them."""
    yield kernel
    if "fallback" in kernel:
        yield from variants(kernel["fallback"])


def resources(kernel: Entry) -> str:
    return (
        f"{kernel['threads']} threads, {kernel['shared_bytes']} bytes of shared memory, "
        f"{kernel['registers']} registers at entry, {kernel['spill_bytes']} bytes spilled"
    )


def tiles(kernel: Entry) -> str | None:
    chosen = kernel.get("tiles", {})
    extents = {key: f"{tile['extent']} of {tile['index']}" for key, tile in chosen.items()}
    if not extents:
        return None
    tile = " by ".join(extents[key] for key in ("rows", "columns") if key in extents)
    loop = f", and each trip of the loop takes {extents['loop']}" if "loop" in extents else ""
    return f"a tile is {tile or 'one element'}{loop}"


def skips(kernel: Entry) -> Iterator[Note]:
    for mask in kernel.get("masks", ()):
        for part in mask["conditions"]:
            effect = _EFFECTS[part["effect"]].format(mask["index"])
            yield Note(effect, part["condition"], part["line"])
        if mask["trips"] < mask["trips_unmasked"]:
            yield Note(
                f"at the typical sizes, an average tile makes about {mask['trips']:.0f} of "
                f"{mask['trips_unmasked']:.0f} trips over {mask['index']}"
            )
    lines = {
        operation.get("line"): None
        for schedule in kernel["schedules"]
        for step in steps(schedule)
        for operation in step.get("operations", ())
        if operation["name"] == "rescale"
    }
    for line in lines:
        yield Note("the repair is skipped unless the running extreme has moved far", line=line)


def warnings(kernel: Entry) -> Iterator[Note]:
    for product in kernel.get("off_tensor_cores", ()):
        yield Note("stays off the tensor cores", f"sum over {product['index']}", product["line"])
    if kernel.get("loop_spills"):
        yield Note(f"{kernel['loop_spills']} loads and stores of spilled registers are in loops")
    yield from map(Note, kernel.get("ptxas_notes", ()))


def steps(schedule: Entry) -> list[Entry]:
    return [step for role in schedule["roles"] for step in role["steps"]]


def bound(schedule: Entry) -> str:
    cause = str(schedule["bound_by"])
    return _BOUNDS.get(cause, UNITS.get(cause, cause))


def verdict(schedule: Entry) -> str:
    ii, least = schedule["ii"], schedule["lower_bound"]
    cause = f"bound by {bound(schedule)}"
    if ii > least:
        cause = f"{ii - least} over the bound of {least} set by {bound(schedule)}"
    status = schedule["status"]
    return f"{ii} cycles a trip, {cause}; {status}: {_STATUSES[status]}"


def shares(schedule: Entry) -> dict[str, float]:
    """How much of a trip each unit works, in the order of UNITS."""
    cycles: Counter[str] = Counter()
    for step in steps(schedule):
        cycles.update(step.get("demand", {}))
    return {unit: cycles[unit] / schedule["ii"] for unit in UNITS if cycles[unit]}


def peak_registers(role: Entry) -> int:
    return max((step.get("live_registers", 0) for step in role["steps"]), default=0)


def lines_of(step: Entry) -> list[str]:
    return list({x["line"]: None for x in step.get("operations", ()) if x.get("line")})


def _action(operation: Entry) -> str:
    name: str = operation["name"]
    verb = _VERBS.get(name, name)
    if "index" in operation:
        return f"{verb} over {operation['index']}"
    return f"{verb} {operation['tensor']}" if "tensor" in operation else verb


def actions(step: Entry, schedule: Entry) -> list[str]:
    """What a step does, in order."""
    if step["name"].startswith("wait "):
        awaited = next(x for x in steps(schedule) if f"wait {x['name']}" == step["name"])
        return [f"wait for {', '.join(actions(awaited, schedule))}"]
    return list(dict.fromkeys(map(_action, step.get("operations", ())))) or [step["name"]]


def ring_name(ring: Entry, schedule: Entry) -> str:
    load = next(step for step in steps(schedule) if step["name"] == ring["name"])
    tensors = {x["tensor"]: None for x in load.get("operations", ()) if "tensor" in x}
    if tensors:
        return ", ".join(tensors)
    sums = (x["index"] for x in load.get("operations", ()) if x["name"] == "product")
    what = next((f"sum over {index}" for index in sums), "factor")
    subtile = ring["name"].partition(".")[2]
    return f"{what} {subtile}" if subtile else str(ring["name"])


def ring_size(ring: Entry, schedule: Entry) -> str:
    slots = f"{ring['depth']} slot{'s' * (ring['depth'] != 1)}"
    if not ring.get("slot_columns"):
        return f"{slots} of {ring['slot_bytes']} bytes"
    under = (
        f", over {ring_name(x, schedule)}" for x in schedule["rings"] if x["name"] == ring["over"]
    )
    return f"{slots} of {ring['slot_columns']} columns of tensor memory{next(under, '')}"


def kind(step: Entry) -> str:
    """The step's name without its sub-tile, which its twins in other sub-tiles share."""
    return str(step["name"]).partition(".")[0]


def time_of(step: Entry, schedule: Entry) -> int:
    """When the step starts for the first trip."""
    return int(step["stage"] * schedule["ii"] + step["start"])


def lag(role: Entry, schedule: Entry) -> int | None:
    """By how many cycles a role trails the first, if it is a copy of that one."""
    first = schedule["roles"][0]
    own, theirs = (
        sorted((kind(step), time_of(step, schedule)) for step in x["steps"]) for x in (role, first)
    )
    if role is first or not own or [name for name, _ in own] != [name for name, _ in theirs]:
        return None
    lags = {a - b for (_, a), (_, b) in zip(own, theirs, strict=True)}
    return lags.pop() if len(lags) == 1 else None


def role_summary(role: Entry, schedule: Entry) -> str:
    warps = f"{role['warps']} warp{'s' * (role['warps'] != 1)}"
    summary = f"{role['name']}, {warps} with {role['registers']} registers"
    if not role["steps"]:
        return f"{summary}; it works only outside the loop"
    if (cycles := lag(role, schedule)) is None:
        return summary
    return f"{summary}; as role 0, {abs(cycles)} cycles {'earlier' if cycles < 0 else 'later'}"
