"""Operators that write in place or draw random numbers, as PyTorch sees them."""

import pytest
import torch
import updates

import raddle as rd
from raddle import bf16, f32, i32, i64
from raddle.torch import custom_op

ON_THE_CPU = {"target": "sm_90a", "simulate": True}
SLOT = torch.tensor([5, -1, 2], dtype=torch.int32)


@pytest.fixture(scope="module")
def append():
    types = f32["S", 16], f32["T", 16], i32["T"]
    return custom_op(updates.paged_append, *types, in_place=("cache",), **ON_THE_CPU)


def plain_append(cache, new, slot):
    return cache.index_copy_(0, slot[::2].long(), new[::2])


def test_a_compiled_graph_sees_the_write(append):
    def step(append, cache, new):
        before = cache.sum()
        append(cache, new, SLOT)
        return cache.sum() - before

    cache, new = torch.randn(8, 16), torch.randn(3, 16)
    expected = cache.clone()
    change = torch.compile(step, backend="aot_eager", fullgraph=True)(append, cache, new)
    torch.testing.assert_close(change, step(plain_append, expected, new))
    assert cache.equal(expected)


def test_gradients_pass_through_the_write(append):
    leaves = torch.randn(8, 16, requires_grad=True), torch.randn(3, 16, requires_grad=True)

    def gradients(append):
        cache = leaves[0] * 2
        assert append(cache, leaves[1], SLOT) is cache
        return torch.autograd.grad(cache.square().sum(), leaves)

    torch.testing.assert_close(gradients(append), gradients(plain_append))


def test_autograd_refuses_what_was_overwritten(append):
    cache, weight = torch.randn(8, 16), torch.randn(8, 16, requires_grad=True)
    loss = (cache * weight).sum()
    append(cache, torch.randn(3, 16), SLOT)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_gradient_of_dropout_draws_the_same_mask():
    @rd.operator
    def draws(seed):
        h, i, j = rd.index("h", size=2), rd.index("i", size=200), rd.index("j", size=200)
        return rd.uniform(seed, h, i, j).axes(h, i, j)

    def plain(q, k, v, seed):
        hidden = torch.ones(200, 200, dtype=torch.bool).triu(1)
        weights = (q @ k.mT / 128**0.5).masked_fill(hidden, -torch.inf).softmax(-1)
        return weights * torch.from_numpy(draws.reference(seed) >= 0.1) / 0.9 @ v

    def gradients(attend, dtype):
        leaves = [x.to(dtype).requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(attend(*leaves, 7), leaves, cotangent.to(dtype))

    torch.manual_seed(0)
    q, k, v, cotangent = torch.randn(4, 2, 200, 128).bfloat16()
    qkv = bf16["H", "S", 128]
    ours = custom_op(updates.dropout_attention, qkv, qkv, qkv, i64, **ON_THE_CPU)
    for found, usual, exact in zip(
        gradients(ours, torch.bfloat16),
        gradients(plain, torch.bfloat16),
        gradients(plain, torch.float64),
        strict=True,
    ):
        assert (found - exact).norm() <= 2 * (usual - exact).norm()
