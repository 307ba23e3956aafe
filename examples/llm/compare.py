"""Runs generate.py, and compares its tokens and logits with those of Transformers in f32."""

import sys

import numpy as np
import torch
from generate import generate, parse
from layers import GROUP
from model import quantize
from transformers import AutoModelForCausalLM

import raddle as rd


def compare_request(theirs, prompt, answer, is_greedy):
    """Returns the relative error of the logits for each new token."""
    tokens, logits = map(list, zip(*answer, strict=True))
    with torch.no_grad():
        exact = theirs(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :].numpy()
    if is_greedy:
        print(f"Raddle:       {tokens}\nTransformers: {exact.argmax(1).tolist()}")
        if tokens != exact.argmax(1).tolist():
            raise rd.Error("the tokens differ")
    return np.linalg.norm(logits - exact, axis=1) / np.linalg.norm(exact, axis=1)


def round_to_int4(theirs):
    """Gives their layers the weights that ours have."""
    for module in theirs.model.layers.modules():
        if isinstance(module, torch.nn.Linear):
            packed, scales = quantize(module.weight.detach().bfloat16().float().numpy())
            codes = np.stack([packed & 15, packed >> 4], -1).reshape(module.weight.shape)
            weights = (codes - np.float32(8)) * np.repeat(scales.astype(np.float32), GROUP, 1)
            module.weight.data = torch.from_numpy(weights)


def compare(flags):
    """Returns those errors for all requests."""
    model, prompts, answers = generate(flags)
    theirs = AutoModelForCausalLM.from_pretrained(model.checkpoint.folder, dtype=torch.float32)
    if flags.int4:
        round_to_int4(theirs)
    requests = zip(prompts, answers, strict=True)
    errors = np.concatenate([compare_request(theirs, *x, flags.top_p == 0) for x in requests])
    verdict = "The tokens are the same, and the" if flags.top_p == 0 else "The"
    print(f"{verdict} logits are within {errors.max():.2%}.")
    if model.problems:
        raise rd.Error("not every product and attention ran a first-choice, pipelined kernel")
    return errors


if __name__ == "__main__":
    try:
        compare(parse(__doc__, sys.argv[1:]))
    except rd.Error as problem:
        sys.exit(f"error: {problem}")
