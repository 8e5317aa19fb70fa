"""Reduced precision is safe with no more than its flag, and models that come in 16 bits run."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import harness

WIDTH, HEADS, DEPTH, HIDDEN, LAYERS = 128, 2, 64, 256, 3
LARGEST_FLOAT16 = 65504


class Encoder:
    """Pre-norm layers with gated MLPs. With `outlier`, each MLP writes huge values into a few channels."""

    def __init__(self, norm, outlier=1.0, element=TensorProto.FLOAT):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights = [], []
        self.kind, self.element = norm, element
        self.stream = "x"
        for _ in range(LAYERS):
            self.stream = self.node("Add", self.stream, self.attend(self.norm(self.stream)))
            normed = self.norm(self.stream)
            gate, value = self.linear(normed, WIDTH, HIDDEN), self.linear(normed, WIDTH, HIDDEN)
            hidden = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), value)
            scale = np.where(np.arange(WIDTH) % 32 == 5, outlier, outlier**0.8)
            self.stream = self.node("Add", self.stream, self.linear(hidden, HIDDEN, WIDTH, scale))

    def node(self, kind, *inputs, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, values, element=None):
        array = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(element or self.element))
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def linear(self, x, inner, outer, scale=1.0):
        weight = self.random.standard_normal((inner, outer)) / np.sqrt(inner) * scale
        bias = self.random.standard_normal(outer) * 0.1
        return self.node("Add", self.node("MatMul", x, self.weight(weight)), self.weight(bias))

    def norm(self, x):
        gain = self.weight(self.random.uniform(0.5, 1.5, WIDTH))
        if self.kind == "layer":
            return self.node("LayerNormalization", x, gain)
        mean = self.node("ReduceMean", self.node("Pow", x, self.weight(2)), axes=[-1])
        deviation = self.node("Sqrt", self.node("Add", mean, self.weight(1e-6)))
        return self.node("Mul", self.node("Mul", x, self.node("Reciprocal", deviation)), gain)

    def attend(self, x):
        heads = self.weight([0, 0, HEADS, DEPTH], TensorProto.INT64)
        q, k, v = (
            self.node("Transpose", self.node("Reshape", self.linear(x, WIDTH, WIDTH), heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.node("Mul", self.node("MatMul", q, k), self.weight(DEPTH**-0.5))
        mixed = self.node("Transpose", self.node("MatMul", self.node("Softmax", scores), v), perm=[0, 2, 1, 3])
        return self.linear(self.node("Reshape", mixed, self.weight([0, 0, WIDTH], TensorProto.INT64)), WIDTH, WIDTH)

    def model(self, *outputs):
        declared = [helper.make_tensor_value_info(name, self.element, ["b", "t", WIDTH]) for name in ("x", *outputs)]
        graph = helper.make_graph(self.nodes, "encoder", declared[:1], declared[1:], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def feeds(dtype=np.float32):
    random = np.random.default_rng(1)
    return [{"x": random.standard_normal((*shape, WIDTH)).astype(dtype)} for shape in [(2, 70), (1, 200)]]


def relative_error(actual, expected):
    assert np.isfinite(actual.astype(np.float64)).all()
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected)


def through_branch(encoder, value):
    """The stream enters a product inside an If, and another after it."""
    total = encoder.node("ReduceMax", "x", keepdims=0)
    condition = encoder.node("Greater", total, encoder.weight(0))
    branches = {}
    for name, inner in [("then_branch", "MatMul"), ("else_branch", "Mul")]:
        factor = encoder.weight(np.eye(WIDTH) if inner == "MatMul" else 2)
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        branches[name] = helper.make_graph([helper.make_node(inner, [value, factor], [name])], name, [], [output])
    return encoder.linear(encoder.node("If", condition, **branches), WIDTH, WIDTH)


HEADS_BY_NAME = {
    "norm": lambda encoder, stream: encoder.linear(encoder.norm(stream), WIDTH, WIDTH),
    "product": lambda encoder, stream: encoder.linear(encoder.linear(stream, WIDTH, WIDTH), WIDTH, WIDTH),
    "branch": through_branch,
}


@pytest.mark.parametrize("head", HEADS_BY_NAME)
@pytest.mark.parametrize("norm", ["rms", "layer"])
def test_fp16_keeps_a_residual_stream_that_passes_its_range(device, norm, head):
    encoder = Encoder(norm, outlier=1e5)
    output = HEADS_BY_NAME[head](encoder, encoder.stream)
    references = harness.run_reference(encoder.model(output, encoder.stream), feeds())
    results = harness.run(encoder.model(output), feeds(), device, ["--fp16"])
    for (actual,), (expected, stream) in zip(results, references, strict=True):
        assert np.abs(stream).max() > 2 * LARGEST_FLOAT16
        assert actual.dtype == np.float32
        assert relative_error(actual, expected) < 1e-2


@pytest.mark.parametrize(("flag", "tolerance"), [("--noTF32", 1e-5), ("--fp16", 5e-3), ("--bf16", 4e-2)])
def test_an_fp32_encoder_is_as_accurate_as_its_flag_allows(device, flag, tolerance):
    encoder = Encoder("rms")
    model = encoder.model(encoder.norm(encoder.stream))
    results = harness.run(model, feeds(), device, [flag])
    for (actual,), (expected,) in zip(results, harness.run_reference(model, feeds()), strict=True):
        assert relative_error(actual, expected) < tolerance


@pytest.mark.parametrize("norm", ["rms", "layer"])
@pytest.mark.parametrize(("element", "tolerance"), [(TensorProto.FLOAT16, 1e-2), (TensorProto.BFLOAT16, 6e-2)])
def test_a_model_in_16_bits_runs_in_its_own_type(device, norm, element, tolerance):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    narrow, wide = Encoder(norm, element=element), Encoder(norm)
    results = harness.run(narrow.model(narrow.stream), feeds(dtype), device)
    for (actual,), (expected,) in zip(results, harness.run_reference(wide.model(wide.stream), feeds()), strict=True):
        assert actual.dtype == dtype
        assert relative_error(actual, expected) < tolerance
