"""Stands in for raddle.bench.measure. A case's M says how it behaves."""

import os
import threading

RIGHT, WRONG, HANGS, RAISES, CRASHES = range(1, 6)


def check(case, compiled):
    if case.m == HANGS:
        threading.Event().wait()
    if case.m == RAISES:
        raise RuntimeError("illegal address")
    if case.m == CRASHES:
        os._exit(1)
    return 1.5 if case.m == WRONG else 0.25


def time(case, compiled):
    assert compiled.name == "scale"
    return {"Raddle": 2e-6, "slow": 4e-6, "fast": 1e-6}
