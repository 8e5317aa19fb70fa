"""Vision towers without a projector: ViT, DINOv2, SigLIP, and the vision half of CLIP where it is published alone."""

from typing import Any

import torch

from ..encoder import PixelEncoder


class Tower(PixelEncoder):
    """Without the pooler, for which ViT's classification checkpoints have no weights."""

    outputs = {"last_hidden_state": {0: "batch"}}

    @property
    def tower(self) -> torch.nn.Module:
        return self.model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.tower(pixel_values=pixels)
        return tuple(result[name] for name in self.outputs)


class PooledTower(Tower):
    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__(model, processor)
        if getattr(self.tower.config, "vision_use_head", True):
            self.outputs = {**self.outputs, "pooler_output": {0: "batch"}}


class Siglip(PooledTower):
    weight_pattern = r"vision_model\."

    @property
    def tower(self) -> torch.nn.Module:
        return self.model.vision_model
