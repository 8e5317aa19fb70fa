"""Files for the command-line tests."""

import numpy as np
import onnx
import pytest

from affine import SHIFT, X, affine_model
from harness import tenon


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Each test runs in a folder of its own, with model.onnx, x.npy and shift.npy."""
    monkeypatch.chdir(tmp_path)
    onnx.save(affine_model(), "model.onnx")
    np.save("x.npy", X)
    np.save("shift.npy", SHIFT)


@pytest.fixture
def engine(files):
    tenon("build", "model.onnx", "-o", "model.engine", "--minShapes=x:1x4", "--optShapes=x:2x4", "--maxShapes=x:8x4")
    return "model.engine"


@pytest.fixture(params=["onnx", "engine"])
def model(request):
    """The model in both forms that a command takes."""
    return "model.onnx" if request.param == "onnx" else request.getfixturevalue("engine")
