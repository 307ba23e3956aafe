"""What a report predicts of a call's time, and where that goes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from raddle._explain.wording import UNITS, Entry, Note, short, variants

#: A call is slow if it takes this many times its bound, and at least this long.
SLOW_RATIO, SLOW_SECONDS = 4, 20e-6

_CAUSES = {
    "launch": "launches",
    "products": "products that are padded, repeated or of a slower type",
    "loop": "the main loop beyond its products (busiest: {loop})",
    "rest": "work outside a pipelined loop (busiest: {rest})",
    "idle": "multiprocessors that have no block, of which there are {blocks:.0f}",
    "dram": "traffic with DRAM beyond the least, or not hidden",
}
_ADVICE = {
    "launch": "give each call more work, or capture the calls in a graph",
    "products": "see what `explain()` says is computed again, and which masks skip nothing",
    "loop": "see the busiest steps of the loop in `explain()`",
    "rest": "see what `explain()` says stays off the tensor cores",
    "idle": "state the real sizes in `typical`",
    "dram": "see what `explain()` says is stored between kernels",
}


class Loss(NamedTuple):
    seconds: float
    #: A key of the kernel's `time`.
    part: str
    kernel: Entry

    def __str__(self) -> str:
        units = {key: UNITS[unit] for key, unit in self.kernel["busiest"].items()}
        cause = _CAUSES[self.part].format(blocks=self.kernel["blocks"], **units)
        return f"{duration(self.seconds)} to {cause}, in {self.kernel['name']}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:,.{2 if seconds < 100 * size else 0}f} {unit}"
    if seconds < 1e-7:
        return f"{seconds * 1e9:.2g} ns"
    return f"{seconds * 1e6:.{1 if seconds < 1e-4 else 0}f} µs"


def is_known(report: Entry) -> bool:
    """Older compilers predicted nothing, and a formula that came fused has no bound."""
    return "bound" in report and all("time" in kernel for kernel in report["kernels"])


def _limit(report: Entry) -> str:
    return "products" if report["bound"]["products"] > report["bound"]["memory"] else "dram"


def largest_loss(report: Entry) -> Loss:
    """Kernels share the bound by their parts of the work that sets it."""
    limit = _limit(report)
    spent = sum(kernel["time"][limit] for kernel in report["kernels"])
    lost = max(1 - report["bound_seconds"] / spent, 0) if spent else 0
    losses = (
        Loss(seconds * (lost if part == limit else 1), part, kernel)
        for kernel in report["kernels"]
        for part, seconds in kernel["time"].items()
    )
    return max(losses, key=lambda loss: loss.seconds)


def summary(report: Entry) -> Iterator[str]:
    if not is_known(report):
        return
    predicted, bound = report["predicted_seconds"], report["bound_seconds"]
    limit = "its products" if _limit(report) == "products" else "memory"
    yield (
        f"Predicted: {duration(predicted)} at the typical sizes, which is {bound / predicted:.0%} "
        f"of the speed that {limit} would allow ({duration(bound)})"
    )
    yield f"Largest loss: {largest_loss(report)}"


def declined(kernel: Entry) -> Iterator[Note]:
    for path in kernel.get("declined", ()):
        yield Note(f"{path['what']}, because {path['why']}", line=path["line"])


def complaint(report: Entry) -> str | None:
    """What to warn of, if the call is slow."""
    if not is_known(report):
        return None
    predicted, bound = report["predicted_seconds"], report["bound_seconds"]
    if predicted <= max(SLOW_RATIO * bound, SLOW_SECONDS):
        return None
    loss = largest_loss(report)
    reasons = "".join(f"{short(note.line)}: {note.text}. " for note in declined(loss.kernel))
    return (
        f"{report['name']} is predicted to take {duration(predicted)} on {report['target']}, where "
        f"its bytes and products allow {duration(bound)}. It loses {loss}. {reasons}"
        f"To mend that, {_ADVICE[loss.part]}."
    )


def fallback_complaint(report: Entry, name: str, reason: str) -> str | None:
    """What to warn of, if a launch takes the kernel `name` and that is slow."""
    for first in report["kernels"] if is_known(report) else ():
        for kernel in variants(first):
            hoped, predicted = first["predicted_seconds"], kernel["predicted_seconds"]
            if kernel["name"] == name and predicted > max(SLOW_RATIO * hoped, SLOW_SECONDS):
                return (
                    f"this call of {report['name']} takes the kernel {name}, because {reason}. At "
                    f"the typical sizes that is predicted to take {duration(predicted)}, where the "
                    f"first choice takes {duration(hoped)}. To mend that, pass contiguous tensors "
                    "with rows of a multiple of 16 bytes, or state the real sizes in `typical`."
                )
    return None
