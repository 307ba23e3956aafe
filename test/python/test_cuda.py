"""The CUDA launch path, on a mock driver. A process cannot unload a driver, so this starts one."""

import os
import subprocess
import sys
from pathlib import Path

from raddle import _native


def test_on_the_mock_driver(tmp_path):
    mock = _native.library_path().parents[1] / "test" / "mock-cuda"
    assert (mock / "libcuda.so.1").exists(), "build the target raddle-test-programs"
    settings = {"LD_LIBRARY_PATH": str(mock), "MOCK_CUDA_ARTIFACTS": str(tmp_path)}
    cases = Path(__file__).with_name("on_mock_driver.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
