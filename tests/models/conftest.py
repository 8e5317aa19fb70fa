"""Runs each test that takes a `device` on the CPU and on the GPU."""

import pytest

import tenon_cli


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not tenon_cli.gpu_present():
        pytest.skip("no GPU: `nvidia-smi -L` did not succeed")
    return request.param
