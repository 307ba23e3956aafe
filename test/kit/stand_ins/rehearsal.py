"""Stands in for what the mock driver lacks: cubins, clocks, and a PyTorch that runs on it.

$MISHAPS maps operators' names to what goes wrong in their launches.
"""

import contextlib
import functools
import json
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

MISHAPS = json.loads(os.environ.get("MISHAPS", "{}"))


def see_the_tests():
    import raddle

    tests = Path(raddle.__file__).parents[2] / "test" / "python"
    sys.path += [str(tests), str(tests / "tools")]


def adapt_compiled(module):
    run = module.Compiled.run

    def run_on_the_mock(compiled, *arguments, out=None):
        mishap = MISHAPS.get(compiled.name)
        if mishap == "hangs":
            threading.Event().wait()
        if mishap == "crashes":
            os._exit(1)
        # The mock finds a cubin's PTX beside it.
        with tempfile.TemporaryDirectory() as os.environ["MOCK_ARTIFACTS"]:
            compiled.save(Path(os.environ["MOCK_ARTIFACTS"], "artifact"))
            results = run(compiled, *arguments, out=out)
        if mishap == "is wrong":
            (results[0] if isinstance(results, tuple) else results)[..., 0] += 9
        return results

    module.Compiled.run = run_on_the_mock


def adapt_comparison(module):
    call = module.Comparison.call

    def call_with_a_fitting_limit(calls, compiled, *arguments, **options):
        module.LAUNCH_SECONDS = 3 if MISHAPS.get(compiled.name) == "hangs" else 200
        return call(calls, compiled, *arguments, **options)

    module.Comparison.call = call_with_a_fitting_limit


def adapt_calibration(module):
    see_the_tests()

    def mock_driver():
        from test_calibrate import MockDriver

        return MockDriver()

    module._library = mock_driver


class Graph(list):
    """Captures Raddle's launches. PyTorch's own run at once, and are not replayed."""

    capturing = None

    def replay(self):
        for launch in self:
            launch()


class Capture(contextlib.AbstractContextManager):
    capture_stream = None

    def __init__(self, graph, capture_error_mode="global"):
        self.graph = graph

    def __enter__(self):
        Graph.capturing = self.graph

    def __exit__(self, *_):
        Graph.capturing = None


class Event:
    def __init__(self, enable_timing):
        self.synchronize = lambda: None

    def record(self):
        self.seconds = time.perf_counter()

    def elapsed_time(self, end):
        return 1000 * (end.seconds - self.seconds)


def as_array(tensor):
    import torch

    from raddle import dtypes

    if not isinstance(tensor, torch.Tensor):
        return tensor
    bits = tensor.detach().view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy()
    return bits.view(dtypes.from_name(str(tensor.dtype).removeprefix("torch.")).numpy)


def call_on_the_mock(compiled, *arguments, out=None, workspace=None):
    import torch

    from raddle._torch import as_tuple

    arrays = list(map(as_array, arguments))
    if out is None:
        new = [
            torch.empty(x.shape, dtype=getattr(torch, x.dtype.name))
            for x in as_tuple(compiled._host_call(arrays, None)[1])
        ]
        out = tuple(new) if compiled._returns_tuple else new[0]
    launch = functools.partial(compiled.run, *arrays, out=tuple(map(as_array, as_tuple(out))))
    if Graph.capturing is None:
        launch()
    elif MISHAPS.get(compiled.name) != "is not captured":
        Graph.capturing.append(launch)
    return out


@functools.cache
def adapt_torch():
    see_the_tests()
    import bench_on_torch
    import torch

    from raddle import Compiled, _torch
    from raddle.bench.measure import Gpu

    bench_on_torch.use_the_cpu()
    vars(torch.cuda).update(CUDAGraph=Graph, graph=Capture, Event=Event)
    torch.Tensor.cuda = lambda tensor: tensor
    Compiled.__call__ = call_on_the_mock
    describe = Compiled._describe_call
    Compiled._describe_call = lambda x, given, out: describe(
        x, list(map(as_array, given)), out and list(map(as_array, out))
    )

    def at_a_tiny_size(step):
        return lambda gpu, case, *passes: step(gpu, bench_on_torch.tiny(case), *passes)

    Gpu.launch, Gpu.check, Gpu.prepare = map(at_a_tiny_size, (Gpu.launch, Gpu.check, Gpu.prepare))
    Gpu.copy_bytes, Gpu.gemm_size = 2**16, 64
    _torch._PATIENCE_SECONDS, _torch._MOST_ARGUMENT_SETS = 0, 2


def adapt_steps(module):
    """Lazily, since the kit's own process imports these modules too."""
    steps = getattr(module, "Steps", None) or module.Gpu
    start = steps.__init__
    steps.__init__ = lambda self: (adapt_torch(), start(self))[1]


def adapt_the_example(module):
    import unittest.mock

    adapt_torch()
    start = module.Gpu.__init__

    def find_a_gpu(gpu):
        # Only here, since Transformers would believe it too.
        with unittest.mock.patch("torch.cuda.is_available"):
            start(gpu)

    module.Gpu.__init__ = find_a_gpu


ADAPTERS = {
    "raddle.compiled": adapt_compiled,
    "raddle.calibrate._driver": adapt_calibration,
    "raddle.bench.measure": adapt_steps,
    "gpu_kit.comparison": adapt_comparison,
    "gpu_kit.graph": adapt_steps,
    "devices": adapt_the_example,
}
