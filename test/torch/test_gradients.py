"""Each workload's gradient, simulated, against PyTorch's autograd in float64.

Only a part runs by default. `tools/dev test-gradients` runs all on sm_90a and gfx942, and
attention's on the other NVIDIA targets.
"""

import math
import os

import numpy as np
import pytest
import torch
from accuracy import assert_accurate, normal, product
from targets import MULTIPROCESSORS, TARGET
from torch.nn import functional
from workloads import WORKLOADS

import raddle as rd
from raddle import sizes

REPRESENTATIVE = ("attention-causal-d64", "groups-of-4", "layer-norm-1k", "linear-cross-entropy")
# The error of one number is luck, for either side. A smaller gradient is joined from several draws.
FEWEST_ELEMENTS = 16


class Product(torch.autograd.Function):
    """A product as tensor cores compute it, forward and backward."""

    @staticmethod
    def multiply(a, b, stored):
        return torch.from_numpy(product(*(x.detach().numpy().astype(stored) for x in (a, b))))

    @staticmethod
    def forward(context, a, b, stored):
        context.save_for_backward(a, b)
        context.stored = stored
        return Product.multiply(a, b, stored)

    @staticmethod
    def backward(context, cotangent):
        (a, b), stored = context.saved_tensors, context.stored
        return (
            Product.multiply(cotangent, b.mT, stored),
            Product.multiply(a.mT, cotangent, stored),
            None,
        )


class Plain:
    """Multiplies as tensor cores do. `output` is what a forward pass saved, if one did."""

    def __init__(self, stored, output=None):
        self.stored, self.output = stored, output

    def __call__(self, a, b):
        return Product.apply(a, b, self.stored)


def attend(multiply, q, k, v, modify=lambda s, gap: s, seen=lambda gap: gap >= 0, sink=None):
    """The result and the log-sum-exp. Without a `sink`, a row that sees nothing gives 0."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    gap = torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])
    kept = seen(gap)
    scores = modify(multiply(q, k.mT) / math.sqrt(q.shape[-1]), gap)
    scores = scores.where(kept, -math.inf).where(kept.any(-1, keepdim=True), 0)
    total = scores.logsumexp(-1, keepdim=True)
    if sink is not None:
        total = total.logaddexp(sink[:, None, None])
    weights = (scores - total).exp() * kept
    out = multiply(weights, v)
    if getattr(multiply, "output", None) is not None:
        # This adds 0, and makes the gradient take its sum of o * do from the saved output.
        rounding = torch.tensor(multiply.output.astype(np.float32)) - (weights @ v).detach()
        out = out - rounding * (total - total.detach())
    return out, total[..., 0] * kept.any(-1)


def sigmoid_weighted(multiply, q, k, v):
    weights = torch.sigmoid(multiply(q, k.mT) / math.sqrt(q.shape[-1]) - math.log(k.shape[2]))
    return multiply(weights.tril(k.shape[2] - q.shape[2]), v)


def rms_norm(x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5)


def rotary(_, x, cos, sin):
    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def loss(logits, label):
    return functional.cross_entropy(logits, label.long(), reduction="none")


# By the operator's name. Each takes a matrix product and then the arguments.
FORMULAS = {
    "batched_gemm": lambda m, a, b, transpose_a, transpose_b: m(
        a.mT if transpose_a else a, b.mT if transpose_b else b
    ),
    "gemm_transposed": lambda m, x, w: m(x, w.T),
    "linear_gelu_residual": lambda m, x, w, bias, rest: functional.gelu(m(x, w.T) + bias) + rest,
    "swiglu": lambda m, x, w, v: functional.silu(m(x, w.T)) * m(x, v.T),
    "rms_norm_linear": lambda m, x, gain, w: m(rms_norm(x) * gain, w.T),
    "attention_with_lse": lambda *x, causal: attend(*x, seen=lambda gap: (gap >= 0) | (not causal)),
    "grouped": lambda *x: attend(*x)[0],
    "windowed": lambda *x: attend(*x[:4], seen=lambda gap: (gap >= 0) & (gap < x[4]))[0],
    "soft_capped": lambda *x, cap: attend(*x, lambda s, _: cap * torch.tanh(s / cap))[0],
    "alibi": lambda *x: attend(*x[:4], lambda s, gap: s - x[4][:, None, None] * gap)[0],
    "biased": lambda *x: attend(*x[:4], lambda s, _: s + x[4])[0],
    "with_sinks": lambda *x: attend(*x[:4], sink=x[4])[0],
    "sigmoid_weighted": sigmoid_weighted,
    "packed": lambda *x: attend(
        *x[:4], seen=lambda gap: (gap >= 0) & (x[4][:, None, :, None] == x[4][:, None, None])
    )[0],
    "softmax": lambda _, x: x.softmax(-1),
    "layer_norm": lambda _, x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
    "add_rms_norm": lambda _, x, rest, gain: (rms_norm(x + rest) * gain, x + rest),
    "cross_entropy": lambda _, *x: loss(*x),
    "rotary": rotary,
    "gated_transpose": lambda _, x, y, scale: (torch.tanh(x * scale) * torch.sigmoid(y) + x).T,
    "linear_cross_entropy": lambda m, x, w, label: loss(m(x, w.T), label),
}
NAMES = [
    name
    for name, workload in WORKLOADS.items()
    if workload.operator.__name__ in FORMULAS
    and (name in REPRESENTATIVE or os.environ.get("RADDLE_ALL_GRADIENTS"))
]


def autograd(workload, arguments, cotangents, wide, multiply):
    tensors = [
        torch.tensor(x)
        if x.dtype.kind == "i"
        else torch.tensor(np.asarray(x, wide), requires_grad=True)
        for x in arguments
    ]
    results = FORMULAS[workload.operator.__name__](multiply, *tensors, **workload.constants)
    given = [torch.tensor(x.astype(wide)) for x in cotangents]
    inputs = [x for x in tensors if x.requires_grad]
    return [x.numpy() for x in torch.autograd.grad(results, inputs, given)]


def without_rounding_noise(gradient, reference):
    """A row that is 0 only by cancellation, as for a query that sees one key, has no relative
    error. It must be as small as the rounding of its terms in f32."""
    rows = np.linalg.norm(np.atleast_1d(reference), axis=-1)
    cancels = rows <= 1e-12 * rows.max()
    noise = np.abs(np.atleast_1d(gradient).astype(np.float64))[cancels]
    assert np.all(noise <= 2.0**-16 * np.abs(reference).max())
    return np.where(cancels[..., None], 0, gradient).astype(gradient.dtype).reshape(gradient.shape)


@pytest.mark.parametrize("saved", [True, False], ids=["saved", "whole"])
@pytest.mark.parametrize("name", NAMES)
def test_gradient_is_right_and_stores_nothing_large(name, saved):
    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    types, constants = workload.types, workload.constants
    results = workload.operator.result_types(*types, constants=constants)

    def build(operator, *more, **options):
        return operator.compile(
            *types, *more, target=TARGET, typical=workload.typical, constants=constants, **options
        )

    kept = ()
    if saved:
        forward, gradient = rd.vjp(workload.operator, saved=True)
        kept = forward.result_types(*types, constants=constants)
        forward = build(forward)
    else:
        gradient = rd.vjp(workload.operator)
    backward = build(gradient, *kept, *results)

    # The scores, or the logits, in 16 bits.
    large = 2 * workload.large
    if "S" in workload.typical:
        queries, keys = (sizes.evaluate(x.shape, workload.typical) for x in types[:2])
        large = 2 * math.prod(queries[:3]) * keys[2]
        # Scores that are stored take a kernel of their own.
        stores = backward.report["workspace_bytes"] >= large
        # Each of two sweeps has a rough summary of so many labels.
        summaries = 2 if name == "packed" else 0
        assert len(backward.kernels) <= (4 if saved else 6) + stores + summaries
    residuals = sum(4 * math.prod(sizes.evaluate(x.shape, workload.typical)) for x in kept)

    def is_lean(report):
        return (
            not large
            or workload.operator.__name__ == "gemm_transposed"
            or report["workspace_bytes"] + residuals <= large / 4 * MULTIPROCESSORS / 132
        )

    slow = [x for k in backward.report["kernels"] for x in k["off_tensor_cores"]]
    is_wide = name.endswith("d256")
    # A trip's tiles overflow the smallest shared memories.
    overflows = is_wide and (TARGET == "sm_120" or (TARGET == "gfx942" and not saved))
    if not is_lean(backward.report):
        # Where so wide a trip hardly fits, the scores may be stored, if that saves much time.
        assert is_wide and TARGET != "sm_90a" and not slow
        whole = build(gradient, *kept, *results, regions="whole").report
        assert is_lean(whole)
        assert whole["predicted_seconds"] > 1.5 * backward.report["predicted_seconds"]
    elif not overflows:
        assert not slow or not workload.has_product or workload.typical.get("M") == 1

    def draw(trial, seed):
        """For each gradient: the kernels', the reference and the plain implementation's."""
        arguments = workload.arguments(rng, trial)
        cotangents = [normal(rng, x.dtype, *sizes.evaluate(x.shape, trial)) for x in results]
        more = forward.simulate(*arguments, seed=seed, sm_count=3) if saved else ()
        gradients = backward.simulate(*arguments, *more, *cotangents, seed=seed, sm_count=3)

        exact = autograd(workload, arguments, cotangents, np.float64, torch.matmul)
        rounded = Plain(arguments[0].dtype, *more[:1])
        plain = autograd(workload, arguments, cotangents, np.float32, rounded)
        return list(zip(gradients, exact, plain, strict=True))

    for seed, trial in enumerate(workload.trials):
        for place, versions in enumerate(draw(trial, seed)):
            if versions[0].size < FEWEST_ELEMENTS:
                count = (FEWEST_ELEMENTS - 1) // versions[0].size
                more = [draw(trial, seed + n)[place] for n in range(count)]
                versions = [np.ravel(x) for x in zip(versions, *more, strict=True)]
            assert_accurate(*(without_rounding_noise(x, versions[1]) for x in versions))
