"""Makes the GPU kit's folder from Raddle's wheel, this checkout and NVIDIA's wheels."""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import io
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 58_000_000

_SOURCES = ("pyproject.toml", "examples", "machines", "test", "tools/gpu_kit")
# By installed distribution, the files to take besides its licence.
_NVIDIA = {
    "nvidia-cuda-nvcc": ["*/bin/ptxas"],
    "nvidia-cuda-sanitizer-api": ["*/bin/compute-sanitizer", "*/compute-sanitizer/[cTl]*"],
}
# For a host that lacks them: Raddle's needs, those of examples/llm, and a peer.
_PACKAGES = (
    *("numpy==2.4.6", "ml_dtypes==0.7.0"),
    *("safetensors==0.8.0", "tokenizers==0.23.3", "tqdm==4.70.2"),
    *("fla-core==0.6.2", "einops==0.8.2"),
)
_HOST = ("--python-version=3.12", *(f"--platform=manylinux_2_{n}_x86_64" for n in (17, 28)))
_FILTERS = ({"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6})

# Each file's place in the unpacked kit, and where it is now.
Files = dict[Path, Path]


def _install(requirement: str | Path, folder: Path, *flags: str) -> None:
    command = (sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check")
    quietly = ("--root-user-action=ignore", "--no-deps", "--no-compile", "--only-binary=:all:")
    subprocess.run([*command, *quietly, *flags, f"--target={folder}", requirement], check=True)


def _files(root: Path, names: Iterable[str], without: Iterable[str] = ()) -> Files:
    found = (file for name in names for file in (root / name, *(root / name).rglob("*")))
    left_out = {"__pycache__", *without}
    places = {file.relative_to(root): file for file in found if file.is_file()}
    return {place: file for place, file in places.items() if left_out.isdisjoint(place.parts)}


def _nvidia(name: str) -> Files:
    """Under `python`, since Raddle seeks NVIDIA's wheels on the path of imports."""
    patterns = [*_NVIDIA[name], "*.dist-info/licenses/*"]
    return {
        Path("python", file): Path(str(file.locate()))
        for file in importlib.metadata.files(name) or ()
        if any(fnmatch(str(file), pattern) for pattern in patterns)
    }


def _parts(wheel: Path, scratch: Path) -> dict[str, Files]:
    _install(wheel, scratch / "python")
    for pin in _PACKAGES:
        _install(pin, scratch / "packages" / pin.partition("==")[0], *_HOST)
    compiler = _files(scratch, ["python/raddle/_bin"])
    sources = _files(scratch, ["python"], without=["_bin", "bin"]) | _files(ROOT, _SOURCES)
    packages = _files(scratch, ["packages"], without=["tests", "bin", "f2py", "RECORD"])
    nvidia = {name: _nvidia(name) for name in _NVIDIA}
    return {"compiler": compiler, "packages": packages, **nvidia, "sources": sources}


def _archive(name: str, files: Files, cache: Path) -> Path:
    """Compressing takes minutes, so only a part that has changed is compressed again."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for place, file in sorted(files.items()):
            entry = tarfile.TarInfo(str(place))
            entry.size = file.stat().st_size
            entry.mode = 0o755 if os.access(file, os.X_OK) else 0o644
            archive.addfile(entry, io.BytesIO(file.read_bytes()))
    path = cache / f"{name}.{hashlib.sha256(plain.getvalue()).hexdigest()[:12]}.tar.xz"
    if not path.exists():
        for old in cache.glob(f"{name}.*"):
            old.unlink()
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(lzma.compress(plain.getvalue(), filters=_FILTERS))
        unfinished.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("cache", type=Path, help="a folder that keeps the compressed parts")
    parser.add_argument("output", type=Path)
    paths = parser.parse_args()
    paths.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        parts = _parts(paths.wheel, Path(scratch))
        files = list(pool.map(lambda name: _archive(name, parts[name], paths.cache), parts))
    files += [Path(__file__).with_name("run.py"), ROOT / "docs" / "gpu-kit.md", ROOT / "LICENSE"]
    size = sum(file.stat().st_size for file in files)
    if size > MOST_BYTES:
        sys.exit(f"the kit would have {size} bytes, and may have {MOST_BYTES}")
    paths.output.mkdir(parents=True, exist_ok=True)
    for old in paths.output.glob("*.tar.xz"):
        old.unlink()
    for file in files:
        shutil.copy(file, paths.output)
    print(f"{paths.output} has {size / 1e6:.1f} MB. On a GPU host, run: python run.py")


if __name__ == "__main__":
    main()
