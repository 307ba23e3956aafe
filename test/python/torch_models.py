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
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def loss(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none"), logits.argmax(-1)


def convolution(x, w):
    return F.max_pool2d(F.conv2d(x, w, padding=1).relu(), 2)


class Exported(nn.Module):
    """A function, or a module with its weights as arguments after its inputs."""

    def __init__(self, model):
        super().__init__()
        named = dict(model.named_parameters()) if isinstance(model, nn.Module) else {}
        self.weights = [
            weight.detach() + torch.randn_like(weight) / 50 for weight in named.values()
        ]

        def call(*arguments):
            if not named:
                return model(*arguments)
            weights = dict(zip(named, arguments[-len(named) :], strict=True))
            return torch.func.functional_call(model, weights, arguments[: -len(named)])

        self.call = call

    def forward(self, *arguments):
        return self.call(*arguments)


def write(path, model, dtype, inputs, dynamic=()):
    def convert(tensors, dtype):
        return [x.to(dtype) if x.is_floating_point() else x for x in tensors]

    def run(arguments):
        results = exported(*arguments)
        return convert(results if isinstance(results, tuple) else [results], torch.float64)

    exported = Exported(model)
    arguments = convert([*inputs, *exported.weights], dtype)
    axes = [dict.fromkeys(dynamic, Dim.AUTO) for _ in inputs] + [None] * len(exported.weights)
    module = fx.export_and_import(
        exported,
        *arguments,
        output_type="linalg-on-tensors",
        dynamic_shapes=(tuple(axes),) if dynamic else None,
    )
    path.with_suffix(".mlir").write_text(str(module))
    wide = convert(arguments, torch.float64)
    groups = {"argument": wide, "reference": run(wide), "plain": run(arguments)}
    arrays = {
        f"{name}{n}": x.numpy() for name, group in groups.items() for n, x in enumerate(group)
    }
    np.savez(path, **arrays)


def main(folder):
    warnings.simplefilter("ignore", FutureWarning)
    torch.manual_seed(0)
    bf16, f32 = torch.bfloat16, torch.float32

    def normal(*shape):
        return torch.randn(shape) + 0.25

    qkv, tokens = [normal(2, 2, 333, 64) for _ in range(3)], [normal(2, 75, 128)]
    write(folder / "mlp", Mlp(), bf16, tokens)
    write(folder / "mlp_dynamic", Mlp(), bf16, [normal(150, 128)], dynamic=[0])
    write(folder / "gated_mlp", GatedMlp(), torch.float16, tokens)
    write(folder / "layer_norm", nn.LayerNorm(200), bf16, [normal(3, 11, 200)])
    write(folder / "layer_norm_dynamic", nn.LayerNorm(200), f32, [normal(3, 11, 200)], [0, 1])
    write(folder / "attention", attention, bf16, qkv)
    write(folder / "attention_dynamic", attention, bf16, qkv, dynamic=[0, 1, 2])
    write(folder / "additive_attention", additive_attention, bf16, qkv)
    write(folder / "library_attention", library_attention, bf16, qkv)
    write(folder / "self_attention", SelfAttention(), bf16, tokens)
    write(folder / "loss", loss, f32, [normal(9, 700), torch.randint(700, (9,))])
    write(folder / "convolution", convolution, bf16, [normal(2, 3, 8, 10), normal(4, 3, 3, 3)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
