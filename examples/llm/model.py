"""A Llama-style decoder that serves a batch of requests from a paged cache."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from layers import Layer, step
from tqdm import tqdm

from raddle import bf16, f32, i32, i64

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


class Llama:
    def __init__(self, checkpoint, device):
        self.checkpoint, self.device = checkpoint, device
        # The kernels of products and attention, and what kept any from being its fastest.
        self.checked_calls, self.problems = 0, set()

        stored = checkpoint.weights()

        def load(prefix, *names):
            return device.upload(np.concatenate([stored[f"{prefix}{x}.weight"] for x in names]))

        embedding = load("model.", "embed_tokens")
        head = embedding if checkpoint.is_tied else load("", "lm_head")
        self.outer = embedding, load("model.", "norm"), head
        cache = bf16["P", PAGE, checkpoint.shared_heads, checkpoint.features]
        self.layers = [
            Layer(
                attention_gain=load(layer, "input_layernorm"),
                qkv=load(f"{layer}self_attn.", "q_proj", "k_proj", "v_proj"),
                mix=load(layer, "self_attn.o_proj"),
                mlp_gain=load(layer, "post_attention_layernorm"),
                gate=load(layer, "mlp.gate_proj"),
                up=load(layer, "mlp.up_proj"),
                down=load(layer, "mlp.down_proj"),
                keys=cache,
                values=cache,
            )
            for layer in (f"model.layers.{n}." for n in range(checkpoint.layers))
        ]

    def compile(self, chunk):
        batch = Batch(i32["B", f"{PAGE} * L"], i32["B"], i32["B"], i32["B"], i32["B", "L"])
        # An array stands for a type with its sizes.
        types = *batch, f32, i64, *self.outer, *itertools.chain(*self.layers)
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
        arguments = *batch, top_p, seed, *self.outer, *itertools.chain(*layers)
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
