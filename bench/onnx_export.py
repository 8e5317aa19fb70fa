"""Exports a transformers model to ONNX with dynamic axes, by either of PyTorch's exporters."""

import warnings
from pathlib import Path
from typing import Any

import torch

from signatures import Signature

Tensors = dict[str, torch.Tensor]


class Positional(torch.nn.Module):
    """A transformers model as a function from tensors to a tuple of tensors, which is what the exporters take."""

    def __init__(self, model: torch.nn.Module, signature: Signature) -> None:
        super().__init__()
        self.model, self.signature = model, signature
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.signature.inputs, inputs, strict=True)), **self.signature.options)
        if isinstance(result, torch.Tensor):
            return (result,)
        return tuple(result[name] for name in self.signature.outputs)

    def arguments(self, inputs: Tensors) -> tuple[torch.Tensor, ...]:
        return tuple(inputs[name] for name in self.signature.inputs)

    def predict(self, inputs: Tensors) -> list[torch.Tensor]:
        with torch.no_grad():
            return list(self(*self.arguments(inputs)))


def export(model: Positional, example: Tensors, path: Path, *, dynamo: bool = False, opset: int | None = 17) -> None:
    """Writes `path` whole or not at all. The example's dynamic sizes must exceed 1, or dynamo freezes them."""
    signature = model.signature
    options: dict[str, Any]
    if dynamo:
        options = {"dynamic_shapes": (tuple(dict(signature.axes) for _ in signature.inputs),), "external_data": False}
    else:
        options = {"dynamic_axes": {name: dict(signature.axes) for name in signature.inputs}}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            model.arguments(example),
            str(partial),
            input_names=list(signature.inputs),
            output_names=list(signature.outputs),
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    partial.replace(path)
