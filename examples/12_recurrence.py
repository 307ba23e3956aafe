"""Lesson 12: training a gated DeltaNet that is written token by token.

Raddle derives the chunked kernels of the layer and of its gradient from that step.
"""

import torch
from operators.recurrences import gated_deltanet
from torch import nn

import raddle as rd
from raddle.torch import custom_op

BATCH, LENGTH, WORDS, FEATURES, STEPS = 2, 64, 16, 64, 16
device = "cuda" if torch.cuda.is_available() else "cpu"

qkv, gate = rd.bf16["B", "T", 1, FEATURES], rd.f32["B", "T", 1]
types = qkv, qkv, qkv, gate, gate, rd.f32["B", 1, FEATURES, FEATURES]
target = "sm_90a" if device == "cpu" else None
typical = {"B": 512, "T": 2048}
fused = custom_op(gated_deltanet, *types, target=target, typical=typical, simulate=True)


def plain(q, k, v, g, beta, state):
    """The same loop in PyTorch, which keeps every state for the gradient."""
    ys = []
    for t in range(LENGTH):
        key, state = k[:, t, :, None].float(), g[:, t, :, None, None].exp() * state
        error = v[:, t, ..., None] - state @ key.mT
        state = state + beta[:, t, :, None, None] * error * key
        ys.append((state * q[:, t, :, None]).sum(-1))
    return torch.stack(ys, 1).to(v.dtype), state


class DeltaNet(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.words = layer, nn.Embedding(WORDS, FEATURES)
        self.qkv, self.gates = nn.Linear(FEATURES, 3 * FEATURES), nn.Linear(FEATURES, 2)
        self.head = nn.Linear(FEATURES, WORDS)

    def forward(self, tokens):
        x = self.words(tokens)[:, :, None]
        (q, k, v), (g, beta) = self.qkv(x).chunk(3, -1), self.gates(x).unbind(-1)
        q, k = (nn.functional.normalize(y, dim=-1).bfloat16() for y in (q, k))
        state = x.new_zeros(BATCH, 1, FEATURES, FEATURES)
        y, _ = self.layer(q, k, v.bfloat16(), nn.functional.logsigmoid(g), beta.sigmoid(), state)
        return self.head(y[:, :, 0].float())


def train(layer):
    """Learns to name the word before each word, which only the state can know."""
    torch.manual_seed(0)
    model = DeltaNet(layer).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    tokens, losses = torch.randint(WORDS, (BATCH, LENGTH), device=device), []
    for _ in range(STEPS):
        loss = nn.functional.cross_entropy(model(tokens)[:, 1:].mT, tokens[:, :-1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


ours, theirs = train(fused), train(plain)
print("step  Raddle  PyTorch")
for step, (a, b) in enumerate(zip(ours, theirs, strict=True)):
    print(f"{step:4}  {a:6.4f}  {b:7.4f}")

assert ours[-1] < ours[0] / 2
# Both round their results to bf16, which keeps 8 bits.
torch.testing.assert_close(ours, theirs, rtol=2.0**-8, atol=0)
