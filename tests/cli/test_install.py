"""An installed Tenon works from wherever it is moved, and the examples build against it."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from affine import X, parse
from harness import PROGRAM, ROOT

BUILD = PROGRAM.parent.parent
CACHE = BUILD / "CMakeCache.txt"


def call(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.skipif(not CACHE.exists(), reason="the program is not in a CMake build folder")
def test_the_examples_build_and_run_against_the_installed_package(tmp_path):
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    prefix = Path("installed").rename(tmp_path / "moved here")
    assert call(prefix / "bin/tenon", "--version").startswith("tenon ")

    flags = "-fsanitize=address,undefined" if "TENON_SANITIZE:BOOL=ON" in CACHE.read_text() else ""
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={flags}"]
    call("cmake", "-S", ROOT / "examples", "-B", "examples", *options)
    call("cmake", "--build", "examples")

    onnx.save(parse("g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }"), "relu.onnx")
    call("examples/minimal", "relu.onnx", "x.npy", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(X, 0))

    images = sorted(ROOT.glob("examples/digits/images/*.png"))
    call(prefix / "bin/tenon", "visual-build", "--onnxDir", ROOT / "examples/digits", "--engineDir", "digits")
    call(prefix / "bin/tenon", "embed", "--engineDir", "digits", *images, "-o", "logits.npy")
    right, _, total = call("examples/digits_demo", "logits.npy", *images).splitlines()[-1].split()[:3]
    assert int(right) >= 0.9 * int(total) > 0
