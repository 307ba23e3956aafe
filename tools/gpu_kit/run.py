"""Raddle's GPU kit: unpacks the archives beside this file, and runs them. Try --help."""

import hashlib
import importlib.util
import os
import shutil
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def unpack(archives: list[Path]) -> Path:
    """Once, and outside the kit, so that its folder stays small enough to travel again."""
    # Each name holds a hash of the contents.
    digest = hashlib.sha256(" ".join(archive.name for archive in archives).encode()).hexdigest()
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = Path(cache, "raddle", "kits", digest[:12])
    if root.is_dir():
        return root
    print(f"Unpacking into {root}", flush=True)
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:

        def extract(archive: Path) -> Path:
            with tarfile.open(archive) as contents:
                contents.extractall(Path(scratch, archive.name), filter="data")
            return Path(scratch, archive.name)

        whole = Path(scratch, "whole")
        with ThreadPoolExecutor() as pool:
            for part in pool.map(extract, archives):
                shutil.copytree(part, whole, dirs_exist_ok=True, copy_function=os.rename)
        whole.rename(root)
    return root


def main() -> None:
    archives = sorted(Path(__file__).parent.glob("*.tar.xz"))
    if not archives:
        sys.exit("error: there is no kit beside this file; `tools/dev gpu-kit` makes one")
    if not importlib.util.find_spec("pytest"):
        sys.exit(f"error: the kit needs pytest, which {sys.executable} lacks")
    root = unpack(archives)
    # The host's own copy of a package suits its PyTorch best.
    modules = {x.name.removesuffix("-core"): x for x in (root / "packages").iterdir()}
    lacking = [folder for name, folder in modules.items() if not importlib.util.find_spec(name)]
    path = [root / "python", root / "tools", *lacking, os.environ.get("PYTHONPATH")]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, path)))}
    # The workers fill the cores already.
    settings.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.execve(sys.executable, [sys.executable, "-P", "-m", "gpu_kit", *sys.argv[1:]], settings)


if __name__ == "__main__":
    main()
