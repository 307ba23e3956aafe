"""examples/llm against Transformers, on a small checkpoint with random weights."""

import json
import re
import shutil

import pytest
from lessons import ROOT
from tiny_llama import save_tiny_llama

import raddle as rd


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "llm")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_llama(tmp_path_factory.mktemp("llama"))


def flags(folder, *more):
    from generate import parse

    return parse("", ["--simulate", f"--model={folder}", *more])


def test_generates_what_transformers_does(folder, capsys):
    from compare import compare

    # One request samples while the other is still reading its prompt.
    prompts = " ".join(f"w{n * n}" for n in range(40)), " ".join(f"w{7 * n}" for n in range(300))
    errors = compare(flags(folder, "--tokens=3", *prompts))
    # Each of some twenty roundings to bf16 errs by up to 0.4%.
    assert len(errors) == 6
    assert errors.max() < 0.02
    assert "Of 22 products and attentions: all ran first-choice" in capsys.readouterr().out


def test_generates_from_int4_weights(folder, capsys):
    from compare import compare

    errors = compare(flags(folder, "--int4", "--tokens=2", "w1 w4 w9"))
    assert errors.max() < 0.02
    assert "all ran first-choice" in capsys.readouterr().out


def test_a_seed_decides_what_is_sampled(folder):
    from generate import generate

    def sample(seed):
        *_, answers = generate(
            flags(folder, "--tokens=1", "--top-p=0.9", f"--seed={seed}", *["w1 w2"] * 3)
        )
        assert all(token in logits.argsort()[-50:] for ((token, logits),) in answers)
        return [token for ((token, _),) in answers]

    first = sample(0)
    assert len(set(first)) > 1
    assert sample(1) != first


@pytest.mark.parametrize("has_room", [True, False])
def test_a_copy_or_a_fallback_is_noticed(folder, monkeypatch, capsys, has_room):
    import devices
    from compare import compare
    from tilings import without_copiers

    # TMA cannot read a matrix that is stored by columns.
    def by_columns(_, array):
        return array.copy(order="F" if array.shape == (576, 576) else "C")

    monkeypatch.setattr(devices.Simulator, "upload", by_columns)
    if not has_room:
        compile_ = rd.Operator.compile
        monkeypatch.setattr(
            rd.Operator, "compile", lambda *x, **y: without_copiers(compile_(*x, **y))
        )
    with pytest.raises(rd.Error, match="not every product and attention ran a first-choice"):
        compare(flags(folder, "--tokens=1", "w1 w2"))
    problem = "an argument was copied" if has_room else r"step_stage\d+_0 took a fallback"
    assert re.search(f"attentions: {problem}", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rope_scaling": {"rope_type": "llama3"}}, "has rope_type = llama3"),
        ({"attention_bias": True}, "has attention_bias = True"),
    ],
)
def test_another_architecture_is_refused(folder, tmp_path, change, message):
    from generate import generate

    config = shutil.copytree(folder, tmp_path / "changed") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(rd.Error, match=message):
        generate(flags(config.parent))
