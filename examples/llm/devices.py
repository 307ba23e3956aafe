"""Where the tensors live and the kernels run."""

import numpy as np

import raddle as rd

try:
    # Before Raddle looks for a GPU, since PyTorch for AMD brings its own runtime.
    import torch
except ImportError:
    torch = None


class Simulator:
    name = "the simulator"
    target = "sm_90a"

    def upload(self, array):
        return np.array(array)

    def download(self, array):
        return array.copy()

    def bind(self, compiled, arguments, out):
        return lambda: compiled.simulate(*arguments, out=out)


class Gpu:
    """PyTorch holds the memory, and computes nothing."""

    def __init__(self):
        if not (torch and torch.cuda.is_available()):
            raise rd.Error("a run on the GPU needs a PyTorch that supports it; or pass --simulate")
        self.name = torch.cuda.get_device_name()
        self.target = rd.gpu_target()

    def upload(self, array):
        # PyTorch takes no bf16 from NumPy, so tensors go as their bits.
        bits = torch.tensor(array.view(f"i{array.itemsize}"))
        return bits.cuda().view(getattr(torch, array.dtype.name))

    def download(self, tensor):
        return tensor.cpu().numpy()

    def bind(self, compiled, arguments, out):
        """A function that makes this call. All but the first replay a graph."""
        size = compiled.workspace_bytes(*arguments, out=out)
        workspace, graph = self.upload(np.zeros(size, np.uint8)), None

        def launch():
            nonlocal graph
            if graph:
                graph.replay()
                return
            compiled(*arguments, out=out, workspace=workspace)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                compiled(*arguments, out=out, workspace=workspace)

        return launch


def choose(simulate=False):
    return Simulator() if simulate or not rd.gpu_target() else Gpu()
