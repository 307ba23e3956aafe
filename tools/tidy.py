"""Runs clang-tidy on the sources that have changed since they last passed, after a build."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def included_files() -> dict[str, list[Path]]:
    """For each source file, the project's files that the last build read to compile it."""
    found = {}
    for record in output("ninja", "-C", BUILD, "-t", "deps").strip().split("\n\n"):
        target, *lines = map(str.strip, record.splitlines())
        paths = [Path(line) for line in lines if line.startswith(f"{ROOT}/")]
        # The source is not the first, where a precompiled header comes before it.
        name = Path(target.partition(": ")[0]).stem
        if source := next((path for path in paths if path.name == name), None):
            found[str(source)] = paths
    return found


def tidy_together(tool: str, flags: Sequence[str], files: Sequence[str]) -> list[str]:
    """Checks `files` as one unit, since most of the time goes on MLIR's headers.

    Prints the findings, and returns the files that have none.
    """
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=BUILD) as unit:
        unit.writelines(f'#include "{file}" // NOLINT\n' for file in files)
        unit.flush()
        command = [tool, "--quiet", files[0] if len(files) == 1 else unit.name, "--", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return list(files)
    # Two files may define the same private name.
    if len(files) > 1 and "[clang-diagnostic-error]" in done.stdout:
        halves = files[: len(files) // 2], files[len(files) // 2 :]
        return [file for half in halves for file in tidy_together(tool, flags, half)]
    print(done.stdout + re.sub(r"\d+ warnings? generated.\n", "", done.stderr), flush=True)
    return []


def clang_tidy(tool: str, sources: Sequence[str]) -> bool:
    """Skips a file that has passed before with the same inputs, flags and checks."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "raddle", "clang-tidy")
    cache.mkdir(parents=True, exist_ok=True)
    settings = output(tool, "--version") + (ROOT / ".clang-tidy").read_text()
    inputs, ours = included_files(), {str(ROOT / path) for path in sources}

    stamps: dict[str, Path] = {}
    groups: dict[tuple[Path, tuple[str, ...]], list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        file, command = entry["file"], shlex.split(entry["command"])
        # A precompiled header holds only upstream code, and differs on every build.
        paths = [path for path in inputs.get(file, []) if path.suffix not in (".pch", ".gch")]
        text = b"".join([(settings + entry["command"]).encode(), *map(Path.read_bytes, paths)])
        # Checkouts share their stamps.
        digest = hashlib.sha256(text.replace(bytes(ROOT), b""))
        stamps[file] = cache / digest.hexdigest()
        if file in ours and not (file in inputs and stamps[file].exists()):
            flags = tuple(command[1 : command.index("-o")])
            groups.setdefault((Path(file).parent, flags), []).append(file)

    def check(group: tuple[Path, tuple[str, ...]]) -> bool:
        passed = tidy_together(tool, group[1], groups[group])
        for file in passed:
            stamps[file].touch()
        return passed == groups[group]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, groups)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the clang-tidy program")
    parser.add_argument("sources", nargs="+", help="relative to the repository's root")
    given = parser.parse_args()
    sys.exit(not clang_tidy(given.tool, given.sources))


if __name__ == "__main__":
    main()
