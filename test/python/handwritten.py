"""The hand-written kernels of test/Package/Inputs, which test the runtime without the emitter."""

import functools
from pathlib import Path

import raddle as rd

INPUTS = Path(__file__).parents[1] / "Package" / "Inputs"


def source(name):
    return (INPUTS / f"{name}.mlir").read_text()


@functools.cache
def scale():
    """out = x * factor + 1, for at most 128 columns."""
    return rd.compile_mlir(source("scale"), "sm_90a")


@functools.cache
def tile():
    """The first 8 x 32 tile of x, loaded by TMA."""
    return rd.compile_mlir(source("tile"), "sm_90a")
