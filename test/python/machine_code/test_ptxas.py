"""Which ptxas is taken, and the check of what it makes of wgmma's registers."""

import os
import re
import subprocess
import sys

import pytest
from attention import attention

import raddle as rd
from raddle import _native
from raddle.bench import sass

PTXAS = _native.cuda_tool("ptxas")


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def stand_in(folder, release):
    text = f'#!/bin/sh\necho "Cuda compilation tools, release {release}, V{release}.1"; exit 1\n'
    return script(folder / release / "ptxas", text)


@pytest.mark.parametrize(
    ("releases", "taken"), [(["13.0", "13.10", "13.3"], 1), (["13.3", "14.0"], 0)]
)
def test_the_first_sound_release_is_taken(tmp_path, monkeypatch, releases, taken):
    programs = [stand_in(tmp_path, release) for release in releases]
    monkeypatch.setenv("PATH", os.pathsep.join(str(program.parent) for program in programs))
    assert _native.cuda_tool("ptxas") == programs[taken]
    source = os.path.join(os.path.dirname(__file__), "..", "..", "Package", "Inputs", "scale.mlir")
    command = [_native.tool("raddle-compile"), source, "--target=sm_90a", "-o", tmp_path / "out"]
    refusal = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"{programs[taken]} rejected the kernel" in refusal


def numbers(instruction):
    return [int(number) for number in re.findall(r"\bR(\d+)", instruction.operands)]


def test_a_write_to_a_register_in_flight_is_refused(tmp_path):
    """A stand-in for ptxas turns one instruction under a product on that product's registers."""
    options = {"target": "sm_90a", "typical": {"S": 4096, "T": 4096}}
    types = [rd.f16["B", "H", "S", 128], *[rd.f16["B", "H", "T", 128]] * 2]
    kernel = attention.compile(*types, **options).kernels[0]
    loop = sass.disassemble(kernel.cubin).steady_loops()[0]
    overlap = next(x for x in loop.overlaps() if len(numbers(x.product)) == 3 and x.between)
    victim = next(i for i in reversed(overlap.between) if i.mnemonic in ("FFMA", "FADD", "MUFU"))
    accumulator, factor, _ = numbers(overlap.product)
    # The first instruction is LDC R1, and a wgmma's first word has its opcode and registers.
    word, product = overlap.product.address, bytes([0xF0, 0x7D, accumulator, factor])
    start = next(
        at
        for at in range(0, len(kernel.cubin), 16)
        if kernel.cubin.startswith(b"\x82\x7b\x01", at)
        and kernel.cubin.startswith(product, at + word)
    )
    faulty = script(
        tmp_path / "ptxas",
        f"""#!{sys.executable} -S
import subprocess, sys
subprocess.run([{str(PTXAS)!r}, *sys.argv[1:]], check=True)
with open(sys.argv[-1], "r+b") as cubin:
    if len(cubin.read()) == {len(kernel.cubin)}:
        cubin.seek({start + victim.address + 2})
        cubin.write(bytes([{factor + 3}]))
""",
    )
    with pytest.raises(rd.Error, match=f"at {victim.address:#x} writes R{factor + 3} while"):
        attention.compile(*types, **options, ptxas=faulty)
