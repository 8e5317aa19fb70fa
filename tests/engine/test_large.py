"""A model past protobuf's limit of 2 GB, with its weights in a file of their own."""

import os
import subprocess

import numpy as np
import onnx
from onnx import TensorProto, helper

import harness

WIDTH, LAYERS = 4096, 34
WEIGHT_BYTES = WIDTH * WIDTH * 4


def write_model(folder):
    """Each layer adds one element of its input to another. All else is zero, so the file is nearly all holes."""
    nodes, weights = [], []
    with open(folder / "weights", "wb") as file:
        for layer in range(LAYERS):
            file.seek(layer * WEIGHT_BYTES + (layer * 100 * WIDTH + (layer + 1) * 100) * 4)
            file.write(np.float32(1).tobytes())
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": layer * WEIGHT_BYTES, "length": WEIGHT_BYTES}.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", weight.name], [f"moved{layer}"]))
            nodes.append(helper.make_node("Add", [f"x{layer}", f"moved{layer}"], [f"x{layer + 1}"]))
        file.truncate(LAYERS * WEIGHT_BYTES)
    x, y = (helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, ["n", WIDTH]) for layer in (0, LAYERS))
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")


def peak_bytes(*arguments):
    """Runs the program, and returns the most memory that it held."""
    with subprocess.Popen([harness.PROGRAM, *arguments, "--device=cpu"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024


def test_a_model_over_2_gb_builds_loads_and_runs_with_one_copy_of_its_weights_in_memory(tmp_path):
    write_model(tmp_path)
    x = np.random.default_rng(0).integers(-9, 10, (2, WIDTH)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    engine = tmp_path / "engine"
    try:
        building = peak_bytes("build", tmp_path / "model.onnx", "-o", engine)
        (tmp_path / "weights").unlink()
        assert engine.stat().st_size > 2**31
        running = peak_bytes("run", engine, "--inputs", tmp_path / "x.npy", "--outputDir", tmp_path)
    finally:
        engine.unlink(missing_ok=True)
    for layer in range(LAYERS):
        x[:, (layer + 1) * 100] += x[:, layer * 100]
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), x)
    assert max(building, running) < 1.3 * LAYERS * WEIGHT_BYTES
