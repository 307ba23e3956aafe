"""A Llama-style decoder: its compiled operator, its weights and its cache of keys and values."""

import numpy as np
from layers import Layer, decoder
from tqdm import tqdm

from raddle import bf16, i32

# Kernels are tuned for these sizes, and take any: T new tokens after P in the cache, with logits
# for A of them. One set serves both the prompt and the single tokens after it.
TYPICAL = {"T": 64, "P": 1984, "A": 16}


class Llama:
    def __init__(self, checkpoint, device):
        self.checkpoint, self.device = checkpoint, device
        # The launches of products and attention, and what kept any from its fastest kernel.
        self.checked_calls, self.problems = 0, set()

        stored = checkpoint.weights()

        def load(prefix, *names):
            return device.upload(np.concatenate([stored[f"{prefix}{x}.weight"] for x in names]))

        embedding = load("model.", "embed_tokens")
        head = embedding if checkpoint.is_tied else load("", "lm_head")
        self.outer = embedding, load("model.", "norm"), head
        empty = device.upload(
            np.zeros((0, checkpoint.shared_heads, checkpoint.features), bf16.numpy)
        )
        self.layers = [
            Layer(
                attention_gain=load(layer, "input_layernorm"),
                qkv=load(f"{layer}self_attn.", "q_proj", "k_proj", "v_proj"),
                mix=load(layer, "self_attn.o_proj"),
                mlp_gain=load(layer, "post_attention_layernorm"),
                gate=load(layer, "mlp.gate_proj"),
                up=load(layer, "mlp.up_proj"),
                down=load(layer, "mlp.down_proj"),
                keys=empty,
                values=empty,
            )
            for layer in (f"model.layers.{n}." for n in range(checkpoint.layers))
        ]

        # An array stands for a type with its sizes.
        cache = bf16["P", checkpoint.shared_heads, checkpoint.features]
        self.compiled = decoder.compile(
            *self.arguments(i32["T"], i32["A"], [cache, cache] * checkpoint.layers),
            target=device.target,
            typical=TYPICAL,
            constants={"eps": checkpoint.eps, "theta": checkpoint.theta},
            cache=True,
        )

    def arguments(self, tokens, asked, caches):
        pairs = zip(self.layers, caches[::2], caches[1::2], strict=True)
        layers = (layer._replace(keys=keys, values=values) for layer, keys, values in pairs)
        return [tokens, asked, *self.outer, *(x for layer in layers for x in layer)]

    def check(self, arguments):
        taken, first = self.compiled.kernels_for(*arguments), self.compiled.kernels
        copies = len(taken) - len(first)
        if copies:
            self.problems.add("an argument was copied, to align it")
        stages = self.compiled.report["kernels"]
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

    def generate(self, prompt, limit):
        """Yields each greedy token with its logits, up to `limit` tokens or the end of the text."""
        tokens = self.device.upload(np.int32(prompt))
        caches = [x for layer in self.layers for x in (layer.keys, layer.values)]
        for _ in tqdm(range(limit), "Generating", unit="token", leave=False):
            last = self.device.upload(np.int32([len(tokens) - 1]))
            arguments = self.arguments(tokens, last, caches)
            self.check(arguments)
            tokens, logits, *caches = self.device.launch(self.compiled, *arguments)
            token = int(self.device.download(tokens)[0])
            yield token, logits[0]
            if token in self.checkpoint.end_tokens:
                return
