"""Models in plain PyTorch. Run with a Python that has torch and torch-mlir, this file writes each
one's linalg IR, inputs and results into the folder that it is given."""

import math
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch_mlir import fx


class Mlp(nn.Module):
    def __init__(self, width=128, hidden=512):
        super().__init__()
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(x)))


class GatedMlp(nn.Module):
    def __init__(self, width=128, hidden=320):
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        y = self.norm(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class SelfAttention(nn.Module):
    def __init__(self, width=128, heads=2):
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        parts = self.qkv(x).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.out(attention(q, k, v).transpose(1, 2).flatten(2))


def attention(q, k, v):
    scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
    seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()
    return scores.masked_fill(~seen, -math.inf).softmax(-1) @ v


def additive_attention(q, k, v):
    bias = torch.full((q.shape[-2], k.shape[-2]), -math.inf, dtype=q.dtype).triu(1)
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5 + bias
    return scores.float().softmax(-1).to(q.dtype) @ v


def library_attention(q, k, v):
    # By default it is exported with f32 weights, which stay off the tensor cores.
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def loss(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none"), logits.argmax(-1)


def convolution(x, w):
    return F.max_pool2d(F.conv2d(x, w, padding=1).relu(), 2)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def scatters(x, keys, values):
    rows, wrapped = keys[:, 0], keys[:, 1] - len(x)
    return (
        x.scatter_add(0, keys, values),
        x.scatter_reduce(0, keys, values, "amax"),
        x.index_add(0, rows, values * 2).relu(),
        x.index_put((rows,), values),
        x.index_put((wrapped,), values, accumulate=True),
        keys.scatter_add(0, keys % 7, keys),
    )


def sorts(x):
    top = x.topk(5)
    ordered = x.sort(dim=0)
    return *top, *ordered, *x.kthvalue(3), (-x).argsort(descending=True)


def scans(x, counts):
    return x.cumsum(1), x.tanh().cumprod(0), counts.cumsum(0)


def routed(x, logits, w):
    top = logits.topk(2)
    y = torch.einsum("tk,trnk->trn", x, w[top.indices])
    return (y * top.values.softmax(1)[..., None]).sum(1)


def with_weights_as_arguments(model, x):
    """A function of the input and the weights, and values for them."""
    named = dict(model.named_parameters())

    def call(x, *weights):
        return torch.func.functional_call(model, dict(zip(named, weights, strict=True)), x)

    return call, [x, *(w.detach() + torch.randn_like(w) / 50 for w in named.values())]


def export(function, arguments, dynamic_shapes=None):
    # The exporter cannot see through torch.func's transforms, but it can through their trace.
    if not dynamic_shapes and not isinstance(function, nn.Module):
        function = make_fx(function, tracing_mode="fake")(*arguments)
    options = {"output_type": "linalg-on-tensors", "dynamic_shapes": dynamic_shapes}
    return str(fx.export_and_import(Call(function), *arguments, **options))


def write(path, dtype, model, inputs, dynamic=()):
    """The `dynamic` axes are those of the first input, and of any other with its shape."""

    def convert(tensors, dtype):
        return [x.to(dtype) if x.is_floating_point() else x for x in tensors]

    def run(dtype):
        with torch.no_grad():
            results = module.to(dtype)(*convert(arguments, dtype))
        return results if isinstance(results, tuple) else [results]

    module, arguments = Call(model).to(dtype), convert(inputs, dtype)
    axes = [
        dict.fromkeys(dynamic, Dim.AUTO) if x.shape == inputs[0].shape else None for x in inputs
    ]
    linalg = export(model, arguments, (tuple(axes),) if dynamic else None)
    path.with_suffix(".mlir").write_text(linalg)
    groups = {"argument": arguments, "plain": run(dtype), "reference": run(torch.float64)}
    arrays = {
        f"{name}{n}": x.numpy()
        for name, group in groups.items()
        for n, x in enumerate(convert(group, torch.float64))
    }
    np.savez(path, **arrays)


def main(folder):
    warnings.simplefilter("ignore", FutureWarning)
    torch.manual_seed(0)
    bf16, f32 = torch.bfloat16, torch.float32

    def normal(*shape):
        return torch.randn(shape) + 0.25

    qkv, tokens = [normal(2, 2, 333, 64) for _ in range(3)], normal(2, 75, 128)
    rows, passed = normal(3, 11, 200), with_weights_as_arguments
    write(folder / "mlp", bf16, Mlp(), [tokens])
    write(folder / "mlp_dynamic", bf16, *passed(Mlp(), normal(150, 128)), dynamic=[0])
    write(folder / "gated_mlp", torch.float16, *passed(GatedMlp(), tokens))
    write(folder / "layer_norm", bf16, *passed(nn.LayerNorm(200), rows))
    write(folder / "layer_norm_dynamic", f32, *passed(nn.LayerNorm(200), rows), dynamic=[0, 1])
    write(folder / "attention", bf16, attention, qkv)
    write(folder / "attention_dynamic", bf16, attention, qkv, dynamic=[0, 1, 2])
    write(folder / "additive_attention", bf16, additive_attention, qkv)
    write(folder / "library_attention", bf16, library_attention, qkv)
    write(folder / "self_attention", bf16, SelfAttention(), [tokens])
    write(folder / "loss", f32, loss, [normal(9, 700), torch.randint(700, (9,))])
    write(folder / "convolution", bf16, convolution, [normal(2, 3, 8, 10), normal(4, 3, 3, 3)])

    keys = torch.randint(300, (1500, 16))
    write(folder / "scatters", f32, scatters, [normal(300, 16), keys, normal(1500, 16)])
    write(folder / "sorts", f32, sorts, [normal(40, 1200)])
    write(
        folder / "sorts_dynamic",
        f32,
        lambda x: (*x.topk(5), *x.sort(0)),
        [normal(40, 1200)],
        dynamic=[0, 1],
    )
    write(folder / "scans", f32, scans, [normal(5, 3000), torch.randint(1000, (700,))])
    write(folder / "routed", f32, routed, [normal(300, 64), normal(300, 8), normal(8, 32, 64)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
