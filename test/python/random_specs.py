"""Compiles random specs, simulates their kernels and checks the results against NumPy.

    PYTHONPATH=python .venv/bin/python test/python/random_specs.py 0 2000

runs seeds 0 to 1999 and prints each failure with its spec. `--show` prints every spec.
`--gradients` checks each spec's gradients instead. `--harsh` takes the specs and data of
harsh_case.py, and `--updates` those of update_case.py.
"""

import argparse
import collections
import contextlib
import multiprocessing
import os
import signal
import sys
import time
import warnings

from harsh_case import HarshCase
from random_case import Case
from targets import TARGET
from update_case import UpdateCase

import raddle as rd


def check_apart(check, seconds):
    """The counts or the failure of `check`, from a process of its own, which may hang or crash."""

    def work():
        os.setpgid(0, 0)
        try:
            sender.send(check())
        except (rd.Error, AssertionError) as problem:
            sender.send(str(problem))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else f"it took more than {seconds} s"
    except EOFError:
        return "it crashed"
    finally:
        # The group also holds the compiler, if that is still running.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--target", default=TARGET, help="the GPU to compile for")
    parser.add_argument("--regions", default="best", help="such as unfused, which stores the most")
    parser.add_argument("--show", action="store_true", help="print every spec")
    parser.add_argument("--gradients", action="store_true", help="check gradients, not results")
    parser.add_argument("--harsh", action="store_true", help="use wide ranges, NaN and inf")
    parser.add_argument("--updates", action="store_true", help="use .at, topk and random numbers")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for each spec")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rd.PerformanceWarning)
    seeds = range(options.first, options.first + 1 if options.end is None else options.end)
    counts, failed, start = collections.Counter(), [], time.perf_counter()
    for seed in seeds:
        kind = UpdateCase if options.updates else HarshCase if options.harsh else Case
        case = kind(seed, options.target, options.regions)
        if options.show:
            print(case, flush=True)
        outcome = check_apart(
            case.check_gradients if options.gradients else case.check, options.timeout
        )
        if isinstance(outcome, str):
            failed.append(seed)
            print(f"{'' if options.show else case}\nSeed {seed} failed: {outcome}\n", flush=True)
        else:
            counts += outcome
    told = (
        f"{counts['gradients']} gradients other than 0 were confirmed."
        if options.gradients
        else f"NumPy bounds {counts['tight']} of their {counts['elements']} elements tightly."
    )
    print(
        f"{len(seeds) - len(failed)} of {len(seeds)} specs are right, in "
        f"{time.perf_counter() - start:.0f} s. {told} Failed: {failed or 'none'}."
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
