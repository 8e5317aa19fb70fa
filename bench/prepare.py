"""Writes a model's weighted ONNX file, and its workloads' inputs with the outputs that PyTorch gives in FP32."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import weights
from subjects import subject_of
from workloads import Workload


def prepare(workloads: Sequence[Workload], graphs: Path, work: Path, device: str) -> None:
    """The workloads share one model. Files that are already there are kept."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    model = workloads[0].model
    subject = subject_of(model, device)
    if not model.weighted(work).exists():
        weights.fill(model.graph(graphs), subject.module, model.weighted(work))
    for workload in workloads:
        path = workload.reference(work)
        if path.exists():
            continue
        tensors = subject.inputs(workload.shape)
        # The fused attention kernels use tensor cores even for FP32.
        with sdpa_kernel(SDPBackend.MATH):
            outputs = subject.expected(workload.shape)
        tensors.update(zip(model.signature.outputs, outputs, strict=True))
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, **{name: tensor.cpu().numpy() for name, tensor in tensors.items()})
        partial.replace(path)
