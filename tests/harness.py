"""Runs ONNX models through the `tenon` program, and compares what it gives with ONNX Runtime."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("TENON", ROOT / "build/bin/tenon")).resolve()

Feed = Mapping[str, np.ndarray]
Outputs = list[np.ndarray]


class TenonError(Exception):
    """The program refused or failed in an orderly way, with exit status 1. A crash is an AssertionError."""


def invoke(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs the program, whatever its exit status."""
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=600, check=False)


def tenon(*arguments: str | Path) -> str:
    """Runs the program, which must succeed, and returns its standard output."""
    result = invoke(*arguments)
    if result.returncode == 1:
        raise TenonError(result.stderr)
    assert result.returncode == 0, f"exit status {result.returncode}:\n{result.stderr}"
    return result.stdout


def run(
    model: onnx.ModelProto | Path, feeds: Sequence[Feed], device: str = "cpu", flags: Sequence[str] = ()
) -> list[Outputs]:
    """The outputs of a model, an ONNX file or an engine for each feed, all from one engine in one process."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = model if isinstance(model, Path) else folder / "model.onnx"
        if not isinstance(model, Path):
            onnx.save(model, path)
        arguments: list[str | Path] = []
        for index, feed in enumerate(feeds):
            if feed:
                arguments.append("--inputs")
            for position, (input_name, array) in enumerate(feed.items()):
                file = folder / f"input_{index}_{position}.pb"
                onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), file)
                arguments.append(f"{input_name}:{file}")
            arguments += ["--outputDir", folder / str(index)]
        # TensorProto files, because .npy has no bfloat16.
        tenon("run", path, f"--device={device}", "--outputFormat=pb", *flags, *arguments)
        return [read_outputs(folder / str(index)) for index in range(len(feeds))]


def read_outputs(folder: Path) -> Outputs:
    count = len(list(folder.glob("output_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"output_{index}.pb")) for index in range(count)]


def run_reference(model: onnx.ModelProto, feeds: Sequence[Feed]) -> list[Outputs]:
    """ONNX Runtime's outputs for each feed, with its optimizations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return [session.run(None, {name: np.asarray(array) for name, array in feed.items()}) for feed in feeds]


def assert_close(actual: Outputs, expected: Outputs, rtol: float = 1e-4, atol: float = 1e-5, label: str = "") -> None:
    """Types and shapes must be equal, and so must integers and bools."""
    assert len(actual) == len(expected), f"{label}{len(actual)} outputs, expected {len(expected)}"
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        where = f"{label}output {index}"
        assert got.dtype == wanted.dtype, f"{where} is {got.dtype}, expected {wanted.dtype}"
        assert got.shape == wanted.shape, f"{where} has shape {got.shape}, expected {wanted.shape}"
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted, err_msg=where)
        else:
            np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), rtol, atol, err_msg=where)


def assert_matches_reference(
    model: onnx.ModelProto,
    feeds: Sequence[Feed],
    device: str = "cpu",
    flags: Sequence[str] = ("--noTF32",),
    rtol: float = 1e-4,
    atol: float = 1e-5,
) -> None:
    """Runs every feed on Tenon and on ONNX Runtime, and compares."""
    pairs = zip(run(model, feeds, device, flags), run_reference(model, feeds), strict=True)
    for index, (actual, expected) in enumerate(pairs):
        assert_close(actual, expected, rtol, atol, label=f"feed {index}: ")
