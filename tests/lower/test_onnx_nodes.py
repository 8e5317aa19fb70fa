"""The `onnx` package's own node tests, for every operator that docs/operators.md lists.

Starting a GPU costs far more than a case does, so the selected cases run many to a model, on all cores.
"""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.compose
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import harness

OPERATORS = set(re.findall(r"^\| ([\w.:]+) \|", (harness.ROOT / "docs/operators.md").read_text(), re.MULTILINE))
TYPES = {
    getattr(TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL".split()
}

# Patterns of names, and why those cases fail.
EXCEPTIONS = {
    "training_dropout(_default)?(_mask)? .*": "training, with NumPy's random numbers",
    "dft_inverse(_opset19)? .*": "it expects the rounding error of its input, 2e-7, to be carried through exactly",
    "gathernd_.* symbolic": "the last size of the indices decides the result's rank",
    "affine_grid_3d_align_corners_expanded .*": "an If on data gives rank 0 in one branch and rank 1 in the other",
    "logsoftmax_small_log_probability_.*_expanded(_ver18)? .*": "the expansion rounds the answer to zero",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True .*": (
        "it divides by the taps that overhang the padding too; ONNX Runtime, like Tenon, does not"
    ),
}

# The expected values were rounded to 16 bits after every step, so they are allowed two units in the last place.
LEAST_TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6}

FLAGS = ["--noTF32", "--builderOptimizationLevel=0"]
BATCH_SIZE = 40


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_in_scope(model: onnx.ModelProto) -> bool:
    graph = model.graph
    return all(f"{node.domain}::{node.op_type}".removeprefix("::") in OPERATORS for node in nodes_of(graph)) and all(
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


def why_it_fails(case, shapes) -> str | None:
    name = f"{case.name.removeprefix('test_')} {shapes}"
    return next((reason for pattern, reason in EXCEPTIONS.items() if re.fullmatch(pattern, name)), None)


def prepared(case, shapes) -> tuple[onnx.ModelProto, list[harness.Feed]]:
    model = with_symbolic_inputs(case.model) if shapes == "symbolic" else case.model
    names = [value.name for value in model.graph.input]
    return model, [dict(zip(names, map(as_array, inputs), strict=True)) for inputs, _ in case.data_sets]


def run_together(batch, device) -> dict:
    """The outputs of cases that have one opset and one data set each. Nothing if any of them is refused."""
    graph = onnx.GraphProto()
    feed = {}
    for index, (case, shapes) in enumerate(batch):
        model, (inputs,) = prepared(case, shapes)
        graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"{index}/"))
        feed |= {f"{index}/{name}": array for name, array in inputs.items()}
    try:
        (flat,) = harness.run(onnx.helper.make_model(graph, opset_imports=model.opset_import), [feed], device, FLAGS)
    except (harness.TenonError, AssertionError) as error:
        warnings.warn(f"a batch failed, so its cases run one by one: {error}", stacklevel=1)
        return {}
    outputs = iter(flat)
    return {(case.name, shapes): [[next(outputs) for _ in case.model.graph.output]] for case, shapes in batch}


@pytest.fixture(scope="module")
def batched_outputs(request, device) -> dict:
    groups = defaultdict(list)
    for item in request.session.items:
        if item.module is request.module and item.callspec.params["device"] == device:
            case, shapes = item.callspec.params["case"], item.callspec.params["shapes"]
            if len(case.data_sets) == 1 and not why_it_fails(case, shapes):
                groups[shapes, str(case.model.opset_import)].append((case, shapes))
    batches = [group[at : at + BATCH_SIZE] for group in groups.values() for at in range(0, len(group), BATCH_SIZE)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(lambda batch: run_together(batch, device), batches)
        return {key: outputs for result in results for key, outputs in result.items()}


@pytest.mark.parametrize("shapes", ["static", "symbolic"])
@pytest.mark.parametrize("case", cases())
def test_a_node_gives_the_outputs_that_onnx_expects(case, shapes, device, batched_outputs, request):
    if reason := why_it_fails(case, shapes):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    results = batched_outputs.get((case.name, shapes)) or harness.run(*prepared(case, shapes), device, FLAGS)
    for actual, (_, outputs) in zip(results, case.data_sets, strict=True):
        expected = [as_array(output) for output in outputs]
        tolerance = max(case.rtol, LEAST_TOLERANCE.get(expected[0].dtype.name, 0))
        harness.assert_close(actual, expected, tolerance, case.atol)
