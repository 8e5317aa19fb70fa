"""What every family provides: the encoder as a traceable function of tensors, and inputs with known results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

Tensors = dict[str, torch.Tensor]
# For each tensor in order, the names of its dynamic axes.
Interface = Mapping[str, Mapping[int, str]]


@dataclass(frozen=True)
class Probe:
    """Inputs for the graph, and a function that gives transformers' outputs for the same pixels."""

    inputs: Tensors
    expected: Callable[[], Sequence[torch.Tensor]]


class Encoder(torch.nn.Module):
    """`forward` takes the tensors of `inputs` in order, and returns a tuple with those of `outputs`."""

    # Found in the name of each checkpoint tensor that the encoder needs. The others are never read.
    weight_pattern: ClassVar[str] = ""
    attention: ClassVar[str] = "sdpa"
    inputs: Interface
    outputs: Interface

    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def probe(self, second: bool) -> Probe:
        """The graph is traced on the first probe and checked on the second, which differs in every dynamic size."""
        raise NotImplementedError

    def amend_config(self, config: dict[str, Any]) -> None:
        """Adds what the folder's config.json needs beyond the checkpoint's."""

    def write_extras(self, folder: Path) -> None:
        """Writes the family's further files."""


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


class PixelEncoder(Encoder):
    """An encoder of a batch of images or tiles that all have one size."""

    inputs: Interface = {"pixel_values": {0: "batch"}}
    outputs: Interface = {"image_features": {0: "batch"}}

    def image_size(self) -> tuple[int, int]:
        """The height and width that the processor gives."""
        processor = self.processor
        size = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
        return size["height"], size["width"]

    def reference(self, pixels: torch.Tensor) -> Sequence[torch.Tensor]:
        """Overridden where `forward` is more than a call of the transformers model."""
        return list(self(pixels))

    def probe(self, second: bool) -> Probe:
        pixels = noise(3 if second else 2, 3, *self.image_size()).to(self.model.dtype)
        return Probe({next(iter(self.inputs)): pixels}, lambda: self.reference(pixels))
