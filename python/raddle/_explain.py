"""Lays out a report for reading."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_INDENT = "  "


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return not any(isinstance(item, dict) for item in value)
    return not isinstance(value, dict)


def _show(value: Any) -> str:
    if isinstance(value, list):
        shown = (f"[{_show(item)}]" if isinstance(item, list) else _show(item) for item in value)
        return ", ".join(shown)
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Lines in which the cells of `rows` stand in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)


def _records(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if all(_is_flat(value) for record in records for value in record.values()):
        keys = sorted({key for record in records for key in record}, key=lambda k: (k != "name", k))
        cells = [[_show(record.get(key, "")) for key in keys] for record in records]
        yield from table([[key.replace("_", " ") for key in keys], *cells])
        return
    for number, record in enumerate(records):
        yield f"{record.get('name', number)}:"
        yield from _indented(_fields(record, skip=("name",)))


def _fields(entry: Mapping[str, Any], skip: Sequence[str] = ()) -> Iterator[str]:
    """Whatever a stage reported, so that a new entry needs no change here."""
    for key, value in sorted(entry.items(), key=lambda item: not _is_flat(item[1])):
        label = key.replace("_", " ")
        if key in skip or value in ([], {}):
            continue
        if _is_flat(value):
            yield f"{label}: {_show(value)}"
        else:
            yield f"{label}:"
            yield from _indented(_fields(value) if isinstance(value, dict) else _records(value))


def _fusion(entries: Sequence[Mapping[str, str]]) -> Iterator[str]:
    for entry in entries:
        yield f"{os.path.basename(entry['line'])}: {entry['reduction']}: {entry['outcome']}"
        yield from (_INDENT + part for part in entry["detail"].split("; ") if part)


def _schedule(schedule: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Schedule: {schedule['ii']} cycles an iteration, lower bound {schedule['lower_bound']}, "
        f"{schedule['status']}, solved in {schedule['solver_seconds']:.2f} s"
    )
    yield from _indented(_fields(schedule, skip=("ii", "lower_bound", "status", "solver_seconds")))


def _kernel(kernel: Mapping[str, Any], title: str = "Kernel") -> Iterator[str]:
    yield (
        f"{title} {kernel['name']}: {kernel['threads']} threads, "
        f"{kernel['shared_bytes']} bytes of shared memory, {kernel['registers']} registers at "
        f"entry, {kernel['spill_bytes']} bytes spilled"
    )
    shown = ("name", "threads", "shared_bytes", "registers", "spill_bytes", "stack_bytes")
    yield from _indented(_fields(kernel, skip=(*shown, "schedules", "fallback")))
    for schedule in kernel["schedules"]:
        yield from _indented(_schedule(schedule))
    if "fallback" in kernel:
        yield from _indented(_kernel(kernel["fallback"], "Fallback"))


def explain(report: Mapping[str, Any]) -> str:
    lines = [f"{report['name']} for {report['target']}"]
    if report["workspace_bytes"] is None:
        lines.append("Workspace: more than any memory holds at the typical sizes")
    elif report["workspace_bytes"]:
        lines.append(f"Workspace: {report['workspace_bytes']} bytes at the typical sizes")
    if report.get("fusion"):
        lines += ["", "Fusion:", *_indented(_fusion(report["fusion"]))]
    for kernel in report["kernels"]:
        lines += ["", *_kernel(kernel)]
    return "\n".join(lines)
