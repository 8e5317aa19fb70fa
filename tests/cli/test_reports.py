"""What `tenon bench`, `tenon inspect` and `tenon --version` print."""

import json
import re

import pytest

from harness import tenon

BRIEFLY = ["--duration=0", "--warmUp=0"]
NUMBER = r"(\d+\.?\d*)"


def inspect(*arguments):
    return json.loads(tenon("inspect", *arguments, "--json"))


def test_the_version_is_printed():
    assert re.fullmatch(r"tenon \d+\.\d+\.\d+( \(CPU only\))?\n", tenon("--version"))


def test_bench_prints_the_summary_lines_of_trtexec(model, device):
    output = tenon("bench", model, "--device", device, "--shapes=x:5x4", "--iterations=7", *BRIEFLY)
    assert "Input 'x': float32 [5, 4], random" in output
    assert "Timed 7 runs" in output
    assert re.search(rf"^Throughput: {NUMBER} qps$", output, re.MULTILINE)
    for title in ("Latency", "Enqueue Time"):
        line = rf"^{title}: min = {NUMBER} ms, max = {NUMBER} ms, mean = {NUMBER} ms, median = {NUMBER} ms"
        numbers = re.search(line, output, re.MULTILINE).groups()
        least, most, mean, median = map(float, numbers)
        assert 0 < least <= min(mean, median) <= max(mean, median) <= most
        assert all(len(number.replace(".", "").lstrip("0")) >= 4 for number in numbers)


def test_bench_runs_for_at_least_the_duration():
    output = tenon("bench", "model.onnx", "--iterations=1", "--duration=0.25", "--warmUp=0")
    assert float(re.search(rf"runs over {NUMBER} s", output)[1]) >= 0.25


def test_bench_takes_shapes_from_loaded_inputs(model):
    output = tenon("bench", model, "--loadInputs=x:x.npy,'shift:0':shift.npy", *BRIEFLY)
    assert "Input 'x': float32 [3, 4], from its file" in output
    assert "Input 'shift:0': int64 [8], from its file" in output


def test_the_profile_lists_kernels_with_their_nodes_and_then_in_groups(device):
    output = tenon("bench", "model.onnx", "--device", device, "--dumpProfile", *BRIEFLY)
    kernels, _, groups = output.partition("Kernels of the same")
    # So short a sum is a reduction on a GPU.
    kind = "matmul" if device == "cpu" else "reduction"
    assert re.search(rf"{kind} .* product", kernels)
    counts = re.findall(r"^ +(\d+) ", groups, re.MULTILINE)
    assert sum(map(int, counts)) == int(re.search(r"Kernels \((\d+),", kernels)[1])


def test_inspect_describes_an_engine_as_json(engine):
    description = inspect(engine, "--device=cpu", "--shapes", "x:5x4")
    assert description["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["batch", 4]},
        {"name": "shift:0", "type": "int64", "shape": [8]},
    ]
    assert description["outputs"][0] == {"name": "y", "type": "float32", "shape": ["batch", 8]}
    assert description["profiles"] == [{"min": {"x": [1, 4]}, "opt": {"x": [2, 4]}, "max": {"x": [8, 4]}}]
    assert description["device"].startswith("CPU")
    assert description["weightBytes"] >= 4 * 8 * 4
    assert description["workingBytes"] >= 0
    [product] = [kernel for kernel in description["kernels"] if "product" in kernel["nodes"]]
    assert product.keys() == {"kind", "problem", "tactic", "nodes", "flops", "bytes"}
    assert product["flops"] == 2 * 5 * 4 * 8


@pytest.mark.parametrize(
    ("flag", "key", "value"),
    [
        ("--verbose", "precision", "float32"),
        ("--fp16", "precision", "float16"),
        ("--bf16", "precision", "bfloat16"),
        ("--noTF32", "tf32", False),
        ("--builderOptimizationLevel=0", "optimizationLevel", 0),
        ("--optShapes='shift:0':8, x:6x4", "shapes", {"x": [6, 4], "shift:0": [8]}),
    ],
)
def test_an_engine_remembers_its_build_flags(flag, key, value):
    tenon("build", "model.onnx", "-o", "flagged.engine", flag)
    assert inspect("flagged.engine")[key] == value


def test_inspect_describes_an_engine_in_words(engine):
    output = " ".join(tenon("inspect", engine).split())
    for part in ["x float32 [batch, 4]", "max x:8x4", "Precision: float32", "Working memory:", "matmul", "product"]:
        assert part in output
