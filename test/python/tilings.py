"""Compiles an operator with a tiling of the test's choice."""

import json
import tempfile
from pathlib import Path

import raddle as rd


def tiled(op, tiling, *types, typical=None, target="sm_90a", **options):
    """Every run-time size that `typical` leaves out is 4096."""
    names = {x for t in types for x in getattr(t, "shape", ()) if isinstance(x, str)}
    typical = dict.fromkeys(sorted(names), 4096) | (typical or {})
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tuning.json")
        stages = {op.__name__: tiling}
        file.write_text(json.dumps({"format_version": 1, "target": target, "stages": stages}))
        compiled = op.compile(*types, target=target, typical=typical, tuning=file, **options)
    assert tiling in [kernel["tiling"] for kernel in compiled.report["kernels"]]
    return compiled


def without_copiers(compiled):
    """`compiled` as it runs with no room for copies: any unaligned view takes a fallback."""
    manifest = json.loads(compiled._files["manifest.json"])
    for key in "copiers", "checksums":
        manifest.pop(key, None)
    return rd.Compiled(compiled._files | {"manifest.json": json.dumps(manifest).encode()})


def kernels_run(compiled, *arguments, **options):
    """The result, and the names of the kernels that made it."""
    trace = {}
    return compiled.simulate(*arguments, trace=trace, **options), list(trace)
