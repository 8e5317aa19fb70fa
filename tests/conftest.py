"""Fixtures for every Python test. Its place here also lets them import `harness`."""

import functools
import subprocess

import pytest


@functools.cache
def has_gpu() -> bool:
    return subprocess.run("nvidia-smi -L", shell=True, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    """Runs a test once on each device."""
    if request.param == "cuda" and not has_gpu():
        pytest.skip("no NVIDIA GPU: `nvidia-smi -L` fails")
    return str(request.param)
