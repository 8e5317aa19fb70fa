"""Fixtures for every Python test. Its place here also lets them import `harness`."""

import functools
import subprocess

import pytest

from harness import tenon


@functools.cache
def why_no_gpu() -> str | None:
    if subprocess.run("nvidia-smi -L", shell=True, capture_output=True, check=False).returncode != 0:
        return "there is no NVIDIA GPU (`nvidia-smi -L` fails)"
    if "CPU only" in tenon("--version"):
        return "Tenon was built without CUDA"
    return None


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    """Runs a test once on each device."""
    if request.param == "cuda" and (reason := why_no_gpu()):
        pytest.skip(reason)
    return str(request.param)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if reason := why_no_gpu():
        terminalreporter.write_line(f"Tests on cuda are skipped: {reason}.", yellow=True)
