"""A Llama-style decoder that serves a batch of requests from a paged cache."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from layers import GROUP, MATRICES, Layer, step
from tqdm import tqdm

from raddle import bf16, f32, i32, i64, u4

PAGE = 64
# The tokens of one request in a step that reads prompts.
CHUNK = 256
# Kernels are tuned for these sizes, and take any: B requests of up to L pages, of P in all.
TYPICAL = {"B": 64, "L": 32, "P": 2048}


class Batch(NamedTuple):
    """The state of the requests, which stays on the device. `layers.step` says what each is."""

    text: object
    known: object
    cached: object
    ends: object
    table: object


def quantize(weights):
    """The codes, two to a byte, and the scales. A group's extreme gets the level -8."""
    groups = weights.astype(np.float32).reshape(len(weights), -1, GROUP)
    extreme = np.take_along_axis(groups, np.abs(groups).argmax(-1, keepdims=True), -1)
    scales = (extreme / -8).astype(bf16.numpy)
    levels = np.rint(groups / np.where(scales == 0, 1, scales.astype(np.float32)))
    codes = np.clip(levels + 8, 0, 15).astype(np.uint8).reshape(len(weights), -1)
    return codes[:, 0::2] | codes[:, 1::2] << 4, scales[..., 0]


def _declare_codes(layer):
    """Bytes would stand for u8."""
    shapes = {name: getattr(layer, name).shape for name in MATRICES}
    return layer._replace(**{name: u4[rows, 2 * pairs] for name, (rows, pairs) in shapes.items()})


class Llama:
    def __init__(self, checkpoint, device, int4=False):
        self.checkpoint, self.device = checkpoint, device
        # The kernels of products and attention, and what kept any from being its fastest.
        self.checked_calls, self.problems = 0, set()

        stored = checkpoint.weights()

        def join(prefix, *names):
            return np.concatenate([stored[f"{prefix}{x}.weight"] for x in names])

        def load(prefix, *names):
            return device.upload(join(prefix, *names))

        embedding = load("model.", "embed_tokens")
        head = embedding if checkpoint.is_tied else load("", "lm_head")
        self.outer = embedding, load("model.", "norm"), head
        cache = bf16["P", PAGE, checkpoint.shared_heads, checkpoint.features]
        self.layers, self.scales = [], []
        for layer in (f"model.layers.{n}." for n in range(checkpoint.layers)):
            matrices = [
                join(f"{layer}self_attn.", "q_proj", "k_proj", "v_proj"),
                join(layer, "self_attn.o_proj"),
                *(join(layer, f"mlp.{x}_proj") for x in ("gate", "up", "down")),
            ]
            matrices, scales = (
                zip(*map(quantize, matrices), strict=True) if int4 else (matrices, ())
            )
            self.scales.append(list(map(device.upload, scales)))
            self.layers.append(
                Layer(
                    attention_gain=load(layer, "input_layernorm"),
                    mlp_gain=load(layer, "post_attention_layernorm"),
                    keys=cache,
                    values=cache,
                    **dict(zip(MATRICES, map(device.upload, matrices), strict=True)),
                )
            )

    def flatten(self, layers):
        return [x for pair in zip(layers, self.scales, strict=True) for x in itertools.chain(*pair)]

    def compile(self, chunk):
        batch = Batch(i32["B", f"{PAGE} * L"], i32["B"], i32["B"], i32["B"], i32["B", "L"])
        # An array stands for a type with its sizes.
        layers = map(_declare_codes, self.layers) if self.scales[0] else self.layers
        types = *batch, f32, i64, *self.outer, *self.flatten(layers)
        caches = [name for name, x in step.signature(*types).items() if x == self.layers[0].keys]
        return step.compile(
            *types,
            target=self.device.target,
            typical=TYPICAL,
            constants={"chunk": chunk, "eps": self.checkpoint.eps, "theta": self.checkpoint.theta},
            in_place=("text", "known", "cached", *caches),
            cache=True,
        )

    def check(self, compiled, arguments):
        taken, first = compiled.kernels_for(*arguments), compiled.kernels
        copies = len(taken) - len(first)
        if copies:
            self.problems.add("an argument was copied, to align it")
        stages = compiled.report["kernels"]
        for kernel, best, stage in zip(taken[copies:], first, stages, strict=True):
            if stage["off_tensor_cores"]:
                self.problems.add(f"{best.name} has a product off the tensor cores")
            if not stage["time"]["products"]:
                continue
            self.checked_calls += 1
            if kernel != best:
                self.problems.add(f"{best.name} took a fallback")
            if not stage["schedules"]:
                self.problems.add(f"{best.name} has no pipelined loop")

    def admit(self, prompts, limit):
        """The batch, and layers whose caches have the pages that it needs."""
        known = np.int32([len(prompt) for prompt in prompts])
        pages = -(-(known + limit) // PAGE)
        text = np.zeros((len(prompts), PAGE * pages.max()), np.int32)
        for row, prompt in zip(text, prompts, strict=True):
            row[: len(prompt)] = prompt
        # Pages are dealt out in turn, so a request's are not neighbours.
        is_needed = np.arange(pages.max())[:, None] < pages
        table = (np.cumsum(is_needed).reshape(is_needed.shape).T - 1).astype(np.int32, order="C")
        state = text, known, np.zeros_like(known), known + limit, table

        upload = self.device.upload
        empty = np.zeros((pages.sum(), *self.layers[0].keys.shape[1:]), bf16.numpy)
        layers = [x._replace(keys=upload(empty), values=upload(empty)) for x in self.layers]
        return Batch(*map(upload, state)), layers

    def generate(self, prompts, limit, top_p=0.0, seed=0):
        """For each prompt, its new tokens with their logits: `limit`, or up to the text's end."""
        device, (batch, layers) = self.device, self.admit(prompts, limit)
        arguments = *batch, top_p, seed, *self.outer, *self.flatten(layers)
        logits = device.upload(np.zeros((len(prompts), len(self.outer[2])), np.float32))

        @functools.cache
        def bind(chunk):
            compiled = self.compile(chunk)
            self.check(compiled, arguments)
            return device.bind(compiled, arguments, (logits, *[None] * len(compiled.in_place)))

        answers, waiting = [[] for _ in prompts], set(range(len(prompts)))
        with tqdm(desc="Generating", total=limit * len(prompts), unit="token", leave=False) as bar:
            while waiting:
                bind(1 if all(answers) else CHUNK)()
                text, known, scores = map(device.download, (batch.text, batch.known, logits))
                for b in [b for b in waiting if known[b] > len(prompts[b]) + len(answers[b])]:
                    token = int(text[b, known[b] - 1])
                    answers[b].append((token, scores[b].copy()))
                    bar.update()
                    if token in self.checkpoint.end_tokens or len(answers[b]) == limit:
                        waiting.remove(b)
        return answers
