"""Runs an export in ONNX Runtime at a shape other than the traced one, and compares it with transformers."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from .attention import with_plain_attention
from .encoder import Encoder
from .errors import ExportError

# Rounding gives about 1e-6, and up to 1e-4 in deep trained towers. A frozen shape or table gives 1e-1 or more.
TOLERANCE = 2e-3


def run_in_onnxruntime(path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    # The copy lies beside the original, whose weights it shares.
    plain = path.with_suffix(".plain.onnx")
    try:
        plain.write_bytes(with_plain_attention(onnx.load(path, load_external_data=False)).SerializeToString())
        return list(onnxruntime.InferenceSession(plain, options, providers=["CPUExecutionProvider"]).run(None, inputs))
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise ExportError(f"ONNX Runtime can't run the export at a second shape: {error}") from error
    finally:
        plain.unlink(missing_ok=True)


def check(path: Path, encoder: Encoder) -> float:
    """Returns the largest relative error of any output."""
    probe = encoder.probe(second=True)
    outputs = run_in_onnxruntime(path, {name: tensor.numpy() for name, tensor in probe.inputs.items()})
    with torch.no_grad():
        references = [tensor.numpy() for tensor in probe.expected()]
    errors = []
    for name, actual, expected in zip(encoder.outputs, outputs, references, strict=True):
        if actual.shape != expected.shape:
            raise ExportError(f"output '{name}' has shape {actual.shape}, but transformers gives {expected.shape}")
        errors.append(float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)))
        if not errors[-1] <= TOLERANCE:
            raise ExportError(f"at a second shape, output '{name}' differs from transformers' by {errors[-1]:.1e}")
    return max(errors)
