"""Attention within segments of a packed sequence: one ONNX node, and the same in operators that any runtime has."""

from itertools import pairwise
from typing import Any

import onnx
import torch

from .graph import OPSET

DOMAIN = "trt_edgellm"
OPERATOR = "ViTAttentionPlugin"

PLAIN_FORM = f"""
<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
{OPERATOR} <num_heads, head_size> (query, key, value, offsets, carrier) => (result) {{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    last = Constant <value_ints = [-1]> ()
    shape = Shape (query)
    length = Gather (shape, zero)
    positions = Range (zero, length, one)
    column = Unsqueeze (positions, last)
    starts = Cast <to = {onnx.TensorProto.INT64}> (offsets)
    reached = GreaterOrEqual (column, starts)
    counts = Cast <to = {onnx.TensorProto.INT64}> (reached)
    segments = ReduceSum (counts, last)
    segments_across = Transpose (segments)
    together = Equal (segments, segments_across)

    size = Constant <value_int: int = @head_size> ()
    real_size = CastLike (size, query)
    root = Sqrt (real_size)
    queries = Transpose <perm = [1, 0, 2]> (query)
    keys = Transpose <perm = [1, 2, 0]> (key)
    values = Transpose <perm = [1, 0, 2]> (value)
    products = MatMul (queries, keys)
    scores = Div (products, root)
    never = Constant <value_float = -1e30> ()
    masked = Where (together, scores, never)
    weights = Softmax (masked)
    attended = MatMul (weights, values)
    result = Transpose <perm = [1, 0, 2]> (attended)
}}
"""


class SegmentAttention(torch.autograd.Function):
    """Query, key and value are [tokens, heads, head size]. The carrier's length bounds the longest segment."""

    @staticmethod
    def forward(_: Any, heads: int, head_size: int, *tensors: torch.Tensor) -> torch.Tensor:
        *parts, offsets, _carrier = tensors
        attended = [
            torch.nn.functional.scaled_dot_product_attention(*(part[start:end].transpose(0, 1) for part in parts))
            for start, end in pairwise(offsets.tolist())
        ]
        return torch.cat(attended, 1).transpose(0, 1)

    @staticmethod
    def symbolic(graph: Any, heads: int, head_size: int, *tensors: Any) -> Any:
        result = graph.op(f"{DOMAIN}::{OPERATOR}", *tensors, num_heads_i=heads, head_size_i=head_size)
        return result.setType(tensors[0].type().with_sizes([None, heads, head_size]))


def with_plain_attention(model: onnx.ModelProto) -> onnx.ModelProto:
    """Defines the node as a function of standard operators, with a dense mask, for an FP32 model."""
    model.functions.append(onnx.parser.parse_function(PLAIN_FORM))
    return model
