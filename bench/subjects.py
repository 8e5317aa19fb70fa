"""A benchmark model with its seeded weights: its weightless graph, its inputs, and what transformers gives for them."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch

# The exporter is used from the source tree, so that the benchmark runs without installing anything.
sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import onnx_export
import weights
from onnx_export import Positional, Tensors
from seeding import seeded, seeded_inputs
from tenon_export import graph
from tenon_export.encoder import noise
from tenon_export.families.qwen2_5_vl import Qwen25Vl
from workloads import Model, PackedModel


class Subject:
    """Tenon runs the ordinary export."""

    def __init__(self, model: Model, device: str) -> None:
        self.model, self.device = model, device
        self.module = seeded(model.construct, device)

    def graph(self) -> onnx.ModelProto:
        with tempfile.TemporaryDirectory() as folder:
            whole = Path(folder) / "model.onnx"
            example = self.inputs((1, *self.model.item_shape))
            onnx_export.export(Positional(self.module, self.model.signature), example, whole)
            result = onnx.load(whole)
        weights.strip(result, self.module)
        return result

    def inputs(self, shape: Sequence[int]) -> Tensors:
        return seeded_inputs(self.model.signature, shape, self.device)

    def expected(self, shape: Sequence[int]) -> list[torch.Tensor]:
        return Positional(self.module, self.model.signature).predict(self.inputs(shape))


class PackedSubject(Subject):
    """Tenon runs its own exporter's graph. A shape is the number of images, and their patches down and across."""

    def __init__(self, model: Model, device: str) -> None:
        super().__init__(model, device)
        self.encoder = Qwen25Vl(self.module, processor=None)

    def graph(self) -> onnx.ModelProto:
        result = graph.trace(self.encoder)
        for tensor in result.graph.initializer:
            tensor.doc_string = tensor.name.removeprefix("model.")
        return result

    @staticmethod
    def _grids(shape: Sequence[int]) -> torch.Tensor:
        return torch.tensor([[1, *shape[1:]]] * shape[0])

    def inputs(self, shape: Sequence[int]) -> Tensors:
        patches = noise(torch.Size(shape).numel(), self.encoder.patch_values)
        tensors = {"input": patches, **self.encoder.tables(self._grids(shape))}
        return {name: tensors[name].to(self.device) for name in self.model.signature.inputs}

    def expected(self, shape: Sequence[int]) -> list[torch.Tensor]:
        return self.encoder.reference(self.inputs(shape)["input"], self._grids(shape).to(self.device))


def subject_of(model: Model, device: str = "cpu") -> Subject:
    return (PackedSubject if isinstance(model, PackedModel) else Subject)(model, device)
