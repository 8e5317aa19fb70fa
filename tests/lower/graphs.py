"""Small models in ONNX's text syntax, and seeded inputs for them."""

from collections.abc import Mapping

import numpy as np
import onnx
import onnx.parser

import harness


def parse(inputs: str, body: str, outputs: str = "y", opset: int = 22) -> onnx.ModelProto:
    """A model from declarations such as "float[n, 3] x", and its nodes. The outputs' types are left open."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "trt": 1, "trt_edgellm": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} model ({inputs}) => ({outputs}) {{ {body} }}")


def integers(**lists: list[int] | int) -> str:
    """A Constant node for each name."""
    return " ".join(
        f"{name} = Constant <value = int64[{len(values)}] {{{', '.join(map(str, values))}}}> ()"
        if isinstance(values, list)
        else f"{name} = Constant <value_int = {values}> ()"
        for name, values in lists.items()
    )


def feed_for(model: onnx.ModelProto, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    """Random inputs with those sizes for the named dimensions. Integers are small enough to index a size of 2."""
    random = np.random.default_rng(list(sizes.values()))
    feed = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes[size.dim_param] if size.dim_param else size.dim_value for size in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        ranges = {"b": (0, 2), "i": (-2, 2), "u": (0, 256)}
        values = random.integers(*ranges[dtype.kind], shape) if dtype.kind in ranges else random.normal(size=shape)
        feed[value.name] = np.asarray(values).astype(dtype)
    return feed


def with_shapes_of(model: onnx.ModelProto, feed: harness.Feed) -> onnx.ModelProto:
    """The model with every input's shape fixed."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        for dimension, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True):
            dimension.dim_value = size
    return copy


def check(model: onnx.ModelProto, device: str, *sizes: Mapping[str, int], atol: float = 2e-5) -> None:
    """Compares with ONNX Runtime at all the sizes from one engine, and at the first from one with fixed shapes."""
    feeds = [feed_for(model, each) for each in sizes or [{}]]
    harness.assert_matches_reference(model, feeds, device, atol=atol)
    if sizes:
        harness.assert_matches_reference(with_shapes_of(model, feeds[0]), feeds[:1], device, atol=atol)
