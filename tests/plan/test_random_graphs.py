"""Random graphs agree with ONNX Runtime.

TENON_GRAPH_SEEDS picks the seeds: "5000" for the first 5,000, or "70:71" for seed 70 alone.
"""

import os

import numpy as np
import onnx
import pytest
from random_graphs import generate

import harness

SEEDS = range(*map(int, os.environ.get("TENON_GRAPH_SEEDS", "150").split(":")))


@pytest.mark.parametrize("seed", SEEDS, ids="seed{}".format)
def test_a_random_graph_agrees_with_onnx_runtime(device, seed):
    model, feeds = generate(seed)
    print(onnx.printer.to_text(model.graph))
    results = harness.run(model, feeds, device, ["--noTF32", "--builderOptimizationLevel=0"])
    for index, (actual, expected) in enumerate(zip(results, harness.run_reference(model, feeds), strict=True)):
        largest = max(np.abs(output).max(initial=1) for output in expected)
        harness.assert_close(actual, expected, atol=2e-4 * largest, label=f"seed {seed}, feed {index}: ")
