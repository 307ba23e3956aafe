"""Continues prompts with a pretrained Llama-style model, every operator of which is Raddle's."""

import argparse
import sys
import time
from pathlib import Path

import devices
from checkpoint import Checkpoint
from model import Llama

import raddle as rd

PROMPT = Path(__file__).with_name("prompt.txt").read_text().rstrip()


def parse(description, arguments):
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("prompts", nargs="*", default=[PROMPT], metavar="prompt", help="by default, prompt.txt")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name, or a folder")
    add("--tokens", type=int, default=6, help="the most new tokens (default %(default)s)")
    add(
        "--top-p",
        type=float,
        default=0.0,
        help="sample from this much probability (default: greedy)",
    )
    add("--seed", type=int, default=0, help="for sampling")
    add("--int4", action="store_true", help="quantise the layers' matrices as they are loaded")
    add("--simulate", action="store_true", help="use the simulator, even if there is a GPU")
    flags = parser.parse_args(arguments)
    if flags.tokens < 1 or not all(flags.prompts) or not 0 <= flags.top_p <= 1:
        parser.error(
            "it takes prompts that are not empty, --tokens of at least 1, and --top-p from 0 to 1"
        )
    return flags


def generate(flags):
    """Prints the texts. Returns the model, each prompt's tokens, and its new ones with logits."""
    checkpoint = Checkpoint(flags.model)
    device = devices.choose(flags.simulate)
    model = Llama(checkpoint, device, flags.int4)
    prompts = [checkpoint.tokenizer.encode(prompt).ids for prompt in flags.prompts]
    start = time.monotonic()
    answers = model.generate(prompts, flags.tokens, flags.top_p, flags.seed)
    seconds = time.monotonic() - start
    for prompt, answer in zip(prompts, answers, strict=True):
        print(checkpoint.tokenizer.decode([*prompt, *(token for token, _ in answer)]), end="\n\n")
    new, old = (sum(map(len, x)) for x in (answers, prompts))
    print(f"{new} tokens after {old} took {seconds:.1f} s on {device.name}, with any compile.")
    verdict = "; ".join(sorted(model.problems)) or "all ran first-choice, pipelined kernels"
    print(f"Of {model.checked_calls} products and attentions: {verdict}.")
    return model, prompts, answers


if __name__ == "__main__":
    try:
        generate(parse(__doc__, sys.argv[1:]))
    except rd.Error as problem:
        sys.exit(f"error: {problem}")
