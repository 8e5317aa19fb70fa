"""Gates and rotary embeddings give ONNX Runtime's results when they run in the epilogue of a product."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import harness

WIDTH, HEADS = 96, 3
SIZES = [(2, 37), (1, 300)]
# The build flag, and the absolute tolerance.
PRECISIONS = [("--noTF32", 1e-4), ("--fp16", 1e-2)]


class Model:
    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights = [], []

    def node(self, kind, *inputs, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def linear(self, columns):
        weight = self.constant(self.random.standard_normal((WIDTH, columns)) / np.sqrt(WIDTH), np.float32)
        bias = self.constant(self.random.standard_normal(columns) / 4, np.float32)
        return self.node("Add", self.node("MatMul", "x", weight), bias)

    def check(self, output, widths, device, flag, tolerance):
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["b", "t", n]) for name, n in widths.items()]
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "block", inputs, [result], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        feeds = [
            {name: self.random.standard_normal((*size, n), np.float32) for name, n in widths.items()} for size in SIZES
        ]
        harness.assert_matches_reference(model, feeds, device, [flag], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("flag", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("columns", [128, 108, 33])
def test_a_gate_multiplies_its_own_value(columns, flag, tolerance, device):
    model = Model()
    gate, value = model.linear(columns), model.linear(columns)
    output = model.node("Mul", model.node("Mul", gate, model.node("Sigmoid", gate)), value)
    model.check(output, {"x": WIDTH}, device, flag, tolerance)


@pytest.mark.parametrize(("flag", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("doubled", [True, False], ids=["equal halves", "an angle for each column"])
def test_a_rotation_turns_each_column_by_its_own_angle(doubled, flag, tolerance, device):
    model, depth = Model(), 40
    angles = model.node("Concat", "angles", "angles", axis=-1) if doubled else "angles"
    angles = model.node("Unsqueeze", angles, model.constant([1]))
    cos, sin = model.node("Cos", angles), model.node("Sin", angles)

    def heads():
        split = model.node("Reshape", model.linear(HEADS * depth), model.constant([0, 0, HEADS, depth]))
        return model.node("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(x):
        first, second = (
            model.node("Slice", x, *map(model.constant, ([start], [start + depth // 2], [3])))
            for start in (0, depth // 2)
        )
        turned = model.node("Concat", model.node("Neg", second), first, axis=-1)
        return model.node("Add", model.node("Mul", x, cos), model.node("Mul", turned, sin))

    q, k, v = rotated(heads()), rotated(heads()), heads()
    scores = model.node("MatMul", q, model.node("Transpose", k, perm=[0, 1, 3, 2]))
    weights = model.node("Softmax", model.node("Mul", scores, model.constant(depth**-0.5, np.float32)))
    widths = {"x": WIDTH, "angles": depth // 2 if doubled else depth}
    model.check(model.node("MatMul", weights, v), widths, device, flag, tolerance)
