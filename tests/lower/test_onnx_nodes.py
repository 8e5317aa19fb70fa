"""The `onnx` package's own node tests, for every operator that docs/operators.md lists."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import harness

OPERATORS = set(re.findall(r"^\| (\w+) \|", (harness.ROOT / "docs/operators.md").read_text(), re.MULTILINE))
TYPES = {
    getattr(TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL".split()
}

# Patterns of names, and why those cases fail.
EXCEPTIONS = {
    "training_dropout(_default)?(_mask)? .*": "training, with NumPy's random numbers",
    "gathernd_.* symbolic": "the last size of the indices decides the result's rank",
    "affine_grid_3d_align_corners_expanded .*": "an If on data gives rank 0 in one branch and rank 1 in the other",
    "logsoftmax_small_log_probability_.*_expanded(_ver18)? .*": "the expansion rounds the answer to zero",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True .*": (
        "it divides by the taps that overhang the padding too; ONNX Runtime, like Tenon, does not"
    ),
}

# The expected values were rounded to 16 bits after every step, so they are allowed two units in the last place.
LEAST_TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6}


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_in_scope(model: onnx.ModelProto) -> bool:
    graph = model.graph
    return all(node.op_type in OPERATORS and not node.domain for node in nodes_of(graph)) and all(
        value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output]
    )


def cases() -> list:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        everything = collect_testcases(None)
    return [pytest.param(case, id=case.name.removeprefix("test_")) for case in everything if is_in_scope(case.model)]


def with_symbolic_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    """Makes each input dimension a symbol of its own, except where it may decide a rank: in lists of integers."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        tensor = value.type.tensor_type
        if tensor.elem_type not in (TensorProto.INT32, TensorProto.INT64) or len(tensor.shape.dim) > 1:
            for dimension in tensor.shape.dim:
                dimension.Clear()
    return copy


def as_array(value) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


@pytest.mark.parametrize("shapes", ["static", "symbolic"])
@pytest.mark.parametrize("case", cases())
def test_a_node_gives_the_outputs_that_onnx_expects(case, shapes, device, request):
    for pattern, reason in EXCEPTIONS.items():
        if re.fullmatch(pattern, f"{case.name.removeprefix('test_')} {shapes}"):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    model = with_symbolic_inputs(case.model) if shapes == "symbolic" else case.model
    names = [value.name for value in model.graph.input]
    feeds = [dict(zip(names, map(as_array, inputs), strict=True)) for inputs, _ in case.data_sets]
    for actual, (_, outputs) in zip(harness.run(model, feeds, device, ["--noTF32"]), case.data_sets, strict=True):
        expected = [as_array(output) for output in outputs]
        tolerance = max(case.rtol, LEAST_TOLERANCE.get(expected[0].dtype.name, 0))
        harness.assert_close(actual, expected, tolerance, case.atol)
