"""The small model that the command-line tests share, and ways to check what the program says."""

import numpy as np
from onnx import numpy_helper, parser

from harness import invoke

WEIGHT = np.arange(32, dtype=np.float32).reshape(4, 8) / 8
X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
SHIFT = np.arange(8, dtype=np.int64)


def parse(graph):
    return parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + graph)


def affine_model():
    """Its inputs and outputs are not in alphabetical order, and one name has a colon, as TensorFlow's do."""
    model = parse("""
        affine (float[batch, 4] x, int64[8] "shift:0") => (float[batch, 8] y, int64[8] negated) {
            [product] p = MatMul(x, weight)
            s = Cast<to = 1>("shift:0")
            y = Add(p, s)
            negated = Neg("shift:0")
        }""")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "weight"))
    return model


def error_of(*arguments, status=1):
    """The message with which the program refuses these arguments."""
    result = invoke(*arguments)
    assert result.returncode == status, result.stderr
    assert "error: " in result.stderr
    return result.stderr.partition("error: ")[2]
